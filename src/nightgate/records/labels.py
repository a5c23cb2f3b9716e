"""What people say of outputs, and what is recorded about a judge. Only a label's note can hold content."""

from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import Field

from nightgate.records.manifest import Record


class Act(Record):
    by: str
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Label(Act):
    key: str
    """Names an input, an output and a scale."""
    value: float
    """1 for a pass and 0 for a failure, or else a score."""
    drawn: bool
    """It was given for a random draw. The others were picked by hand."""
    note: str | None = None


class Item(NamedTuple):
    """An output of a run, and the key of its labels."""

    case_id: str
    replicate: int
    key: str


class Draw(Act):
    """Every output of the cases that chance picked from a run. `by` is who drew them."""

    run_id: str
    version: str
    probability: float
    items: list[Item]

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(item.key for item in self.items))


class Pair(NamedTuple):
    """A label beside the judge's verdict. A score counts as a pass in the better half of its scale."""

    key: str
    group: str
    """Pairs that share it are not independent."""
    label: bool
    verdict: bool | None


class Validation(Act):
    version: str
    pairs: list[Pair]


class Retirement(Act):
    version: str
    reason: str | None = None
