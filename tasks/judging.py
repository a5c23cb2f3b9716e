"""Judging one batch's answers with every evaluator."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache as memoised
from functools import partial
from typing import Any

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
Load = Callable[[str], Any]
# Past this many files, looking a check's judgment up costs more than making it again.
_SEGMENTS_FOR_A_CHECK = 8
# Checks hold the interpreter anyway. On one thread, one batch is in memory at a time and the calls get their turns.
_checker = ThreadPoolExecutor(1, "nightgate-checks")


def judge_batch(job: Job, batch: Batch, executions: str) -> list[Saved]:
    pairs = list(zip(job.setup.project.evaluators, job.run.manifest.measurement.criteria, strict=True))
    checks = [(evaluator, criterion) for evaluator, criterion in pairs if isinstance(evaluator, Check)]
    saved = _checker.submit(_check_all, job, batch, executions, checks).result() if checks else {}
    if len(checks) < len(pairs):
        calls = _calls(job, batch, executions)
        calls = calls.filter(calls["output"].is_valid())
        saved |= {pair[1].name: _ask_all(job, batch, calls, *pair) for pair in pairs if pair[1].name not in saved}
    return [saved[criterion.name] for _, criterion in pairs]


def sample_of(evaluator: Evaluator, texts: Texts, load: Load = jsontext.load) -> Sample:
    found = {name: load(text) for name, text in zip(evaluator.reads, texts, strict=True) if text is not None}
    return Sample(found.pop("output", None), **found)


def checked(check: Check, criterion: Criterion, texts: Texts, load: Load = jsontext.load) -> Judgment:
    try:
        judgment = _sound(check.judge(sample := sample_of(check, texts, load)), criterion)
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


def _due(calls: pa.Table, check: Check, criterion: Criterion) -> pa.Table:
    """The answered calls, and the others where the reference alone excludes the case."""
    if not calls["output"].null_count:
        return calls
    answered = calls["output"].is_valid()
    unanswered = calls.filter(pc.invert(answered))
    verdicts = (checked(check, criterion, texts) for texts in _texts(unanswered, check))
    by_reference = criterion.excludes_by != "output" and "expected" in check.reads
    excluded = [each == NO_EXPECTED or (by_reference and each.status == "NOT_APPLICABLE") for each in verdicts]
    return pa.concat_tables([calls.filter(answered), unanswered.filter(excluded)])


def _texts(calls: pa.Table, evaluator: Evaluator) -> list[Texts]:
    return list(zip(*(calls[name].to_pylist() for name in evaluator.reads), strict=True))


def _check_all(job: Job, batch: Batch, executions: str, checks: list[tuple[Check, Criterion]]) -> dict[str, Saved]:
    calls, brake, saved = _calls(job, batch, executions), job.session.brake, {}
    # Checks that read the same texts share their keys, and all share what has been parsed.
    keys_of: dict[tuple[str, ...], list[str]] = {}
    load = memoised(jsontext.load)
    for check, criterion in checks:
        due = _due(calls, check, criterion)
        texts = _texts(due, check)
        if due is not calls or check.reads not in keys_of:
            keys_of[check.reads] = _keys(due, texts)
        sheet = _worksheet(job, criterion, keys_of[check.reads], _SEGMENTS_FOR_A_CHECK)
        verdict = memoised(partial(checked, check, criterion, load=load))
        for index in sheet.to_make:
            if brake.out_of_grace:
                break
            sheet.record(index, verdict(texts[index]))
        saved[criterion.name] = _save(sheet, due, criterion)
    return saved


def _ask_all(job: Job, batch: Batch, answers: pa.Table, evaluator: Evaluator, criterion: Criterion) -> Saved:
    session, texts = job.session, _texts(answers, evaluator)
    sheet = _worksheet(job, criterion, _keys(answers, texts))

    async def ask(index: int) -> None:
        sheet.record(index, await asked(session.judges[criterion.name], evaluator, criterion, texts[index]))
        session.calls_done["judge", batch.number] += 1

    with sheet.journaled():
        wait_for(session.judge_lane.run(ask, sheet.to_make))
    return _save(sheet, answers, criterion)


def _keys(calls: pa.Table, texts: list[Texts]) -> list[str]:
    return list(map(judgment_key, calls["input_key"].to_pylist(), texts))


def _worksheet(job: Job, criterion: Criterion, keys: list[str], most_segments: int | None = None) -> Worksheet:
    started = int(job.run.manifest.started_at.timestamp() * 1e6)
    not_before = started if criterion.name in job.setup.unversioned else 0
    return Worksheet(cache.judgments(job.run.files, criterion.version), job.run.id, keys, not_before, most_segments)


def _save(sheet: Worksheet, calls: pa.Table, criterion: Criterion) -> Saved:
    names = pa.repeat(criterion.name, len(calls))
    return sheet.save(calls.select(["case_id", "replicate"]).append_column("criterion", names))


def _sees_a_mask(evaluator: Evaluator, texts: Texts, sample: Sample) -> bool:
    """Where a secret was removed, the evaluator does not see what the system said."""
    if "output" not in evaluator.reads or MASK not in (texts[evaluator.reads.index("output")] or ""):
        return False
    return MASK in str(lookup(sample.output, getattr(evaluator, "field", None)))


def _sound(judgment: Judgment, criterion: Criterion) -> Judgment:
    judgment = vetted(judgment, criterion)
    return judgment._replace(reason=jsontext.storable(judgment.reason)) if judgment.reason else judgment
