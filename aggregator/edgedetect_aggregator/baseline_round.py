"""A round of an experiment with a baseline cipher: the aggregator sums, decrypts and signs."""

from dataclasses import replace
from typing import Any

import numpy as np

from edgedetect_aggregator.round import Round, RoundEvent
from edgedetect_aggregator.trusted_client import TrustedClient
from edgedetect_shared.learning.aggregation import aggregate, aggregation_named, draw_groups
from edgedetect_shared.learning.coding import decode
from edgedetect_shared.learning.compression import compression_of
from edgedetect_shared.model.arrays import Integers, Rows
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.protocol.schemes import BaselineScheme
from edgedetect_shared.system.method import MethodError


class BaselineRound(Round):
    """It stores nothing: after a restart the agents send the same bytes again."""

    trusted_client = TrustedClient(None)

    def _name(self, selection: messages.Selection, holders: list[str]) -> None:
        fleet, identity, senders = self._fleet, self._outlet.identity, selection.senders
        self.selection, sent, rows = selection, [], []
        self._move(RoundEvent.SET_NAMED)
        self._faults.pop(AGGREGATOR, None)
        try:
            for name in senders:
                body = identity.open(self.submissions[name], fleet.roster).body
                assert isinstance(body, messages.BaselineSubmission)
                sent.append(fleet.checked_votes(name, body))
                rows.append(body.rows)
            if fleet.scheme.publishes_counts:
                published = fleet.scheme.cipher.sum(sent, fleet.shape())
            else:
                published = self._combined_update(senders, sent, np.array(rows))
            tally, counts = fleet.tally_of(published, senders)
        except (ValueError, MethodError) as error:
            if isinstance(error, MethodError):
                self._faults[AGGREGATOR] = str(error)
            self._move(RoundEvent.SUM_UNUSABLE)
            return
        signatures = {AGGREGATOR: identity.signer.sign(tally.digest)}
        self._move(RoundEvent.COUNTS_IN_RANGE)
        self.result = messages.Result(messages.Certificate(tally, signatures), counts)

    def _combined_update(self, names: tuple[str, ...], sent: list[Any], rows: Integers) -> Rows:
        fleet, scheme, baseline = self._fleet, self._fleet.scheme, self._fleet.roster.baseline
        assert baseline and isinstance(scheme, BaselineScheme)
        compression, this_round = compression_of(fleet.roster.training), fleet.this_round
        rule = aggregation_named(baseline.aggregation_name)

        def mean_update(group: Integers) -> Rows:
            members, weights = (
                [sent[each] for each in group],
                rows[group] if rule.weighted else None,
            )
            if not scheme.additive:
                decoded = [decode(compression, payload, this_round) for payload in members]
                return np.asarray(np.average(decoded, axis=0, weights=weights))
            if baseline.name == "none":
                mean = np.average(np.array(members, dtype=float), axis=0, weights=weights)
            else:
                total = scheme.cipher.sum(members, fleet.shape())
                mean = total / (rows[group].sum() if scheme.senders_weigh else len(group))
            return decode(compression, mean, this_round)

        if rule.needs_trusted:
            this_round = replace(this_round, trusted=self.trusted_client.update(fleet))
        groups = draw_groups(rule, len(names), baseline.group_size, np.random.default_rng())
        return aggregate(rule, this_round, names, rows, groups, mean_update)
