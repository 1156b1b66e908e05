"""Methods as a researcher would write them, sound and faulty."""

from pathlib import Path

import numpy as np

import edgedetect

EXAMPLES = Path(__file__).parents[2] / "examples"
LARGEST = f"{EXAMPLES}/compression_rule.py:LargestValues"
LEVELS = f"{EXAMPLES}/encrypted_votes.py:StochasticLevels(bits=3)"
CLIPPED = f"{EXAMPLES}/aggregation_rule.py:ClippedMean"
LOGISTIC = f"{EXAMPLES}/numpy_model.py:LogisticRegression"


class Floats(edgedetect.Compression):
    def encode(self, update, client, this_round):
        return update.tobytes()

    def decode(self, payload, this_round):
        return np.frombuffer(payload, np.float32, this_round.parameters)


class Telling(Floats):
    """Its payload grows by a byte for each round remembered, percent of charge and kilobit."""

    def encode(self, update, client, this_round):
        client.memory["rounds"] = client.memory.get("rounds", 0) + 1
        assert client.memory["rounds"] == this_round.number
        conditions = 100 * (client.battery or 0) + (client.bandwidth or 0) / 1000
        return update.tobytes() + bytes(this_round.number + round(conditions))


class Faulty(Floats):
    def __init__(self, fault):
        self.fault = fault

    def encode(self, update, client, this_round):
        if self.fault == "residual":
            client.residual = update[:-1]
        if self.fault == "memory":
            client.memory["seen"] = {"a": 1}
        if self.fault == "raise" and this_round.number == 2:
            raise KeyError("oops")
        return update if self.fault == "array" else update.tobytes()

    def decode(self, payload, this_round):
        update = super().decode(payload, this_round)
        return {"short": update[1:], "nan": update / 0, "none": None}.get(self.fault, update)


class BadVotes(edgedetect.AdditiveCompression):
    def __init__(self, vote=2, bits=1):
        self.vote, self.bits = vote, bits

    def encode(self, update, client, this_round):
        return np.full(len(update), self.vote)

    def decode(self, votes, this_round):
        return votes


class Dwindling(BadVotes):
    def length(self, this_round):
        return this_round.parameters * (2 - this_round.number)


class Forgetful(edgedetect.Aggregation):
    def combine(self, updates, rows, this_round):
        return updates


class Unfinished(edgedetect.Compression):
    pass
