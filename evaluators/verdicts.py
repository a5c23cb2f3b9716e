"""Finding the verdict in a model's reply. Anything short of one clear verdict is no verdict."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nightgate.evaluators.providers import Answer
from nightgate.jsontext import storable
from nightgate.records.rows import Judgment
from nightgate.redaction import scrub

_THINKING = re.compile(r"<(/?)(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_STARTS_A_LINE = re.compile(r"(?:\A|\n|```\w*)[ \t]*\Z")
_MOST_BRACES = 200
_LONGEST_REASON = 2000


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        found[name] = value if found.get(name, value) == value else None
    return found


_decode = json.JSONDecoder(object_pairs_hook=_unambiguous, strict=False).raw_decode


def judgment_of(answer: Answer, scored: bool) -> Judgment:
    if answer.ending:
        said = f": {_kept(answer.text)}" if answer.ending == "refused" else ""
        return Judgment("ERROR", cause=f"judge reply was {answer.ending}", reason=answer.ending + said)
    name = "score" if scored else "pass"
    found = _verdict(answer.text, name)
    value, reason = found.get(name), _kept(found["reason"]) if isinstance(found.get("reason"), str) else None
    if not scored and isinstance(value, bool):
        return Judgment("OK", passed=value, reason=reason)
    if scored and isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308:
        return Judgment("OK", score=float(value), reason=reason)
    cause = f"judge gave no clear {'score' if scored else 'verdict'}"
    return Judgment("ERROR", cause=cause, reason=f"it replied: {_kept(answer.text)}")


def _verdict(text: str, name: str) -> dict[str, Any]:
    """An object inside a sentence may be a quotation from the judged output, so it can only cast doubt."""
    found = [(each, alone) for each, alone in _objects(_after_thinking(text)) if name in each]
    if len({repr(each[name]) for each, _ in found}) != 1:
        return {}
    return next((each for each, alone in reversed(found) if alone), {})


def _after_thinking(text: str) -> str:
    """Some servers leave out the opening tag. A reply that starts with its answer has no thinking to skip."""
    tags = list(_THINKING.finditer(text))
    if not tags or text.lstrip().startswith(("{", "```")):
        return text
    return next((text[tag.end() :] for tag in tags if tag[1]), "")


def _objects(text: str) -> Iterator[tuple[dict[str, Any], bool]]:
    """The outermost JSON objects, and whether each starts a line."""
    at = 0
    for _ in range(_MOST_BRACES):
        if (start := text.find("{", at)) < 0:
            return
        try:
            found, at = _decode(text, start)
        except (ValueError, RecursionError) as error:
            # What lies inside a broken object is no answer of its own.
            at = max(getattr(error, "pos", len(text)), start + 1)
        else:
            yield found, bool(_STARTS_A_LINE.search(text[max(start - 40, 0) : start]))
    yield {"pass": None, "score": None}, False


def _kept(text: str) -> str:
    return storable(scrub(text)[:_LONGEST_REASON])
