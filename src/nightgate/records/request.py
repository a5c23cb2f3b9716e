"""The flow's one parameter. Prefect stores it, so it holds only paths, names and flags."""

from pydantic import Field

from nightgate.records.manifest import Record


class RunRequest(Record):
    config: str | None = None
    """The project file. By default it is looked for in the working folder."""
    policy: str | None = None
    baseline: str | None = None
    system_version: str | None = None
    vars: dict[str, str] = Field(default_factory=dict)
    fresh: bool = False
    no_gate: bool = False
