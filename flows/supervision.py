"""What surrounds a run's steps: opening it, showing it in Prefect, and stopping it on a signal or a cancel."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from itertools import islice, takewhile

from nightgate.config.setup import Setup
from nightgate.flows.launch import Launch, Progress
from nightgate.flows.publishing import flow_context, name_flow_run, publish
from nightgate.flows.watching import Watcher
from nightgate.tasks.job import Job
from nightgate.tasks.opening import Opened, Prepared, open_run
from nightgate.tasks.stopping import Brake, Stop


@contextlib.contextmanager
def supervised(launch: Launch, load: Callable[[], Setup]) -> Iterator[Opened]:
    _, flow_run = flow_context()
    # A worker answers a cancel with SIGTERM, which must not cut short the closing of a run that has already stopped.
    with contextlib.ExitStack() as to_the_end, Watcher(launch):
        prepared = launch.prepared or Prepared.of(load())
        with open_run(prepared, str(flow_run.id)) as opened:
            job, session = opened.job, opened.job.session
            to_the_end.enter_context(_stopping_on_signals(session.brake))
            launch.attach(session.brake)
            name_flow_run(job.run.manifest)
            _resume(job, flow_run.run_count - 1)
            launch.progress = lambda: _progress(job, session.calls_done.copy().total(), len(session.judges))
            yield opened
        launch.result = launch.result and publish(prepared.setup, launch.result)


def _resume(job: Job, retries: int) -> None:
    """A retried flow run keeps the answers of its unfinished attempts, which are as fresh as it asked for."""
    own = job.run.manifest
    manifests = (run.manifest for run in job.setup.store.runs() if run.id != own.id)
    attempts = islice((each for each in manifests if each.flow_run_id == own.flow_run_id), max(retries, 0))
    for attempt in takewhile(lambda each: not each.complete, attempts):
        job.not_before = min(job.not_before, int(attempt.started_at.timestamp() * 1e6))


def _progress(job: Job, done: int, judges: int) -> Progress:
    manifest = job.run.manifest
    return Progress(done, manifest.n_cases * manifest.measurement.replicates * (1 + judges))


@contextlib.contextmanager
def _stopping_on_signals(brake: Brake) -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        brake.pull(Stop("CANCELLED", f"it was interrupted by {signal.Signals(number).name}"))

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
