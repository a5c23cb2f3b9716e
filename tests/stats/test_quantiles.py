import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nightgate.stats.quantiles import quantile_difference_interval, quantile_estimate, quantile_interval


@pytest.mark.parametrize("n", [1, 5, 6, 71, 72, 1000])
@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.95])
def test_agrees_with_scipy_and_numpy(n, quantile):
    values = np.random.default_rng(n).lognormal(size=n)
    expected = stats.quantile_test(values, p=quantile).confidence_interval(0.95)
    assert quantile_interval(values, values, quantile, 0.95) == tuple(None if np.isnan(x) else x for x in expected)
    assert quantile_estimate(values, quantile) == np.quantile(values, quantile, method="inverted_cdf")


def test_rounding_does_not_move_the_estimate():
    assert [quantile_estimate(np.arange(1.0, 101), q) for q in (0, 0.07, 1)] == [1, 7, 100]


def test_no_cases_leave_both_sides_open():
    assert quantile_interval(np.empty(0), np.empty(0), 0.5, 0.95) == (None, None)


def test_timeouts_open_the_upper_side():
    values = np.arange(200.0)
    lower, upper = quantile_interval(values, values, 0.95, 0.95)
    assert upper is not None
    assert quantile_interval(values, np.where(values >= 195, np.inf, values), 0.95, 0.95) == (lower, None)


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=60).map(np.array), st.floats(0.01, 0.99))
def test_order_never_matters_and_losing_an_observation_never_narrows(values, quantile):
    before = quantile_interval(values, values, quantile, 0.9)
    assert quantile_interval(values[::-1], values[::-1], quantile, 0.9) == before
    after = quantile_interval(np.append(-np.inf, values[1:]), np.append(np.inf, values[1:]), quantile, 0.9)
    assert after.lower is None or after.lower <= before.lower
    assert after.upper is None or after.upper >= before.upper


def test_a_difference_is_candidate_minus_baseline():
    baseline = np.arange(1.0, 101)
    slower = baseline + 50
    assert quantile_difference_interval(slower, slower, baseline, baseline, 0.5, 0.95) == (27, 73)
    assert quantile_difference_interval(slower, slower + np.inf, baseline, baseline, 0.5, 0.95) == (27, None)
