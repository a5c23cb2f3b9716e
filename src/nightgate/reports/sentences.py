"""Why each rule came out as it did, in plain sentences."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

from nightgate.policy.rules import known_count, lacks_evidence, unknown_outcomes
from nightgate.records.reasons import Reason
from nightgate.records.results import WORST_FIRST, Decision, Metric
from nightgate.records.run_ids import is_bundle
from nightgate.reports import figures
from nightgate.reports.headlines import STATE_PHRASES

_CLAIMS_NOTHING = "A quiet tripwire claims nothing."
_WITHHELD = {
    Reason.POLICY_REQUIRES_REVIEW: (
        "The policy asks for a person's review. Record it with `nightgate signoff {run} --by NAME --reason TEXT`."
    ),
    Reason.UNSUPPORTED_METHOD: "{metric} has no admitted interval, so a person must judge it.",
    Reason.UNSUPPORTED_DEPENDENCE_STRUCTURE: "The cases depend on one another in a way that the method "
    "cannot allow for.",
    Reason.APPROXIMATE_METHOD_NOT_PERMITTED: "Only an approximate interval exists, and "
    "allow_approximate_methods is off.",
    Reason.EVALUATOR_RETIRED: "The judge {judge} was retired in this version. Run again with a current one.",
    Reason.NO_OBSERVATIONS: "No case was observed for {metric}.",
    Reason.MISSINGNESS_EXCEEDS_POLICY: "More cases are missing than the rule's max_missing_fraction allows, which is "
    "half unless it is set.",
    Reason.MISSINGNESS_UNBOUNDED: "This method drops missing cases. Say how many may be missing with "
    "max_missing_fraction.",
    Reason.EXCLUSIONS_EXCEED_POLICY: "Too many cases were excluded ({exclusions}) for the rest to speak for the suite.",
    Reason.INSUFFICIENT_SUPPORT: "Too few cases were observed, for the rule's min_support or for its slice.",
    Reason.EVALUATOR_NOT_VALIDATED: "This version of the judge {judge} has not been checked against "
    "labels. Label a sample "
    "with `nightgate review {run} --criterion {judge}`, then run `nightgate evaluators validate {judge}`.",
    Reason.EVALUATOR_BELOW_POLICY_BAR: "The labels do not show that the judge {judge} meets "
    "minimum_evaluator_agreement, and any maximum_evaluator_bias. "
    "`nightgate evaluators validate {judge}` says whether it needs more labels or a better rubric.",
    Reason.DRAW_OUTDATED: "Labels on nearly the same outputs do not show that this rule holds, and the evidence has "
    "changed since they were drawn. Label a new draw with `nightgate review {run} --criterion {judge}`; earlier labels "
    "still count.",
    Reason.LABELS_DISPUTED: "Reviewers disagree on a label for {judge}, so the rule blocks under any policy. "
    "An admin settles it on the workspace's Review page.",
    Reason.WORKSPACE_CANNOT_DECIDE: "The workspace has no policy for this project, or cannot read the evidence.",
    Reason.EXECUTION_NOT_VERIFIED: "The policy needs a registered runner's signature on the run, and it has none.",
    Reason.PPI_NOT_VERIFIED: "The labels that correct {metric} come from a sample that the workspace did not draw.",
    Reason.NO_BASELINE: "No run has the tag '{baseline}' yet. Set it with `nightgate tag RUN {baseline}`.",
    Reason.INTERVAL_UNAVAILABLE: "These cases give no interval for {metric}.",
    Reason.INTERVAL_UNBOUNDED: "The side that the rule needs is open: too few cases, or too many missing or timed out.",
}


def explain(
    decision: Decision,
    metric: Metric | None,
    run_id: str,
    baseline: str | None,
    judges: Mapping[Reason, str] | None = None,
) -> str:
    """`judges` names the judge that a reason is about."""
    sentences = [_why(decision, metric, run_id, baseline, judges)]
    if metric and metric.n_groups and not decision.counts and decision.measured is None:
        sentences.append(f"Its {as_groups(metric)}.")
    is_told = Reason.NO_OBSERVATIONS in decision.reasons or decision.tripwire
    if metric and metric.n_missing and decision.blocks and lacks_evidence(metric) and not is_told:
        sentences.append("With over half its cases missing, the rule blocks under any policy.")
    if decision.is_quiet and decision.measured is None:
        sentences.append("The tripwire cannot fire." if _is_blind(decision, metric) else _CLAIMS_NOTHING)
    return " ".join(sentences)


def explain_slices(whole: Decision, decisions: Sequence[Decision]) -> str:
    """For a rule on every slice, from its decisions on each. It names no slice, since a rare value stays local."""
    first, total = decisions[0], figures.counted(len(decisions), "slice")
    assert first.measured
    subject = f"the change in {whole.metric}" if whole.paired and not whole.counts else whole.metric
    needed = requirement(first, first.measured)
    tally = Counter(each.state for each in decisions)
    found = ", ".join(
        f"{tally[state]:,} {STATE_PHRASES[state][tally[state] > 1]}" for state in WORST_FIRST if tally[state]
    )
    verb = "have" if whole.counts else "be"
    if whole.tripwire:
        found = f"{tally['FAIL']:,} failed" if tally["FAIL"] else "none failed"
        sentences = [f"Of {total}, {found}. A slice fails where {subject} is shown not to {verb} {needed}."]
    else:
        sentences = [f"Of {total}, {found}. On each, {subject} must {verb} {needed}."]
    blind = [each for each in decisions if _is_blind(each, each.measured)]
    if whole.tripwire and blind:
        sentences.append(f"The tripwire cannot fire on {len(blind):,} of them.")
    # The intervals explain themselves. For any other reason, quote the first slice that has it.
    told = (*_WITHHELD, Reason.DRIFT_EXCEEDS_MARGIN, Reason.BASELINE_RUNS_HIDE_LOSS)
    for reason in (reason for reason in whole.reasons if reason in told):
        sentences.append(next(each.message for each in decisions if reason in each.reasons))
    sentences = list(dict.fromkeys(sentences))
    return " ".join([*sentences, _CLAIMS_NOTHING] if whole.is_quiet else sentences)


def _is_blind(decision: Decision, metric: Metric | None) -> bool:
    """Whether the rule was kept from reading the cases, or has too few of them to read."""
    return decision.state != "FAIL" and (decision.reasons[0] in _WITHHELD or lacks_evidence(metric))


def as_groups(metric: Metric) -> str:
    return f"{metric.n_eligible:,} cases count as {metric.n_groups:,}, one for each distinct input or group"


def _why(
    decision: Decision, metric: Metric | None, run_id: str, baseline: str | None, judges: Mapping[Reason, str] | None
) -> str:
    left_out = exclusions(metric) if metric else ""
    names = {"metric": decision.metric, "run": run_id, "baseline": baseline, "exclusions": left_out}
    if metric is None and Reason.INSUFFICIENT_SUPPORT in decision.reasons and len(decision.reasons) == 1:
        return f"No case is in {decision.scope}."
    if Reason.NO_BASELINE in decision.reasons and is_bundle(baseline or ""):
        return "The bundle has no run of this suite."
    withheld = [
        _WITHHELD[reason].format(**names, judge=shlex.quote((judges or {}).get(reason, decision.metric)))
        for reason in decision.reasons
        # With no verdict at all, there is nothing to label yet.
        if reason in _WITHHELD
        and (reason != Reason.EVALUATOR_NOT_VALIDATED or Reason.NO_OBSERVATIONS not in decision.reasons)
    ]
    if withheld or metric is None:
        return " ".join(withheld)
    if decision.counts:
        return _of_regressions(decision, metric, run_id) if decision.paired else _of_count(decision, metric)
    subject = f"The change in {metric.id}" if metric.paired else metric.id
    found = f"{subject} is {figures.with_interval(metric)}"
    needed = requirement(decision, metric)
    if decision.state == "PASS":
        return f"{found}, and all of that interval is {needed}."
    if decision.state == "FAIL":
        return f"{found}, and none of that interval is {needed}."
    missing = f" {figures.counted(metric.n_missing, 'missing case')} widened it." if metric.n_missing else ""
    return f"{found}. The cases do not show whether it is {needed}.{missing}"


def of_drift(drift: Metric, run_id: str, tag: str, anchor_id: str) -> str:
    if is_bundle(tag):
        return (
            f"{drift.id} has moved by {figures.estimate(drift)} since {anchor_id}, where the bundle's baselines began. "
            "That is past the rule's limit. To accept it, start a new baseline: bundle a run that has no --baseline."
        )
    return (
        f"{drift.id} has moved by {figures.estimate(drift)} since {anchor_id}, which a person tagged {tag}. "
        f"That is past the rule's limit. To accept it, run `nightgate tag {run_id} {tag}`."
    )


def more_labels(metric: Metric, run_id: str) -> str:
    """Advice on a corrected metric, whose width comes mostly from its draw."""
    if metric.n_labelled != metric.n_drawn:
        return f"Finish the draw with `nightgate review {run_id} --criterion {shlex.quote(metric.id)}`."
    if metric.n_drawn == metric.n_eligible:
        return "Every case is labelled, so only more cases would narrow the interval."
    return "A larger draw would narrow the interval. Run again, and draw with a larger --sample to add to it."


def requirement(decision: Decision, metric: Metric) -> str:
    if decision.max_failures is not None:
        return f"at most {figures.counted(decision.max_failures, 'failure')}"
    if decision.max_regressions is not None:
        return f"at most {figures.counted(decision.max_regressions, 'regression')}"
    low, high = (None if limit is None else figures.threshold(metric, limit) for limit in decision.passes_within)
    if low and high:
        return f"between {low} and {high}"
    if decision.paired:
        return f"above {low}" if low else f"below {high}"
    return f"at least {low}" if low else f"at most {high}"


def exclusions(metric: Metric) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in metric.exclusions.items())


def _of_count(decision: Decision, metric: Metric) -> str:
    unknown = unknown_outcomes(metric)
    failed = f"{metric.n_failed or 0:,} of {figures.counted(metric.n_eligible, 'case')} failed {metric.id}"
    undecided = f" and {unknown:,} gave no verdict" if unknown else ""
    return f"{failed}{undecided}; the rule allows {requirement(decision, metric)}."


def _of_regressions(decision: Decision, metric: Metric, run_id: str) -> str:
    known, unknown = known_count(metric), unknown_outcomes(metric)
    found = f"{known:,} of {figures.counted(metric.n_eligible, 'case')} went from passing {metric.id} to failing it"
    undecided = f", and {unknown:,} with a missing verdict may have" if unknown else ""
    sentences = [f"{found}{undecided}; the rule allows {requirement(decision, metric)}."]
    if known:
        sentences.append(f"`nightgate inspect {run_id} --regressions` lists what got worse.")
    elif metric.n_could_regress is not None and metric.n_could_regress < metric.n_eligible:
        sentences.append(
            f"Only those that passed every try of the baseline could, which is {metric.n_could_regress:,}."
        )
    if metric.exclusions:
        sentences.append(f"Not compared: {exclusions(metric)}.")
    return " ".join(sentences)
