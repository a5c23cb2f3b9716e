"""Hands calls to workers, and decides how many workers there are."""

import asyncio
import math
import os
import sys
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Final

from nightgate.calls.context import CallContext
from nightgate.calls.workers import frames
from nightgate.calls.workers.process import WorkerResult
from nightgate.calls.workers.target import imports_oloproof
from nightgate.calls.workers.worker import Call, Worker
from nightgate.dependencies import names
from nightgate.dependencies.interpreters import executable
from nightgate.dependencies.snapshot import Snapshot, worker_environment

MIN_IMPORT_LIMIT_S = 60.0
_LOOK_EVERY_S: Final = 0.04
_QUICK_S: Final = 0.0003  # One worker answers calls this short about as fast as they can be handed out.
_QUICK_IN_A_ROW: Final = 100  # After so many, calls are sent in lines, which saves most of the cost of sending.
_LONGEST_LINE, _LONGEST_IN_LINE = 32, 1500  # Calls and characters. A line must fit in the socket at once.
_PATIENCE: Final = 15  # An async function's workers must be busy at this many looks before more are added.
_MOST_FOR_REPEATS: Final = 8
_EXIT_GRACE_S: Final = 1.0


class Dispatcher:
    def __init__(
        self,
        name: str,
        context: CallContext,
        timeout_s: float,
        keywords: bool,
        python: str | None,
        workers: int | None,
        adapter: dict[str, Any],
    ) -> None:
        self._context, self._timeout_s, self._python = context, timeout_s, python
        self._limit = min(workers or context.concurrency, context.concurrency)
        self._is_threaded = self._limit < context.concurrency
        self._root = context.root.resolve()
        self._spec = {"name": name, "root": str(self._root), "keywords": keywords, "threaded": self._is_threaded}
        self._spec |= {"adapter": adapter, "imports_oloproof": imports_oloproof(name, self._root)}
        self._is_async = False
        self._sharing = context.concurrency
        """The most calls that an async function's worker takes."""
        self._waiting: deque[Call] = deque()
        self._results: dict[Call, asyncio.Future[WorkerResult]] = {}
        self._workers: list[Worker] = []
        self._next_look: asyncio.TimerHandle | None = None
        self._slow_lead = 0  # slow calls minus quick ones, since the last look
        self._n_quick = 0  # in a row
        self._busy_lead = 0  # looks that found the workers busy minus those that did not, while calls have waited
        self._snapshot = context.snapshot or Snapshot(context.root, context.vars)
        self._known_sources: set[str] = set()
        self._new_sources: dict[str, str] = {}

    async def start(self) -> WorkerResult:
        """Load the function in a first worker."""
        self._loop = asyncio.get_running_loop()
        self._loaded: asyncio.Future[WorkerResult] = self._loop.create_future()
        self._spawn()
        if self._python:
            self.saw_source(names.INTERPRETER + self._python, "")
        result = await self._loaded
        if not result.problem:
            self._report_sources()
        return result

    async def call(self, request: str, alone: bool = False) -> WorkerResult:
        call, sharing = Call(request, self._timeout_s, self._answered, alone), self._sharing
        self._results[call] = self._loop.create_future()
        self._waiting.insert(0 if alone else len(self._waiting), call)
        self.dispatch()
        try:
            result = await self._results[call]
        except asyncio.CancelledError:
            for worker in self._workers:
                worker.give_up(call)
            self._loop.call_soon(self.dispatch)  # After the other calls that are being cancelled with this one.
            raise
        finally:
            del self._results[call]
        if result.disturbed:
            # If it happens again, fewer calls are lost. A function that always blocks soon has a worker for each.
            self._sharing = min(self._sharing, math.ceil(sharing / 4))
        self._report_sources()
        return result

    async def close(self) -> None:
        for result in self._results.values():
            result.cancel()
        self._waiting.clear()
        try:
            for worker in self._workers:
                worker.kill() if worker.calls else worker.process.hang_up()
            for _ in range(int(_EXIT_GRACE_S / 0.005)):
                if not any(worker.process.alive for worker in self._workers):
                    break
                await asyncio.sleep(0.005)
        finally:
            for worker in self._workers:
                worker.kill()
            self._reap()

    def dispatch(self) -> None:
        while self._first_waiting():
            worker = next((each for each in self._workers if self._has_room(each, self._waiting[0])), None)
            if worker is None:
                break
            line = self._next_line()
            if line:
                worker.ask_in_line(line)
            else:
                worker.ask(self._waiting.popleft())
        if not self._waiting or self._next_look:
            return
        self._slow_lead = 0
        self._next_look = self._loop.call_later(_LOOK_EVERY_S, self._look)

    def take_back(self, calls: Sequence[Call]) -> None:
        if calls:
            self._n_quick = 0
            self._waiting.extendleft(reversed(calls))
            self.dispatch()

    def _next_line(self) -> list[Call]:
        line: list[Call] = []
        if self._n_quick >= _QUICK_IN_A_ROW and not (self._is_async or self._is_threaded):
            while len(line) < _LONGEST_LINE and (call := self._first_waiting()):
                if len(call.request) > _LONGEST_IN_LINE:
                    break
                line.append(self._waiting.popleft())
        return line

    def _first_waiting(self) -> Call | None:
        """The next call that has not been cancelled."""
        while self._waiting and (self._waiting[0] not in self._results or self._results[self._waiting[0]].done()):
            self._waiting.popleft()
        return self._waiting[0] if self._waiting else None

    def _has_room(self, worker: Worker, call: Call) -> bool:
        if not worker.calls:
            return worker.process.alive
        if call.alone or not worker.is_open:
            return False
        if self._is_async:
            return worker.is_ready and len(worker.calls) < self._sharing
        return self._is_threaded and len(worker.calls) < math.ceil(self._context.concurrency / self._limit)

    def _look(self) -> None:
        """Up to triple the workers, if calls are waiting behind slow ones."""
        self._next_look = None
        self._reap()
        first = self._first_waiting()
        if first is None:
            self._busy_lead = 0
            return
        n_loading = sum(worker.is_loading for worker in self._workers)
        loaded = [worker for worker in self._workers if not worker.is_loading]
        if all(worker.is_retired for worker in loaded):
            wanted = 1
        elif self._is_async:
            wanted = self._wanted_for_async(loaded, first, n_loading)
        else:
            wanted = 2 * len(loaded) if self._slow_lead >= 0 else 0
        for _ in range(min(wanted, len(self._waiting), self._limit - len(loaded)) - n_loading):
            self._spawn()
        self.dispatch()

    def _wanted_for_async(self, loaded: list[Worker], first: Call, n_loading: int) -> int:
        """No more, unless the workers and not this process have long been what calls wait for."""
        shared = [worker for worker in loaded if worker.is_open]
        with_room = [worker for worker in shared if not first.alone and len(worker.calls) < self._sharing]
        n_idle = sum(worker.process.activity()[0] == frames.IDLE for worker in with_room)
        is_busy = 2 * n_idle < len(with_room) or not with_room
        self._busy_lead = 0 if n_loading else max(self._busy_lead + (1 if is_busy else -1), 0)
        if self._busy_lead < _PATIENCE:
            return 0
        if first.alone:
            return _MOST_FOR_REPEATS - len(loaded)
        return 2 * len(with_room) or min(math.ceil(len(self._waiting) / self._sharing), 2 * len(loaded))

    def _spawn(self) -> None:
        python = executable(self._python, self._root) if self._python else sys.executable
        try:
            worker = Worker(python, self._root, self._environment(python), self)
        except (OSError, ValueError) as error:
            problem = f"found no process to run in ({type(error).__name__})"
            self._not_started(WorkerResult(problem=problem, detail=str(error)))
        else:
            self._workers.append(worker)
            loading = Call("", max(self._timeout_s, MIN_IMPORT_LIMIT_S), partial(self._has_loaded, worker))
            worker.load(self._spec | {"known": list(self._known_sources)}, loading)

    def _environment(self, python: str) -> dict[str, str]:
        environment = worker_environment(self._context.vars)
        if environment.get("PYTHONPATH"):  # The worker may run in another folder.
            folders = environment["PYTHONPATH"].split(os.pathsep)
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.realpath, folders))
        if self._python:  # The programs that the code starts come from its own environment too.
            environment["PATH"] = os.pathsep.join([str(Path(python).parent), *os.get_exec_path()])
        return environment

    def _has_loaded(self, worker: Worker, loading: Call, result: WorkerResult) -> None:
        if result.problem:
            worker.kill()
            self._not_started(result)
        elif not self._loaded.done():
            self._loaded.set_result(result)

    def _not_started(self, result: WorkerResult) -> None:
        alive = [worker for worker in self._workers if worker.process.alive]
        n_loaded = sum(not worker.is_loading for worker in alive)
        if not self._loaded.done():
            self._loaded.set_result(result)
        elif n_loaded:
            self._limit = n_loaded  # Stop growing: a module that holds a port, a lock or the GPU may load only once.
        elif self._first_waiting() and not alive:
            problem = f"{result.problem} while loading again"
            self._answered(self._waiting.popleft(), WorkerResult(problem=problem, detail=result.detail))

    def _answered(self, call: Call, result: WorkerResult) -> None:
        if result.seconds > _QUICK_S:
            self._slow_lead += 1
            self._n_quick = 0
        else:
            self._slow_lead -= 1
            self._n_quick += 1
        if call in self._results and not self._results[call].done():
            self._results[call].set_result(result)

    def _reap(self) -> None:
        for worker in [worker for worker in self._workers if not worker.process.alive]:
            self._workers.remove(worker)
            worker.process.reap()

    def saw_async(self) -> None:
        self._is_async = True

    def saw_source(self, name: str, fingerprint: str) -> None:
        # Keep the first fingerprint, so that the next run notices a file that was edited during this one.
        if name not in self._known_sources:
            self._known_sources.add(name)
            name = names.installed_in(name, self._python)
            self._new_sources |= {name: fingerprint} if fingerprint else self._snapshot.take(name)

    def _report_sources(self) -> None:
        if self._new_sources:
            self._context.record_sources(self._new_sources)
            self._new_sources = {}
