"""Turns raw columns into the network's inputs.

Each column is put on a signed logarithmic scale and cut into ramps: a ramp is 0 below its low
edge, 1 above its high edge and linear between them. So no value, however wild, has more say than
any other, and a small network can draw sharp thresholds.

An encoder travels with its model and is public. Fit it only on rows that anyone may see.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from edgedetect_shared.model.arrays import Floats, Integers, Rows, frozen

# Rows are encoded this many at a time, so that their ramps stay in the processor's cache.
CHUNK_ROWS = 256
# Edges closer than this on the log scale (1%) differ by noise alone.
MIN_RAMP_WIDTH = 0.01
# Whitening stops at this variance: weaker axes are mostly noise, and stay small.
_VARIANCE_FLOOR = 0.1
# The mean squared length of projected inputs, so that one learning rate suits every data set.
_INPUT_ENERGY = 16


def _log_scale(rows: Rows) -> Floats:
    """Signed log1p. A missing value counts as 0; an infinite one passes every edge."""
    scaled: Floats = np.copysign(np.log1p(np.abs(rows)), rows).astype(np.float32, copy=False)
    scaled[np.isnan(scaled)] = 0
    return scaled


@dataclass(frozen=True, eq=False)
class Encoder:
    """Ramp `k` reads column `source[k]` and rises from `low[k]` to `high[k]` on the log scale.

    The inputs are the ramps less their `centre`, times `projection` if there is one.

    With `medians` it is the paper's encoder instead: a median stands in for each missing or
    infinite value, and a ramp is an unbounded straight line on the raw scale.
    """

    source: Integers
    low: Floats
    high: Floats
    centre: Floats
    projection: Floats | None = None
    medians: Floats | None = None

    def __post_init__(self) -> None:
        ramps = len(self.source)
        if not ramps == len(self.low) == len(self.high) == len(self.centre):
            raise ValueError("the encoder's arrays differ in length")
        if not ramps or (self.high <= self.low).any():
            raise ValueError("the encoder needs ramps that rise")
        if self.projection is not None and len(self.projection) != ramps:
            raise ValueError("the projection does not fit the ramps")
        if self.medians is not None and len(self.medians) != ramps:
            raise ValueError("the medians do not fit the ramps")

    @classmethod
    def from_edges(cls, edges: Sequence[Sequence[float]]) -> Self:
        """A fixed grid: for each column its rising edges in raw units, or none to ignore it."""
        return cls._from_log_edges([_log_scale(np.array(each, dtype=float)) for each in edges])

    @classmethod
    def fit(
        cls,
        public_rows: Rows,
        bins: int = 16,
        components: int | None = None,
        min_width: float = MIN_RAMP_WIDTH,
    ) -> Self:
        """Up to `bins` ramps a column, between the quantiles of the given rows.

        With `components`, the ramps are projected on that many principal axes and partly whitened,
        which shrinks the model and lets gradient descent converge in far fewer steps.
        """
        scaled = _log_scale(public_rows)
        edges = [_quantile_edges(column, bins, min_width) for column in scaled.T]
        return cls._from_log_edges(edges).projected(public_rows, components)

    def projected(self, public_rows: Rows, components: int | None) -> Self:
        """The same ramps, centred on the rows and, if asked, projected on their main axes."""
        ramps = self.ramps(public_rows)
        centre = ramps.mean(axis=0)
        projection = principal_axes(ramps - centre, components) if components else None
        return replace(self, centre=frozen(centre), projection=projection)

    @classmethod
    def _from_log_edges(cls, edges: Sequence[Floats]) -> Self:
        source = np.repeat(np.arange(len(edges)), [len(each[1:]) for each in edges])
        low = np.concatenate([each[:-1] for each in edges])
        high = np.concatenate([each[1:] for each in edges])
        return cls(source, frozen(low), frozen(high), frozen(np.full(len(source), 0.5)))

    @property
    def size(self) -> int:
        """How many inputs the network gets."""
        return len(self.source) if self.projection is None else self.projection.shape[1]

    @cached_property
    def ramps_key(self) -> tuple[bytes, ...]:
        """Equal for two encoders whose `ramps` give the same values."""
        arrays = self.source, self.low, self.high, self.medians
        return tuple(each.tobytes() for each in arrays if each is not None)

    def ramps(self, rows: Rows) -> Floats:
        return np.ascontiguousarray(self.ramps_to_score(rows))

    def ramps_to_score(self, rows: Rows) -> Floats:
        """The same values, each ramp's side by side in memory, which takes half the time."""
        if self.medians is not None:
            raw = rows.take(self.source, axis=1).astype(np.float32)
            filled = np.where(np.isfinite(raw), raw, self.medians)
            return (filled - self.low) / (self.high - self.low)
        values = _log_scale(rows).T.take(self.source, axis=0).T
        values -= self.low
        values /= self.high - self.low
        return values.clip(0, 1, out=values)

    def encode(self, rows: Rows) -> Floats:
        inputs = np.empty((len(rows), self.size), dtype=np.float32)
        for start in range(0, len(rows), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            centred = self.ramps(rows[chunk]) - self.centre
            inputs[chunk] = centred if self.projection is None else centred @ self.projection
        return inputs

    def fold(self, weights: Floats, bias: Floats) -> tuple[Floats, Floats]:
        """Restate a linear layer over the inputs as one over the bare ramps."""
        folded = weights if self.projection is None else self.projection @ weights
        return folded, bias - self.centre @ folded


def _quantile_edges(column: Floats, bins: int, min_width: float) -> Floats:
    finite = column[np.isfinite(column)]
    if not len(finite):
        return finite
    edges: list[np.floating] = [finite.min()]
    for edge in np.quantile(finite, np.linspace(0, 1, bins + 1), method="nearest"):
        if edge - edges[-1] >= min_width:
            edges.append(edge)
    return np.array(edges, dtype=np.float32)


def principal_axes(centred: Floats, components: int) -> Floats:
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(centred))
    variances, axes = variances[::-1][:components], axes[:, ::-1][:, :components]
    energy = np.sum(variances / (variances + _VARIANCE_FLOOR))
    return frozen(axes * np.sqrt(_INPUT_ENERGY / energy / (variances + _VARIANCE_FLOOR)))
