import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from nightgate.stats.ranking import auc_interval, average_precision, delong_interval, roc_auc

cases = st.lists(st.tuples(st.booleans(), st.integers(0, 5) | st.floats(-9, 9)), min_size=2, max_size=50).filter(
    lambda rows: len({truth for truth, _ in rows}) == 2
)


@given(cases)
def test_agrees_with_scikit_learn(rows):
    truth, scores = np.array(rows, dtype=float).T
    assert roc_auc(truth, scores) == pytest.approx(roc_auc_score(truth, scores))
    assert average_precision(truth, scores) == pytest.approx(average_precision_score(truth, scores))


@given(cases)
def test_the_interval_holds_the_estimate_in_any_order(rows):
    truth, scores = np.array(rows, dtype=float).T
    lower, upper = auc_interval(truth, scores, 0.95)
    assert 0 <= lower <= roc_auc(truth, scores) <= upper <= 1
    assert auc_interval(truth[::-1], scores[::-1], 0.95) == (lower, upper)
    assert auc_interval(truth, -scores, 0.95) == pytest.approx((1 - upper, 1 - lower), abs=1e-8)


@pytest.mark.parametrize("truth", [[], [True, True], [False, False]])
def test_one_class_alone_has_no_auc(truth):
    scores = np.arange(float(len(truth)))
    assert roc_auc(truth, scores) is None
    assert auc_interval(truth, scores, 0.95) == delong_interval(truth, scores, 0.95) == (None, None)
    assert average_precision(truth, scores) == (1 if any(truth) else None)


def test_a_perfect_ranking_proves_as_much_as_a_perfect_rate_over_the_smaller_class():
    scores = np.arange(100.0)
    assert auc_interval(scores >= 80, scores, 0.95) == pytest.approx((0.8315665, 1))
    assert delong_interval(scores >= 80, scores, 0.95) == (None, None)


def test_delong_agrees_with_its_definition_over_all_pairs():
    rng = np.random.default_rng(0)
    truth = rng.random(200) < 0.3
    scores = (rng.normal(size=200) + truth).round(1)
    wins = (np.sign(scores[truth][:, None] - scores[~truth]) + 1) / 2
    margin = 1.959964 * np.sqrt(sum(means.var(ddof=1) / len(means) for means in (wins.mean(0), wins.mean(1))))
    assert delong_interval(truth, scores, 0.95) == pytest.approx((wins.mean() - margin, wins.mean() + margin))
