"""A compression rule whose votes can be encrypted: python encrypted_votes.py TABLE"""

import sys

import numpy as np

import edgedetect


class StochasticLevels(edgedetect.AdditiveCompression):
    """Rounds each value at random to one of 2**bits levels within the round's public scale."""

    def __init__(self, bits=2):
        self.bits, self.top = bits, 2**bits - 1

    def encode(self, update, client, this_round):
        level = (np.clip(update / this_round.scale, -1, 1) + 1) / 2 * self.top
        return np.minimum(np.floor(level + client.random.random(len(level))), self.top)

    def decode(self, votes, this_round):
        return (votes / self.top * 2 - 1) * this_round.scale


if __name__ == "__main__":
    result = edgedetect.simulate(sys.argv[1], compression=StochasticLevels(bits=2), rounds=60)
    print(f"accuracy {result.scores.accuracy:.3f}, {result.upload_bytes_per_round} bytes a round")
