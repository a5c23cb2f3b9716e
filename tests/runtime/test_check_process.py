import asyncio
import os
import signal
import time
from itertools import count

import psutil
import pytest

from nightgate.config.setup import Setup
from nightgate.evaluators.apply import checked, texts_in
from nightgate.evaluators.base import Check
from nightgate.evaluators.registry import EVALUATORS
from nightgate.json_text import dump
from nightgate.records.flow import RunRequest
from nightgate.records.rows import MEASURED
from nightgate.runtime.check_process import CheckProcess
from nightgate.systems.exchange import Exchange
from tests.support.project import cases
from tests.upgrade.test_versions import SETTINGS

NEEDED = {kind: needed for kind, (needed, *_) in SETTINGS.items()} | {
    "max_latency": {"max_ms": 2},
    "max_cost": {"max_usd": 5},
    "predictive_log_loss": {"clip": 0.01},
    "agent_tool_permissions": {"permissions": {"triage": ["search"]}},
    "agent_max_handoffs": {"max_handoffs": 1},
    "todo": {"note": "Later."},
}
CHECKS = [kind for kind, evaluator in EVALUATORS.items() if issubclass(evaluator, Check)]
VALUES = ["007", 7, "a b", ["a", "b"], {"label": True, "score": 0.25}, None]
ROWS = [
    {"input": "1", "output": dump(output), "expected": dump(expected), "metadata": None, "artifacts": None}
    | dict.fromkeys(MEASURED, 3)
    for output in VALUES
    for expected in VALUES
]


def running():
    commands = {each: each.info["cmdline"] or () for each in psutil.process_iter(["cmdline", "ppid"])}
    ours = (each for each in commands if each.info["ppid"] == os.getpid())
    return [each for each in ours if "check_process" in " ".join(commands[each])]


def job(check, rows=ROWS):
    return check, check.describe(), [texts_in(row, check) for row in rows]


def check_of(kind, **settings):
    return EVALUATORS[kind].model_validate({"type": kind, "criterion": "c", **settings})


@pytest.fixture
def process():
    process = CheckProcess(lambda: False)
    yield process
    process.close()


def test_every_check_judges_there_as_it_does_here(process):
    for kind in CHECKS:
        check, criterion, texts = job(check_of(kind, **NEEDED.get(kind, {})))
        # Here first, so that whatever the check has cached is sent too.
        expected = [checked(check, criterion, each) for each in texts]
        assert process.judgments(check, criterion, texts) == expected, kind


def test_a_number_keeps_the_spelling_that_its_file_gave_it(process, project, monkeypatch):
    project.setup(cases(1), evaluators=[{"type": "contains", "criterion": "correct", "value": "NUMBER"}])
    project.write("nightgate.yaml", (project.folder / "nightgate.yaml").read_text().replace("NUMBER", "1.10"))
    monkeypatch.chdir(project.folder)
    (check,) = Setup.load(RunRequest()).project.evaluators
    work = job(check, [{"output": dump(text)} for text in ("1.10", "1.1")])
    assert [each.passed for each in process.judgments(*work)] == [True, False]


def test_it_imports_nothing_from_a_project_that_joins_the_path(process, tmp_path, monkeypatch):
    for name in ("json", "pydantic"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert len(process.judgments(*job(check_of("exact_match")))) == len(ROWS)


def test_a_process_that_was_lost_is_not_started_again(process):
    work = job(check_of("exact_match"))
    assert process.judgments(*work)
    (started,) = running()
    started.kill()
    assert process.judgments(*work) == process.judgments(*work) == []
    assert not running()


def test_a_stop_ends_a_check_that_would_run_for_minutes():
    deadline = time.monotonic() + 1
    process = CheckProcess(lambda: time.monotonic() > deadline)
    rows = [{"output": dump("a" * length + "!")} for length in range(60, 660)]
    assert process.judgments(*job(check_of("regex", pattern="^(a|aa)+$"), rows)) == []
    assert not running()


@pytest.mark.slow
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_large_run_uses_it_and_loses_nothing_with_it(project, monkeypatch, is_killed):
    start, judgments, call = CheckProcess._start, CheckProcess.judgments, Exchange.call
    n_judged, numbers = [], count()

    async def held(self, request):
        """The later batches wait, however late the first one is judged."""
        if next(numbers) > 1700:
            while not n_judged:
                await asyncio.sleep(0.01)
        return await call(self, request)

    def started(self):
        connection = start(self)
        for each in running() if is_killed else ():
            os.kill(each.pid, signal.SIGKILL)
        return connection

    def counted(self, *work):
        found = judgments(self, *work)
        n_judged.append(len(found))
        return found

    monkeypatch.setattr(CheckProcess, "_start", started)
    monkeypatch.setattr(CheckProcess, "judgments", counted)
    monkeypatch.setattr(Exchange, "call", held)
    correct = project.setup(cases(4800, 1200)).run("run", "--json").metric("correct")
    assert (correct["estimate"], correct["n_observed"]) == (0.8, 6000)
    assert any(n_judged) != is_killed
    assert not running()
