"""The benchmark's work in Inspect AI."""

import inspect_ai
import suite
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver


@solver
def service():
    async def solve(state, generate):
        state.metadata["output"] = await suite.call({"message": state.input_text})
        return state

    return solve


@scorer(metrics={"*": [accuracy()]})
def checks():
    async def score(state, target):
        output, expected = state.metadata["output"], state.metadata["expected"]
        return Score(
            value={"format": suite.is_valid(output), **{key: output[key] == expected[key] for key in expected}}
        )

    return score


samples = [
    Sample(id=row["id"], input=row["input"]["message"], metadata={"expected": row["expected"]}) for row in suite.ROWS
]
task = inspect_ai.Task(dataset=samples, solver=service(), scorer=checks())
(log,) = inspect_ai.eval(task, model="none", max_samples=suite.IN_FLIGHT, display="none", log_dir=".inspect")
assert log.status == "success"
assert all(each.metrics["accuracy"].value == 1 for each in log.results.scores)
