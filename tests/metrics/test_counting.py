import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from nightgate.records.rows import Case, Judgment
from nightgate.reports import figures
from tests.support.evidence import assess, stored_run

P95 = {"id": "p95", "type": "quantile", "source": "latency_ms", "quantile": 0.95}


@pytest.fixture
def metric(tmp_path):
    def measure(outcomes, name="m", **options):
        return assess(stored_run(tmp_path, outcomes, **options)).find(name, None, False)

    return measure


def counts(metric):
    return metric.n_total, metric.n_eligible, metric.n_observed, metric.n_missing


def test_missing_cases_are_bounded_and_excluded_ones_left_out(metric):
    found = metric("p" * 80 + "f" * 10 + "e" * 5 + "t" * 2 + "?" * 3 + "x" * 7)
    assert (counts(found), found.exclusions) == ((107, 100, 90, 10), {"no_expected": 7})
    assert (found.estimate, figures.interval(found)) == (80 / 90, "[70.8%, 95.1%]")


def test_a_rate_is_clopper_pearson(metric):
    found = metric("p" * 15 + "f" * 5)
    assert (found.lower, found.upper) == pytest.approx(binomtest(15, 20).proportion_ci())
    assert found.method == "clopper_pearson@1"


def test_execution_errors_can_count_as_failures(metric):
    found = metric("ppe?", criterion={"on_execution_error": "fail"})
    assert (counts(found), found.n_failed) == ((4, 4, 3, 1), 1)


def test_replicates_make_one_case(metric):
    outcomes = ["ppp"] * 34 + ["ppf"] * 9 + ["pff"] * 4 + ["fff"] * 3
    found = metric(outcomes)
    assert (counts(found), found.n_flaky, found.n_failed) == ((50, 50, 50, 0), 13, 16)
    assert found.estimate == pytest.approx(124 / 150)
    every = [{"id": "every", "type": "every_replicate", "criterion": "m"}]
    found = metric([*outcomes, "ppe", "fpe"], "every", metrics=every)
    assert (counts(found), found.n_failed) == ((52, 52, 51, 1), 17)


def test_a_missing_replicate_keeps_the_known_ones(metric):
    known = ["pp"] * 20
    partly = metric([*known, "pe"])
    assert (partly.lower, partly.upper) == (metric([*known, "pf"]).lower, metric([*known, "pp"]).upper)


def test_copies_of_one_case_prove_no_more_than_one(metric):
    found = metric("p" * 30, cases=[Case(str(n), {"a": 1, "b": 2} if n % 2 else {"b": 2, "a": 1}) for n in range(30)])
    assert (found.n_groups, found.lower) == (1, pytest.approx(0.025))


def test_a_large_failing_group_cannot_hide(metric):
    cases = [Case(str(n), n, group_id="big" if n >= 50 else None) for n in range(100)]
    found = metric("p" * 50 + "f" * 50, cases=cases)
    assert (found.n_groups, found.estimate) == (51, pytest.approx(50 / 51))
    assert found.lower < 0.5


def test_shared_inputs_join_groups(metric):
    cases = [
        Case("a", 1, group_id="g"),
        Case("b", 2, group_id="g"),
        Case("c", 2, group_id="h"),
        Case("d", 3, group_id="h"),
    ]
    assert metric("ppppp", cases=[*cases, Case("e", 4)]).n_groups == 2


def test_a_timeout_is_slower_than_any_bound(metric):
    latencies = list(range(1, 201))
    assert metric("p" * 200, "p95", metrics=[P95], latencies=latencies).upper == 197
    assert metric("t" * 8 + "p" * 192, "p95", metrics=[P95], latencies=latencies).upper is None


def test_a_mean_needs_a_range_and_misses_what_lies_outside_it(metric):
    mean = {"id": "mean", "type": "mean", "source": "latency_ms"}
    found = metric("ppp", "mean", metrics=[mean], latencies=[1, 2, 30])
    assert (found.estimate, found.method, found.unsupported) == (11, None, "unsupported_method")
    found = metric("ppp", "mean", metrics=[mean | {"range": [0, 10]}], latencies=[1, 2, 30])
    assert (found.estimate, found.n_missing, found.method) == (1.5, 1, "gaffke@1")
    assert found.lower is not None
    assert found.upper is None


def test_a_quantile_is_of_calls_and_not_of_their_means(metric):
    assert metric(["tp", "pp"] * 100, "p95", metrics=[P95]).upper is None
    found = metric(["nf"] * 10 + ["pn"] * 30 + ["np"] * 30, criterion={"excludes_by": "output"})
    assert (found.n_eligible, found.n_failed) == (30, 10)


def test_a_pair_with_one_side_excluded_is_missing(tmp_path):
    found = assess(stored_run(tmp_path, "p" * 20 + "ffx"), baseline=stored_run(tmp_path, "p" * 20 + "xxx")).differences[
        0
    ]
    assert (counts(found), found.exclusions) == ((23, 22, 20, 2), {"no_expected": 1})


def test_a_failed_replicate_is_never_excluded(metric):
    assert counts(metric(["xf", "xe", "xx"])) == (3, 1, 1, 0)


def test_the_groups_of_both_runs_bind_the_pairs(tmp_path):
    inputs = [0, *range(59)]
    before = [Case(str(n), each, group_id=str(n // 30)) for n, each in enumerate(inputs)]
    after = [case._replace(group_id=None) for case in before]
    result = assess(stored_run(tmp_path, "p" * 60, after), baseline=stored_run(tmp_path, "f" * 60, before))
    assert result.differences[0].n_groups == 2


def test_every_replicate_is_not_compared_across_numbers_of_replicates(tmp_path):
    every = [{"id": "every", "type": "every_replicate", "criterion": "m"}]
    result = assess(
        stored_run(tmp_path, "pp", metrics=every), baseline=stored_run(tmp_path, ["pf", "pf"], metrics=every)
    )
    assert [each.id for each in result.differences] == ["m", "first_attempt_ok"]


def test_slices_need_support(tmp_path):
    cases = [Case(str(n), n, metadata={"lang": "en" if n < 8 else "fr"}) for n in range(10)]
    result = assess(stored_run(tmp_path, "ppppppffpp", cases, slices=["metadata.lang"], min_slice_support=3))
    assert [(each.scope, each.estimate) for each in result.slices if each.id == "m"] == [
        ("slice/metadata.lang=en", 0.75)
    ]


def test_pairs_need_the_same_id_input_and_reference(tmp_path):
    before = [Case("same", 1, "a"), Case("input", 2, "a"), Case("reference", 3, "a"), Case("gone", 4), Case("x", 5)]
    after = [Case("new", 6), Case("x", 5), Case("reference", 3, "b"), Case("input", 7, "a"), Case("same", 1, "a")]
    result = assess(stored_run(tmp_path, "pxppp", after), baseline=stored_run(tmp_path, "ffffx", before))
    found = result.differences[0]
    assert (counts(found), found.estimate) == ((6, 1, 1, 0), 1)
    assert found.exclusions == {"not_in_both": 2, "case_changed": 2, "no_expected": 1}
    assert [move.case_id for move in result.moved_cases] == ["same"]


def test_a_missing_side_takes_its_worst_value_and_the_known_side_is_kept(tmp_path):
    def difference(after, before):
        runs = (stored_run(tmp_path, "p" * 20 + last) for last in (after, before))
        return assess(next(runs), baseline=next(runs)).differences[0]

    found = difference("p", "e")
    assert (found.lower, found.upper) == (difference("p", "p").lower, difference("p", "f").upper)


def test_scores_pair_within_their_range(tmp_path):
    score = {"kind": "score", "range": (1, 5)}
    after, before = (stored_run(tmp_path, [[Judgment("OK", score=each)]] * 30, criterion=score) for each in (4.5, 3))
    found = assess(after, baseline=before).differences[0]
    assert (found.estimate, found.range, found.n_gains) == (1.5, (-4, 4), 30)
    assert 0 < found.lower < 1.5 < found.upper


@settings(max_examples=40)
@given(st.lists(st.text("pfe?", min_size=2, max_size=2), min_size=1, max_size=25), st.randoms(use_true_random=False))
def test_order_never_matters_and_losing_a_case_never_narrows(tmp_path, outcomes, chance):
    def measure(each):
        return assess(stored_run(tmp_path, each)).metrics[0]

    found, shuffled = measure(outcomes), measure(chance.sample(outcomes, len(outcomes)))
    assert (shuffled.lower, shuffled.upper, counts(shuffled)) == (found.lower, found.upper, counts(found))
    wider = measure(["ee", *outcomes[1:]])
    assert wider.lower <= found.lower + 1e-9
    assert wider.upper >= found.upper - 1e-9
