"""Whether two methods differ by more than their seeds do.

A seed fixes the split of the rows and the first weights for every method, so runs are compared in
pairs, by Student's t-test on the differences.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from edgedetect_shared.system.extras import needing_extra

with needing_extra("lab"):
    from scipy import stats

LEVEL = 0.05
# Two differences that happen to be close would pass for a certain result.
MIN_SEEDS = 3
CAVEAT = (
    "Each difference is tested over the seeds that both methods ran, with a paired t-test. The "
    "p-values are adjusted by Holm's method for the number of comparisons, and the 95% intervals "
    "are not. The test assumes that the differences are normally distributed, which a few seeds "
    "cannot confirm: a test without that assumption needs at least six seeds to reach p < 0.05. "
    "A difference that is not significant may still be real. The result holds for these rows, and "
    "says nothing about other data."
)


@dataclass(frozen=True)
class Difference:
    """A method's score less the baseline's, averaged over the seeds that both ran.

    `interval` is the 95% confidence interval. It and `p_value` are None where no test is possible:
    with too few seeds, or when the difference is the same in every seed.
    """

    mean: float
    seeds: int
    interval: tuple[float, float] | None = None
    p_value: float | None = None

    @property
    def significant(self) -> bool:
        return self.p_value is not None and self.p_value < LEVEL

    def describe(self, number_format: str = ".4f") -> str:
        mean = f"{self.mean:+{number_format}}"
        if self.seeds < MIN_SEEDS:
            return f"{mean}, too few seeds to test"
        if self.interval is None or self.p_value is None:
            return f"{mean} in every seed"
        low, high = (f"{end:+{number_format}}" for end in self.interval)
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return f"{mean} ({low} to {high}), {p_value}"


def compare_with_baseline(
    baseline: Mapping[int, float], methods: Mapping[str, Mapping[int, float]]
) -> dict[str, Difference]:
    """Scores are keyed by seed. A method that shares no seed with the baseline is left out."""
    differences = {
        name: difference
        for name, scores in methods.items()
        if (difference := paired_difference(baseline, scores))
    }
    return adjusted_by_holm(differences)


def paired_difference(
    baseline: Mapping[int, float], scores: Mapping[int, float]
) -> Difference | None:
    gaps = [scores[seed] - baseline[seed] for seed in sorted(baseline.keys() & scores.keys())]
    if not gaps:
        return None
    mean = fmean(gaps)
    if len(gaps) < MIN_SEEDS or math.isclose(min(gaps), max(gaps), abs_tol=1e-12):
        return Difference(mean, len(gaps))
    error, freedom = stdev(gaps) / math.sqrt(len(gaps)), len(gaps) - 1
    margin = float(stats.t.isf(LEVEL / 2, freedom)) * error
    p_value = 2 * float(stats.t.sf(abs(mean) / error, freedom))
    return Difference(mean, len(gaps), (mean - margin, mean + margin), p_value)


def adjusted_by_holm(differences: Mapping[str, Difference]) -> dict[str, Difference]:
    """Keeps the chance of any false finding among all the comparisons below LEVEL."""
    tested = sorted(
        (each.p_value, name) for name, each in differences.items() if each.p_value is not None
    )
    adjusted, highest = dict(differences), 0.0
    for rank, (p_value, name) in enumerate(tested):
        highest = max(highest, min(p_value * (len(tested) - rank), 1))
        adjusted[name] = replace(differences[name], p_value=highest)
    return adjusted
