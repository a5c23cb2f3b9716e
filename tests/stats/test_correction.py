import numpy as np
import pytest

from nightgate.stats.correction import corrected_interval
from nightgate.stats.means import mean_interval

PASSES = np.ones(200)
TRUTH = (np.arange(200) < 120).astype(float)
DRAWN = np.arange(200) % 4 == 0


def test_a_good_judge_narrows_what_the_labels_alone_give():
    rng = np.random.default_rng(0)
    corrected, alone = [], []
    for _ in range(300):
        truth, drawn = (rng.random(1000) < 0.75).astype(float), rng.random(1000) < 0.1
        judge = np.where(rng.random(1000) < 0.05, 1 - truth, truth)
        corrected.append(corrected_interval(judge, judge, np.where(drawn, truth, np.nan), drawn, 0.1, 0.95)[1])
        alone.append(mean_interval(truth[drawn], truth[drawn], (0, 1), 0.95))
    assert np.mean([lower <= 0.75 <= upper for lower, upper in corrected]) >= 0.95
    assert np.diff(corrected).mean() < 0.75 * np.diff(alone).mean()


@pytest.mark.parametrize("groups", [None, np.arange(200) // 8])
def test_labelling_every_case_leaves_the_judge_no_say(groups):
    estimate, interval = corrected_interval(PASSES, PASSES, TRUTH, np.ones(200, dtype=bool), 1, 0.95, groups)
    assert (estimate, interval) == (0.6, mean_interval(TRUTH, TRUTH, (0, 1), 0.95, groups))


def test_labels_outside_the_draw_are_ignored():
    only_drawn = corrected_interval(PASSES, PASSES, np.where(DRAWN, TRUTH, np.nan), DRAWN, 0.25, 0.95)
    assert corrected_interval(PASSES, PASSES, TRUTH, DRAWN, 0.25, 0.95) == only_drawn
    assert only_drawn[0] == pytest.approx(0.6)


def test_skipped_labels_widen_the_interval_and_do_not_pull_the_estimate_to_the_judge():
    _, complete = corrected_interval(PASSES, PASSES, TRUTH, DRAWN, 0.25, 0.95)
    half = np.where(np.arange(200) % 8 == 0, TRUTH, np.nan)
    estimate, (lower, upper) = corrected_interval(PASSES, PASSES, half, DRAWN, 0.25, 0.95)
    assert lower < complete.lower < complete.upper < upper
    assert estimate == pytest.approx(0.6)


def test_without_labels_there_is_no_estimate():
    assert corrected_interval(PASSES, PASSES, PASSES * np.nan, DRAWN, 0.25, 0.95) == (None, (0, 1))


def test_results_are_clipped_to_the_range():
    estimate, (lower, upper) = corrected_interval(PASSES, PASSES, PASSES * 0, DRAWN, 0.2, 0.95)
    assert estimate == lower == 0 < upper < 1
