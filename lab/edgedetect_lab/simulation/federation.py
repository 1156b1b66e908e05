"""Rounds of training, with all clients computed side by side."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np

from edgedetect_lab.simulation.prepare import Start
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import GlobalState, TrainingSettings
from edgedetect_shared.learning.batches import batches, steps_in_round
from edgedetect_shared.learning.client import batch_gradient, local_update, next_own_drift
from edgedetect_shared.learning.coding import decode, encode
from edgedetect_shared.learning.compression import compression_of
from edgedetect_shared.learning.interfaces import (
    AdditiveCompression,
    Client,
    DeviceConditions,
    RoundInfo,
    Votes,
)
from edgedetect_shared.learning.privacy import private_gradient
from edgedetect_shared.learning.server import apply_update
from edgedetect_shared.model.arrays import Floats, Integers, Rows
from edgedetect_shared.model.classifier import Model

# Up to this size all rows are encoded once; beyond it, each batch as it is drawn.
MAX_ENCODED_BYTES = 256 << 20
# This many clients' weights fit the processor's cache together.
_CLIENTS_AT_ONCE = 25
# Each client has a residual and a drift term of the model's size. At this limit they take 4 GB.
MAX_PARAMETERS_OF_ALL_CLIENTS = 500_000_000
# From the senders and a row of what each sent, to the update that the model takes.
Aggregate = Callable[[Integers, Votes, RoundInfo], Rows]


class Federation:
    def __init__(
        self,
        start: Start,
        settings: TrainingSettings,
        seed: int,
        device: Callable[[int], DeviceConditions] = lambda _: DeviceConditions(),
    ) -> None:
        parameters = start.model.parameters
        if len(start.shards) > (most := MAX_PARAMETERS_OF_ALL_CLIENTS // parameters):
            raise UserError(
                f"The simulator can hold {most:,} clients of {parameters:,} parameters. "
                "Use fewer clients or a smaller model."
            )
        self.settings = settings
        self.state = GlobalState.start(start.model)
        self.clients = len(start.shards)
        self.start, self._network = start, start.model.network
        self._random = np.random.default_rng(seed)
        self._seed, self._device = seed, device
        # As on daemons, the server and each client have an object of the rule to themselves.
        self.compression = copy.deepcopy(compression_of(settings))
        self._rules = [copy.deepcopy(self.compression) for _ in start.shards]
        self._own = [self._new_client(number) for number in range(self.clients)]
        self._drifts = np.zeros((self.clients, start.model.parameters), dtype=np.float32)
        self._sizes = np.array([len(shard) for shard in start.shards])
        self._offsets = self._sizes.cumsum() - self._sizes
        self._dealt = np.concatenate(start.shards)
        classes = np.arange(len(start.model.classes))
        self._present = np.array([np.isin(classes, start.data.labels[s]) for s in start.shards])
        fits = 4 * len(start.data) * start.model.encoder.size <= MAX_ENCODED_BYTES
        self._encoded = start.model.encoder.encode(start.data.rows) if fits else None

    @property
    def model(self) -> Model:
        return self.start.model.with_weights(self.state.weights)

    def wipe(self, client: int) -> None:
        """The client loses its training state, as with a new SD card, and keeps its rows."""
        self._own[client], self._drifts[client] = self._new_client(client), 0

    def _new_client(self, number: int) -> Client:
        residual = np.zeros(self.start.model.parameters, dtype=np.float32)
        random = np.random.default_rng([self._seed, 3, number])
        return Client(residual, random, len(self.start.shards[number]), *self._device(number))

    def run_round(self, senders: Integers, aggregate: Aggregate | None = None) -> Votes:
        """Returns a row of votes for each sender, or an array that holds each one's payload."""
        this_round = RoundInfo(self.state, self.settings)
        groups = np.array_split(senders, -(-len(senders) // _CLIENTS_AT_ONCE))
        sent = [votes for group in groups for votes in self._train(group, this_round)]
        additive = isinstance(self.compression, AdditiveCompression)
        votes = np.array(sent) if additive else np.fromiter(sent, dtype=object)
        absent = np.setdiff1d(np.arange(self.clients), senders)
        self._drifts[absent] *= 1 - self.settings.drift_decay
        update = (aggregate or self._mean)(senders, votes, this_round)
        self.state = apply_update(self.state, update, len(senders), self.clients, self.settings)
        return votes

    def _mean(self, _senders: Integers, votes: Votes, this_round: RoundInfo) -> Rows:
        rule = self.compression
        if isinstance(rule, AdditiveCompression):
            return decode(rule, votes.sum(0, float) / len(votes), this_round)
        return np.asarray(np.mean([decode(rule, each, this_round) for each in votes], axis=0))

    def _train(self, group: Integers, this_round: RoundInfo) -> list[Votes]:
        settings, drifts, sent = self.settings, self._drifts[group], []
        if settings.epochs:
            updates = np.array([self._update_by_epochs(number) for number in group])
        else:
            gradient = self._private_gradients if settings.privacy else self._gradients
            steps = settings.local_steps
            updates = local_update(partial(gradient, group), self.state, drifts, settings, steps)
        for number, update, drift in zip(group.tolist(), updates, drifts, strict=True):
            rule = self._rules[number]
            sent.append(encode(rule, update, self._own[number], this_round))
            self._drifts[number] = next_own_drift(drift, sent[-1], rule, this_round)
        return sent

    def _update_by_epochs(self, client: int) -> Floats:
        """Clients differ in their number of steps, so they cannot be computed side by side."""
        settings, rows, present = self.settings, int(self._sizes[client]), self._present[client]
        drawn = batches(rows, settings, self._random)

        def gradient(weights: Floats) -> Floats:
            inputs, labels = self._examples(self._offsets[client], next(drawn))
            return batch_gradient(self._network, weights, inputs, labels, present, settings)

        steps = steps_in_round(rows, settings)
        return local_update(gradient, self.state, self._drifts[client], settings, steps)

    def _gradients(self, group: Integers, weights: Floats) -> Floats:
        draws = self._random.random((len(group), self.settings.batch_rows))
        chosen = (draws * self._sizes[group, None]).astype(np.intp)
        inputs, labels = self._examples(self._offsets[group, None], chosen)
        present = self._present[group]
        return batch_gradient(self._network, weights, inputs, labels, present, self.settings)

    def _private_gradients(self, group: Integers, weights: Floats) -> Floats:
        network, settings, uniform = self._network, self.settings, self._random.random
        shards = zip(weights, self._offsets[group], self._sizes[group], strict=True)
        return np.array(
            [
                private_gradient(network, own, partial(self._examples, at), rows, settings, uniform)
                for own, at, rows in shards
            ]
        )

    def _examples(
        self, offsets: Integers | np.integer, chosen: Integers
    ) -> tuple[Floats, Integers]:
        rows, data = self._dealt[offsets + chosen], self.start.data
        if self._encoded is not None:
            return self._encoded.take(rows, axis=0), data.labels[rows]
        encoder = self.start.model.encoder
        inputs = encoder.encode(data.rows[rows.ravel()])
        return inputs.reshape(*rows.shape, encoder.size), data.labels[rows]
