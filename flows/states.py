"""The flow's final state is the gate."""

from typing import Any, Final

from prefect import State
from prefect.states import Cancelled, Completed, Failed

from nightgate.errors import UsageError
from nightgate.records.results import Result
from nightgate.reports.terminal import gate_line
from nightgate.tasks.stopping import Stop

_NAMES: Final = {"ALLOW": "Allowed", "WARN": "Warned", None: "Measured"}
PASSING: Final = frozenset(_NAMES.values())


def final_state(result: Result | None) -> State[Any]:
    if result is None:
        return Failed(message="The run ended without a decision.")
    unpassed = [f"{each.rule}: {each.state}" for each in result.decisions if each.state != "PASS"]
    message = "; ".join(filter(None, [gate_line(result), result.stop_reason, *unpassed, result.run_id]))
    if result.status == "CANCELLED":
        return Cancelled(message=message)
    if result.status == "RUN_ERROR":
        return Failed(message=message)
    if result.gate.action == "BLOCK":
        return Failed(name="Blocked", message=message)
    return Completed(name=_NAMES[result.gate.action], message=message)


def failure_state(error: Exception) -> State[Any]:
    return Failed(name="Refused" if isinstance(error, UsageError) else "Failed", message=Stop.after(error).reason)
