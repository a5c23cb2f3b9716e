"""Judging a batch's answers with the evaluators, reusing the judgments that are stored."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache as memoised
from functools import partial
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from nightgate import json_text
from nightgate.evaluators.apply import Load, Texts, asked, checked, sample_of, transcript_column
from nightgate.evaluators.assertions.metrics import AssertionMetric
from nightgate.evaluators.base import DOES_NOT_APPLY, NO_EXPECTED, CallingEvaluator, Check, Evaluator
from nightgate.evaluators.selection import split
from nightgate.records.measurement import Criterion
from nightgate.records.outdated import OUTDATED_REASONS, OUTDATED_TYPES, marked
from nightgate.records.rows import MEASURED, Judgment
from nightgate.records.tables import places_of
from nightgate.runtime.assertion_batches import AssertionBatch
from nightgate.runtime.keys import judgment_key, unselected_key
from nightgate.runtime.loop import wait_for
from nightgate.runtime.session import Session
from nightgate.runtime.witnesses import witnesses
from nightgate.store.cache.worksheet import SavedBatch, Worksheet
from nightgate.store.run import Run

# Past this many files, looking a check's judgment up costs more than making it again.
_SEGMENTS_FOR_A_CHECK = 8
# A batch of large answers has fewer, which keeps them out of the second process's memory.
_WORTH_SENDING = 500


@memoised
def _checker(pid: int) -> ThreadPoolExecutor:
    """The one thread that runs checks, by process, since a forked child has no copy of its parent's.

    Checks hold the interpreter anyway, and a single thread keeps one batch in memory at a time.
    """
    return ThreadPoolExecutor(1, "nightgate-checks")


@dataclass(frozen=True)
class BatchJudge:
    session: Session
    run_id: str
    """What the new judgments are stamped with."""
    on_judged: Callable[[], None] = lambda: None
    """Told of each judgment that took a call."""

    def judge(self, criteria: Sequence[Criterion], load: Callable[[], pa.Table]) -> list[SavedBatch]:
        """`load` gives the batch as `beside_cases` does. It is called late, so that waiting batches take no memory."""
        evaluators = {each.criterion: each for each in self.session.setup.project.evaluators}
        checks = [(check, each) for each in criteria if isinstance(check := evaluators[each.name], Check)]
        saved = _checker(os.getpid()).submit(self._check_all, checks, load).result() if checks else {}
        metrics = [(metric, each) for each in criteria if isinstance(metric := evaluators[each.name], AssertionMetric)]
        if metrics:
            batch = AssertionBatch(self.session, self.run_id, metrics, self.on_judged)
            # A batch that waits for calls must not hold the checks' thread.
            is_free = not any(metric.callers() for metric, _ in metrics)
            saved |= _checker(os.getpid()).submit(batch.judge, load).result() if is_free else batch.judge(load)
        others = [each for each in criteria if each.name not in saved]
        if others:
            calls = load()
            saved |= {each.name: self._ask_all(evaluators[each.name], each, calls) for each in others}
        return [saved[each.name] for each in criteria]

    def _check_all(self, checks: list[tuple[Check, Criterion]], load: Callable[[], pa.Table]) -> dict[str, SavedBatch]:
        calls, saved = load(), {}
        # Checks that read the same texts share their keys, and all share what has been parsed.
        keys_of: dict[tuple[str, ...], list[str]] = {}
        parse = memoised(json_text.load)
        for check, criterion in checks:
            selected, others = split(calls, check)
            due = _due(selected, check, criterion)
            texts = _texts(due, check)
            if due is calls and check.columns not in keys_of:
                keys_of[check.columns] = _keys(due, check, texts)
            keys = keys_of[check.columns] if due is calls else _keys(due, check, texts)
            sheet = self._worksheet(criterion, marked(check.type, keys), others, _SEGMENTS_FOR_A_CHECK)
            if check.type in OUTDATED_TYPES:
                sheet.redo(at for at, reason in sheet.stored("reason") if reason in OUTDATED_REASONS)
            made = self._check(check, criterion, [texts[index] for index in sheet.to_make], parse)
            for index, judgment in zip(sheet.to_make, made, strict=False):
                sheet.record(index, judgment)
            saved[criterion.name] = _save(sheet, [due, others], criterion)
        return saved

    def _check(self, check: Check, criterion: Criterion, texts: list[Texts], parse: Load) -> Iterable[Judgment]:
        """It ends early if the run stops."""
        session = self.session
        # The second process pays only while this one has whole batches of calls to go on with.
        if len(texts) >= _WORTH_SENDING and session.queues[None].n_starting > 1:
            judgments = session.commons.check_process.judgments(check, criterion, texts)
            if judgments:
                return judgments
        in_time = takewhile(lambda each: not session.stop_flag.out_of_grace, texts)
        return map(memoised(partial(checked, check, criterion, load=parse)), in_time)

    def _ask_all(self, evaluator: Evaluator, criterion: Criterion, calls: pa.Table) -> SavedBatch:
        selected, others = split(calls, evaluator)
        answers = selected.filter(selected["output"].is_valid())
        judge, texts = self.session.judges[criterion.name], _texts(answers, evaluator)
        sheet = self._worksheet(criterion, _keys(answers, evaluator, texts), others)
        assert isinstance(evaluator, CallingEvaluator)
        counted = sheet.stored("input_tokens")
        sheet.redo(at for at, tokens in counted if evaluator.read_in_part(sample_of(evaluator, texts[at]), tokens))

        async def ask(index: int) -> None:
            judgment = await asked(judge, evaluator, criterion, texts[index])
            sheet.record(index, judgment)
            self.session.commons.trouble.count(judgment.cause if judgment.status == "ERROR" else None)
            self.on_judged()

        witness = witnesses(self.session.setup, sheet, answers["case_id"])
        with sheet.journaled():
            wait_for(self.session.queues[criterion.name].run(ask, sheet.to_make, witness))
        return _save(sheet, [answers, others], criterion)

    def _worksheet(
        self, criterion: Criterion, keys: list[str], others: pa.Table, most_segments: int | None = None
    ) -> Worksheet:
        """`others` are the calls that the evaluator does not apply to. Their rows come last, and are made here."""
        all_keys = [*keys, *map(unselected_key, others["input_key"].to_pylist())]
        sheet = self.session.worksheet(criterion.name, criterion.version, self.run_id, all_keys, most_segments)
        for index in sheet.to_make:
            if index >= len(keys):
                sheet.record(index, DOES_NOT_APPLY)
        sheet.to_make = [index for index in sheet.to_make if index < len(keys)]
        return sheet


def beside_cases(calls: pa.Table, cases: pa.Table) -> pa.Table:
    """Each call's answer, with all that an evaluator may read of its case."""
    calls = calls.select(["case_id", "replicate", "output", "artifacts", *MEASURED])
    cases = cases.take(pc.index_in(calls["case_id"], cases["id"].combine_chunks()))
    for name in ("input_key", "input", "expected", "metadata", "assertions"):
        calls = calls.append_column(name, cases[name])
    return calls


def _due(calls: pa.Table, check: Check, criterion: Criterion) -> pa.Table:
    """The answered calls, and the others where the reference alone excludes the case or the call broke a limit."""
    if not calls["output"].null_count:
        return calls
    answered = calls["output"].is_valid()
    unanswered = calls.filter(pc.invert(answered))
    verdicts = (checked(check, criterion, texts) for texts in _texts(unanswered, check))
    if set(check.reads) <= set(MEASURED):
        over = [each.passed is False for each in verdicts]
        return pa.concat_tables([calls.filter(answered), unanswered.filter(over)])
    by_reference = criterion.excludes_by != "output" and "expected" in check.reads
    excluded = [each == NO_EXPECTED or (by_reference and each.status == "NOT_APPLICABLE") for each in verdicts]
    return pa.concat_tables([calls.filter(answered), unanswered.filter(excluded)])


def _texts(calls: pa.Table, evaluator: Evaluator) -> list[Texts]:
    columns: list[Iterable[str | None]] = [
        map(json_text.dump, calls[name].to_pylist()) if name in MEASURED else calls[name].to_pylist()
        for name in evaluator.reads
    ]
    if "transcript" in evaluator.columns:
        columns.append(map(transcript_column, calls["artifacts"].to_pylist()))
    return list(zip(*columns, strict=True))


def _keys(calls: pa.Table, evaluator: Evaluator, texts: list[Texts]) -> list[str]:
    return list(map(partial(judgment_key, evaluator.columns), calls["input_key"].to_pylist(), texts))


def _save(sheet: Worksheet, parts: list[pa.Table], criterion: Criterion) -> SavedBatch:
    return sheet.save(places_of(pa.concat_tables(parts), criterion.name))


def stored_answers(run: Run, part: int) -> pa.Table:
    """One part of a stored run, as `beside_cases` gives it."""
    return beside_cases(run.read_table("executions", part), run.read_table("cases", part))
