import asyncio
import math
import os
import signal
import socket
import subprocess
import sys

import pytest

from nightgate.calls.workers import dispatcher
from nightgate.errors import UsageError
from tests.calls.workers.running import EVALUATING, eventually, has_ended, outputs, run, started, write
from tests.support.clock import skip_ahead

# Starts a process of its own, notes both ids, and then never lets go of the interpreter.
STUCK = "Path('ids').write_text(f'{os.getpid()} {subprocess.Popen([\"sleep\", \"60\"]).pid}') and 10**10**10"


def noted_ids(root):
    return (root / "ids").read_text().split() if (root / "ids").exists() else []


@pytest.mark.parametrize(("quick_s", "grows"), [(math.inf, False), (-1, True)], ids=["quick", "slow"])
def test_the_pool_grows_only_behind_slow_calls(tmp_path, monkeypatch, quick_s, grows):
    workers, process = [], dispatcher.Worker
    monkeypatch.setattr(dispatcher, "Worker", lambda *given: workers.append(given) or process(*given))
    monkeypatch.setattr(dispatcher, "_QUICK_S", quick_s)
    monkeypatch.setattr(dispatcher, "_LOOK_EVERY_S", 1000)
    # Lines could answer the next fifty early, and leave a look with no answer to go by.
    monkeypatch.setattr(dispatcher, "_QUICK_IN_A_ROW", math.inf)

    async def look_after_every_fifty():
        async with started(tmp_path, timeout_s=86400, concurrency=4) as call:
            calls = [asyncio.create_task(call("1")) for _ in range(200)]
            for start in range(0, 200, 50):
                assert {each.output for each in await asyncio.gather(*calls[start : start + 50])} == {"1"}
                skip_ahead(1000)

    asyncio.run(look_after_every_fifty())
    assert (len(workers) > 1) == grows


def test_slow_calls_reach_the_concurrency(tmp_path):
    meet = "import os, time\ndef run(n):\n os.mkdir(f'met/{n}')\n while len(os.listdir('met')) < 12: time.sleep(0.02)"
    write(tmp_path, {"app.py": meet})
    (tmp_path / "met").mkdir()
    assert outputs(tmp_path, range(12), concurrency=12) == [None] * 12


def test_a_crash_leaves_the_calls_beside_it_alone(tmp_path):
    os.mkfifo(tmp_path / "pipe")

    async def crash_beside_a_call():
        async with started(tmp_path, concurrency=2) as call:
            held, crash = (asyncio.create_task(call(each)) for each in ("Path('pipe').read_text()", "os._exit(3)"))
            assert (await crash).error == "system exited with code 3"
            assert not held.done()
            await asyncio.to_thread((tmp_path / "pipe").write_text, "alive")
            assert (await held).output == '"alive"'

    asyncio.run(crash_beside_a_call())


def test_a_crash_is_seen_even_if_a_fork_lives_on(tmp_path):
    (execution,) = run(tmp_path, ["os._exit(1) if os.fork() else time.sleep(60)"])
    assert execution.error == "system exited with code 1"


def test_a_module_that_loads_only_once_keeps_its_one_worker(tmp_path):
    write(tmp_path, {"app.py": EVALUATING + "os.mkdir('lock')"})
    executions = run(tmp_path, ["time.sleep(0.2)"] * 3 + ["os._exit(1)", "1", "1"], concurrency=4)
    again = "system raised FileExistsError while loading again"
    assert [each.error for each in executions] == [None] * 3 + ["system exited with code 1", again, again]


def test_an_import_that_hangs_is_a_usage_error(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "MIN_IMPORT_LIMIT_S", 0)
    write(tmp_path, {"app.py": "while True: pass"})
    with pytest.raises(UsageError, match="timed out"):
        run(tmp_path, [], timeout_s=0.2)


def test_cancelling_kills_the_worker_and_what_it_started(tmp_path):
    async def cancel():
        async with started(tmp_path) as call:
            stuck, waiting = asyncio.create_task(call(STUCK)), asyncio.create_task(call("1"))
            assert await asyncio.to_thread(eventually, lambda: noted_ids(tmp_path))
            stuck.cancel()
            assert (await waiting).output == "1"
            assert eventually(lambda: all(map(has_ended, noted_ids(tmp_path))))

    asyncio.run(cancel())


def test_closing_lets_files_flush_and_leaves_nothing_open(tmp_path):
    write(tmp_path, {"app.py": EVALUATING + "log = open('log', 'w')"})
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    (_, pid) = outputs(tmp_path, ["log.write('kept')", "os.getpid()"])
    assert (tmp_path / "log").read_text() == "kept"
    assert has_ended(pid)
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_its_parent(tmp_path, request, ending):
    code = (
        "import pathlib, signal, sys; from tests.calls.workers.running import run\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try: run(pathlib.Path(sys.argv[1]), sys.argv[2:])\n"
        "except KeyboardInterrupt: pass"
    )
    command = [sys.executable, "-c", code, tmp_path, STUCK]
    with subprocess.Popen(command, cwd=request.config.rootpath, stderr=subprocess.PIPE, process_group=0) as parent:
        assert eventually(lambda: noted_ids(tmp_path))
        os.killpg(parent.pid, ending)  # as a terminal does
        assert parent.stderr.read() == b""
    assert eventually(lambda: all(map(has_ended, noted_ids(tmp_path))))


def test_the_callers_default_socket_timeout_does_not_reach_a_worker(tmp_path):
    async def call_with_pauses():
        async with started(tmp_path) as call:
            return [await call(await asyncio.sleep(0.05, "1")) for _ in range(3)]

    socket.setdefaulttimeout(30)
    try:
        assert [each.error for each in asyncio.run(call_with_pauses())] == [None] * 3
    finally:
        socket.setdefaulttimeout(None)
