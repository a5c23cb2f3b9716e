"""Keeping calls in flight, across all batches."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, Protocol

from nightgate.calls.tickets import current_ticket
from nightgate.runtime.stop import StopFlag

_Action = Callable[[int], Coroutine[Any, Any, None]]


class Slots(Protocol):
    async def acquire(self) -> object: ...

    def release(self) -> None: ...


class CallQueue:
    """Starts a call whenever a slot is free.

    Batches take turns, so that few are in memory at once. The next batch fills the slots as soon as the one before
    has started its last call.

    With `is_auto`, turnstiles decide how many calls are in flight, and the slots are only the most. An item then starts
    when no other is waiting for its turn, so that few conversations are left half done.
    """

    def __init__(self, slots: Slots, stop_flag: StopFlag, is_auto: bool = False) -> None:
        self.slots, self._stop_flag, self._is_auto = slots, stop_flag, is_auto
        self._turn = asyncio.Lock()
        self._n_waiting, self._nobody_waits = 0, asyncio.Event()
        self.numbers = count()
        self.n_starting = 0
        """Batches with calls still to start."""
        self._n_under_way = 0
        self._retrying: set[asyncio.Future[None]] = set()
        self._spent: set[asyncio.Future[None]] = set()

    async def run(self, work: _Action, items: Sequence[int], witness: Callable[[int], str | None]) -> None:
        own: set[asyncio.Task[None]] = set()

        async def with_ticket(ticket: _Ticket, item: int) -> None:
            current_ticket.set(ticket)
            await work(item)

        def ended(ticket: _Ticket, call: asyncio.Task[None]) -> None:
            own.discard(call)
            self._stop_flag.calls.discard(call)
            error = None if call.cancelled() else call.exception()
            if isinstance(error, Exception):
                self._stop_flag.fail(error)
            ticket.leave_slot()
            self._n_under_way -= 1
            self._wake()

        self.n_starting += 1
        try:
            async with self._turn:
                for item in items:
                    if self._is_auto:
                        await self._until_nobody_waits()
                    await self.slots.acquire()
                    if self._stop_flag.stop:
                        self.slots.release()
                        break
                    ticket = _Ticket(self, witness(item))
                    call = asyncio.create_task(with_ticket(ticket, item))
                    self._n_under_way += 1
                    own.add(call)
                    self._stop_flag.calls.add(call)
                    call.add_done_callback(partial(ended, ticket))
        finally:
            self.n_starting -= 1
            self._wake()
        if own:
            await asyncio.wait(own)

    async def _until_nobody_waits(self) -> None:
        await asyncio.sleep(0)  # Let the item that started last reach its turnstile.
        while self._n_waiting:
            self._nobody_waits.clear()
            await self._nobody_waits.wait()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._n_waiting += 1
        try:
            yield
        finally:
            self._n_waiting -= 1
            if not self._n_waiting:
                self._nobody_waits.set()

    async def wait_aside(self, woken: asyncio.Future[None], is_spent: bool) -> None:
        waiting = self._spent if is_spent else self._retrying
        waiting.add(woken)
        self._wake()
        try:
            await woken
        finally:
            waiting.discard(woken)

    def _wake(self) -> None:
        """Wake the calls that stand aside, if nothing that they wait for can come."""
        stop = self._stop_flag.stop
        if self.n_starting or (stop and not stop.lets_calls_finish):
            return
        is_idle = len(self._spent) == self._n_under_way and not any(each.done() for each in self._spent)
        for woken in self._spent if is_idle else self._retrying:
            if not woken.done():
                woken.set_result(None)


class _Ticket:
    def __init__(self, queue: CallQueue, witness: str | None) -> None:
        self.number, self.witness, self.answered_by = next(queue.numbers), witness, set[object]()
        self._queue, self._has_slot = queue, True
        self.waiting = queue.waiting

    def start_again(self) -> None:
        self.number = next(self._queue.numbers)

    async def take_slot(self) -> None:
        if not self._has_slot:
            await self._queue.slots.acquire()
            self._has_slot = True

    def leave_slot(self) -> None:
        if self._has_slot:
            self._has_slot = False
            self._queue.slots.release()

    async def stand_aside(self, woken: asyncio.Future[None], is_spent: bool) -> None:
        self.leave_slot()
        await self._queue.wait_aside(woken, is_spent)
