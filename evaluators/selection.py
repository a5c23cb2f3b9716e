"""The rows of a table that meet an evaluator's `when`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from nightgate.errors import UsageError, suggest
from nightgate.evaluators.assertions.metrics import AssertionMetric
from nightgate.evaluators.base import Evaluator
from nightgate.evaluators.conditions import Condition, condition

_MOST_SUGGESTED = 20
TextsOf = Callable[[str], Iterable[str | None]]
"""Gives each case's JSON text in a column."""


def split(rows: pa.Table, evaluator: Evaluator) -> tuple[pa.Table, pa.Table]:
    """The rows that the evaluator applies to, and the others."""
    if evaluator.when is None:
        return rows, rows.slice(0, 0)
    when = condition(evaluator.when)
    inside = pa.array(map(cache(when.holds), rows[when.part].to_pylist()), pa.bool_())
    return rows.filter(inside), rows.filter(pc.invert(inside))


def refuse_unmet(cases: TextsOf, evaluator: Evaluator) -> None:
    """A `when` that no case meets is a misspelling, which would switch the evaluator or the assertion off."""
    if evaluator.when and _first_unmet(cases, [evaluator.when]):
        message = f"'{evaluator.criterion}' applies when {evaluator.when}, which is true of no case"
        raise evaluator.error(message, detail=_hint(cases, evaluator.when))
    if isinstance(evaluator, AssertionMetric):
        _refuse_idle(cases, evaluator)


def _refuse_idle(cases: TextsOf, metric: AssertionMetric) -> None:
    if not any(cases("assertions")):
        fix = "List them under `assert` in a row, or name their column: `dataset: {path: FILE, assert: checks}`."
        raise metric.error(f"'{metric.criterion}' checks each case's assertions, and no case has any", fix=fix)
    when = _first_unmet(cases, metric.reader.conditions)
    if when:
        file, line = metric.reader.conditions[when]
        # An assertion is case content, so only the detail quotes it.
        detail = f"It has `when: {when}`. {_hint(cases, when) or ''}".strip()
        message = "an assertion of this row has a `when` that is true of no case"
        raise UsageError(message, file=file, line=line, detail=detail)


def _first_unmet(cases: TextsOf, whens: Collection[str]) -> str | None:
    """Each row may have its own, so the cases are read once for all that share a path."""
    conditions = {when: condition(when) for when in whens}
    unseen: dict[Condition, set[str]] = defaultdict(set)
    for each in conditions.values():
        unseen[each._replace(value="")].add(each.value)
    for place, values in unseen.items():
        for text in cases(place.part):
            values.difference_update(place.values_in(text))
            if not values:
                break
    return next((when for when, each in conditions.items() if each.value in unseen[each._replace(value="")]), None)


def _hint(cases: TextsOf, when: str) -> str | None:
    wanted = condition(when)
    values = {value for text in cases(wanted.part) for value in wanted.values_in(text)}
    hint = suggest(wanted.value, values) if values else "No case has that key."
    return hint if len(values) <= _MOST_SUGGESTED or hint.startswith("Did") else None
