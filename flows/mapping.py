"""Mapping the execute and judge tasks over batches, in threads or on Dask."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from prefect import unmapped
from prefect.futures import PrefectFuture

from nightgate.errors import NightgateError
from nightgate.tasks.caching import cached_in
from nightgate.tasks.closing import Finished
from nightgate.tasks.job import Batch, Job
from nightgate.tasks.session import Session
from nightgate.tasks.steps import execute, judge

Future = PrefectFuture[list[str]]
# Mapping a few batches at a time lets judging start early, and a stopped run leave the rest unsubmitted.
_BATCHES_PER_MAP, _MAPS_AT_ONCE = 4, 2
TASKS_AT_ONCE = 2 * _BATCHES_PER_MAP * _MAPS_AT_ONCE


def run_batches(job: Job, batches: Sequence[Batch]) -> Finished:
    if job.setup.project.runner.type == "threads":
        return _map(job, job, batches, lambda: 1, _in_thread)
    from nightgate.flows.cluster import cluster_of

    cluster = cluster_of(job)
    with cluster.taking_tasks():
        return _map(job, cluster.job, batches, cluster.workers, cluster.result)


def _map(
    job: Job, sent: Job, batches: Sequence[Batch], workers: Callable[[], int], result: Callable[[Future], object]
) -> Finished:
    executing, judging = cached_in(execute, job.run.files, job.not_before), cached_in(judge, job.run.files)
    executions: dict[int, list[str]] = {}
    judgments: dict[int, list[str]] = {}
    unfinished: deque[tuple[Batch, Future, Future]] = deque()

    def collect(leaving: int) -> None:
        while len(unfinished) > leaving:
            batch, execution, judgment = unfinished.popleft()
            # Dask runs a task again if its result is lost. In this order, every judged answer is among those kept.
            for future, results in ((judgment, judgments), (execution, executions)):
                if isinstance(paths := result(future), list):
                    results[batch.number] = paths
                else:
                    # A flow can complete after a mapped task failed, so here any other end stops the run.
                    job.session.brake.fail(NightgateError(f"a task of batch {batch.number} ended as {paths}"))

    for start in range(0, len(batches), _BATCHES_PER_MAP):
        collect(leaving=_BATCHES_PER_MAP * (_MAPS_AT_ONCE - 1) + 2 * max(workers() - 1, 0))
        if job.session.brake.stop:
            break
        group = batches[start : start + _BATCHES_PER_MAP]
        executed = executing.map(unmapped(sent), group)
        judged = judging.map(unmapped(sent), group, executed)
        for batch, execution, judgment in zip(group, executed, judged, strict=True):
            unfinished.append((batch, execution, judgment))
            execution.add_done_callback(partial(_count, job.session, "execute", batch, 1))
            judgment.add_done_callback(partial(_count, job.session, "judge", batch, len(job.session.judges)))
    collect(leaving=0)
    return Finished(executions, judgments)


def _count(session: Session, task: str, batch: Batch, calls_per_answer: int, future: object) -> None:
    """A cached task never runs, so it cannot report its own progress."""
    if not session.brake.stop:
        session.calls_done[task, batch.number] = batch.size * session.setup.project.replicates * calls_per_answer


def _in_thread(future: Future) -> object:
    """The task's paths, or else the name of its end."""
    future.wait()
    return future.result() if future.state.is_completed() else future.state.name
