"""Mapping the execute and judge tasks over batches."""

from collections import deque
from collections.abc import Sequence
from functools import partial

from prefect import unmapped
from prefect.futures import PrefectFuture

from nightgate.errors import NightgateError
from nightgate.tasks.caching import cached_in
from nightgate.tasks.closing import Finished
from nightgate.tasks.job import Batch, Job
from nightgate.tasks.steps import execute, judge

Futures = dict[int, PrefectFuture[list[str]]]
# Mapping a few batches at a time lets judging start early, and a stopped run leave the rest unsubmitted.
_BATCHES_PER_MAP, _MAPS_AT_ONCE = 4, 2
TASKS_AT_ONCE = 2 * _BATCHES_PER_MAP * _MAPS_AT_ONCE


def run_batches(job: Job, batches: Sequence[Batch]) -> Finished:
    executing, judging = cached_in(execute, job.run.files, job.not_before), cached_in(judge, job.run.files)
    executions: Futures = {}
    judgments: Futures = {}
    unfinished: deque[Sequence[PrefectFuture[list[str]]]] = deque()
    for start in range(0, len(batches), _BATCHES_PER_MAP):
        for future in unfinished.popleft() if len(unfinished) == _MAPS_AT_ONCE else ():
            future.wait()
        if job.session.brake.stop:
            break
        group = batches[start : start + _BATCHES_PER_MAP]
        executed = executing.map(unmapped(job), group)
        judged = judging.map(unmapped(job), group, executed)
        for batch, execution, judgment in zip(group, executed, judged, strict=True):
            executions[batch.number], judgments[batch.number] = execution, judgment
            execution.add_done_callback(partial(_count, job, "execute", batch, 1))
            judgment.add_done_callback(partial(_count, job, "judge", batch, len(job.session.judges)))
        unfinished.append(judged)
    return Finished(_completed(job, executions), _completed(job, judgments))


def _count(job: Job, task: str, batch: Batch, calls_per_answer: int, future: object) -> None:
    """A cached task never runs, so it cannot report its own progress."""
    if not job.session.brake.stop:
        job.session.calls_done[task, batch.number] = batch.size * job.setup.project.replicates * calls_per_answer


def _completed(job: Job, futures: Futures) -> dict[int, list[str]]:
    """A flow can complete after a mapped task failed, so here any other end stops the run."""
    results = {}
    for number, future in futures.items():
        future.wait()
        if future.state.is_completed():
            results[number] = future.result()
        else:
            job.session.brake.fail(NightgateError(f"a task of batch {number} ended as {future.state.name}"))
    return results
