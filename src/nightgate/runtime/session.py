"""What the tasks of one run share within a process: the connected system, the judges and the limits."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Self

from nightgate.calls.context import CallContext
from nightgate.calls.limits import Budget, RateLimit, Spending, Throttle
from nightgate.calls.turnstile import Turnstile
from nightgate.config.concurrency import Lane
from nightgate.config.setup import Setup
from nightgate.dependencies.names import listed
from nightgate.evaluators.base import CallingEvaluator, Judge, is_unpinned, pinned
from nightgate.prefect_server.connection import read_block
from nightgate.records.measurement import Criterion, Measurement
from nightgate.redaction import remember_environment
from nightgate.runtime.commons import ClientLimits, Commons
from nightgate.runtime.loop import wait_for
from nightgate.runtime.rollout import refuse_other_build
from nightgate.store.cache import layout
from nightgate.store.cache.ledger import Reusable
from nightgate.store.cache.worksheet import Worksheet
from nightgate.store.sources import Sources
from nightgate.systems.base import Connection


class Session:
    def __init__(self, setup: Setup, calls_system: bool = True, commons: Commons | None = None) -> None:
        remember_environment()
        setup.project.runner.require_extra()
        self.setup, self._calls_system = setup, calls_system
        project, files = setup.project, setup.store.files
        self.commons = commons or Commons()
        self.stop_flag = self.commons.stop_flag
        self.lanes = project.lanes()
        self.queues = {owner: self.commons.queue(lane) for owner, lane in self.lanes.items()}
        """The system's, under None, and each caller's."""
        self.snapshot = setup.snapshot()
        build = self._build = self.commons.build
        self.system_sources: Sources = (
            build.system_sources if build else Sources(files, setup.root, setup.system_digest(), self.snapshot)
        )
        self.callers = project.callers()
        self.judge_sources = {
            name: Sources(files, setup.root, caller.version, self.snapshot, of_evaluator=True)
            for name, caller in self.callers.items()
        }
        self.sources = [self.system_sources, *self.judge_sources.values()]
        self.limits: list[ClientLimits] = list(build.limits) if build else []
        """Each client's limits, in the order that the clients open. Every process opens them in the same order."""
        context = self._context(None, self.system_sources)
        self.system: Connection = build.system if build else project.system.connect(context)
        self._deployed: str | None = None
        self.judges: dict[str, Judge] = {}
        """Each caller's judge, by its name."""
        self._contexts: dict[str, CallContext] = {}
        self._joined: dict[str, Judge] = {}
        self.calls_done: Counter[tuple[str, int]] = Counter()
        """The number of finished calls, by task and batch."""
        self.closing: contextlib.ExitStack = build.closing if build else contextlib.ExitStack()
        """Other resources to close when the session ends, or with its release. A Dask scheduler keeps the budget."""
        self._opened = contextlib.AsyncExitStack()

    def __enter__(self) -> Self:
        try:
            wait_for(self._open())
        except BaseException:
            wait_for(self._opened.aclose())
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.commons.check_process.close()
        with contextlib.nullcontext() if self._build else self.closing:
            wait_for(self._opened.aclose())

    def settle_build(self, probe: str) -> str | None:
        """Settle the version of the system's code, and give the one that it reports. A release does so once."""
        if self._build:
            return self._build.settle_build(probe)
        if self.system_sources.version is None:
            self._deployed = wait_for(self.system.deployed_version(probe))
            refuse_other_build(self.setup, self._deployed)
            self.system_sources.settle()
        return self._deployed

    def measurement(self) -> Measurement:
        """The project's measurement, with each evaluator's version extended to cover what its code reads.

        It also adds to `setup.unversioned` the criteria that turn out to have no version to trust.
        """
        project = self.setup.project
        for sources in self.judge_sources.values():
            sources.settle()
        doubted = {name for name, judge in self.judges.items() if is_unpinned(judge)}
        doubted |= {name for name, sources in self.judge_sources.items() if sources.is_adopted}
        doubted |= {each.criterion for each in project.evaluators if doubted.intersection(each.callers())}
        self.setup = replace(self.setup, unversioned=self.setup.unversioned | doubted)
        return project.measurement().model_copy(update={"criteria": self.criteria()})

    def criteria(self) -> list[Criterion]:
        """Once the sources are settled."""
        versions = {name: self.version_of(name) for name in self.callers}
        return [each.as_connected(versions) for each in self.setup.project.evaluators]

    def version_of(self, caller: str) -> str:
        """Once its sources are settled."""
        return pinned(self.judge_sources[caller].version or "", self.judges.get(caller))

    async def judge_through(self, caller: str, evaluator: CallingEvaluator) -> Judge:
        """The judge of an assertion, on the connection that it shares with others."""
        version = evaluator.describe().version
        if version == self.callers[caller].evaluator.describe().version:
            return self.judges[caller]
        if version not in self._joined:
            self._joined[version] = await self._opened.enter_async_context(evaluator.connect(self._contexts[caller]))
        return self._joined[version]

    def worksheet(
        self, name: str, version: str, run_id: str, keys: list[str], most_segments: int | None = None
    ) -> Worksheet:
        """For the judgments of a criterion or of a caller."""
        reusable = Reusable(since_run=run_id if name in self.setup.unversioned else "")
        return Worksheet(layout.judgments(self.setup.store.files, version), run_id, keys, reusable, most_segments)

    def reasons_to_call(self) -> Iterator[str]:
        """Why stored results are not reused. They may name files, so they are for this machine alone."""
        if self.system_sources.changes:
            yield f"The system has a new version, because of a change to {listed(self.system_sources.changes)}."
        for name, sources in self.judge_sources.items():
            if sources.changes:
                yield f"The evaluator '{name}' has a new version, because of a change to {listed(sources.changes)}."
            if is_unpinned(self.judges[name]):
                yield (
                    f"The server of '{name}' names no fixed revision of its weights, so no verdict is reused. "
                    "Start it with --revision COMMIT, or validate the judge again whenever its model changes."
                )

    async def _open(self) -> None:
        if self._calls_system and not self._build:
            await self._opened.enter_async_context(self.system.opened())
        for name, caller in self.callers.items():
            self._contexts[name] = self._context(name, self.judge_sources[name])
            self.judges[name] = await self._opened.enter_async_context(caller.evaluator.connect(self._contexts[name]))

    def _context(self, owner: str | None, sources: Sources) -> CallContext:
        setup, record, limits = self.setup, partial(self._record, sources), partial(self._limits, owner)
        lane = self.lanes[owner]
        context = CallContext(
            setup.root, lane.slots, setup.vars, setup.environment, read_block, record, limits, self.snapshot
        )
        turnstile = partial(self._turnstile, lane) if lane.is_auto else None
        return replace(context, trouble=self.commons.trouble, turnstile=turnstile, variant=setup.request.variant)

    def _turnstile(self, lane: Lane, subject: str, host: str | None) -> Turnstile:
        return self.commons.turnstile(lane, subject, host)

    def _record(self, sources: Sources, fingerprints: dict[str, str]) -> None:
        sources.record(fingerprints)

    def _limits(
        self, owner: str | None, subject: str, rate: RateLimit | None, budget: Budget | None
    ) -> tuple[Throttle, Spending]:
        throttle, limits = self.commons.limits(owner, subject, rate, budget)
        self.limits.append(limits)
        return throttle, limits.spending
