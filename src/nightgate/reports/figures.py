"""Numbers as they are printed. Bounds round outward, so a printed interval always holds the true one."""

import math
from collections.abc import Callable

from nightgate.records.results import Metric


def figure(metric: Metric, value: float | None, rounding: Callable[[float], int] = round, unit: bool = True) -> str:
    if value is None:
        return "n/a"
    percent = metric.kind == "rate"
    decimals = 1 if percent else _decimals(metric)
    # The inner rounding keeps 0.7, which is stored just under itself, from printing as 69.9%.
    shown = rounding(round(value * (100 if percent else 1) * 10**decimals, 7)) / 10**decimals
    if metric.paired:
        return f"{shown:+.{decimals}f}{_unit(metric) if unit else ''}"
    return f"{shown:.{decimals}f}{_unit(metric) if unit or percent else ''}"


def estimate(metric: Metric) -> str:
    return figure(metric, metric.estimate)


def interval(metric: Metric) -> str:
    return f"[{', '.join(bounds(metric))}]" if has_interval(metric) else "no interval"


def has_interval(metric: Metric) -> bool:
    """A method may bound neither end, as for a ROC AUC of cases that are all of one class."""
    return metric.method is not None and (metric.lower is not None or metric.upper is not None)


def with_interval(metric: Metric) -> str:
    return f"{estimate(metric)} {interval(metric)}"


def bounds(metric: Metric) -> tuple[str, str]:
    lower = "unbounded" if metric.lower is None else figure(metric, metric.lower, math.floor, unit=False)
    upper = "unbounded" if metric.upper is None else figure(metric, metric.upper, math.ceil, unit=False)
    return lower, upper


def threshold(metric: Metric, value: float) -> str:
    """As the policy gave it, unrounded."""
    sign = "+" if metric.paired and value else ""
    return f"{value * (100 if metric.kind == 'rate' else 1):{sign}.10g}{_unit(metric)}"


def level(metric: Metric) -> str:
    """With enough digits that a level near 100% is not printed as 100%."""
    digits = max(4, 1 - math.floor(math.log10(1 - metric.confidence)))
    return f"{metric.confidence * 100:.{digits}g}%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(milliseconds: float) -> str:
    return f"{milliseconds / 1000:,.2f} s" if milliseconds >= 999.5 else f"{milliseconds:.3g} ms"


def age(seconds: float) -> str:
    for length, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return counted(int(seconds), "second")


def _unit(metric: Metric) -> str:
    if metric.kind == "rate":
        return " points" if metric.paired else "%"
    return f" {metric.unit}" if metric.unit else ""


def _decimals(metric: Metric) -> int:
    """Enough for about four significant digits."""
    size = max(abs(each or 0) for each in (metric.estimate, metric.lower, metric.upper))
    return min(max(3 - math.floor(math.log10(size)) - (size < 1), 0), 9) if size else 3
