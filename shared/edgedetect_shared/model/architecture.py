"""Networks other than the usual one: deeper perceptrons, and a researcher's own."""

import copy
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgedetect_shared.errors import UserError
from edgedetect_shared.model import checked
from edgedetect_shared.model.arrays import Floats, Integers
from edgedetect_shared.model.network import Layers, Network, softmax
from edgedetect_shared.system import own_code
from edgedetect_shared.system.method import BaseMethod

# A little over the 500,000 of the companion article. A checkpoint of this size fits one message.
MAX_PARAMETERS = 550_000
MAX_LAYERS = 16
_PERCEPTRON = re.compile(rf"mlp:[1-9]\d{{0,5}}(,[1-9]\d{{0,5}}){{0,{MAX_LAYERS - 1}}}")


class Architecture(BaseMethod, ABC):
    """A model's arithmetic. All that it learns is one flat vector of float32 weights."""

    # A saved model must stay usable after its file has been edited.
    label_has_digest = False

    @abstractmethod
    def build(self, inputs: int, classes: int, seed: int) -> Floats:
        """Prepare for rows of so many inputs, and return random weights. It is called first."""

    @abstractmethod
    def logits(self, weights: Floats, inputs: Floats) -> Floats:
        """A row of scores, one for each class, for each row of inputs."""

    @abstractmethod
    def gradient(
        self, weights: Floats, inputs: Floats, loss_gradient: Callable[[Floats], Floats]
    ) -> Floats:
        """Backpropagate. `loss_gradient(logits)` is the loss's gradient at those logits."""


class Perceptron(Architecture):
    """Fully connected ReLU layers of the given widths."""

    def __init__(self, *widths: int) -> None:
        self.widths = widths

    def shapes(self, inputs: int, classes: int) -> list[tuple[int, int]]:
        """Each layer is a matrix whose last row is its bias."""
        sizes = itertools.pairwise((inputs, *self.widths, classes))
        return [(before + 1, after) for before, after in sizes]

    def build(self, inputs: int, classes: int, seed: int) -> Floats:
        self._shapes, random = self.shapes(inputs, classes), np.random.default_rng(seed)
        weights = np.zeros(_checked_size(sum(a * b for a, b in self._shapes)), dtype=np.float32)
        for number, layer in enumerate(self._layers(weights)):
            # A ReLU halves the variance, so the layers between two of them double it.
            gain = 2 if 0 < number < len(self.widths) else 1
            layer[:-1] = random.normal(0, (gain / (len(layer) - 1)) ** 0.5, layer[:-1].shape)
        return weights

    def logits(self, weights: Floats, inputs: Floats) -> Floats:
        return self._activations(weights, inputs)[-1]

    def gradient(
        self, weights: Floats, inputs: Floats, loss_gradient: Callable[[Floats], Floats]
    ) -> Floats:
        *activations, logits = self._activations(weights, inputs)
        error, gradient = loss_gradient(logits), np.empty_like(weights)
        layers = zip(self._layers(weights), self._layers(gradient), activations, strict=True)
        for layer, part, before in reversed(list(layers)):
            np.matmul(before.T, error, out=part[:-1])
            part[-1] = error.sum(axis=0)
            if before is not inputs:
                error = (error @ layer[:-1].T) * (before > 0)
        return gradient

    def _layers(self, weights: Floats) -> list[Floats]:
        ends = itertools.accumulate(rows * columns for rows, columns in self._shapes)
        pairs = zip(ends, self._shapes, strict=True)
        return [weights[end - shape[0] * shape[1] : end].reshape(shape) for end, shape in pairs]

    def _activations(self, weights: Floats, inputs: Floats) -> list[Floats]:
        *hidden, last = self._layers(weights)
        values = [inputs]
        for layer in hidden:
            values.append(np.maximum(values[-1] @ layer[:-1] + layer[-1], 0))
        return [*values, values[-1] @ last[:-1] + last[-1]]


def architecture_named(name: str) -> Architecture:
    """From `mlp:WIDTH,WIDTH` or the label of a loaded method. It never loads code."""
    if _PERCEPTRON.fullmatch(name):
        return Perceptron(*map(int, name.removeprefix("mlp:").split(",")))
    if not own_code.is_own(name):
        raise UserError(
            f"Unknown architecture {name!r}. Give the widths of up to {MAX_LAYERS} hidden layers, "
            "as in mlp:256,128, or your own class as FILE.py:Name."
        )
    return own_code.loaded(name, Architecture)  # type: ignore[type-abstract]


def _checked_size(parameters: int) -> int:
    if not 0 < parameters <= MAX_PARAMETERS:
        raise UserError(
            f"This architecture has {parameters:,} parameters, and a model may have 1 to "
            f"{MAX_PARAMETERS:,}. Change the size of its layers."
        )
    return parameters


@dataclass(frozen=True)
class ArchitectureNetwork(Network):
    """Gives an architecture the loss, the axis of clients and the clipping that training uses."""

    architecture: Architecture

    @cached_property
    def _built(self) -> tuple[Architecture, int]:
        built = copy.deepcopy(self.architecture)
        return built, len(self._build(built, 0))

    @property
    def parameters(self) -> int:
        return self._built[1]

    def fresh_weights(self, seed: int) -> Floats:
        return self._build(copy.deepcopy(self.architecture), seed)

    def _build(self, architecture: Architecture, seed: int) -> Floats:
        if isinstance(architecture, Perceptron):
            return architecture.build(self.inputs, self.outputs, seed)
        made = checked.call(architecture, "build", self.inputs, self.outputs, seed)
        size = checked.numbers(architecture, "returned from build", made, None).size
        shape = (_checked_size(size),)
        return checked.numbers(architecture, "returned from build", made, shape).astype(np.float32)

    def layers(self, weights: Floats) -> Layers:
        raise UserError("This needs a model with one hidden layer. Leave out --architecture.")

    def logits(self, weights: Floats, inputs: Floats) -> Floats:
        logits = checked.call(self._built[0], "logits", weights, inputs)
        return self._floats("returned from logits", logits, (len(inputs), self.outputs)).copy()

    def gradient(
        self,
        weights: Floats,
        inputs: Floats,
        labels: Integers | Floats,
        *,
        logit_offsets: Floats | None = None,
        row_limit: float | None = None,
    ) -> Floats:
        soft = labels.dtype.kind == "f"
        targets = labels if soft else np.eye(self.outputs, dtype=np.float32)[labels.astype(np.intp)]
        offsets = np.zeros((*weights.shape[:-1], self.outputs), dtype=np.float32)
        offsets += 0 if logit_offsets is None else logit_offsets
        total = np.zeros_like(weights)
        for client in np.ndindex(weights.shape[:-1]):
            own, rows, wanted = weights[client], inputs[client], targets[client]
            if row_limit is None:
                total[client] = self._gradient(own, rows, wanted, offsets[client])
                continue
            for row, target in zip(rows[:, None], wanted[:, None], strict=True):
                gradient = self._gradient(own, row, target, offsets[client])
                length = float(np.linalg.norm(gradient))
                total[client] += gradient * (row_limit / max(length, row_limit))
        return total

    def _gradient(
        self, weights: Floats, inputs: Floats, targets: Floats | Integers, offsets: Floats
    ) -> Floats:
        def loss_gradient(logits: Floats) -> Floats:
            logits = self._floats("passed to loss_gradient", logits, targets.shape)
            return (softmax(logits + offsets) - targets).astype(np.float32, copy=False)

        gradient = checked.call(self._built[0], "gradient", weights, inputs, loss_gradient)
        return self._floats("returned from gradient", gradient, weights.shape)

    def _floats(self, what: str, values: object, shape: tuple[int, ...]) -> Floats:
        array = checked.numbers(self.architecture, what, values, shape)
        return array.astype(np.float32, copy=False)
