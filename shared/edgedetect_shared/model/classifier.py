"""The classifier and its file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

import msgspec
import numpy as np

from edgedetect_shared.errors import UserError
from edgedetect_shared.model import checked
from edgedetect_shared.model.architecture import (
    Architecture,
    ArchitectureNetwork,
    architecture_named,
)
from edgedetect_shared.model.arrays import Floats, Integers, Rows, frozen, pack, unpack
from edgedetect_shared.model.classes import CLASSES
from edgedetect_shared.model.encoder import CHUNK_ROWS, Encoder
from edgedetect_shared.model.network import Layers, Network, softmax
from edgedetect_shared.system import own_code
from edgedetect_shared.system.durable import write_durably
from edgedetect_shared.system.versioned import Format, FormatError, NewerFormatError

DEFAULT_HIDDEN = 32
# Each limit is over ten times what a default model needs, and keeps a hostile file from
# exhausting a Pi's memory.
MAX_MODEL_BYTES = 8 * 2**20
MAX_RAMPS = 16_384
MAX_HIDDEN = 512
MAX_CLASSES = 256


class _StoredModel(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    feature_set: str
    columns: tuple[str, ...]
    classes: tuple[str, ...]
    provenance: str
    trained: bool
    ramp_source: tuple[Annotated[int, msgspec.Meta(ge=0, lt=2**31)], ...]
    ramp_low: bytes
    ramp_high: bytes
    ramp_centre: bytes
    projection: bytes | None
    hidden: int
    weights: bytes
    medians: bytes | None = None
    architecture: Annotated[str, msgspec.Meta(max_length=own_code.MAX_LABEL_LENGTH)] = ""


_FORMAT = Format("model", 1, _StoredModel, MAX_MODEL_BYTES)


@dataclass(frozen=True, eq=False)
class Model:
    """Scores rows of `columns`. Immutable; compare two by their `digest`.

    A feature set only ever grows at its end. A model therefore also scores the wider rows of a
    later feature set, and ignores the columns that it does not know.

    `provenance` is free text: what it was trained on, and whose credit that is. `trained` is
    false only for random weights, from which a federation starts with longer steps.

    With an `architecture`, which is `mlp:WIDTHS` or the label of a user's class, `hidden` is 0.
    The file holds only that name, so a user's class must be loaded before such a model can score.
    """

    feature_set: str
    columns: tuple[str, ...]
    classes: tuple[str, ...]
    encoder: Encoder
    hidden: int
    weights: Floats
    provenance: str = ""
    trained: bool = True
    architecture: str = ""
    # The class that the model was made with, even if its label is later given to another.
    code: Architecture | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", frozen(self.weights))
        if self.hidden not in ((0,) if self.architecture else range(1, MAX_HIDDEN + 1)):
            raise ValueError(f"a model has 1 to {MAX_HIDDEN} hidden units")
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise ValueError(f"a model has 2 to {MAX_CLASSES} classes")
        if len(self.encoder.source) > MAX_RAMPS:
            raise ValueError(f"a model has at most {MAX_RAMPS} ramps")
        if self.encoder.source.max() >= len(self.columns):
            raise ValueError("the encoder reads a column that the model lacks")
        if self.weights.shape != (self.parameters,):
            raise ValueError(f"expected {self.parameters} weights, got {self.weights.size}")

    @classmethod
    def fresh(
        cls,
        feature_set: str,
        columns: Sequence[str],
        encoder: Encoder,
        *,
        hidden: int = DEFAULT_HIDDEN,
        classes: Sequence[str] = CLASSES,
        seed: int = 0,
        provenance: str = "",
        architecture: str = "",
    ) -> Self:
        """A model with random weights."""
        code = architecture_named(architecture) if architecture else None
        hidden = 0 if code else hidden
        weights = _network(encoder.size, hidden, len(classes), code).fresh_weights(seed)
        names = feature_set, tuple(columns), tuple(classes)
        return cls(*names, encoder, hidden, weights, provenance, False, architecture, code)

    @property
    def needs_own_code(self) -> bool:
        return own_code.is_own(self.architecture)

    @cached_property
    def network(self) -> Network:
        code = self.code or (architecture_named(self.architecture) if self.architecture else None)
        network = _network(self.encoder.size, self.hidden, len(self.classes), code)
        if code and self.needs_own_code and network.parameters != self.parameters:
            raise checked.fault(
                code,
                f"now has {network.parameters:,} parameters, and the model was trained with "
                f"{self.parameters:,}. Use the class as it was then",
            )
        return network

    @property
    def parameters(self) -> int:
        return self.weights.size if self.needs_own_code else self.network.parameters

    @cached_property
    def digest(self) -> bytes:
        """SHA-256 of the file's bytes."""
        return hashlib.sha256(self.to_bytes()).digest()

    def with_weights(self, weights: Floats) -> Self:
        return replace(self, weights=weights, trained=True)

    @cached_property
    def layers_over_ramps(self) -> Layers:
        layers = self.network.layers(self.weights)
        weights, bias = self.encoder.fold(layers.hidden_weights, layers.hidden_bias)
        return layers._replace(hidden_weights=weights, hidden_bias=bias)

    def probabilities(self, rows: Rows) -> Floats:
        """One row of class probabilities for each row of raw columns, in constant extra memory."""
        return probabilities_of_each([self], np.asarray(rows))[0]

    def predict(self, rows: Rows) -> Integers:
        """The index of each row's likeliest class."""
        labels: Integers = self.probabilities(rows).argmax(axis=1)
        return labels

    def to_bytes(self) -> bytes:
        encoder = self.encoder
        return _FORMAT.encode(
            _StoredModel(
                feature_set=self.feature_set,
                columns=self.columns,
                classes=self.classes,
                provenance=self.provenance,
                trained=self.trained,
                ramp_source=tuple(encoder.source.tolist()),
                ramp_low=pack(encoder.low),
                ramp_high=pack(encoder.high),
                ramp_centre=pack(encoder.centre),
                projection=None if encoder.projection is None else pack(encoder.projection),
                hidden=self.hidden,
                weights=pack(self.weights),
                medians=None if encoder.medians is None else pack(encoder.medians),
                architecture=self.architecture,
            )
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Raises FormatError for anything but a whole, consistent model."""
        stored = _FORMAT.decode(content)
        try:
            source = np.array(stored.ramp_source, dtype=np.intp)
            encoder = Encoder(
                source,
                unpack(stored.ramp_low),
                unpack(stored.ramp_high),
                unpack(stored.ramp_centre),
                unpack(stored.projection).reshape(len(source), -1) if stored.projection else None,
                unpack(stored.medians) if stored.medians else None,
            )
            return cls(
                stored.feature_set,
                stored.columns,
                stored.classes,
                encoder,
                stored.hidden,
                unpack(stored.weights),
                stored.provenance,
                stored.trained,
                stored.architecture,
            )
        except (ValueError, UserError) as error:
            raise FormatError(f"is malformed ({error})") from error

    def save(self, path: Path) -> None:
        try:
            write_durably(path, self.to_bytes())
        except OSError as error:
            raise UserError(
                f"Cannot write the model to {path}: {error.strerror}. "
                "Name a file in a folder that exists and that you may write to."
            ) from error


def _network(inputs: int, hidden: int, classes: int, code: Architecture | None) -> Network:
    shape = inputs, hidden, classes
    return ArchitectureNetwork(*shape, code) if code else Network(*shape)


def _check_shape(model: Model, rows: Rows) -> None:
    spare = rows.shape[1] - len(model.columns) if rows.ndim == 2 else -1
    # A later feature set of the agent only appends columns. In other rows, any might be the spare.
    if spare < 0 or (spare and not model.feature_set.startswith("flows-")):
        raise UserError(
            f"The model needs rows of {len(model.columns)} columns, but the array has the shape "
            f"{rows.shape}. Give the columns that `model.columns` names, in that order."
        )


def probabilities_of_each(models: Sequence[Model], rows: Rows) -> list[Floats]:
    """Each model's `probabilities`. Models that have the same ramps share the work on them."""
    for model in models:
        _check_shape(model, rows)
    encoders = {model.encoder.ramps_key: model.encoder for model in models if model.hidden}
    results = [np.empty((len(rows), len(model.classes)), dtype=np.float32) for model in models]
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        ramps = {key: encoder.ramps_to_score(rows[chunk]) for key, encoder in encoders.items()}
        for model, result in zip(models, results, strict=True):
            if not model.hidden:
                logits = model.network.logits(model.weights, model.encoder.encode(rows[chunk]))
            else:
                logits = model.layers_over_ramps.logits(ramps[model.encoder.ramps_key])
            result[chunk] = softmax(logits)
    return results


def load_model(path: Path, *feature_sets: str) -> Model:
    """Read a model file, and refuse it unless it is for one of any `feature_sets` given."""
    remedy = "Name a file written by `edgedetect train` or `edgedetect simulate -o`."
    try:
        with path.open("rb") as file:
            model = Model.from_bytes(file.read(MAX_MODEL_BYTES + 1))
    except OSError as error:
        raise UserError(f"Cannot read the model {path}: {error.strerror}. {remedy}") from error
    except NewerFormatError as error:
        raise UserError(f"{path} {error}. Upgrade EdgeDetect.") from error
    except FormatError as error:
        raise UserError(f"{path} {error}. {remedy}") from error
    if feature_sets and model.feature_set not in feature_sets:
        raise UserError(
            f"{path} is a model of the feature set {model.feature_set!r}, but this data has the "
            f"feature set {' or '.join(map(repr, feature_sets))}. Use a model trained on that kind "
            "of data."
        )
    return model
