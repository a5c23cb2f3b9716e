"""What a run remembers of an evaluator: enough to measure and decide without it."""

from typing import Any, Final, Literal

from nightgate.paths import lookup
from nightgate.settings import Settings

CONTEXT: Final = "context/v1"


class Criterion(Settings):
    name: str
    type: str
    version: str
    kind: Literal["rate", "score", "ranking"] = "rate"
    """A rate's judgments hold `passed` and a score's hold `score`. A ranking's hold the truth and the score."""
    range: tuple[float, float] | None = (0.0, 1.0)
    """Where scores can lie. Without it the metric has no admitted interval."""
    on_execution_error: Literal["missing", "fail"] = "missing"
    lower_is_better: bool = False
    excludes_by: Literal["reference", "output"] | None = None
    """Set where the metric leaves cases out by definition: recall by their reference, precision by their output."""
    model_judge: bool = False

    @property
    def takes_labels(self) -> bool:
        """Whether a person can give its verdict or score for any one output."""
        return bool(self.range) and self.kind != "ranking" and not self.excludes_by


def passages(artifacts: Any) -> Any:
    """What reached the system's model, without the passages that the artifact lists as dropped."""
    context = lookup(artifacts, CONTEXT)
    return context.get("items", context) if isinstance(context, dict) else context
