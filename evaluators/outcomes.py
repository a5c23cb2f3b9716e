"""The one place where whatever an evaluator did becomes a sound record."""

import math

from nightgate.records.criteria import Criterion
from nightgate.records.rows import Judgment

PASSED = Judgment("OK", passed=True)
MASKED = Judgment("ERROR", cause="a secret was removed from the answer, so it cannot be judged")
NO_EXPECTED = Judgment("NOT_APPLICABLE", cause="no_expected")


def failed(reason: str) -> Judgment:
    return Judgment("OK", passed=False, reason=reason)


def crashed(error: Exception) -> Judgment:
    return Judgment("ERROR", cause=f"evaluator raised {type(error).__name__}", reason=str(error)[:500])


def vetted(judgment: Judgment, criterion: Criterion) -> Judgment:
    """The judgment, or an error if it does not hold the verdict or score that its criterion declares."""
    if judgment.status != "OK":
        return judgment
    low, high = criterion.range or (-math.inf, math.inf)
    if criterion.kind != "score" and judgment.passed is None:
        cause = "evaluator gave no verdict"
    elif criterion.kind == "rate":
        return judgment
    elif judgment.score is None or not math.isfinite(judgment.score):
        cause = "evaluator gave no score"
    elif not low <= judgment.score <= high:
        cause = f"score outside its range [{low:g}, {high:g}]"
    else:
        return judgment
    return judgment._replace(status="ERROR", passed=None, score=None, cause=cause)
