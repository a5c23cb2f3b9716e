"""Intervals as SVG. Lengths across are percentages, so a chart fits any width and its text keeps its size.

The colours read on white and on black alike, for pages whose theme is unknown. A style sheet can replace them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from nightgate.records.results import Decision, Metric
from nightgate.reports import figures
from nightgate.reports.headlines import describe, state
from nightgate.reports.text import clipped, plain
from nightgate.reports.trend import Series, is_partial, version_of

RULE_HEIGHT, TREND_HEIGHT = 54, 122
GREY, BLUE = "#787f8b", "#4a7fd4"
COLOURS = {"PASS": "#24965a", "FAIL": "#e0484e", "INSUFFICIENT_EVIDENCE": "#bd7d0b", "MANUAL_REVIEW": "#9468e0"}
COLOURS["QUIET"] = GREY


class Axis(NamedTuple):
    start: float
    end: float

    def share(self, value: float) -> float:
        """How far along a value lies, from 0 to 1."""
        return min(max((value - self.start) / (self.end - self.start or 1), 0), 1)


def axis_of(values: Iterable[float | None], bounds: tuple[float, float] | None) -> Axis:
    """An axis that holds the values with room to spare, within the bounds."""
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


def rule_chart(decision: Decision, metric: Metric | None) -> str:
    """The interval as a bar with a dot at its estimate, over the shaded stretch where all of it must lie."""
    scale = scale_of(decision, metric) if metric else None
    if not (metric and scale):
        return ""
    low, high = decision.passes_within
    begin, end = 0 if low is None else scale.limits[0], 1 if high is None else scale.limits[-1]
    zone = {"x": _across(begin), "width": f"{max(end - begin, 0) * 92:.1f}%", "y": 16, "height": 20}
    marks = [tag("rect", **zone, fill=COLOURS["PASS"], opacity=0.16), _line(0, 1, 26, 26, opacity=0.45)]
    marks.append(_line(scale.lower, scale.upper, 26, 26, "currentColor", stroke_width=6, opacity=0.7))
    signs = (">", "<") if decision.paired else ("≥", "≤")
    named = [
        f"{sign} {figures.threshold(metric, at)}" for sign, at in zip(signs, (low, high), strict=True) if at is not None
    ]
    marks += [_line(share, share, 14, 38, stroke_width=2) for share in scale.limits]
    marks += _labels(scale.limits, named, 10, ", ")
    if scale.estimate is not None:
        marks.append(tag("circle", cx=_across(scale.estimate), cy=26, r=6, fill="currentColor"))
    marks += _labels([scale.lower, scale.upper], figures.bounds(metric), 50, " to ")
    return _svg(marks, 330, RULE_HEIGHT, COLOURS[state(decision)], figures.with_interval(metric))


def row_chart(metric: Metric, peers: Sequence[Metric]) -> str:
    """For a row of a table. Rates share an axis, as do a metric's slices, and a difference is drawn against zero."""
    if metric.estimate is None or not figures.has_interval(metric):
        return ""
    alike = (each for each in peers if each.id == metric.id or each.kind == metric.kind == "rate")
    values = [value for each in alike for value in (each.lower, each.estimate, each.upper)]
    if metric.paired:
        axis = axis_of([sign * value for value in values if value for sign in (-1, 1)], metric.range)
    else:
        axis = Axis(*metric.range) if metric.range else axis_of([0, *values], None)
    lower = 0 if metric.lower is None else axis.share(metric.lower)
    upper = 1 if metric.upper is None else axis.share(metric.upper)
    marks = [_line(0, 1, 8, 8, opacity=0.35), *([_line(0.5, 0.5, 0, 16)] if metric.paired else [])]
    marks.append(_line(lower, upper, 8, 8, "currentColor", stroke_width=4, opacity=0.6))
    marks.append(tag("circle", cx=_across(axis.share(metric.estimate)), cy=8, r=4, fill="currentColor"))
    return _svg(marks, 160, 16, BLUE, figures.interval(metric))


def trend_chart(series: Series) -> str:
    """A dot and an interval for each run, oldest first, against the thresholds of the last."""
    known = [(index, run, metric) for index, (run, metric) in enumerate(series.points) if metric]
    values = [each for *_, metric in known for each in (metric.lower, metric.estimate, metric.upper)]
    axis = axis_of([*values, *series.limits], series.metric.range)
    step = 0.86 / len(series.points)

    def height(value: float) -> float:
        return round(76 - 68 * axis.share(value), 1)

    marks = [_line(0, 0.86, y, y, opacity=0.25) for y in (8, 76)]
    labelled: list[float] = []
    for value in [*series.limits, *axis]:
        if all(abs(height(value) - other) > 11 for other in labelled):
            labelled.append(height(value))
            marks.append(_text(1, height(value) + 4, figures.threshold(series.metric, value)))
    marks += [_line(0, 0.86, height(limit), height(limit), stroke_dasharray="4 3") for limit in series.limits]
    previous = None
    for index, run, metric in known:
        x, last, point = (index + 0.5) * step, index == len(series.points) - 1, []
        dot = {"fill": "none", "stroke": "currentColor"} if is_partial(run) else {"fill": "currentColor"}
        if is_partial(run):
            point.append(tag("text", "!", x=_across(x), y=6, text_anchor="middle", fill=GREY, font_weight=700))
        if figures.has_interval(metric):
            top = height(axis.end if metric.upper is None else metric.upper)
            bottom = height(axis.start if metric.lower is None else metric.lower)
            point.append(_line(x, x, top, bottom, "currentColor", stroke_width=7, opacity=0.45 if last else 0.25))
        if metric.estimate is not None:
            y = height(metric.estimate)
            marks += [_line(previous[0], x, previous[1], y, "currentColor")] if previous else []
            point.append(tag("circle", cx=_across(x), cy=y, r=4 if last else 2.5, **dot))
        previous = None if metric.estimate is None else (x, y)
        found = figures.with_interval(metric)
        hint = f"{run.started_at:%Y-%m-%d %H:%M} {describe(run.system)[:80]}: {found}"
        hint += ", a partial run" if is_partial(run) else ""
        marks.append(tag("g", tag("title", escape(plain(hint))) + "".join(point)))
    marks += _run_labels(series)
    return _svg(marks, 330, TREND_HEIGHT, BLUE, f"The last {len(series.points)} runs, oldest first")


def _run_labels(series: Series) -> Iterator[str]:
    """The first and the last run's value, date and version, under the two ends."""
    for (run, metric), share, anchor in ((series.points[0], 0, "start"), (series.points[-1], 0.86, "end")):
        lines = [figures.estimate(metric) if metric else "", f"{run.started_at:%Y-%m-%d %H:%M}", version_of(run)]
        for at, text in enumerate(lines):
            yield tag("text", escape(text), x=_across(share), y=92 + 13 * at, text_anchor=anchor, fill=GREY)


def panel(titled: Sequence[tuple[str, str]], height: int) -> str:
    """Charts of one height as one picture, two abreast, each under its title."""
    marks, step = [], height + 36
    for index, (title, chart) in enumerate(titled):
        heading = tag("text", escape(plain(clipped(title, 42))), x=13, y=-10, fill=GREY, font_size=13, font_weight=600)
        marks.append(tag("g", heading + chart, transform=f"translate({index % 2 * 350} {index // 2 * step + 24})"))
    return _svg(marks, 680, (len(titled) + 1) // 2 * step, GREY, "") if titled else ""


def _svg(marks: list[str], width: int, height: int, colour: str, label: str) -> str:
    size = {"width": width, "height": height, "font_size": 11, "font_family": "system-ui, sans-serif"}
    namespace = "http://www.w3.org/2000/svg"
    return tag("svg", "".join(marks), xmlns=namespace, **size, color=colour, role="img", aria_label=label)


def _line(x1: float, x2: float, y1: float, y2: float, stroke: str = GREY, **more: object) -> str:
    return tag("line", x1=_across(x1), x2=_across(x2), y1=y1, y2=y2, stroke=stroke, **more)


def _labels(shares: Sequence[float], texts: Sequence[str], y: float, joint: str) -> list[str]:
    """Two labels that would overlap are joined into one."""
    if shares[-1] - shares[0] < 0.3:
        return [_text((shares[0] + shares[-1]) / 2, y, joint.join(texts))]
    return [_text(share, y, text) for share, text in zip(shares, texts, strict=True)]


def _text(share: float, y: float, text: str) -> str:
    """Text near an edge is anchored at that edge, so that it is not cut off."""
    anchor = "middle"
    if not 0.1 <= share <= 0.9:
        anchor = "start" if share < 0.1 else "end"
    return tag("text", escape(text), x=_across(share), y=y, text_anchor=anchor, fill=GREY)


def _across(share: float) -> str:
    return f"{4 + 92 * share:.1f}%"


def tag(name: str, content: str = "", /, **attributes: object) -> str:
    pairs = "".join(f' {key.replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items())
    return f"<{name}{pairs}>{content}</{name}>"
