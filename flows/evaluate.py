"""The one flow that every run goes through, from the command line, the SDK, a deployment or a workspace."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from prefect import Flow, State, flow_engine, get_client
from prefect.exceptions import Pause
from prefect.states import Pending
from prefect.task_runners import ThreadPoolTaskRunner
from pydantic_core import to_jsonable_python

from nightgate.config.release import AnySetup, load_setup
from nightgate.flows.launch import Launch, as_current, current_launch
from nightgate.flows.mapping import TASKS_AT_ONCE, run_batches
from nightgate.flows.names import name_early
from nightgate.flows.pauses import uninterrupted
from nightgate.flows.release import run_release
from nightgate.flows.states import failure_state, final_state, finish_cancelling
from nightgate.flows.supervision import supervised
from nightgate.records.flow import FLOW_NAME, RunRequest
from nightgate.runtime.preparation import Prepared, PreparedRelease, prepare
from nightgate.tasks.aggregate import aggregate
from nightgate.tasks.decide import decide
from nightgate.tasks.judge import judge_baseline


class _Flow(Flow[..., State[Any]]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect's own imports FastAPI, which is a tenth of a small run."""
        return {name: to_jsonable_python(value) for name, value in parameters.items()}


def gate_flow(function: Callable[..., State[Any]]) -> Flow[..., State[Any]]:
    return _Flow(
        function,
        name=FLOW_NAME,
        retries=0,
        persist_result=False,
        task_runner=ThreadPoolTaskRunner(max_workers=TASKS_AT_ONCE),
        on_cancellation=[finish_cancelling],
    )


@gate_flow
def evaluate(request: RunRequest) -> State[Any]:
    """Send a suite through a system, judge the outputs, and end in the state of the gate."""
    return run_gate(current_launch(), lambda: load_setup(request))


def start(request: RunRequest, deployment: str | None, tags: Sequence[str]) -> State[Any]:
    """Run `evaluate` in this process, and return its final state."""
    if deployment is None:
        return evaluate(request, return_state=True)
    with get_client(sync_client=True) as client:
        deployment_id = client.create_deployment(client.create_flow(evaluate), deployment)
        # Created as Pending, so that no worker takes it.
        flow_run = client.create_flow_run_from_deployment(deployment_id, state=Pending(), tags=tags)
        try:
            return cast(State[Any], flow_engine.run_flow(evaluate, flow_run, {"request": request}, return_type="state"))
        except Pause:
            # Prefect would leave the run Suspended, and nothing serves this deployment to resume it.
            state = final_state(current_launch().result)
            client.set_flow_run_state(flow_run.id, state, force=True)
            return state


def run_gate(launch: Launch, load: Callable[[], AnySetup] | None = None) -> State[Any]:
    """The flow's steps. `load` reads the project, unless the caller has already prepared the run."""
    try:
        prepared = launch.prepared or (load and prepare(load()))
        if prepared:
            name_early(prepared.setup)
        with uninterrupted():
            if isinstance(prepared, PreparedRelease):
                launch.result = run_release(launch, prepared, _run_suite)
            elif prepared:
                _run(launch, prepared)
    except Exception as error:
        launch.error = error
        return failure_state(error)
    return final_state(launch.result)


def _run(launch: Launch, prepared: Prepared) -> None:
    with supervised(launch, prepared) as (active, looks, baseline, rejudging):
        for run, names in rejudging:
            judge_baseline(active, run, names)
        # Without early stopping there is one look, at the whole suite.
        for look, batches in enumerate(looks):
            finished = run_batches(active, batches)
            launch.result = decide(active, aggregate(active, finished, look, baseline))
            if launch.result:
                break


@gate_flow
def evaluate_suite(suite: str) -> State[Any]:
    """Send one suite of a release through its system, and end in the state of that suite."""
    return run_gate(current_launch())


def _run_suite(name: str, launch: Launch) -> State[Any]:
    with as_current(launch):
        return evaluate_suite(name, return_state=True)
