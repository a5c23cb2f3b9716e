"""Calling the system for one batch."""

import asyncio

import numpy as np
import pyarrow as pa

from nightgate.jsontext import storable
from nightgate.records.rows import Execution
from nightgate.store import cache
from nightgate.store.worksheet import Saved, Worksheet
from nightgate.tasks.job import Batch, Job
from nightgate.tasks.keys import execution_key
from nightgate.tasks.loop import wait_for
from nightgate.tasks.session import Session

_CONFIRMATION_S = 1


def execute_batch(job: Job, batch: Batch) -> Saved:
    session, manifest, cases = job.session, job.run.manifest, job.cases(batch)
    replicates = range(1, manifest.measurement.replicates + 1)
    inputs = cases["input"].to_pylist()
    named = zip(cases["input_key"].to_pylist(), inputs, strict=True)
    keys = [execution_key(key, text, replicate) for key, text in named for replicate in replicates]
    sheet = Worksheet(cache.executions(job.run.files, manifest.system.key), job.run.id, keys, job.not_before)
    errors = sheet.earlier_errors.select(["key", "attempts", "timed_out"]).to_pylist()
    earlier = {row["key"]: (row["attempts"], row["timed_out"]) for row in errors}
    session.calls_done["execute", batch.number] = len(keys) - len(sheet.to_make)

    async def call(index: int) -> None:
        execution = await session.system.call(inputs[index // len(replicates)])
        sheet.record(index, _row(execution, *earlier.get(keys[index], ())))
        session.calls_done["execute", batch.number] += 1

    with sheet.journaled():
        wait_for(session.system_lane.run(call, sheet.to_make))
    if job.deployed_version and sheet.to_make and not wait_for(_confirmed(session, job.deployed_version)):
        sheet.forget()
    case_of = np.repeat(np.arange(len(cases)), len(replicates))
    return sheet.save(pa.table([cases["id"].take(case_of), np.tile(replicates, len(cases))], ["case_id", "replicate"]))


async def _confirmed(session: Session, version: str) -> bool:
    """Whether the answers so far came from this version. A run that is stopping asks too, but will not wait long."""
    asking = asyncio.ensure_future(session.system.confirm_version(version))
    while not (await asyncio.wait([asking], timeout=_CONFIRMATION_S))[0]:
        if session.brake.out_of_grace:
            asking.cancel()
            return False
    if isinstance(error := asking.exception(), Exception):
        session.brake.fail(error)
    return error is None


def _row(execution: Execution, attempts: int = 0, timed_out: bool = False) -> tuple[object, ...]:
    """The other arguments tell of an earlier run's error on the same call, which a rerun must not hide."""
    if execution.detail or timed_out:
        detail = execution.detail and storable(execution.detail)
        execution = execution._replace(detail=detail, timed_out=execution.timed_out or timed_out)
    tries = attempts + execution.attempts
    return *execution, (execution.status == "OK" and tries == 1) if tries else None
