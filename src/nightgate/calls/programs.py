"""Runs a program once, with a deadline and bounded output, and leaves none of its processes behind."""

import asyncio
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Final

from nightgate import redaction
from nightgate.calls.failures import CallFailed, TimedOut, excerpt

MAX_OUTPUT_MB: Final = 16
# The guard's standard input closes when Nightgate exits, even if it is killed. The guard then kills its process group.
_GUARD: Final = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]
_KEPT_ERRORS: Final = 1 << 16
_EXCERPT: Final = 1000
_DRAIN_S: Final = 1.0  # A process that the program left behind may hold its output open.


def start_guard() -> Popen[bytes]:
    """The leader of a new process group, which also keeps the terminal's Ctrl-C from reaching its members."""
    return Popen(_GUARD, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, process_group=0)


@contextmanager
def process_group() -> Iterator[int]:
    """Its members are killed when the block ends, or this process does."""
    with start_guard() as guard:
        try:
            yield guard.pid
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(guard.pid, signal.SIGKILL)


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.reply, self.errors = bytearray(), b""
        self.is_too_long = False
        self.exited, self.drained, self.finished = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._open = {1, 2}

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.errors = (self.errors + data)[-_KEPT_ERRORS:]
        elif len(self.reply) + len(data) <= MAX_OUTPUT_MB << 20:
            self.reply += data
        else:
            self.is_too_long = True
            self.finished.set()
            self.drained.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open.discard(fd)
        if not self._open:
            self.drained.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.finished.set()

    def end_of_errors(self) -> str | None:
        """Secrets are removed before the text is shortened."""
        return redaction.scrub(self.errors.decode(errors="replace")).strip()[-_EXCERPT:] or None


async def run_program(
    arguments: list[str], given: bytes, folder: Path, environment: Mapping[str, str], timeout_s: float
) -> str:
    """Its standard output, with `given` as its standard input. Raises CallFailed."""
    output, transport = _Output(), None
    try:
        with process_group() as group:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: output, *arguments, cwd=folder, env=environment, process_group=group
            )
            standard_input = transport.get_pipe_transport(0)
            standard_input.write(given)  # type: ignore[union-attr]
            standard_input.close()  # type: ignore[union-attr]
            if not await _happens(output.finished, timeout_s):
                raise TimedOut(f"system timed out after {timeout_s:g} s", output.end_of_errors(), retry=True)
            await _happens(output.drained, _DRAIN_S)
    except OSError as error:
        raise CallFailed(f"system could not be started ({error.strerror})", retry=True) from None
    finally:
        if transport:
            try:
                await _happens(output.exited, _DRAIN_S)  # Otherwise `close` would race asyncio to reap it.
            finally:
                transport.close()
    return _reply(output, transport.get_returncode() or 0)


async def _happens(event: asyncio.Event, within_s: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(within_s):
            await event.wait()
    return event.is_set()


def _reply(output: _Output, code: int) -> str:
    if output.is_too_long:
        raise CallFailed(f"system reply is larger than {MAX_OUTPUT_MB} MB", output.end_of_errors())
    if code:
        problem = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        detail = output.end_of_errors() or excerpt(output.reply.decode(errors="replace")) or None
        raise CallFailed(f"system {problem}", detail, retry=True)
    try:
        return output.reply.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise CallFailed("system reply is not valid text", excerpt(output.reply.decode(errors="replace"))) from None
