"""Cases with their content, as a terminal shows them."""

from collections.abc import Iterator
from typing import Any

import click

from nightgate.reports.cases import CaseRecord
from nightgate.reports.text import excerpt, plain

_COLOURS = {"passed": "green", "failed": "red", "error": "yellow", "unfinished": "yellow"}


def case_lines(record: CaseRecord, longest: int) -> Iterator[str]:
    """Text past `longest` characters is cut, and says so."""

    def field(label: str, text: str | None) -> Iterator[str]:
        if text is not None:
            yield f"  {click.style(f'{label:<9}', dim=True)} {excerpt(text, longest)}"

    outcome = click.style(record.outcome, fg=_COLOURS.get(record.outcome))
    yield f"{click.style(plain(record.case['id']), bold=True)}  {outcome}"
    for name in ("input", "expected", "metadata"):
        yield from field(name, record.case[name])
    for call in record.executions:
        if len(record.executions) > 1:
            yield f"  replicate {call['replicate']}"
        yield from field("output", call["output"])
        yield from field("artifacts", call["artifacts"])
        yield from field(call["status"].lower(), call["error"])
        yield from field("", call["detail"])
        for judgment in record.judgments:
            if judgment["replicate"] == call["replicate"]:
                word, colour = verdict(judgment)
                why = ": ".join(filter(None, [judgment["criterion"], judgment["cause"], judgment["reason"]]))
                yield f"  {click.style(f'{word:<9}', fg=colour)} {excerpt(why, longest)}"


def verdict(judgment: dict[str, Any]) -> tuple[str, str | None]:
    """A word or a score, and its colour."""
    if judgment["status"] != "OK":
        return ("error", "yellow") if judgment["status"] == "ERROR" else ("excluded", None)
    if judgment["score"] is not None:
        return f"{judgment['score']:.4g}", None
    return ("pass", "green") if judgment["passed"] else ("fail", "red")
