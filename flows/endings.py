"""How a deployment's run ends, given that someone may have cancelled or paused it meanwhile."""

import contextlib
import logging
import traceback
from typing import Any, Final

import httpx
from prefect import State, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import CancelledRun, FailedRun, ObjectNotFound, Pause
from prefect.states import Cancelled

from nightgate.errors import NightgateError
from nightgate.flows.attempts import withdraw_verdict
from nightgate.flows.context import flow_context, show
from nightgate.flows.launch import Launch
from nightgate.flows.pauses import leave
from nightgate.records.flow import STOPPED, VERDICTS

_HOW_TO_GO_ON: Final = "Retry in Prefect keeps the finished calls, while a new run may make them again."


def ending(state: State[Any], launches: list[Launch]) -> State[Any]:
    """The run's own state, unless someone has cancelled or paused it. A pause raises."""
    client, flow_run = flow_context()
    held = None
    with contextlib.suppress(httpx.HTTPError, ObjectNotFound):
        held = client.read_flow_run(flow_run.id).state
    if held and (held.is_cancelling() or held.is_cancelled()):
        if state.name in VERDICTS:
            withdraw_verdict(client, flow_run.id, "Cancelled")
            state = Cancelled(message="Cancelled just after the run was decided. Its report says how to read it.")
        elif not state.is_cancelled():
            state = Cancelled(message=state.message)
    elif any(each.is_paused for each in launches) and state.name not in VERDICTS:
        show("Suspended. Resume it in Prefect, and it goes on from the finished calls.")
        leave(client, flow_run, held)
    elif state.is_cancelled() and not any(each.was_cancelled for each in launches):
        state = Cancelled(name=STOPPED, message=f"{state.message}. {_HOW_TO_GO_ON}")
    _show_end(state, launches[0].error)
    if held and (held.is_paused() or held.is_scheduled()):
        # The pause came too late to save a call, and Prefect would not take the state that the flow returns.
        client.set_flow_run_state(flow_run.id, state, force=True)
        raise Pause(state=state)
    logging.getLogger("prefect.flow_runs").addFilter(_is_news)
    return state


def _is_news(record: logging.LogRecord) -> bool:
    """Prefect raises a final state such as Blocked, and logs that as an unexpected exception with its traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedRun | CancelledRun))


def _show_end(state: State[Any], error: Exception | None) -> None:
    # The cause may quote cases or users' code, so it goes to the terminal and never to Prefect.
    if isinstance(error, NightgateError):
        if error.detail:
            show(error.detail)
    elif error:
        show("".join(traceback.format_exception(error)))
    show(f"{state.name}: {state.message}")


def after_crash(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    show(f"{state.name}: {state.message}")
    with get_client(sync_client=True) as client:
        withdraw_verdict(client, flow_run.id, "Crashed")
