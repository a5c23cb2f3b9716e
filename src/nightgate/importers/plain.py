"""The plain form: one row for each case and criterion, in a table or as JSON."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final
from unicodedata import normalize

from nightgate.errors import UsageError, closest
from nightgate.importers.scores import (
    Range,
    Scores,
    answered,
    content_of,
    errored,
    judgment_of,
    located,
    name_of,
    text_of,
    unknown,
)
from nightgate.jsontext import ABSENT
from nightgate.records.rows import Case

REQUIRED: Final = ("case_id", "criterion")
_KNOWN: Final = frozenset(
    {*REQUIRED, "passed", "score", "min", "max", "error", "status", "reason", "replicate", "group_id", "system"}
    | {"input", "expected", "output"}
)
_VERDICTS: Final = dict.fromkeys(("true", "1", "1.0", "yes", "pass", "passed"), True) | dict.fromkeys(
    ("false", "0", "0.0", "no", "fail", "failed"), False
)
_AMBIGUOUS = re.compile(r"_|[1-9][0-9]*,[0-9]{3}$")  # 1,234 may be a thousand
_ERRED: Final = {"error": True, "timeout": True, "ok": False, "": False}


def read_plain(path: Path, rows: Iterable[tuple[int, dict[str, Any]]]) -> list[Scores]:
    systems: dict[str, Scores] = {}
    spellings: dict[str, str] = {}
    checked = set(_KNOWN)
    for line, row in rows:
        with located(path, line, "a row of scores"):
            for column in row.keys() - checked:
                if meant := closest(column, _KNOWN - row.keys(), cutoff=0.8):
                    raise UsageError(f"unknown column '{column}'", fix=f"Did you mean '{meant}'? If not, rename it.")
                checked.add(column)
            if lacking := [name for name in REQUIRED if name not in row] or _lacks_a_value(row):
                raise UsageError(f"this row has no '{lacking[0]}'", fix="Give case_id, criterion, and passed or score.")
            filled = {key: value for key, value in row.items() if value is not None and str(value).strip()}
            name = text_of(filled.get("system", path.stem))
            if name not in systems:
                systems[name] = Scores(path, name)
            criterion = name_of(row["criterion"], "criterion")
            if (
                first := spellings.setdefault(normalize("NFKC", criterion).casefold().rstrip("."), criterion)
            ) != criterion:
                raise UsageError(f"'{criterion}' is spelt '{first}' on an earlier row", fix="Spell it one way.")
            _add(systems[name], filled, criterion, line)
    return list(systems.values())


def parse_range(low: Any, high: Any) -> Range:
    bounds = _number(low, "range"), _number(high, "range")
    if not -1e150 < bounds[0] < bounds[1] < 1e150:
        raise UsageError("a range goes from its lowest score to its highest")
    return bounds


def _lacks_a_value(row: dict[str, Any]) -> list[str]:
    return [] if row.keys() & {"passed", "score", "error", "status"} else ["passed"]


def _add(scores: Scores, row: dict[str, Any], criterion: str, line: int) -> None:
    case_id = name_of(row.get("case_id"), "case_id")
    others = {key.removeprefix("metadata."): value for key, value in row.items() if key.partition(".")[0] not in _KNOWN}
    if isinstance(others.get("metadata"), dict):
        others |= others.pop("metadata")
    group = name_of(row["group_id"], "group_id") if "group_id" in row else None
    case_input, expected = (content_of(_content(row, part)) for part in ("input", "expected"))
    scores.add_case(Case(case_id, case_input, expected, content_of(others or None), group))
    call = case_id, _replicate(row["replicate"]) if "replicate" in row else None
    if (erred := _ERRED.get(text_of(row.get("status")).lower())) is None:
        raise unknown(row["status"], "status", "ok, error or timeout")
    erred = erred or row.get("error", False) not in (False, "false", "False", "FALSE", "0")
    scores.add_call(call, errored(row.get("error")) if erred else answered(_content(row, "output")))
    if "min" in row or "max" in row:
        bounds = parse_range(row.get("min"), row.get("max"))
        if scores.ranges.setdefault(criterion, bounds) != bounds:
            raise UsageError(f"an earlier row gives '{criterion}' another range")
    value = None if erred else _value(row)
    scores.add(call, criterion, judgment_of(value, row.get("reason", row.get("error"))), line)


def _content(row: dict[str, Any], part: str) -> Any:
    """One column, or those named `<part>.<key>`."""
    keys = {key.partition(".")[2]: value for key, value in row.items() if key.startswith(f"{part}.")}
    return row.get(part, keys or ABSENT)


def _value(row: dict[str, Any]) -> bool | float | None:
    if "passed" not in row:
        return _number(row["score"], "score") if "score" in row else None
    if "score" in row:
        raise UsageError("this row has both 'passed' and 'score'", fix="Give each its own row and criterion.")
    if (verdict := _VERDICTS.get(str(row["passed"]).strip().lower())) is None:
        raise unknown(row["passed"], "value of 'passed'", "true or false, 1 or 0, yes or no, pass or fail, or empty")
    return verdict


def _number(value: Any, what: str) -> float:
    with contextlib.suppress(ValueError):
        if not _AMBIGUOUS.search(text := str(value).strip()):
            return float(text.replace(",", "."))
    raise unknown(value, what, "a number such as 0.75, with a decimal point")


def _replicate(value: Any) -> int:
    if not (number := _number(value, "replicate")).is_integer():
        raise unknown(value, "replicate", "a whole number")
    return int(number)
