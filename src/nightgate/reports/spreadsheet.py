"""Users' text in a spreadsheet stays text."""

import re

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def cell(text: str) -> str:
    """What a spreadsheet would run as a formula gets an apostrophe in front. A negative number is no formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
