"""Judging one batch's answers with every evaluator."""

import threading
from collections.abc import Callable
from functools import cache as memoised

import pyarrow as pa
import pyarrow.compute as pc

from nightgate import jsontext
from nightgate.errors import NightgateError
from nightgate.evaluators.base import Check, Evaluator, Judge
from nightgate.evaluators.outcomes import MASKED, NO_EXPECTED, crashed, vetted
from nightgate.paths import lookup
from nightgate.records.criteria import Criterion
from nightgate.records.rows import Judgment, Sample
from nightgate.redaction import MASK
from nightgate.store import cache, parquet
from nightgate.store.worksheet import Saved, Worksheet
from nightgate.tasks.job import Batch, Job
from nightgate.tasks.keys import judgment_key
from nightgate.tasks.loop import wait_for

Texts = tuple[str | None, ...]
# Past this many files, looking a check's judgment up costs more than making it again.
_SEGMENTS_FOR_A_CHECK = 8
# Checks hold the interpreter anyway. Taking turns keeps few batches in memory, and leaves time for the calls.
_checking = threading.Lock()


def judge_batch(job: Job, batch: Batch, executions: str) -> list[Saved]:
    calls = _calls(job, batch, executions)
    pairs = zip(job.setup.project.evaluators, job.run.manifest.measurement.criteria, strict=True)
    return [_judge_with(job, batch, _due(calls, *pair), *pair) for pair in pairs]


def sample_of(evaluator: Evaluator, texts: Texts) -> Sample:
    found = {name: jsontext.load(text) for name, text in zip(evaluator.reads, texts, strict=True) if text is not None}
    return Sample(found.pop("output", None), **found)


def checked(check: Check, criterion: Criterion, texts: Texts) -> Judgment:
    try:
        judgment = _sound(check.judge(sample := sample_of(check, texts)), criterion)
        return MASKED if _sees_a_mask(check, texts, sample) and not check.stands_despite_mask(judgment) else judgment
    except Exception as error:
        return _sound(crashed(error), criterion)


async def asked(judge: Judge, evaluator: Evaluator, criterion: Criterion, texts: Texts) -> Judgment:
    try:
        sample = sample_of(evaluator, texts)
        return MASKED if _sees_a_mask(evaluator, texts, sample) else _sound(await judge(sample), criterion)
    except NightgateError:
        raise
    except Exception as error:
        return _sound(crashed(error), criterion)


def _calls(job: Job, batch: Batch, executions: str) -> pa.Table:
    """The batch's calls, each beside its case."""
    calls = parquet.decode(cache.content(job.run.files, executions))
    calls = calls.select(["case_id", "replicate", "output", "artifacts"])
    cases = job.cases(batch)
    cases = cases.take(pc.index_in(calls["case_id"], cases["id"].combine_chunks()))
    for name in ("input_key", "input", "expected", "metadata"):
        calls = calls.append_column(name, cases[name])
    return calls


def _due(calls: pa.Table, evaluator: Evaluator, criterion: Criterion) -> pa.Table:
    """The answered calls, and the others where the reference alone excludes the case."""
    if not calls["output"].null_count:
        return calls
    answered = calls["output"].is_valid()
    if not isinstance(evaluator, Check) or "expected" not in evaluator.reads:
        return calls.filter(answered)
    unanswered = calls.filter(pc.invert(answered))
    verdicts = (checked(evaluator, criterion, texts) for texts in _texts(unanswered, evaluator))
    excluded = [
        each.status == "NOT_APPLICABLE" and (criterion.excludes_by != "output" or each == NO_EXPECTED)
        for each in verdicts
    ]
    return pa.concat_tables([calls.filter(answered), unanswered.filter(excluded)])


def _texts(calls: pa.Table, evaluator: Evaluator) -> list[Texts]:
    return list(zip(*(calls[name].to_pylist() for name in evaluator.reads), strict=True))


def _judge_with(job: Job, batch: Batch, answers: pa.Table, evaluator: Evaluator, criterion: Criterion) -> Saved:
    def worksheet(most_segments: int | None) -> tuple[Worksheet, list[Texts]]:
        texts = _texts(answers, evaluator)
        keys = list(map(judgment_key, answers["input_key"].to_pylist(), texts))
        ledger = cache.judgments(job.run.files, criterion.version)
        started = int(job.run.manifest.started_at.timestamp() * 1e6)
        not_before = started if criterion.name in job.setup.unversioned else 0
        return Worksheet(ledger, job.run.id, keys, not_before, most_segments), texts

    session = job.session
    if isinstance(evaluator, Check):
        with _checking:
            sheet, texts = worksheet(_SEGMENTS_FOR_A_CHECK)
            check: Callable[[Texts], Judgment] = memoised(lambda each: checked(evaluator, criterion, each))
            for index in sheet.to_make:
                if session.brake.out_of_grace:
                    break
                sheet.record(index, check(texts[index]))
    else:
        sheet, texts = worksheet(None)

        async def ask(index: int) -> None:
            sheet.record(index, await asked(session.judges[criterion.name], evaluator, criterion, texts[index]))
            session.calls_done["judge", batch.number] += 1

        with sheet.journaled():
            wait_for(session.judge_lane.run(ask, sheet.to_make))
    names = pa.repeat(criterion.name, len(answers))
    return sheet.save(answers.select(["case_id", "replicate"]).append_column("criterion", names))


def _sees_a_mask(evaluator: Evaluator, texts: Texts, sample: Sample) -> bool:
    """Where a secret was removed, the evaluator does not see what the system said."""
    if "output" not in evaluator.reads or MASK not in (texts[evaluator.reads.index("output")] or ""):
        return False
    return MASK in str(lookup(sample.output, getattr(evaluator, "field", None)))


def _sound(judgment: Judgment, criterion: Criterion) -> Judgment:
    judgment = vetted(judgment, criterion)
    return judgment._replace(reason=jsontext.storable(judgment.reason)) if judgment.reason else judgment
