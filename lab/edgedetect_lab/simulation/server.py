"""The simulated server, from what the clients sent to the update that the model takes."""

import copy
from dataclasses import replace

import numpy as np

from edgedetect_lab.simulation.encryption import Channel
from edgedetect_lab.simulation.federation import Federation
from edgedetect_lab.simulation.poison import Poison
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.learning.aggregation import aggregate, draw_groups
from edgedetect_shared.learning.coding import decode
from edgedetect_shared.learning.interfaces import FLOAT_BITS, AdditiveCompression, RoundInfo, Votes
from edgedetect_shared.model.arrays import Integers, Rows


class SimulatedServer:
    def __init__(
        self,
        scenario: Scenario,
        federation: Federation,
        poison: Poison,
        channel: Channel,
        random: np.random.Generator,
    ) -> None:
        self._rule, self._group_size = copy.deepcopy(scenario.aggregation), scenario.group_size
        self._compression, self._names = federation.compression, federation.start.names
        self._rows = np.array([len(shard) for shard in federation.start.shards])
        self._poison, self._channel, self._random = poison, channel, random

    def aggregate(self, senders: Integers, votes: Votes, this_round: RoundInfo) -> Rows:
        """If the rule needs a trusted update, the last sender is the server itself."""
        rule, compression = self._rule, self._compression
        clients = len(senders) - rule.needs_trusted
        if isinstance(compression, AdditiveCompression):
            additive, bits = True, compression.bits
        else:
            additive, bits = False, FLOAT_BITS
            self._channel.sent_bytes += sum(map(len, votes[:clients]))
            votes = np.array([decode(compression, payload, this_round) for payload in votes])
        votes, rows = (
            self._poison.corrupt_votes(votes, senders, bits, self._random),
            self._rows[senders],
        )

        def mean_update(group: Integers) -> Rows:
            shares = rows[group, None] / rows[group].sum()
            values = votes[group] * shares if rule.weighted else votes[group]
            total = self._channel.sum(values, bits) if additive else values.sum(0, float)
            mean = total if rule.weighted else total / len(group)
            return decode(compression, mean, this_round) if additive else mean

        if rule.needs_trusted:
            own = votes[-1].astype(float)
            trusted = decode(compression, own, this_round) if additive else own
            this_round = replace(this_round, trusted=trusted)
        groups = draw_groups(rule, clients, self._group_size, self._random)
        names = [self._names[sender] for sender in senders[:clients]]
        return aggregate(rule, this_round, names, rows, groups, mean_update)
