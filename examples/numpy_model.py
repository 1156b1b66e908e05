"""A model in plain NumPy: python numpy_model.py TABLE"""

import sys

import numpy as np

import edgedetect


class LogisticRegression(edgedetect.Architecture):
    def build(self, inputs, classes, seed):
        self.shape = inputs + 1, classes  # The last row is the bias.
        return np.zeros(self.shape).ravel()

    def logits(self, weights, inputs):
        matrix = weights.reshape(self.shape)
        return inputs @ matrix[:-1] + matrix[-1]

    def gradient(self, weights, inputs, loss_gradient):
        error = loss_gradient(self.logits(weights, inputs))
        return np.vstack([inputs.T @ error, error.sum(axis=0)]).ravel()


if __name__ == "__main__":
    result = edgedetect.simulate(sys.argv[1], architecture=LogisticRegression(), rounds=60)
    print(f"accuracy {result.scores.accuracy:.3f}, {result.parameters} parameters")
