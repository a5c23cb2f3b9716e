"""The benchmark's work in pydantic-evals."""

from dataclasses import dataclass

import suite
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator


@dataclass
class FormatValid(Evaluator):
    def evaluate(self, ctx):
        return suite.is_valid(ctx.output)


@dataclass
class FieldMatches(Evaluator):
    field: str

    def evaluate(self, ctx):
        return {self.field: ctx.output[self.field] == ctx.expected_output[self.field]}


cases = [Case(name=row["id"], inputs=row["input"], expected_output=row["expected"]) for row in suite.ROWS]
dataset = Dataset(
    name="intake", cases=cases, evaluators=[FormatValid(), FieldMatches("intent"), FieldMatches("order_id")]
)
report = dataset.evaluate_sync(suite.call, max_concurrency=suite.IN_FLIGHT, progress=False)
assert not report.failures
assert report.averages().assertions == 1
