"""What it would take to decide a rule."""

import math
from collections.abc import Callable
from dataclasses import replace

from nightgate.decisions.policy import Rule
from nightgate.decisions.rules import read_interval
from nightgate.metrics.definitions import Definition
from nightgate.metrics.summary import is_grouped
from nightgate.metrics.values import Values
from nightgate.records.declared import Quantile
from nightgate.records.results import Decision, Metric
from nightgate.reports.figures import counted
from nightgate.stats.interval import Interval
from nightgate.stats.means import group_means
from nightgate.stats.planning import cases_for_power

_FIX_ERRORS = "More cases will hardly help while this many are missing. Fix the errors first."
# Where missing cases multiply the cases needed by more than this, the errors are the thing to mend.
_WORTH_FIXING = 3


def advise(
    rule: Rule, decision: Decision, metric: Metric, definition: Definition, values: Callable[[], Values]
) -> str | None:
    """For a rule that lacks only evidence. The other reasons say themselves what to do."""
    reason = decision.reasons[0]
    if reason == "missing_could_change_outcome" or (reason == "no_observations" and metric.n_missing):
        return _FIX_ERRORS if metric.n_missing else None
    if not reason.startswith(("interval_overlaps", "interval_unbounded")):
        return None
    eligible, bounds = values().eligible(), metric.range
    if isinstance(definition.declared, Quantile) and not rule.compares:
        rule, eligible, bounds = *_as_rate(rule, eligible, definition.declared.quantile), (0.0, 1.0)
    if bounds is None or metric.kind == "ranking":
        return "More cases would narrow the interval, but Nightgate cannot say how many this metric needs."
    needed = _cases_needed(rule, metric, eligible, bounds)
    if_whole = _cases_needed(rule, metric, eligible.take(eligible.observed), bounds) if metric.n_missing else None
    if if_whole and (needed is None or needed > _WORTH_FIXING * if_whole):
        return _FIX_ERRORS
    if needed is not None:
        return _say(needed, rule, metric, eligible)
    return (
        "More cases will not help: the estimate is too near the threshold. Improve the system, or move the threshold."
    )


def _cases_needed(rule: Rule, metric: Metric, values: Values, bounds: tuple[float, float]) -> int | None:
    def decided(interval: Interval) -> bool:
        return read_interval(rule, interval, metric.lower_is_better)[0] != "INSUFFICIENT_EVIDENCE"

    low, high = values.low, values.high
    if values.groups is not None:
        low, high = group_means(low, values.groups), group_means(high, values.groups)
    return cases_for_power(low, high, bounds, metric.confidence, decided) if len(low) else None


def _say(needed: int, rule: Rule, metric: Metric, eligible: Values) -> str:
    mean = float(eligible.low[eligible.observed].mean())
    likely = read_interval(rule, Interval(mean, mean), metric.lower_is_better)[0]
    have, unit = (metric.n_groups or 0, "group") if is_grouped(eligible) else (metric.n_eligible, "case")
    # The suite must also bring the cases that this metric leaves out.
    scale = 1 if unit == "group" else (metric.n_total - metric.exclusions.get("stopped_early", 0)) / have
    needed, have = math.ceil(max(needed, have + 1) * scale), round(have * scale)
    return (
        f"About {counted(needed, unit)} ({needed - have:,} more) give an 80% chance of a decision"
        f"{f', likely {likely},' if likely != 'INSUFFICIENT_EVIDENCE' else ''} if they go like these."
    )


def _as_rate(rule: Rule, values: Values, quantile: float) -> tuple[Rule, Values]:
    """A quantile is under a limit exactly when enough of the values are."""
    limit = rule.max if rule.max is not None else rule.min or 0.0
    under = replace(values, low=(values.high <= limit).astype(float), high=(values.low <= limit).astype(float))
    bounds = {"min": quantile, "max": None} if rule.max is not None else {"min": None, "max": quantile}
    return rule.model_copy(update=bounds), under
