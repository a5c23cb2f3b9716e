"""From finished batches to a stored, decided run."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import pyarrow as pa

from nightgate.assessment.assess import Assessment
from nightgate.records.results import Measurements, Result
from nightgate.store import cache, parquet
from nightgate.tasks.job import Job


class Finished(NamedTuple):
    """The segments that each batch's tasks returned, by batch."""

    executions: Mapping[int, list[str]]
    judgments: Mapping[int, list[str]]


class Look:
    """The run so far, measured. A plain class, so that Prefect does not walk it."""

    def __init__(self, assessment: Assessment) -> None:
        self.assessment = assessment
        self.measured: Measurements = assessment.measure()


def collect(job: Job, finished: Finished) -> None:
    """Copy the evidence into the run, which must outlive the cache."""
    files = job.run.files
    for number, (path,) in finished.executions.items():
        job.run.write_table("executions", number, cache.content(files, path))
    for number, paths in finished.judgments.items():
        if paths:
            tables = (parquet.decode(cache.content(files, path)) for path in paths)
            job.run.write_table("judgments", number, pa.concat_tables(tables))


def conclude(job: Job, look: Look) -> Result | None:
    """Store the run's result, or give None if it must go on to its next look."""
    session, assessment, policy = job.session, look.assessment, job.setup.policy
    run, stop = assessment.run, session.brake.stop
    is_last = run.manifest.last_look == run.manifest.n_looks - 1
    if not is_last and not assessment.may_stop_early(look.measured):
        return None
    sources: dict[str, str] = {}
    for tracked in (session.system_sources, *session.judge_sources.values()):
        sources |= tracked.recorded()
    run = run.updated(
        status=stop.status if stop else "DECIDED" if is_last else "DECIDED_EARLY",
        stop_reason=stop.reason if stop else None,
        finished_at=datetime.now(UTC),
        origin=run.manifest.origin and run.manifest.origin.model_copy(update={"sources": sources}),
    )
    result = assessment.result(look.measured, run)
    run.finish(result)
    if (
        policy
        and policy.promote
        and (result.gate.action, result.status) == ("ALLOW", "DECIDED")
        and not job.setup.request.vars
    ):
        job.setup.store.tag(run, policy.promote)
    return result
