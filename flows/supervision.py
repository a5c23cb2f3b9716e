"""What surrounds a run's steps: opening it, naming its flow run, and stopping it on a signal."""

import contextlib
import signal
import threading
from collections.abc import Iterator

from prefect.context import FlowRunContext

from nightgate.config.setup import Setup
from nightgate.flows.launch import Launch, Progress
from nightgate.records.request import RunRequest
from nightgate.reports.terminal import title
from nightgate.tasks.job import Job
from nightgate.tasks.opening import Opened, Prepared, open_run
from nightgate.tasks.stopping import Brake, Stop


@contextlib.contextmanager
def supervised(request: RunRequest, launch: Launch) -> Iterator[Opened]:
    context = FlowRunContext.get()
    assert context
    assert context.flow_run
    with open_run(launch.prepared or Prepared.of(Setup.load(request)), str(context.flow_run.id)) as opened:
        manifest, session = opened.job.run.manifest, opened.job.session
        tags = [
            f"project:{manifest.project}",
            *([f"version:{manifest.system.version}"] if manifest.system.version else []),
        ]
        name = title(manifest.project, manifest.system)
        context.client.update_flow_run(context.flow_run.id, name=name, tags={*context.flow_run.tags, *tags})
        launch.progress = lambda: _progress(opened.job, session.calls_done.copy().total(), len(session.judges))
        with _stopping_on_signals(session.brake):
            yield opened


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
