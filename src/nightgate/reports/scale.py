"""Where an interval and its threshold fall on an axis, for every picture of a rule."""

from typing import NamedTuple

from nightgate.records.results import Decision, Metric


class Scale(NamedTuple):
    """The axis runs from `start` to `end`. The other fields are shares of its length, from 0 to 1."""

    start: float
    end: float
    lower: float
    upper: float
    estimate: float | None
    limits: list[float]


def scale_of(decision: Decision, metric: Metric) -> Scale | None:
    """None where the rule reads no interval."""
    limits = [limit for limit in decision.passes_within if limit is not None]
    if metric.method is None or not limits:
        return None
    points = [each for each in (metric.lower, metric.upper, metric.estimate, *limits) if each is not None]
    room = (max(points) - min(points)) * 0.2 or abs(points[0]) * 0.2 or 1.0
    start, end = min(points) - room, max(points) + room
    if metric.range:
        start, end = max(start, metric.range[0]), min(end, metric.range[1])

    def share(value: float) -> float:
        return (value - start) / (end - start)

    return Scale(
        start,
        end,
        lower=0.0 if metric.lower is None else share(metric.lower),
        upper=1.0 if metric.upper is None else share(metric.upper),
        estimate=None if metric.estimate is None else share(metric.estimate),
        limits=[share(limit) for limit in limits],
    )
