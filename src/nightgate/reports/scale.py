"""Where an interval and its threshold fall on an axis, for every picture of a rule."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from nightgate.records.results import Decision, Metric


class Axis(NamedTuple):
    start: float
    end: float

    def share(self, value: float) -> float:
        """How far along a value lies, from 0 to 1."""
        return min(max((value - self.start) / (self.end - self.start or 1), 0), 1)


def axis_of(values: Iterable[float | None], bounds: tuple[float, float] | None) -> Axis:
    """One that holds the values with room to spare, within the bounds."""
    points = [each for each in values if each is not None] or [0.0]
    room = max((max(points) - min(points)) * 0.15, abs(points[0]) * 1e-3, 1e-9) if any(points) else 1.0
    start, end = min(points) - room, max(points) + room
    # Round ends make labels that are easy to read.
    step = 10 ** math.floor(math.log10((end - start) / 2))
    start, end = math.floor(start / step) * step, math.ceil(end / step) * step
    start = max(start, 0) if min(points) > 0 else start
    return Axis(max(start, bounds[0]), min(end, bounds[1])) if bounds else Axis(start, end)


class Scale(NamedTuple):
    """Shares of the axis."""

    lower: float
    upper: float
    estimate: float | None
    limits: list[float]


def scale_of(decision: Decision, metric: Metric) -> Scale | None:
    """None where the rule reads no interval."""
    limits = [limit for limit in decision.passes_within if limit is not None]
    if metric.method is None or not limits:
        return None
    axis = axis_of([metric.lower, metric.upper, metric.estimate, *limits], metric.range)
    return Scale(
        lower=0.0 if metric.lower is None else axis.share(metric.lower),
        upper=1.0 if metric.upper is None else axis.share(metric.upper),
        estimate=None if metric.estimate is None else axis.share(metric.estimate),
        limits=[axis.share(limit) for limit in limits],
    )
