import random

import pytest
from scipy import stats

from harness.tools.trials.criteria import bound_mean, bound_median


@pytest.mark.parametrize("size", [*range(6, 42), 100, 101, 1500])
def test_each_interval_is_scipys(size):
    chance = random.Random(size)
    for values in ([chance.lognormvariate(0, 1) for _ in range(size)], [index % 3 for index in range(size)]):
        assert bound_median(values) == tuple(stats.quantile_test(values, p=0.5).confidence_interval(0.95))
        assert bound_mean(values) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval(0.95)))


def test_values_that_are_all_equal_give_that_value_alone():
    assert bound_mean([2] * 6) == bound_median([2] * 6) == (2, 2)
