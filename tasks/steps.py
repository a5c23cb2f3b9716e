"""The tasks that Prefect shows. Their logic is in plain functions beside this file."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from nightgate.assessment.assess import Assessment
from nightgate.assessment.baselines import Baseline
from nightgate.records.results import Result
from nightgate.tasks import keys
from nightgate.tasks.caching import result_of
from nightgate.tasks.closing import Finished, Look, collect, conclude
from nightgate.tasks.executing import execute_batch
from nightgate.tasks.job import Batch, Job
from nightgate.tasks.judging import judge_batch


@task(cache_key_fn=keys.execute_key, task_run_name="execute batch {batch.number} ({batch.size} cases)")
def execute(job: Job, batch: Batch) -> list[str]:
    with job.guarded():
        return result_of([execute_batch(job, batch)])


@task(cache_key_fn=keys.judge_key, task_run_name="judge batch {batch.number} ({batch.size} cases)")
def judge(job: Job, batch: Batch, executions: list[str]) -> list[str]:
    with job.guarded():
        return result_of(judge_batch(job, batch, executions[0]))


@task(cache_policy=NO_CACHE, persist_result=False, retries=0, task_run_name="aggregate metrics")
def aggregate(job: Job, finished: Finished, look: int, baseline: Baseline | None) -> Look:
    with job.guarded():
        collect(job, finished)
        # A run that was stopped has spared no case: the rest are missing.
        last_look = job.run.manifest.n_looks - 1 if job.session.brake.stop else look
        return Look(Assessment(job.setup.store, job.run.updated(last_look=last_look), job.setup.policy, baseline))


@task(cache_policy=NO_CACHE, persist_result=False, retries=0, task_run_name="decide the gate")
def decide(job: Job, look: Look) -> Result | None:
    with job.guarded():
        return conclude(job, look)
