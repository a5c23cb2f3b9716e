"""Starting the flow in this process, and what the caller shares with it that Prefect must not store."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING, Any, NamedTuple

from nightgate.errors import NightgateError
from nightgate.prefect_server.connection import connected
from nightgate.records.releases import AnyResult
from nightgate.runtime.commons import Commons
from nightgate.runtime.preparation import Prepared, PreparedRelease
from nightgate.runtime.stop import PAUSE, Stop, StopFlag

if TYPE_CHECKING:
    from prefect import State

    from nightgate.flows.attempts import Attempt
    from nightgate.runtime.active_run import ActiveRun


class Progress(NamedTuple):
    done: int
    total: int


@dataclass
class Launch:
    prepared: Prepared | PreparedRelease | None = None
    commons: Commons | None = None
    """For a suite, what it shares with the rest of its release."""
    attempt: "Attempt | None" = None
    """Only a deployment's run has one, since no other can be retried or resumed."""
    active: "ActiveRun | None" = None
    """Set by the flow once the run is open."""
    progress: Callable[[], Progress] | None = None
    """Set by the flow once calls begin."""
    reasons_to_call: Sequence[str] = ()
    """Set by the flow. They may name files, so they go to no store, report or server."""
    shows_details: bool = True
    """False where standard error is a workspace's log, since an error's detail may quote a case."""
    result: AnyResult | None = None
    error: Exception | None = None
    stop: Stop | None = None
    stop_flag: StopFlag | None = None

    def attach(self, stop_flag: StopFlag) -> None:
        """Called by the flow once it can be stopped. An earlier cancel takes effect now."""
        self.stop_flag = stop_flag
        if self.stop:
            stop_flag.set(self.stop)

    def cancel(self, reason: str) -> None:
        """Stop the run. Any thread may call this, even before the flow starts."""
        self._set(Stop("CANCELLED", reason, is_wanted=True))

    def pause(self, at_once: bool = False) -> None:
        """As `cancel`, but the calls under way may finish, so that none is paid for twice."""
        self._set(PAUSE._replace(lets_calls_finish=not at_once))

    def _set(self, stop: Stop) -> None:
        self.stop = stop
        if self.stop_flag:
            self.stop_flag.set(stop)

    @property
    def is_paused(self) -> bool:
        return self.stop is not None and self.stop.reason == PAUSE.reason

    @property
    def was_cancelled(self) -> bool:
        """Whether someone asked it to stop."""
        return any(stop.is_wanted for stop in (self.stop_flag.stops if self.stop_flag else ()))

    def is_confirmed_by(self, state: "State[Any]") -> bool:
        """Whether it has a result, and the state that Prefect holds backs it."""
        # This imports Prefect, which must happen inside `connected`.
        from nightgate.flows.states import confirms

        return self.result is not None and confirms(state, self.result)


_current: ContextVar[Launch | None] = ContextVar("launch", default=None)


def current_launch() -> Launch:
    """The launch that `run_flow` is running, or an empty one if the flow was called directly."""
    return _current.get() or Launch()


@contextmanager
def as_current(launch: Launch) -> Iterator[None]:
    token = _current.set(launch)
    try:
        yield
    finally:
        _current.reset(token)


def run_flow(
    launch: Launch,
    announce: Callable[[str], None] = lambda note: None,
    *,
    deployment: str | None = None,
    tags: Sequence[str] = (),
) -> AnyResult:
    """Run the flow in this process, and return its result if the final state in Prefect confirms it.

    With `deployment`, Prefect lists the flow run under a deployment of that name, with these `tags`.
    """

    def start() -> "State[Any]":
        # This imports Prefect, which must happen inside `connected`.
        from nightgate.flows import evaluate

        assert launch.prepared
        return evaluate.start(launch.prepared.setup.request, deployment, tags)

    launch.shows_details = deployment is None
    state = launched(launch, start, announce, deployment)
    if launch.result is None or not launch.is_confirmed_by(state):
        raise _unconfirmed(launch, deployment, f"the flow run ended as {state.name}")
    return launch.result


def launched(
    launch: Launch, start: Callable[[], "State[Any]"], announce: Callable[[str], None], deployment: str | None = None
) -> "State[Any]":
    """Connect to Prefect and start a flow that reads this launch. Raises the error that ended it, if one did."""
    try:
        with as_current(launch), connected(announce):
            import_module("nightgate.flows.evaluate")
            # Only the end of a run needs it. From here on, it can load while the run waits for Prefect and for calls.
            Thread(target=import_module, args=["scipy.special"]).start()
            state = start()
    except NightgateError:
        raise
    except Exception as error:
        raise _unconfirmed(launch, deployment, f"Prefect failed with {type(error).__name__}") from error
    for reason in launch.reasons_to_call:
        announce(reason)
    if launch.error:
        raise launch.error
    return state


def _unconfirmed(launch: Launch, deployment: str | None, message: str) -> NightgateError:
    if deployment:
        # Whoever reads this has neither the store nor the server.
        return NightgateError(message)
    if launch.result:
        fix = f"The run is stored. Decide it with `nightgate gate {launch.result.run_id}`."
    else:
        fix = "Check `nightgate server status`. The next run reuses the finished cases."
    return NightgateError(message, fix=fix)
