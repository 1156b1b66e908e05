"""What an aggregator learns of the one site that has labels, by subtracting all the others.

A site without labels trains on the shipped rehearsal rows alone, so anyone can play its part. The
attack is simple, so its results are lower bounds on what leaks.
"""

import numpy as np

from edgedetect_agent.features.columns import COLUMNS
from edgedetect_agent.labels.lessons import Attacks, training_set
from edgedetect_shared.learning import ClientState, TrainingSettings, local_step

NO_ATTACKS = Attacks(np.empty((0, len(COLUMNS))), np.empty(0, np.intp), np.empty(0, np.uint64))


class Player:
    """A site that votes on each state in turn. `sent` is the sum of its votes as 1 or -1."""

    def __init__(self, model, attacks, random):
        self._model, self._own, self._random = model, training_set([attacks], model, model), random
        self._client, self.sent = ClientState.start(model), 0

    def step(self, state, client):
        seed, (rows, targets, weights) = int(self._random.integers(2**62)), self._own
        votes, client = local_step(
            self._model, state, client, rows, targets, TrainingSettings(), seed, row_weights=weights
        )
        self.sent += 2 * votes.astype(int) - 1
        return votes, client

    def vote(self, state):
        votes, self._client = self.step(state, self._client)
        return votes.astype(int)


def subtract_crowd(model, rounds, senders):
    """From each round's state and vote counts, an estimate of the labelled site's `sent`."""
    random = np.random.default_rng(0)
    crowd = [Player(model, NO_ATTACKS, random) for _ in range(senders - 1)]
    own = [counts - sum(each.vote(state) for each in crowd) for state, counts in rounds]
    return 2 * np.sum(own, axis=0) - len(rounds)


def agreement(model, update, rows, label):
    """For each row, the cosine between the update and the way that training on it would go."""
    weights, labels = np.tile(model.weights, (len(rows), 1)), np.full((len(rows), 1), label)
    pulls = -model.network.gradient(weights, model.encoder.encode(rows)[:, None], labels)
    lengths = np.linalg.norm(pulls, axis=1) * np.linalg.norm(update)
    return pulls @ update / np.maximum(lengths, 1e-30)
