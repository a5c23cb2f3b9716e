"""The chart of a race: each variant's metric and interval against its cost."""

import math
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

from nightgate.records.choice import Choice, Standing
from nightgate.reports import figures, standings
from nightgate.reports.charts import BLUE, COLOURS, GREY, Axis, axis_of, tag
from nightgate.reports.text import clipped

_WIDTH, _HEIGHT = 900, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 880, 14, 330
_LINE_HEIGHT, _CHARACTER_WIDTH, _LONGEST_NAME = 15, 7.2, 28
# Past this ratio of the dearest to the cheapest, a linear axis would crowd the cheap ones.
_WIDEST_RATIO = 20


class _Across(NamedTuple):
    title: str
    values: dict[str, float]
    label: Callable[[float], str]


def against(choice: Choice) -> _Across:
    """Cost or, where no variant has one, latency."""
    costs = {each.name: 1000 * each.cost_per_case_usd for each in choice.variants if each.cost_per_case_usd is not None}
    if costs:
        return _Across("cost of 1,000 cases", costs, lambda amount: f"${amount:,.10g}")
    times = {each.name: each.p95_latency_ms for each in choice.variants if each.p95_latency_ms is not None}
    return _Across("p95 latency", times, lambda milliseconds: f"{milliseconds:,.10g} ms")


def cost_chart(choice: Choice) -> str:
    across = against(choice)
    shown = [each for each in choice.variants if each.name in across.values and each.metric.estimate is not None]
    if not shown:
        return ""
    metric, amounts = shown[0].metric, [across.values[each.name] for each in shown]
    ends = [value for each in shown for value in (each.metric.lower, each.metric.estimate, each.metric.upper)]
    up = axis_of(ends, metric.range)
    is_log = max(amounts) > _WIDEST_RATIO * min(amounts) > 0
    if is_log:
        side = Axis(math.floor(math.log10(min(amounts))), math.ceil(math.log10(max(amounts))))
        ticks = [10.0**power for power in range(int(side.start), int(side.end) + 1)]
    else:
        side = Axis(0, max(amounts) * 1.15 or 1)
        ticks = _ticks(side)

    def x_of(amount: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * side.share(math.log10(amount) if is_log else amount), 1)

    def y_of(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * up.share(value), 1)

    marks = []
    for value in _ticks(up):
        marks.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y_of(value), y2=y_of(value), stroke=GREY, opacity=0.25))
        marks.append(_text(_LEFT - 8, y_of(value) + 4, figures.threshold(metric, value), "end"))
    for amount in ticks:
        marks.append(tag("line", x1=x_of(amount), x2=x_of(amount), y1=_TOP, y2=_BOTTOM, stroke=GREY, opacity=0.15))
        marks.append(_text(x_of(amount), _BOTTOM + 18, across.label(amount), "middle"))
    caption = across.title + (", on a log scale" if is_log else "")
    marks.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, caption, "middle"))
    points = [(x_of(across.values[each.name]), y_of(each.metric.estimate or 0)) for each in shown]
    taken = [(x - 6, x + 6, y) for x, y in points]
    drawn = []
    for each, (x, y) in zip(shown, points, strict=True):
        top = y_of(up.end if each.metric.upper is None else each.metric.upper)
        bottom = y_of(up.start if each.metric.lower is None else each.metric.lower)
        drawn.append(_point(choice, each, x, y, (top, bottom) if each.metric.method else (y, y), taken))
    size = {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "width": _WIDTH, "font_size": 12}
    about = {"role": "img", "aria_label": f"{choice.metric} against {across.title}"}
    # The leader is drawn last, on top.
    content = "".join([*marks, *reversed(drawn)])
    return tag("svg", content, xmlns="http://www.w3.org/2000/svg", font_family="system-ui, sans-serif", **size, **about)


def _point(
    choice: Choice,
    variant: Standing,
    x: float,
    y: float,
    interval: Sequence[float],
    taken: list[tuple[float, float, float]],
) -> str:
    colour = GREY if variant.beaten_by else BLUE
    colour = COLOURS["PASS"] if variant.name == choice.chosen else colour
    hint = f"{variant.name}: {figures.with_interval(variant.metric)}"
    marks = [
        tag("title", escape(f"{hint}, {standings.word(choice, variant)}")),
        tag("line", x1=x, x2=x, y1=interval[0], y2=interval[1], stroke=colour, stroke_width=4, opacity=0.3),
        tag("circle", cx=x, cy=y, r=5, fill="none" if variant.beaten_by else colour, stroke=colour, stroke_width=2),
    ]
    name = clipped(variant.name, _LONGEST_NAME)
    width = len(name) * _CHARACTER_WIDTH
    for start, height in (
        (start, y + step * _LINE_HEIGHT) for step in (0, 1, -1, 2, -2) for start in (x + 9, x - 9 - width)
    ):
        is_inside = start > _LEFT and start + width < _WIDTH and _TOP <= height <= _BOTTOM
        if is_inside and not any(
            a < start + width and start < b and abs(height - c) < _LINE_HEIGHT for a, b, c in taken
        ):
            taken.append((start, start + width, height))
            marks.append(
                _text(x + 9, height + 4, name, "start") if start > x else _text(x - 9, height + 4, name, "end")
            )
            break
    return tag("g", "".join(marks))


def _ticks(axis: Axis) -> list[float]:
    """About five round values."""
    span = axis.end - axis.start or 1
    power = 10.0 ** math.floor(math.log10(span / 6))
    step = next(size * power for size in (1, 2, 5, 10) if span / (size * power) <= 6)
    first, last = math.ceil(round(axis.start / step, 9)), math.floor(round(axis.end / step, 9))
    return [count * step for count in range(first, last + 1)]


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return tag("text", escape(text), x=round(x, 1), y=round(y, 1), text_anchor=anchor, fill=GREY)
