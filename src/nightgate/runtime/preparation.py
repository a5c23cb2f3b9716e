"""The checks that run before Prefect starts and before any call."""

from dataclasses import dataclass, replace
from typing import Self

from nightgate.assessment.baselines import Baseline, choose_baseline
from nightgate.config.release import AnySetup, ReleaseSetup
from nightgate.config.setup import Setup
from nightgate.config.suite import Suite
from nightgate.errors import UsageError, within
from nightgate.evaluators.base import NO_EXPECTED, Check, Evaluator
from nightgate.evaluators.selection import refuse_unmet
from nightgate.policy.scopes import check_scopes
from nightgate.records.rows import Sample


def baseline_for(setup: Setup) -> Baseline | None:
    baseline = choose_baseline(setup.store, setup.request.baseline, setup.policy, variant=setup.request.variant)
    pairwise = setup.project.measurement().pairwise
    if pairwise and baseline is None:
        fix = "Give --baseline RUN, or put `baseline:` in the policy. For a first run, name a tag that is not set yet."
        raise UsageError(f"'{pairwise[0]}' compares each output with a baseline's, and none is named", fix=fix)
    return baseline


@dataclass(frozen=True)
class Prepared:
    """A setup with its suite and baseline, all checked."""

    setup: Setup
    suite: Suite
    baseline: Baseline | None

    @classmethod
    def of(cls, setup: Setup, suite: Suite | None = None) -> Self:
        _refuse_untried_variants(setup)
        baseline = baseline_for(setup)
        if baseline and baseline.run and not baseline.run.manifest.complete:
            raise UsageError(f"the baseline {baseline.run.id} is a partial run", fix="Name a complete one.")
        suite = suite or setup.suite or Suite.current(setup.project, setup.root, setup.store)
        setup.project.system.refuse_unfit(setup.root, suite.inputs(), setup.project.replicates)
        if suite.cases["expected"].null_count == len(suite.cases):
            hint = reference_hint(suite)
            if hint and any(map(_needs_reference, setup.project.evaluators)):
                raise UsageError("no case has a reference under 'expected'", fix=hint)
        if setup.policy:
            check_scopes(setup.policy, suite.cases["slices"], setup.policy_file)
        for evaluator in setup.project.evaluators:
            refuse_unmet(suite.texts, evaluator)
            if objection := evaluator.objection(suite.references(evaluator)):
                raise evaluator.error(f"'{evaluator.criterion}' cannot judge this suite: {objection}")
        # Last, since a subset may well lack what an evaluator needs of the whole suite.
        if setup.subset:
            suite = setup.subset.taken_from(suite, setup.store)
        return cls(setup, suite, baseline)

    def n_calls(self) -> int:
        """To the system and to judges, if nothing is reused. Ask before the run opens, which frees its cases."""
        project = self.setup.project
        return len(self.suite.cases) * project.replicates * (1 + len(project.callers()))


@dataclass(frozen=True)
class PreparedRelease:
    """Every suite is checked before the first makes a call."""

    setup: ReleaseSetup
    suites: dict[str, Prepared]


def prepare(setup: AnySetup) -> Prepared | PreparedRelease:
    if isinstance(setup, Setup):
        return Prepared.of(setup)
    suites = {}
    for name, each in setup.suites.items():
        with within("suite", name):
            suites[name] = replace(Prepared.of(replace(each, subset=None)), setup=each)
    if setup.subset:
        taken = setup.subset.taken_from_each({name: each.suite for name, each in suites.items()}, setup.store)
        suites = {name: replace(suites[name], suite=cases) for name, cases in taken.items()}
        if len(suites) == 1:
            return suites.popitem()[1]
    return PreparedRelease(setup, suites)


def reference_hint(suite: Suite) -> str | None:
    key = suite.unmapped_reference()
    return key and f"If '{key}' holds the references, map it: `dataset: {{path: FILE, expected: {key}}}`."


def _refuse_untried_variants(setup: Setup) -> None:
    if setup.project.run_all_variants and setup.project.variants and not setup.request.variant:
        fix = "Name one with `variant`, and run each. `nightgate run` and a deployment run them all."
        raise UsageError("the project gates every variant, and this run would try only its first system", fix=fix)


def _needs_reference(evaluator: Evaluator) -> bool:
    return (
        isinstance(evaluator, Check) and "expected" in evaluator.reads and evaluator.judge(Sample(None)) == NO_EXPECTED
    )
