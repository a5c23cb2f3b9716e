"""What `nightgate plan` says of each rule."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightgate.assessment.assess import Assessment
from nightgate.assessment.baselines import choose_baseline
from nightgate.assessment.capacity import capacity
from nightgate.config import locate
from nightgate.config.checks import read_project
from nightgate.config.setup import dataset_file_digest
from nightgate.config.suite import Suite
from nightgate.decisions.policy import Policy, Rule
from nightgate.files.documents import Document
from nightgate.metrics.definitions import definitions
from nightgate.metrics.groups import group_labels
from nightgate.records.manifest import Measurement, Record
from nightgate.records.results import Decision, Result
from nightgate.reports.figures import counted
from nightgate.stats.looks import look_confidence, look_sizes
from nightgate.store.project import Store
from nightgate.store.run import Run


class RulePlan(Record):
    rule: str
    capacity: str
    decision: Decision | None = None


class Plan(Record):
    run_id: str | None
    n_cases: int
    n_independent: int
    rules: list[RulePlan]

    def paragraphs(self) -> Iterator[tuple[str, int]]:
        """Text, and its indent."""
        groups = f", in {counted(self.n_independent, 'group')}" if self.n_independent < self.n_cases else ""
        yield f"{counted(self.n_cases, 'case')}{groups}{f', as in {self.run_id}' if self.run_id else ''}", 0
        for each in self.rules:
            yield "", 0
            yield f"{each.rule}: {each.capacity}", 0
            if each.decision:
                yield f"{each.decision.state}. {each.decision.advice or each.decision.message}", 2


def plan_for(project: Document | None, reference: str | None, policy_file: Document, baseline: str | None) -> Plan:
    """With no run named, it is the suite as it is now, and the latest run if that was made on this suite."""
    store = locate.store_of(project)
    if project and not reference:
        settings = read_project(project)
        stored = Suite.stored(store, dataset_file_digest(settings, project.path.parent))
        suite, measurement = stored or Suite.load(settings, project.path.parent), settings.measurement()
        cases, run = suite.cases, _latest_run_on(store, suite, measurement)
    else:
        run = store.get(reference or "latest")
        cases = pa.concat_tables(run.read_table("cases", part, False) for part in range(run.manifest.n_parts))
        measurement = run.manifest.measurement
    policy = locate.read_policy(policy_file, measurement)
    result = _result(store, run, policy, baseline) if run else None
    decisions = {decision.rule: decision for decision in result.decisions} if result else {}
    groups = group_labels(cases)
    n_independent = len(np.unique(groups))
    n_looks = len(look_sizes(n_independent)) if policy.early_stopping else 1
    confidence, known = look_confidence(policy.confidence_level, n_looks - 1, n_looks), definitions(measurement)

    def planned(rule: Rule) -> RulePlan:
        metric, members = known[rule.metric], groups[_in_scope(cases, rule.scope)] if rule.scope else groups
        sizes, caveat = (len(members), len(np.unique(members))), ""
        measured = result.find(rule.metric, rule.scope, paired=False) if result else None
        if measured and "stopped_early" not in measured.exclusions:
            sizes = measured.n_eligible, measured.n_groups or measured.n_eligible
        elif metric.excludes_by_definition or (metric.criteria and cases["expected_key"].null_count):
            caveat = ", if it applies to every case"
        least = max(rule.min_support, measurement.min_slice_support if rule.scope else 1)
        found = capacity(rule, metric, *sizes, least, confidence) + caveat
        return RulePlan(rule=rule.id, capacity=found, decision=decisions.get(rule.id))

    rules = list(map(planned, policy.rules))
    return Plan(run_id=run.id if run else None, n_cases=len(cases), n_independent=n_independent, rules=rules)


def _latest_run_on(store: Store, suite: Suite, measurement: Measurement) -> Run | None:
    run = store.find("latest")
    origin = run.manifest.origin if run else None
    return run if origin and (origin.dataset, origin.evaluators) == (suite.digest, measurement.digest()) else None


def _result(store: Store, run: Run, policy: Policy, named: str | None) -> Result:
    """Comparison rules are left out where no baseline is known, since a plan decides nothing."""
    if not (named or policy.baseline or run.manifest.baseline_name):
        policy = policy.model_copy(update={"rules": [rule for rule in policy.rules if not rule.compares]})
    return Assessment(store, run, policy, choose_baseline(store, named, policy, of=run.manifest)).result()


def _in_scope(cases: pa.Table, scope: str) -> pa.Array:
    memberships = cases["slices"].combine_chunks()
    return pc.list_parent_indices(memberships).filter(
        pc.equal(pc.list_flatten(memberships), scope.removeprefix("slice/"))
    )
