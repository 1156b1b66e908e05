"""The arithmetic of a network with one hidden ReLU layer, over a flat vector of weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgedetect_shared.model.arrays import Floats, Integers


class Layers(NamedTuple):
    """Views into a flat vector, in the order in which it holds them."""

    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats

    def logits(self, inputs: Floats) -> Floats:
        hidden = inputs @ self.hidden_weights + self.hidden_bias
        logits: Floats = np.maximum(hidden, 0, out=hidden) @ self.output_weights + self.output_bias
        return logits


def softmax(logits: Floats, axis: int = 1) -> Floats:
    """Overwrites the logits with their probabilities."""
    logits -= logits.max(axis=axis, keepdims=True)
    # Far smaller probabilities would be subnormal floats, which many processors handle slowly.
    np.exp(np.maximum(logits, -50, out=logits), out=logits)
    logits /= logits.sum(axis=axis, keepdims=True)
    return logits


@dataclass(frozen=True)
class Network:
    """Every array may have leading axes, to compute for many clients at once."""

    inputs: int
    hidden: int
    outputs: int

    @property
    def parameters(self) -> int:
        return (self.inputs + 1) * self.hidden + (self.hidden + 1) * self.outputs

    def layers(self, weights: Floats) -> Layers:
        first = self.inputs * self.hidden
        second = first + self.hidden
        leading = weights.shape[:-1]
        return Layers(
            weights[..., :first].reshape(*leading, self.inputs, self.hidden),
            weights[..., first:second],
            weights[..., second : -self.outputs].reshape(*leading, self.hidden, self.outputs),
            weights[..., -self.outputs :],
        )

    def logits(self, weights: Floats, inputs: Floats) -> Floats:
        return self.layers(weights).logits(inputs)

    def fresh_weights(self, seed: int) -> Floats:
        random = np.random.default_rng(seed)
        weights = np.zeros(self.parameters, dtype=np.float32)
        layers = self.layers(weights)
        for matrix in (layers.hidden_weights, layers.output_weights):
            matrix[:] = random.normal(0, len(matrix) ** -0.5, matrix.shape)
        return weights

    def gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Integers | Floats,
        *,
        logit_offsets: Floats | None = None,
        row_limit: float | None = None,
    ) -> Floats:
        """The gradient of the rows' summed cross-entropy.

        A row's label is its class or, as floats, a probability for each class.
        With `row_limit`, each row's own gradient is first shortened to at most that length.
        """
        layers = self.layers(weights)
        # Rows lie along the last axis from here on, where NumPy works through them fastest.
        hidden = layers.hidden_weights.mT @ inputs.mT
        hidden += layers.hidden_bias[..., None]
        np.maximum(hidden, 0, out=hidden)
        bias = layers.output_bias if logit_offsets is None else layers.output_bias + logit_offsets
        output_error = softmax(layers.output_weights.mT @ hidden + bias[..., None], axis=-2)
        if labels.dtype.kind == "f":
            output_error -= labels.mT
        else:
            output_error -= labels[..., None, :] == np.arange(self.outputs)[:, None]
        hidden_error = layers.output_weights @ output_error
        hidden_error *= hidden > 0
        if row_limit is not None:
            # A row's gradient in a layer is an outer product, so its length is a product too.
            squared = (_squares(inputs.mT) + 1) * _squares(hidden_error)
            squared += (_squares(hidden) + 1) * _squares(output_error)
            shrink = row_limit / np.maximum(np.sqrt(squared), row_limit)
            hidden_error *= shrink
            output_error *= shrink
        gradient = np.empty_like(weights)
        parts = self.layers(gradient)
        ones = np.ones(inputs.shape[-2], dtype=np.float32)
        np.matmul(inputs.mT, hidden_error.mT, out=parts.hidden_weights)
        np.matmul(hidden_error, ones, out=parts.hidden_bias)
        np.matmul(hidden, output_error.mT, out=parts.output_weights)
        np.matmul(output_error, ones, out=parts.output_bias)
        return gradient


def _squares(columns: Floats) -> Floats:
    total: Floats = np.square(columns).sum(axis=-2, keepdims=True)
    return total
