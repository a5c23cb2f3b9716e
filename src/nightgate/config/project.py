"""The project file."""

from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from nightgate.config.operations import Notify, Schedule
from nightgate.config.runner import Runner
from nightgate.config.system import SystemSettings
from nightgate.evaluators.base import Evaluator
from nightgate.files.datasets import DatasetSettings
from nightgate.records.declared import Declared
from nightgate.records.manifest import Measurement
from nightgate.settings import Format, Name, Period, Settings, Text, Whole

InFlight = Annotated[Whole, Field(ge=1, le=4096)]
Egress = Literal[
    "raw_inputs", "raw_outputs", "judge_rationales", "artifacts", "error_detail", "system_config", "label_notes"
]


class Concurrency(Settings):
    """Calls in flight across the whole run."""

    system: InFlight = 8
    judge: InFlight = 4


class CacheSettings(Settings):
    max_age: Period | None = None
    """Answers older than this, such as `12h` or `7d`, are not reused."""


class Variable(Settings):
    pattern: Text | None = None
    """A regular expression that the whole value must match."""
    default: Text | None = None
    """The value when a run is given none."""


class Project(Settings):
    """A system, the cases to send through it, and how to judge and measure its outputs."""

    version: Format = 1
    project: Name
    dataset: DatasetSettings | None
    system: SystemSettings
    evaluators: list[Evaluator]
    replicates: Annotated[Whole, Field(ge=1, le=1000)] = 1
    """Calls for each case."""
    concurrency: Concurrency = Field(default_factory=Concurrency)
    cache: CacheSettings = Field(default_factory=CacheSettings)
    metrics: list[Declared] = Field(default_factory=list)
    slices: list[Text] = Field(default_factory=list)
    """Keys such as `metadata.language`. Each metric is repeated for each of their values."""
    min_slice_support: Annotated[Whole, Field(ge=1)] = 30
    """The fewest cases that make a slice."""
    vars: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")], Variable | None] = Field(
        default_factory=dict
    )
    """The names that `--var` may fill."""
    store: Text | None = None
    """Where evidence and cache go, if not in `.nightgate` beside this file."""
    runner: Runner = Field(default_factory=Runner)
    schedule: Schedule | None = None
    notify: Notify | None = None
    push: bool = False
    """Whether a deployment's runs push themselves to the workspace."""
    egress: list[Egress] = Field(default_factory=list)
    """The kinds of content that a push may send to a workspace."""
    export_key: Any = None
    """Oloproof writes this block. It has no meaning here."""

    def measurement(self) -> Measurement:
        return Measurement(
            criteria=[evaluator.describe() for evaluator in self.evaluators],
            metrics=self.metrics,
            replicates=self.replicates,
            slices=self.slices,
            min_slice_support=self.min_slice_support,
        )
