"""Reads a project file into a `Project`, and refuses one whose parts do not fit together."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, get_args

from nightgate.config import gaps, layers, locate
from nightgate.config.implied import evaluator_blocks
from nightgate.config.project import Project
from nightgate.config.suite import Suite
from nightgate.datasets.cases import CheckAssertions
from nightgate.documents.document import Document
from nightgate.documents.mistakes import unknown_key
from nightgate.errors import Misfit
from nightgate.evaluators.assertions.kinds import TYPES
from nightgate.evaluators.assertions.metrics import metrics_of
from nightgate.evaluators.assertions.reader import AssertionReader
from nightgate.evaluators.assertions.settings import CaseAssertions
from nightgate.evaluators.base import Evaluator
from nightgate.evaluators.registry import EVALUATORS
from nightgate.metrics.definitions import metric_misfits
from nightgate.records.answer_slices import artifacts_for
from nightgate.records.measurement import CONVERSATION, Counted, Mean, Quantile
from nightgate.records.rows import Case
from nightgate.systems.base import System
from nightgate.systems.registry import SYSTEMS

GivenCases = Callable[[CheckAssertions], Iterator[Case]]
"""Reads cases that stand in for the project's dataset."""


def read_project(document: Document) -> Project:
    return read_with_suite(document)[0]


def read_with_suite(document: Document, cases: GivenCases | None = None) -> tuple[Project, Suite | None]:
    """The suite is None unless the project has assertions."""
    _refuse_unchosen(document)
    data = dict(document.data)
    if isinstance(data.get("evaluators"), list):
        data["evaluators"] = [_evaluator(document, at, each) for at, each in enumerate(evaluator_blocks(document))]
    if "system" in data:
        data["system"] = _system(document, data["system"])
    project = document.validate(Project, data)
    document.refuse(_of_project(project))
    project, suite = _with_assertions(project, document, cases)
    document.refuse(chain(metric_misfits(project.measurement()), _of_system(project, document)))
    for at, evaluator in enumerate(project.evaluators):
        if line := document.line(("evaluators", at, "when")):
            evaluator.written_at(document.path, line)
    return project, suite


def _refuse_unchosen(document: Document) -> None:
    suites, variants = layers.each_suite(document), layers.blocks(document, layers.VARIANTS)
    if suites:
        fix = f"Choose one with --suite: {', '.join(suites)}."
        raise document.error((layers.SUITES,), "the project has suites, and this works on one", fix)
    if variants and "system" not in document.data and not layers.chosen(document, layers.VARIANTS):
        fix = f"Choose one with --variant: {', '.join(variants)}. Or add `system:` at the top level."
        raise document.error((layers.VARIANTS,), "only the project's variants have a system", fix)


def _with_assertions(project: Project, document: Document, cases: GivenCases | None) -> tuple[Project, Suite | None]:
    """Assertions name metrics and need connections, so a project that has them is read with its cases."""
    evaluators, root = list(project.evaluators), document.path.parent.absolute()
    found = [(at, each) for at, each in enumerate(evaluators) if isinstance(each, CaseAssertions)]
    if not found:
        return project, None
    at, settings = found[-1]
    if len(found) > 1:
        fix = "Keep one. Give an assertion a `criterion` to count it in another metric too."
        raise document.error(("evaluators", at), "a project has one case_assertions evaluator", fix)
    document.refuse(
        unknown_key(("evaluators", at, "defaults", kind), [*TYPES]) for kind in settings.defaults if kind not in TYPES
    )
    reader = AssertionReader(settings, root, {*project.system.artifact_kinds(), *project.system.recorded()})
    if cases:
        suite = Suite.of(cases(reader.checked), project.slices)
    else:
        suite = Suite.current(project, root, locate.store_of(document), reader.checked)
    evaluators[at], *named = metrics_of(reader)
    return project.model_copy(update={"evaluators": evaluators + named}), suite


def _evaluator(document: Document, index: int, data: Any) -> Evaluator:
    if isinstance(data, Evaluator):
        return data
    at = ("evaluators", index)
    kind = data.get("type") if isinstance(data, dict) else None
    if not isinstance(kind, str):
        raise document.error(at, "an evaluator needs a type", "Write it like {type: exact_match, criterion: correct}.")
    if kind not in EVALUATORS:
        raise document.error(*gaps.unknown_type(kind, at))
    return document.validate(EVALUATORS[kind], data, at)


def _system(document: Document, data: Any) -> System:
    at = ("system",)
    either = ", ".join(f"`{kind}`" for kind in SYSTEMS)
    if not isinstance(data, dict):
        raise document.error(at, "system should be a block of keys and values", f"It has one of {either}.")
    block, kind = gaps.kind_of_system(data)
    if kind:
        return document.validate(kind, kind.arranged(block), at)
    document.refuse(gaps.unknown_system_keys(block))
    raise document.error(at, f"a system has one of {either}")


def _of_project(project: Project) -> Iterator[Misfit]:
    if not project.evaluators and not project.metrics:
        yield Misfit(("evaluators",), "there is nothing to measure", "Add an evaluator.")
    yield from gaps.unknown_slices(project.slices)


def _of_system(project: Project, document: Document) -> Iterator[Misfit]:
    system = project.system
    for misfit in system.misfits(document.path.parent, set(project.vars)):
        yield misfit._replace(location=("system", *misfit.location))
    for at, metric in enumerate(project.metrics):
        if isinstance(metric, Quantile | Mean) and metric.source not in {*system.recorded(), *get_args(Counted)}:
            fix = "A system records it with `usage`, `pricing` or a streamed response."
            yield Misfit(("metrics", at, "source"), f"the system does not record {metric.source}", fix)
    for at, key in enumerate(project.slices):
        for kind in (kind for kind in artifacts_for(key) if kind not in system.artifact_kinds()):
            yield Misfit(("slices", at), f"the slice '{key}' needs the artifact {kind}", "Map it under `artifacts`.")
    for at, evaluator in enumerate(project.evaluators):
        if evaluator.turns == "every" and CONVERSATION not in system.artifact_kinds():
            fix = "Add `conversation` to the system, or take out `turns`."
            yield Misfit(("evaluators", at, "turns"), "the system holds no conversation, so it has no turns", fix)
        for amount in {"latency_ms", "cost_usd"}.intersection(evaluator.reads) - system.recorded():
            fix = "A system records a cost with `pricing` or `usage.cost_usd`. Recorded answers need the column."
            yield Misfit(
                ("evaluators", at), f"'{evaluator.criterion}' needs {amount}, which the system does not record", fix
            )
        for kind in (kind for kind in evaluator.artifact_kinds() if kind not in system.artifact_kinds()):
            fix = f"Say where it is under the system's `artifacts`, like `{kind}: debug.hits`."
            if locate.is_oloproofs(document):
                fix += " If the function records it with `current_case()`, list it under `records`."
            yield Misfit(("evaluators", at), f"'{evaluator.criterion}' needs the artifact {kind}", fix)
