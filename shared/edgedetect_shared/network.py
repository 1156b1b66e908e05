"""The arithmetic of a network with one hidden ReLU layer, over a flat vector of weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgedetect_shared.arrays import Floats, Integers


class Layers(NamedTuple):
    """Views into a flat vector, in the order in which it holds them."""

    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats


def softmax(logits: Floats) -> Floats:
    """Overwrites the logits with their probabilities."""
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits


@dataclass(frozen=True)
class Network:
    inputs: int
    hidden: int
    outputs: int

    @property
    def parameters(self) -> int:
        return (self.inputs + 1) * self.hidden + (self.hidden + 1) * self.outputs

    def layers(self, weights: Floats) -> Layers:
        first = self.inputs * self.hidden
        second = first + self.hidden
        return Layers(
            weights[:first].reshape(self.inputs, self.hidden),
            weights[first:second],
            weights[second : -self.outputs].reshape(self.hidden, self.outputs),
            weights[-self.outputs :],
        )

    def fresh_weights(self, seed: int) -> Floats:
        random = np.random.default_rng(seed)
        weights = np.zeros(self.parameters, dtype=np.float32)
        layers = self.layers(weights)
        for matrix in (layers.hidden_weights, layers.output_weights):
            matrix[:] = random.normal(0, len(matrix) ** -0.5, matrix.shape)
        return weights

    def gradient(self, weights: Floats, inputs: Floats, labels: Integers) -> Floats:
        """The gradient of the rows' summed cross-entropy."""
        layers = self.layers(weights)
        hidden = np.maximum(inputs @ layers.hidden_weights + layers.hidden_bias, 0)
        output_error = softmax(hidden @ layers.output_weights + layers.output_bias)
        output_error[np.arange(len(labels)), labels] -= 1
        hidden_error = (output_error @ layers.output_weights.T) * (hidden > 0)
        return np.concatenate(
            [
                (inputs.T @ hidden_error).ravel(),
                hidden_error.sum(axis=0),
                (hidden.T @ output_error).ravel(),
                output_error.sum(axis=0),
            ]
        )
