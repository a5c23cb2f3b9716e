"""The parent's side of one worker process."""

import asyncio
import json
import os
import select
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from typing import Any, NamedTuple, Self

import nightgate
from nightgate import redaction
from nightgate.calls.programs import start_guard
from nightgate.calls.workers import frames
from nightgate.calls.workers.frames import Frame
from nightgate.json_text import storable

# Loads Nightgate from its folder, because adding that folder's parent to the path would add all our packages too.
_START = """
import sys
if sys.version_info < (3, 9):
    sys.exit("This is Python %d.%d, and a worker needs 3.9 or later." % sys.version_info[:2])
sys.path = [folder for folder in sys.path if folder]
package = sys.modules["nightgate"] = type(sys)("nightgate")
package.__path__ = [sys.argv.pop()]
with open(package.__path__[0] + "/__init__.py", "rb") as file:
    exec(file.read(), vars(package))
from nightgate.calls.workers.child import main
main()
"""
KEPT_PRINTS = 1 << 16
_EXCERPT = 1000


class WorkerResult(NamedTuple):
    """A result as JSON text, or a problem. The problem is free of content, and its detail is free of secrets."""

    text: str = ""
    seconds: float = 0.0
    problem: str | None = None
    detail: str | None = None
    timed_out: bool = False
    disturbed: bool = False
    """Another call may have delayed or ended this one, so it does not count as the function's own result."""
    attempts: int = 1

    @classmethod
    def of(cls, frame: Frame, printed: str = "") -> Self:
        if frame.kind == frames.RESULT:
            return cls(frame.text, frame.seconds)
        problem, _, message = frame.text.partition("\n")
        return cls("", frame.seconds, problem, _detail(message, printed))

    @classmethod
    def timeout(cls, timeout_s: float, printed: str = "") -> Self:
        return cls("", timeout_s, f"timed out after {timeout_s:g} s", _detail("", printed), timed_out=True)


def _detail(message: str, printed: str) -> str | None:
    """The message, and the end of what the code printed. Secrets are removed before the text is shortened."""
    printed = redaction.scrub(printed).strip()[-_EXCERPT:]
    lines = [redaction.scrub(message)[:_EXCERPT], printed and f"It printed: {printed}"]
    return storable("\n".join(filter(None, lines))) or None


def _is_readable(descriptor: int) -> bool:
    waiting = select.poll()
    waiting.register(descriptor, select.POLLIN)
    return bool(waiting.poll(0))


class Process(asyncio.BufferedProtocol):
    """Passes on the worker's frames. Unless it is killed first, `on_end` is told how it ended."""

    def __init__(
        self,
        python: str,
        folder: Path,
        environment: dict[str, str],
        on_frame: Callable[[Frame], None],
        on_end: Callable[[str], None],
    ) -> None:
        self.alive = True
        self._on_frame, self._on_end = on_frame, on_end
        self._loop = asyncio.get_running_loop()
        self._buffer = memoryview(bytearray(1 << 16))  # asyncio would otherwise allocate 256 KB for every read.
        self._received, self._prints = bytearray(), b""
        self._transport: asyncio.Transport | None = None
        self._unsent = b""
        self._activity = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed by `reap`
        self._activity.write(bytes(frames.ACTIVITY.size))
        self._guard = start_guard()
        self._socket, theirs = socket.socketpair()
        theirs.setblocking(True)  # An SDK caller's `socket.setdefaulttimeout` would make the worker's reads fail.
        self._printed, printing = os.pipe()
        with theirs, os.fdopen(printing, "wb") as output:
            self._worker = Popen(
                [python, "-u", "-c", _START, nightgate.__path__[0]],
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                pass_fds=[self._activity.fileno()],
                cwd=folder,
                env=environment,
                process_group=self._guard.pid,
            )
        self._loop.add_reader(self._printed, self._read_prints)
        self._connecting = self._loop.create_task(self._loop.create_unix_connection(lambda: self, sock=self._socket))

    def load(self, spec: dict[str, Any]) -> None:
        self.send(Frame(frames.LOAD, json.dumps(spec | {"activity": self._activity.fileno()})))

    def send(self, *sent: Frame) -> None:
        data = b"".join([frame.packed() for frame in sent])
        if self._transport:
            self._transport.write(data)
        else:
            self._unsent += data

    def has_unread_frames(self) -> bool:
        return self.alive and _is_readable(self._socket.fileno())

    def activity(self) -> tuple[int, int]:
        """The call that its loop is running, or was running when it died, and the number of its other threads."""
        call, threads = frames.ACTIVITY.unpack(os.pread(self._activity.fileno(), frames.ACTIVITY.size, 0))
        return call, threads

    def take_prints(self) -> str:
        """The end of what it has printed since this was last asked, apart from what came in frames."""
        self._read_prints()
        printed, self._prints = self._prints, b""
        return printed.decode(errors="replace")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]
        transport.write(self._unsent)  # type: ignore[attr-defined]

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        received = self._received
        received += self._buffer[:nbytes]
        while len(received) >= frames.HEADER.size and self.alive:
            end = frames.HEADER.size + frames.payload_size(received)
            if len(received) < end:
                return
            frame = frames.unpacked(received[:end])
            del received[:end]
            self._on_frame(frame)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.alive:
            self.kill()
            code = self._worker.wait()
            self._on_end(f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}")

    def _read_prints(self) -> None:
        if self.alive and _is_readable(self._printed):
            printed = os.read(self._printed, KEPT_PRINTS)
            if not printed:
                self._loop.remove_reader(self._printed)
            self._prints = (self._prints + printed)[-KEPT_PRINTS:]

    def hang_up(self) -> None:
        """Let an idle worker exit normally, so that it flushes its files."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        if not self.alive:
            return
        self._read_prints()
        self.alive = False
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)
        self._connecting.cancel()
        if self._transport:
            self._transport.abort()
        self._loop.remove_reader(self._printed)
        os.close(self._printed)

    def reap(self) -> None:
        """Wait for a killed worker to be gone."""
        self._worker.kill()  # It may have left the group.
        self._worker.wait()
        self._guard.communicate()
        self._activity.close()
        if not self._transport and self._connecting.done():
            self._socket.close()
