"""What a suite of a given size can decide, before any call."""

from bisect import bisect_left

import numpy as np

from nightgate.decisions.policy import Rule
from nightgate.decisions.rules import read_interval
from nightgate.metrics.definitions import Definition
from nightgate.records.declared import Quantile
from nightgate.reports.figures import counted
from nightgate.stats.interval import Interval
from nightgate.stats.means import tally_bounds
from nightgate.stats.planning import passes_needed

_LARGEST_SUITE = 10_000_000


def capacity(rule: Rule, metric: Definition, n_cases: int, n: int, least: int, confidence: float) -> str:
    """`n` counts the independent ones among the cases, and `least` is the support that the rule needs."""
    if n_cases < least:
        return f"cannot be decided on {counted(n_cases, 'case')}; it needs the support of {least:,}"
    if rule.kind == "observed_count":
        return f"passes with at most {rule.max_failures} of {n_cases:,} failed or missing"
    if not _has_a_method(rule, metric, grouped=n < n_cases):
        return "goes to manual review, since it has no admitted interval on this suite"
    if isinstance(metric.declared, Quantile) and not rule.compares:
        share = metric.declared.quantile if rule.max is not None else 1 - metric.declared.quantile
        return _of_rate(n, share, confidence, " within the limit")
    if metric.kind == "rate" and not rule.compares:
        if rule.min is not None:
            return _of_rate(n, rule.min, confidence, "")
        return _of_rate(n, 1 - (rule.max or 0), confidence, " not passing")
    if metric.range is None or metric.kind == "ranking" or not rule.compares:
        return f"depends on how the values of its {counted(n, 'case')} spread"
    return _of_comparison(rule, metric.range[1] - metric.range[0], n, confidence)


def _has_a_method(rule: Rule, metric: Definition, grouped: bool) -> bool:
    if (rule.compares and not metric.can_be_paired) or getattr(metric.declared, "statistic", "") == "average_precision":
        return False
    return not grouped if metric.kind in ("quantile", "ranking") else metric.range is not None


def _of_rate(n: int, minimum: float, confidence: float, what: str) -> str:
    if (needed := passes_needed(n, minimum, confidence)) is not None:
        return f"passes from {needed:,} of {n:,}{what}"
    if minimum >= 1:
        instead = "" if what else "; use `kind: observed_count` with `max_failures: 0`"
        return f"can never pass, since no interval is that sure{instead}"
    least = int(np.ceil(np.log((1 - confidence) / 2) / np.log(minimum)))
    return f"cannot pass on {counted(n, 'case')}; a perfect system needs {least:,}"


def _of_comparison(rule: Rule, span: float, n: int, confidence: float) -> str:
    upward = rule.model_copy(update={"direction": "min"})

    def passes(size: int, gains: int) -> bool:
        counts = np.array([size - gains, gains], dtype=np.float64)
        tally = np.array([0.0, span])[counts > 0], counts[counts > 0]
        return read_interval(upward, Interval(*tally_bounds(tally, tally, (-span, span), confidence)))[0] == "PASS"

    if passes(n, 0):
        return f"passes if none of the {counted(n, 'case')} changes"
    gains = bisect_left(range(n + 1), True, key=lambda gains: passes(n, gains))
    if rule.kind == "superiority":
        return (
            f"passes from {gains:,} better of {n:,} with none worse"
            if gains <= n
            else f"cannot pass on {counted(n, 'case')}"
        )
    least = bisect_left(range(_LARGEST_SUITE), True, lo=n, key=lambda size: passes(size, 0))
    return f"cannot pass an unchanged system on {counted(n, 'case')}; that takes {least:,}"
