"""What an evaluator is: a frozen class whose fields are its settings, with one method that judges."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr, model_validator

from nightgate.calls.context import CallContext
from nightgate.error_reports import names_an_error
from nightgate.errors import UsageError
from nightgate.evaluators.conditions import When
from nightgate.fields import Name, Settings
from nightgate.json_paths import steps
from nightgate.json_text import identify
from nightgate.records.measurement import Criterion
from nightgate.records.reasons import Exclusion
from nightgate.records.rows import Judgment, Sample
from nightgate.versions import hashed_settings

PASSED = Judgment("OK", passed=True)
NO_EXPECTED = Judgment("NOT_APPLICABLE", cause=Exclusion.NO_EXPECTED)
DOES_NOT_APPLY = Judgment("NOT_APPLICABLE", cause=Exclusion.DOES_NOT_APPLY)
MASKED = Judgment("ERROR", cause="a secret was removed from the answer, so it cannot be judged")


def failed(reason: str) -> Judgment:
    return Judgment("OK", passed=False, reason=reason)


Judge = Callable[[Sample], Awaitable[Judgment]]


@dataclass(frozen=True)
class PinnedJudge:
    """A judge, with the revision of its model that the server reported on connecting."""

    judge: Judge
    revision: str
    is_fixed: bool = True
    """False if other weights could be served under the same revision."""

    def __call__(self, sample: Sample) -> Awaitable[Judgment]:
        return self.judge(sample)


def pinned(version: str, judge: Judge | None) -> str:
    """An evaluator's version, extended with its model's revision if the judge knows it."""
    return identify([version, judge.revision]) if isinstance(judge, PinnedJudge) else version


def is_unpinned(judge: Judge) -> bool:
    return isinstance(judge, PinnedJudge) and not judge.is_fixed


class Caller(NamedTuple):
    """What a run connects to before it judges."""

    evaluator: "CallingEvaluator"
    version: str
    """As declared, without what its code reads or what its server reports."""


class Evaluator(Settings):
    type: str
    criterion: Name
    """The name of the evaluator's metric."""
    on_execution_error: Literal["missing", "fail"] = "missing"
    turns: Literal["last", "every"] = "last"
    """Which replies of a conversation it judges. With `every`, the worst turn counts."""
    when: When | None = None
    """The cases that it judges, such as `metadata.kind=refund`. It does not apply to the others."""

    reads: ClassVar[tuple[str, ...]] = ("output",)
    """The fields of a Sample that it reads. They identify its judgments in the cache."""
    reads_transcript: ClassVar[bool] = False
    """Whether it also reads a conversation's transcript, where there is one."""
    revision: ClassVar[int] = 1
    """Increase it whenever a change to the code could change a judgment."""

    not_in_version: ClassVar[frozenset[str]] = frozenset({"criterion"})
    """The options that cannot change a judgment."""

    _file_and_line: tuple[Path | None, int | None] = PrivateAttr((None, None))

    def written_at(self, file: Path, line: int) -> None:
        """Remember its place in the project file, for a mistake that shows only once the cases are known."""
        self._file_and_line = file, line

    def error(self, message: str, fix: str | None = None, detail: str | None = None) -> UsageError:
        file, line = self._file_and_line
        return UsageError(message, file=file, line=line, fix=fix, detail=detail)

    def identity(self) -> dict[str, Any]:
        """Everything that can change a judgment."""
        settings = {name: value for name, value in hashed_settings(self).items() if name not in self.not_in_version}
        # A store may hold judgments that read `*` as a plain key. They must not be reused.
        has_star = any("*" in steps(path) for path in map(settings.get, ("field", "expected_field")) if path)
        return settings | {"revision": self.revision} | ({"star": True} if has_star else {})

    @property
    def columns(self) -> tuple[str, ...]:
        """`reads`, and last `transcript` if that is the only artifact that it needs."""
        wanted = (self.reads_transcript or self.turns == "every") and "artifacts" not in self.reads
        return (*self.reads, "transcript") if wanted else self.reads

    def traits(self) -> dict[str, Any]:
        """The fields of its Criterion that differ from a plain rate's."""
        return {}

    def members(self) -> Sequence["Evaluator"]:
        """The evaluators that read the answers for it."""
        return [self]

    def callers(self) -> dict[str, Caller]:
        """The connections that it needs, by name."""
        return {}

    def artifact_kinds(self) -> tuple[str, ...]:
        """The artifacts that the system must record for it."""
        return ()

    @property
    def output_field(self) -> str | None:
        """The path of the part of the output that it reads, if not all."""
        return getattr(self, "field", None)

    def reads_errors(self) -> bool:
        """Whether it judges an error that the system reports, which makes such a report an answer."""
        return names_an_error(self.output_field)

    def artifacts_read(self, sample: Sample) -> Any:
        """The part of the artifacts that its judgment depends on."""
        return sample.artifacts

    def artifact_fault(self, sample: Sample) -> str | None:
        """What shape an artifact must have, if it has another."""
        return None

    def objection(self, references: Iterable[Any]) -> str | None:
        """Why the metric would be meaningless on a suite with these references, or None."""
        return None

    def describe(self) -> Criterion:
        return Criterion(
            name=self.criterion,
            type=self.type,
            version=identify(self.identity()),
            on_execution_error=self.on_execution_error,
            condition=self.when and identify(self.when),
            **self.traits(),
        )

    def as_connected(self, versions: Mapping[str, str]) -> Criterion:
        """Its criterion in a run, where `versions` has each caller's, with its code and its model's revision."""
        return self.describe()


class SelfNamed(Evaluator):
    """An evaluator that makes a default name for its metric from its settings."""

    criterion: Name = Field(default_factory=str)
    """The name of the evaluator's metric. By default it is made from the other settings."""

    def default_name(self) -> str:
        return self.type

    @model_validator(mode="after")
    def _name_itself(self) -> Self:
        object.__setattr__(self, "criterion", self.criterion or self.default_name())
        return self


class Check(Evaluator):
    """Judges in Nightgate's own process, quickly and for free."""

    @abstractmethod
    def judge(self, sample: Sample) -> Judgment: ...

    @property
    def reference_path(self) -> str:
        """Where a case holds its reference."""
        return "expected"

    def stands_despite_mask(self, judgment: Judgment) -> bool:
        """Whether this judgment of a redacted answer would also hold for the original answer."""
        return judgment.status != "OK"


class CallingEvaluator(Evaluator):
    """Judges by calling out, to a model or to a user's code in a worker."""

    @abstractmethod
    def connect(self, context: CallContext) -> AbstractAsyncContextManager[Judge]:
        """Get ready to judge, raising UsageError if it cannot."""

    def callers(self) -> dict[str, Caller]:
        return {self.criterion: Caller(self, self.describe().version)}

    def as_connected(self, versions: Mapping[str, str]) -> Criterion:
        return self.describe().model_copy(update={"version": versions[self.criterion]})

    def read_in_part(self, sample: Sample, input_tokens: int) -> bool:
        """Whether a stored judgment that took this many tokens was made on only part of the sample."""
        return False
