"""What the benchmarks share: a scratch folder with a Prefect server, the service, a suite, and a stopwatch."""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml

import nightgate.examples

HERE = Path(__file__).parent.absolute()
NIGHTGATE = str(Path(sys.executable).with_name("nightgate"))
TUTORIAL = Path(nightgate.examples.__file__).parent / "http"
OPENINGS = {"where_is_order": "Where is", "cancel": "Cancel", "return": "Return", "other": "Thanks for"}
SYNC_APP = """\
from service import extract

def answer(case):
    return extract(case["message"])
"""
ASYNC_APP = """\
import asyncio

import pandas
from service import extract

async def answer(case):
    await asyncio.sleep(1)
    return extract(case["message"])
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def timed(command, folder, codes=(0,), whole_tree=False):
    """Whole-process time, and the peak memory of the largest process or, with `whole_tree`, of all together."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        totals = []
        if whole_tree:
            threading.Thread(target=sample_memory, args=[process.pid, totals], daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read(10**7)  # Linux starts each later child's peak at that of this process.
    if process.returncode not in codes:
        sys.exit(f"{command} exited with {process.returncode}:\n{text[-3000:]}")
    return Timing(seconds, max([usage.ru_maxrss / 1024, *totals]), text)


def sample_memory(pid, totals):
    """The resident megabytes of a process and its descendants, five times a second. Shared pages count in each."""
    while psutil.pid_exists(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            root = psutil.Process(pid)
            totals.append(sum(each.memory_info().rss for each in (root, *root.children(recursive=True))) / 2**20)
        time.sleep(0.2)


@contextlib.contextmanager
def scratch():
    """A folder, with a private Prefect server of its own that is already up."""
    with tempfile.TemporaryDirectory(prefix="nightgate-benchmark-") as name:
        for unwanted in ("PYTHONDONTWRITEBYTECODE", "PREFECT_API_URL", "NIGHTGATE_HOME", "CI"):
            os.environ.pop(unwanted, None)
        os.environ.update(NIGHTGATE_SERVER_HOME=f"{name}/server", PREFECT_HOME=f"{name}/prefect", DO_NOT_TRACK="1")
        try:
            timed([NIGHTGATE, "demo"], name)
            yield Path(name)
        finally:
            timed([NIGHTGATE, "server", "stop"], name)


@contextlib.contextmanager
def serving(*command):
    """The URL that a service prints first."""
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def write_project(folder, n_cases, url=None, in_flight=32, seed=1, app=SYNC_APP):
    """The tutorial's evaluators and policy on distinct cases, under a name that Oloproof reads too."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "data").mkdir(parents=True)
    chance = random.Random(seed)
    with (folder / "data/messages.jsonl").open("w") as file:
        for number in range(n_cases):
            intent, order = chance.choice(list(OPENINGS)), str(chance.randrange(1000, 10000))
            message = f"{OPENINGS[intent]} order {order}, please. (ticket {number})"
            expected = {"intent": intent, "order_id": order}
            print(json.dumps({"id": f"m{number}", "input": {"message": message}, "expected": expected}), file=file)
    project = yaml.safe_load((TUTORIAL / "nightgate.yaml").read_text())
    if url:
        project["system"]["http"]["url"] = url
    else:
        project["system"] = {"name": "order-intake", "version": "v1", "callable": "app:answer"}
        shutil.copy(HERE / "service.py", folder)
        (folder / "app.py").write_text(app)
    concurrency = {"concurrency": {"system": in_flight}} if in_flight else {}
    (folder / "oloproof.yaml").write_text(yaml.safe_dump(project | concurrency))
    shutil.copy(TUTORIAL / "release.yaml", folder)
    return folder


def megabytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
