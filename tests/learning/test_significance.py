import numpy as np
import pytest
from scipy import stats

from edgedetect_lab.significance import (
    Difference,
    adjusted_by_holm,
    compare_with_baseline,
    paired_difference,
)


def by_seed(*scores):
    return dict(enumerate(scores))


def test_a_difference_agrees_with_scipys_paired_test():
    baseline, scores = (0.90, 0.95, 0.85, 0.92), (0.92, 0.96, 0.88, 0.93)
    difference = paired_difference(by_seed(*baseline), by_seed(*scores))
    expected = stats.ttest_rel(scores, baseline)
    assert difference.p_value == pytest.approx(expected.pvalue)
    assert difference.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert difference.significant
    assert difference.describe(".3f") == "+0.018 (+0.002 to +0.033), p = 0.035"


def test_only_shared_seeds_are_paired():
    found = compare_with_baseline({0: 0.5, 1: 0.9}, {"some": {1: 0.8, 2: 0.1}, "none": {7: 1.0}})
    assert list(found) == ["some"]
    assert found["some"].describe(".1f") == "-0.1, too few seeds to test"
    assert not found["some"].significant


def test_a_constant_difference_gets_no_p_value():
    difference = paired_difference(by_seed(0.1, 0.2, 0.7), by_seed(0.2, 0.3, 0.8))
    assert difference.describe(".1f") == "+0.1 in every seed"


def test_holms_adjustment():
    raw = {"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.005, "untested": None}
    adjusted = adjusted_by_holm({name: Difference(1, 5, (0, 2), p) for name, p in raw.items()})
    assert [each.p_value for each in adjusted.values()] == pytest.approx(
        [0.06, 0.03, 0.06, 0.02, None]
    )


def test_equal_methods_are_seldom_told_apart_however_many_there_are():
    findings = 0
    for baseline, *others in np.random.default_rng(0).normal(size=(200, 7, 3)):
        methods = {str(number): by_seed(*scores) for number, scores in enumerate(others)}
        found = compare_with_baseline(by_seed(*baseline), methods)
        findings += any(each.significant for each in found.values())
    assert findings < 20
