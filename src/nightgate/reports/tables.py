"""A result's tables as rows of plain text, header first, for every format to lay out."""

from collections.abc import Iterator, Sequence

from nightgate.metrics.definitions import FIRST_ATTEMPT_OK
from nightgate.records.releases import AnyResult, results_in
from nightgate.records.results import Decision, Metric, Result
from nightgate.records.spelling import every_slice, slice_key
from nightgate.reports import figures, headlines, sentences

Rows = list[list[str]]


def worth_showing(result: Result, metrics: Sequence[Metric]) -> list[Metric]:
    """The rows that a rule reads, and others that say something. Those slices come first, since a long table is cut."""
    # A rule on every slice lists those that matter itself.
    listed = {(each.metric, every_slice(each.scope)) for each in result.decisions}

    def says_something(metric: Metric) -> bool:
        if metric.id == FIRST_ATTEMPT_OK:
            return bool(metric.n_failed) and not metric.scope
        return not metric.scope or (metric.n_classes != 1 and (metric.id, slice_key(metric.scope)[0]) not in listed)

    shown = [metric for metric in metrics if says_something(metric) or result.is_ruled(metric)]
    return sorted(shown, key=lambda metric: not (metric.scope and result.is_ruled(metric)))


def moved_slices(result: Result) -> list[Metric]:
    """The slices that changed from the baseline, largest change first, after any that a rule reads."""
    slices = worth_showing(result, result.slice_differences)
    return [each for each in slices if each.estimate or result.is_ruled(each)]


def metric_rows(metrics: Sequence[Metric]) -> Rows:
    if not metrics:
        return []
    header = [_title(metrics[0]), "Estimate", f"{figures.level(metrics[0])} interval", "Cases"]
    return [header, *([label(each), figures.estimate(each), figures.interval(each), counts(each)] for each in metrics)]


def difference_rows(differences: Sequence[Metric]) -> Rows:
    if not differences:
        return []
    header = [
        _title(differences[0]),
        "Baseline",
        "Candidate",
        f"Change, {figures.level(differences[0])} interval",
        "Cases",
    ]
    return [
        header,
        *(
            [
                label(each),
                unsigned(each, each.baseline_estimate),
                unsigned(each, each.candidate_estimate),
                figures.with_interval(each),
                counts(each),
            ]
            for each in differences
        ),
    ]


def slice_decision_rows(decision: Decision) -> Rows:
    """The slices that a rule on every slice lists."""
    listed = [(each, each.measured) for each in decision.slices if each.measured]
    if not listed:
        return []
    value = f"{'Change' if decision.paired else 'Estimate'}, {figures.level(listed[0][1])} interval"
    rows = [
        [
            headlines.slice_name(each),
            headlines.state(each),
            figures.with_interval(metric),
            _counts_on_slice(each, metric),
        ]
        for each, metric in listed
    ]
    return [["Slice", "Decision", value, "Cases"], *rows]


def _counts_on_slice(decision: Decision, metric: Metric) -> str:
    regressed = "" if decision.max_regressions is None else f", {metric.n_regressed:,} regressed"
    reasons = "" if decision.state == "FAIL" else f"; {', '.join(decision.reasons)}"
    return counts(metric) + regressed + reasons


def error_rows(result: Result) -> Rows:
    rows = [[f"{error.count:,}", error.criterion or "system", error.cause] for error in result.errors]
    return [["Errors", "From", "Cause"], *rows] if rows else []


def label(metric: Metric) -> str:
    return f"{metric.id} @ {metric.scope.removeprefix('slice/')}" if metric.scope else metric.id


def counts(metric: Metric) -> str:
    if metric.n_failed is not None and metric.n_observed:
        parts = [f"{metric.n_passed}/{metric.n_observed} passed"]
    else:
        parts = [f"{metric.n_observed:,} {'paired' if metric.paired else 'observed'}"]
    if metric.n_missing:
        parts.append(f"{metric.n_missing:,} missing")
    return ", ".join([*parts, *remarks(metric)])


def remarks(metric: Metric) -> list[str]:
    """Notes to print after a metric's counts."""
    parts = []
    if metric.n_gains or metric.n_losses:
        parts.append(f"{metric.n_gains:,} better, {metric.n_losses:,} worse")
    if metric.exclusions:
        parts.append(f"excluded: {sentences.exclusions(metric)}")
    if metric.n_classes:
        parts.append(f"{metric.n_classes:,} {'class' if metric.n_classes == 1 else 'classes'}")
    if metric.n_flaky:
        parts.append(f"{metric.n_flaky:,} flaky")
    if metric.drops_missing and metric.n_missing:
        parts.append("the interval leaves out missing cases")
    if metric.judge_opinion:
        parts.append("a judge's opinion")
    if metric.n_drawn is not None:
        parts.append(f"corrected by {metric.n_labelled or 0:,} of {figures.counted(metric.n_drawn, 'label')} drawn")
    if metric.n_groups:
        parts.append(sentences.as_groups(metric))
    if metric.small_slice:
        parts.append("a small slice")
    return parts


def _title(metric: Metric) -> str:
    return "Slice" if metric.scope else "Metric"


def direction(metric: Metric) -> str:
    """`better` or `worse` for a difference whose whole interval is on one side of zero, and otherwise nothing."""
    above, below = (metric.lower or 0) > 0, (metric.upper or 0) < 0
    if not metric.paired or above == below:
        return ""
    return "worse" if above == metric.lower_is_better else "better"


def unsigned(difference: Metric, value: float | None) -> str:
    return figures.figure(difference.model_copy(update={"paired": False, "estimate": value}), value)


def usage(result: Result) -> list[tuple[str, str]]:
    """The run's latency, reuse and cost, as pairs of a name and a figure."""
    facts = []
    if result.latency:
        facts += [
            ("Median latency", figures.duration(result.latency.median_ms)),
            ("95th percentile", figures.duration(result.latency.p95_ms)),
        ]
    if result.auto_in_flight:
        facts.append(("Calls in flight", f"auto, up to {result.auto_in_flight:,}"))
    for name, reuse in (("Answers", result.cache.execution), ("Judgments", result.cache.judgment)):
        facts.append((name, f"{reuse.miss:,} new, {reuse.hit:,} reused"))
    return [*facts, *_spending(result)]


def spending_lines(result: AnyResult) -> list[str]:
    return [f"{spender}: {spent}" for spender, spent in _spending(result)]


def _spending(result: AnyResult) -> Iterator[tuple[str, str]]:
    """For a release, that of all its suites."""
    results = results_in(result)
    spenders = {
        "System": [each.system_usage for each in results],
        "Simulated user": [each.user_usage for each in results],
        "Judges": [each.judge_usage for each in results],
    }
    for spender, spent in spenders.items():
        read, written = sum(each.input_tokens or 0 for each in spent), sum(each.output_tokens or 0 for each in spent)
        cost = sum(each.cost_usd or 0 for each in spent)
        parts = [f"{figures.counted(count, 'token')} {way}" for count, way in ((read, "in"), (written, "out")) if count]
        parts += [f"${cost:,.4f}"] if cost else []
        if parts:
            yield spender, ", ".join(parts)


def relaxation_rows(result: Result) -> Rows:
    rows = [[each.message] for each in result.relaxations]
    return [["Looser than the base policy"], *rows] if rows else []
