"""A second process for a large suite's checks, so that they and its calls do not take turns in one interpreter."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from subprocess import DEVNULL, Popen
from threading import RLock
from typing import Any

from nightgate.calls.programs import process_group
from nightgate.evaluators.apply import Texts, checked
from nightgate.evaluators.base import Check
from nightgate.records.measurement import Criterion
from nightgate.records.rows import Judgment

_START = f"import sys; sys.path = sys.argv[1:]; from {__name__} import serve; serve()"
# Where Nightgate's own imports came from. A project's folder, which may have a `json.py`, can join the path later, and
# a relative entry follows the working directory.
_PATH = [str(folder) for folder in sys.path if Path(folder).is_absolute()]
_LOOK_EVERY_S = 0.1


class CheckProcess:
    """It starts when it is asked, and ends when it is closed or this process dies."""

    def __init__(self, is_stopped: Callable[[], bool]) -> None:
        self._is_stopped = is_stopped
        self._lock, self._closing = RLock(), ExitStack()
        self._connection: Connection[Any, Any] | None = None
        self._has_failed = False

    def judgments(self, check: Check, criterion: Criterion, texts: Sequence[Texts]) -> list[Judgment]:
        """One for each of the texts, or none at all if the run stops or the process is lost, now or earlier."""
        with self._lock:
            if self._has_failed:
                return []
            with suppress(OSError, EOFError):
                connection = self._connection = self._connection or self._start()
                connection.send((check, criterion, texts))
                while not self._is_stopped():
                    if connection.poll(_LOOK_EVERY_S):
                        return list(connection.recv())
            self._has_failed = True
            self.close()
            return []

    def close(self) -> None:
        with self._lock:
            self._connection = None
            self._closing.close()

    def _start(self) -> "Connection[Any, Any]":
        ours, theirs = Pipe()
        self._closing.enter_context(ours)
        group = self._closing.enter_context(process_group())
        with theirs:
            command = [sys.executable, "-c", _START, *_PATH]
            process = Popen(command, stdin=theirs.fileno(), stdout=DEVNULL, stderr=DEVNULL, process_group=group)
        self._closing.callback(process.wait)
        self._closing.callback(process.kill)
        return ours


def serve() -> None:
    connection: Connection[Any, Any] = Connection(sys.stdin.fileno())
    while True:
        check, criterion, texts = connection.recv()
        connection.send([*map(cache(partial(checked, check, criterion)), texts)])
