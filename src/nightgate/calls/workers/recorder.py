"""Lets a function that was written for Oloproof record artifacts through `oloproof.current_case()`.

That works only inside a call that Oloproof makes. So Oloproof evaluates one blank case when the function is loaded,
and each real call gets a copy of the recorder that the blank case was given. Oloproof sees no case.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from contextvars import ContextVar, copy_context
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nightgate.calls.workers.function import is_awaitable


def import_oloproof() -> None:
    """Imported in a project's folder, it writes a key's name into the project file, which makes the run stale."""
    with _elsewhere():
        import_module("oloproof")


def recording(function: Callable[[Any], Any], kinds: list[str]) -> Callable[[Any], Any]:
    """With `kinds`, the function returns its `output` beside those `artifacts`."""
    variable, blank = _blank_recorder(sys.modules["oloproof"])

    def reply(output: Any, recorder: Any) -> Any:
        return {"output": output, "artifacts": _recorded(recorder, kinds)} if kinds else output

    async def finish(awaitable: Awaitable[Any], recorder: Any) -> Any:
        variable.set(recorder)  # It may be awaited in another context than it was made in.
        return reply(await awaitable, recorder)

    def call(case_input: Any) -> Any:
        recorder = deepcopy(blank)
        variable.set(recorder)
        result = function(case_input)
        return finish(result, recorder) if is_awaitable(result) else reply(result, recorder)

    return call


def _blank_recorder(oloproof: Any) -> tuple[ContextVar[Any], Any]:
    """An unused recorder, and the context variable in which `current_case` looks for one."""
    found: list[tuple[ContextVar[Any], Any]] = []

    def look(case_input: Any) -> dict[str, Any]:
        recorder = oloproof.current_case()
        found.extend((variable, deepcopy(each)) for variable, each in copy_context().items() if each is recorder)
        return {}

    with _elsewhere() as folder:
        dataset = Path(folder, "blank.jsonl")
        dataset.write_text('{"id": "blank", "input": {}}\n', encoding="utf-8")
        oloproof.evaluate(system=look, dataset=dataset, evaluators=[])
    if not found:
        raise RuntimeError("this release of Oloproof keeps its recorder where Nightgate cannot find it")
    variable, blank = found[0]
    # A worker is not told the replicate. Reading it must fail, or every replicate would be seeded as the first.
    vars(blank).pop("replicate", None)
    return variable, blank


@contextmanager
def _elsewhere() -> Iterator[str]:
    """A temporary working folder and home for what Oloproof writes and prints."""
    here, homes = Path.cwd(), {name: os.environ.get(name) for name in ("HOME", "OLOPROOF_HOME")}
    try:
        with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            os.chdir(folder)
            os.environ.update(dict.fromkeys(homes, folder))
            yield folder
    finally:
        os.chdir(here)
        for name, value in homes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _recorded(recorder: Any, kinds: list[str]) -> dict[str, Any]:
    payloads = {kind: [each.payload for each in recorder.artifacts if each.kind == kind] for kind in kinds}
    for kind, found in payloads.items():
        if len(found) != 1:
            raise ValueError(f"`records` lists {kind}, so a call records it once; this one did so {len(found)} times")
    return {kind: found[0] for kind, found in payloads.items()}
