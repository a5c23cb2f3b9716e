"""Ending a run before its end. Prefect never interrupts a running task, so the run keeps a flag of its own."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Literal, NamedTuple, Protocol, Self

from nightgate.errors import BudgetReached, NightgateError
from nightgate.redaction import scrub
from nightgate.tasks.loop import shared_loop

# How long quick checks go on after a stop, so that the answers already paid for still count.
_GRACE_S = 0.5


class Stop(NamedTuple):
    status: Literal["CANCELLED", "RUN_ERROR"]
    reason: str
    """In Nightgate's own words, since it reaches Prefect."""
    lets_calls_finish: bool = False

    @classmethod
    def after(cls, error: Exception) -> Self:
        if isinstance(error, BudgetReached):
            return cls("CANCELLED", str(error), lets_calls_finish=True)
        if isinstance(error, NightgateError):
            return cls("RUN_ERROR", scrub(str(error)))
        return cls("RUN_ERROR", f"Nightgate failed with {type(error).__name__}")


class Brake:
    """Any thread, and a signal handler, may pull it."""

    def __init__(self) -> None:
        self.stop: Stop | None = None
        self.stops: list[Stop] = []
        """All of them, for the run's other processes."""
        self.error: Exception | None = None
        self.calls: set[asyncio.Task[None]] = set()
        self._pulled_at = 0.0
        self._loop = shared_loop()

    def pull(self, stop: Stop) -> None:
        if stop not in self.stops:
            self.stops.append(stop)
        if self.stop is None or (self.stop.lets_calls_finish and stop.status == "RUN_ERROR"):
            self.stop = stop
        if not stop.lets_calls_finish:
            self._pulled_at = self._pulled_at or time.monotonic()
            self._loop.call_soon_threadsafe(self._cancel_calls)

    def fail(self, error: Exception) -> None:
        self.error = self.error or error
        self.pull(Stop.after(error))

    @property
    def out_of_grace(self) -> bool:
        return bool(self._pulled_at) and time.monotonic() > self._pulled_at + _GRACE_S

    def _cancel_calls(self) -> None:
        for call in self.calls:
            call.cancel()


class Slots(Protocol):
    async def acquire(self) -> object: ...

    def release(self) -> None: ...


class Lane:
    """Keeps so many calls in flight, across all batches.

    Batches take turns to start their calls. So the next one fills the slots while the last one's slow calls linger,
    and few batches are in memory at once.
    """

    def __init__(self, slots: Slots, brake: Brake) -> None:
        self._slots, self._turn, self._brake = slots, asyncio.Lock(), brake

    async def run(self, work: Callable[[int], Coroutine[Any, Any, None]], items: Iterable[int]) -> None:
        own: set[asyncio.Task[None]] = set()

        def ended(call: asyncio.Task[None]) -> None:
            own.discard(call)
            self._brake.calls.discard(call)
            if not call.cancelled() and isinstance(error := call.exception(), Exception):
                self._brake.fail(error)
            self._slots.release()

        async with self._turn:
            for item in items:
                await self._slots.acquire()
                if self._brake.stop:
                    self._slots.release()
                    break
                call = asyncio.create_task(work(item))
                own.add(call)
                self._brake.calls.add(call)
                call.add_done_callback(ended)
        if own:
            await asyncio.wait(own)
