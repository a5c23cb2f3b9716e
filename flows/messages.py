"""A result in one line, for a state's message, a post and the top of a report."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from nightgate.policy.rules import known_count
from nightgate.records.releases import AnyResult, ReleaseResult, results_in
from nightgate.records.results import Decision, Result
from nightgate.records.variants import VariantsResult
from nightgate.reports import figures
from nightgate.reports.formats import variants
from nightgate.reports.headlines import gate_line, where, worst_suites_first
from nightgate.reports.sentences import requirement
from nightgate.reports.sharing import for_prefect
from nightgate.reports.text import capitalised


def verdict(result: AnyResult) -> str:
    """A stopped run says why first. It then names only rules that failed, since the stop explains the others."""
    return "; ".join([*_causes([result]), _decisions(result)])


def verdict_of_variants(whole: VariantsResult) -> str:
    unpassed = [
        _decisions(each).replace("Gate", name, 1) for name, each in whole.results.items() if each.gate.exit_code
    ]
    return "; ".join([*_causes(whole.results.values()), variants.gate_line(whole), *unpassed])


def _causes(results: Iterable[AnyResult]) -> list[str]:
    """What a message opens with. A cause that several variants share is said once."""
    return list(dict.fromkeys(filter(None, (why_stopped(each) or _failed_calls(each) for each in results))))


def _failed_calls(result: AnyResult) -> str | None:
    """When most calls failed, as they do for a wrong address or an expired key, that is why the run is blocked."""
    if result.gate.action != "BLOCK":
        return None
    runs = results_in(result)
    causes: Counter[str] = Counter()
    for error in (error for run in runs for error in run.errors if error.criterion is None):
        causes[error.cause] += error.count
    if 2 * causes.total() <= sum(run.n_cases for run in runs):
        return None
    listed = "; ".join(f"{count:,}: {cause}" for cause, count in causes.most_common(3))
    return f"Most calls to the system failed ({listed})"


def _decisions(result: AnyResult) -> str:
    suites = worst_suites_first(result) if isinstance(result, ReleaseResult) else [("", result)]
    unpassed = [
        f"{name}/{said}" if name else said
        for name, each in suites
        for said in _objections(for_prefect(each), only_failures=bool(result.stop_reason))
    ]
    return "; ".join([gate_line(result), *unpassed])


def why_stopped(result: AnyResult) -> str | None:
    """On one line, with any fix that the reason gives on a second."""
    if not result.stop_reason:
        return None
    return capitalised(re.sub("^it ", "the run ", result.stop_reason)).replace("\n", ". ").removesuffix(".")


def _objections(result: Result, only_failures: bool) -> Iterator[str]:
    for decision in sorted(result.decisions, key=lambda each: each.state != "FAIL"):
        if decision.state == "FAIL" or (decision.objects and not only_failures):
            yield f"{decision.rule}: {decision.state}{where(decision)}{_figures(result, decision)}"


def _figures(result: Result, decision: Decision) -> str:
    """As in ` (correct 45.0% [23.0%, 68.5%], needs at least 70%)`. For a rule on every slice, those of the worst."""
    decision = decision.slices[0] if decision.slices else decision
    metric = result.metric_of(decision)
    if metric is None or not (decision.counts or any(limit is not None for limit in decision.passes_within)):
        return ""
    if decision.counts:
        found = figures.counted(known_count(metric), "regression" if metric.paired else "failure")
    else:
        found = figures.with_interval(metric) if metric.n_observed else "not measured"
    missing = f", {metric.n_missing:,} of {metric.n_eligible:,} missing" if metric.n_missing else ""
    return f" ({metric.id} {found}{missing}, needs {requirement(decision, metric)})"
