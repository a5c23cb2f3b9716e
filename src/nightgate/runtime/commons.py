"""What the runs of one flow have in common: a stop flag, its trouble so far, and every limit that they set alike."""

import asyncio
import secrets
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from nightgate.calls.limits import Budget, RateLimit, Spending, Throttle
from nightgate.calls.trouble import Trouble
from nightgate.calls.turnstile import Turnstile
from nightgate.config.concurrency import Lane
from nightgate.runtime.call_queue import CallQueue
from nightgate.runtime.check_process import CheckProcess
from nightgate.runtime.stop import StopFlag

if TYPE_CHECKING:
    from nightgate.runtime.session import Session


class ClientLimits(NamedTuple):
    """Clients with one key share that limit. The keys let a Dask scheduler share it in the same way."""

    rate: RateLimit | None
    spending: Spending
    rate_key: Hashable
    budget_key: Hashable


class Commons:
    """A run on its own has one to itself."""

    def __init__(self) -> None:
        self.id = secrets.token_hex(8)
        self.stop_flag = StopFlag()
        self.trouble = Trouble()
        self.check_process = CheckProcess(lambda: self.stop_flag.out_of_grace)
        self.build: Session | None = None
        """In a release, the session whose connection to the system every suite uses."""
        self._queues: dict[Lane, CallQueue] = {}
        self._turnstiles: dict[Hashable, Turnstile] = {}
        self._throttles: dict[Hashable, Throttle] = {}
        self._spendings: dict[Hashable, Spending] = {}

    def queue(self, lane: Lane) -> CallQueue:
        return self._queues.setdefault(lane, CallQueue(asyncio.Semaphore(lane.slots), self.stop_flag, lane.is_auto))

    def turnstile(self, lane: Lane, subject: str, host: str | None) -> Turnstile:
        key = lane, subject, host
        if key not in self._turnstiles:
            self._turnstiles[key] = Turnstile(lane.slots)
        return self._turnstiles[key]

    def limits(
        self, owner: str | None, subject: str, rate: RateLimit | None, budget: Budget | None
    ) -> tuple[Throttle, ClientLimits]:
        """`owner` is the name of a judge's caller, or None for the system."""
        rate_key, budget_key = ((self.id, owner, subject, repr(limit)) for limit in (rate, budget))
        # With no rate to share, a service that asks for a pause holds back only its own client.
        throttle = self._throttles.setdefault(rate_key, Throttle(rate)) if rate else Throttle(None)
        spending = self._spendings.setdefault(budget_key, Spending(subject, budget))
        return throttle, ClientLimits(rate, spending, rate_key, budget_key)
