"""Every type of evaluator that a project file can name."""

from nightgate.evaluators.base import Evaluator
from nightgate.evaluators.matching import Contains, ExactMatch
from nightgate.evaluators.patterns import Regex
from nightgate.evaluators.schemas import JsonSchema

EVALUATORS: dict[str, type[Evaluator]] = {
    "exact_match": ExactMatch,
    "contains": Contains,
    "regex": Regex,
    "json_schema": JsonSchema,
}
