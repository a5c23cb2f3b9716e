"""The manifest that describes a stored run."""

from datetime import datetime
from typing import Any, Final, Literal, Self

from pydantic import Field, model_validator

from nightgate.fields import Record
from nightgate.records.measurement import Measurement

FORMAT: Final = 2
"""The newest that can be read. Only the runs that need it are marked with it: see `Manifest.marked`."""
PLAIN_FORMAT: Final = 1

Status = Literal["RUNNING", "DECIDED", "DECIDED_EARLY", "CANCELLED", "RUN_ERROR"]
Completeness = Literal["COMPLETE", "PARTIAL"]


class SystemRecord(Record):
    name: str
    version: str | None = None
    """The version shown to people: declared, given to the run, or read from the service."""
    key: str = ""
    """The system version that identifies its answers in the cache."""
    vars: dict[str, str] = Field(default_factory=dict, exclude_if=lambda values: not values)
    """In a result, the run's vars, since they tell one system from another."""
    variant: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """In a result, the variant that ran."""
    suite: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """In a result, the suite that it ran, if the project names its suites."""


class Provenance(Record):
    """What a run speaks for. `assessment/provenance.py` and `promotion.py` decide what follows from it."""

    build: Literal["service", "caller", "code", "file"] | None
    """What identified the build: the service, the caller, its code or the project file. Nothing did for an import."""
    whole_suite: bool = True
    """False for a subset, and for a run that stopped before its last case."""
    subset_of: int | None = Field(default=None, exclude_if=lambda size: size is None)
    """For a run of chosen cases, how many the whole suite had."""
    raced: bool = Field(default=False, exclude_if=lambda raced: not raced)
    """True for a variant's run in `choose`."""
    suite: str | None = Field(default=None, exclude_if=lambda name: name is None)
    release: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """The release that it is part of. A suite that was run alone has none."""
    variant: str | None = Field(default=None, exclude_if=lambda name: name is None)
    vars: dict[str, str] = Field(default_factory=dict)
    """Every var's value, defaults included."""
    changed_vars: list[str] = Field(default_factory=list)
    """The vars that were given a value other than a default."""
    may_promote: bool = True
    """False for a pull request's run, and with `--no-promote`."""
    oldest_answer_at: datetime | None = None
    n_reused: int = 0
    n_blocked_tries: int = 0
    """Earlier runs of this build that blocked on answers which this run has replaced."""
    n_fresh_subsets: int = Field(default=0, exclude_if=lambda count: not count)
    """Subsets that called the system afresh since this run's oldest answer was made."""
    measures_latency: bool = Field(default=False, exclude_if=lambda measures: not measures)
    """Whether a metric, an evaluator or an assertion reads it."""

    @property
    def is_narrowed(self) -> bool:
        """Whether it tried only some of what a release must pass: a subset, or one suite alone."""
        return self.subset_of is not None or (self.suite is not None and self.release is None)


class Origin(Record):
    """Digests of the project when the run started. `gate latest` uses them to detect changes."""

    dataset_file: str
    dataset: str
    evaluators: str
    system: str
    sources: dict[str, str] = Field(default_factory=dict)
    system_version: str | None = None
    deployed_version: str | None = None
    vars: dict[str, str] = Field(default_factory=dict)
    unversioned: list[str] = Field(default_factory=list)
    """The criteria of function objects that had no version."""


class Manifest(Record):
    format: int = PLAIN_FORMAT
    id: str
    project: str
    status: Status = "RUNNING"
    started_at: datetime
    finished_at: datetime | None = None
    stop_reason: str | None = None
    system: SystemRecord
    measurement: Measurement
    origin: Origin | None = None
    """Absent where the run was not made from a project."""
    provenance: Provenance = Provenance(build=None)
    n_cases: int
    n_parts: int
    cuts: dict[int, list[int]] = Field(default_factory=dict, exclude_if=lambda cuts: not cuts)
    """A batch is one part, unless its answers were large. Then these are the cases at which its later parts start."""
    time_ordered: bool = False
    n_looks: int = 1
    last_look: int = 0
    """The look that the run is decided at, from 0. Cases of later looks were not run."""
    baseline_name: str | None = None
    baseline_id: str | None = None
    baseline_runs: int = Field(default=1, exclude_if=lambda count: count == 1)
    """How many runs of the baseline's build the policy asked for. `pooled_ids` are the others that were found."""
    pooled_ids: list[str] = Field(default_factory=list, exclude_if=lambda ids: not ids)
    flow_run_id: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _infer_provenance(cls, given: Any) -> Any:
        """An import has none of its own, and neither has a run that version 0.1.0 stored."""
        if not isinstance(given, dict) or given.get("provenance"):
            return given
        whole_suite = given.get("status") == "DECIDED"
        if not given.get("origin"):
            return given | {"provenance": {"build": None, "whole_suite": whole_suite}}
        origin = Origin.model_validate(given["origin"])
        hints = {"service": origin.deployed_version, "caller": origin.system_version, "code": origin.sources}
        inferred = {
            "build": next((build for build, hint in hints.items() if hint), "file"),
            "whole_suite": whole_suite,
            "vars": origin.vars,
            "changed_vars": list(origin.vars),
        }
        return given | {"provenance": inferred}

    def uncut(self) -> Self:
        """As a bundle or a push holds the run: each part has its own table of cases."""
        return self.model_copy(update={"cuts": {}}).marked()

    def marked(self) -> Self:
        """With the oldest format whose readers cannot misread it.

        Those of format 1 would gate and tag a subset's, a race's, a suite's or a variant's run as the whole project's.
        """
        is_plain = not (self.cuts or self.is_subset or self.provenance.suite or self.provenance.variant)
        return self.model_copy(update={"format": PLAIN_FORMAT if is_plain else FORMAT})

    @property
    def is_subset(self) -> bool:
        """Whether filters or a race chose its cases. Such a run speaks for nothing."""
        return self.provenance.subset_of is not None or self.provenance.raced

    @property
    def complete(self) -> bool:
        return self.status in ("DECIDED", "DECIDED_EARLY")

    @property
    def completeness(self) -> Completeness:
        return "COMPLETE" if self.complete else "PARTIAL"
