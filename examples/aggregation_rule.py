"""An aggregation rule against bad clients: python aggregation_rule.py TABLE"""

import sys

import numpy as np

import edgedetect


class ClippedMean(edgedetect.Aggregation):
    """Shortens every update to at most the median length, so that no client outweighs the rest."""

    least_updates = 3

    def combine(self, updates, rows, this_round):
        lengths = np.linalg.norm(updates, axis=1, keepdims=True)
        return np.mean(updates * np.minimum(1, np.median(lengths) / (lengths + 1e-12)), axis=0)


if __name__ == "__main__":
    attack = {"compression": "float32", "poison": "replacement:0.1", "rounds": 30}
    for name, rule in (("mean", "mean"), ("clipped mean", ClippedMean())):
        result = edgedetect.simulate(sys.argv[1], aggregate=rule, **attack)
        print(f"{name}: accuracy {result.scores.accuracy:.3f}")
