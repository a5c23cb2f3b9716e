"""Can we ship, and if not, why: the words that head every report."""

from collections import Counter

from nightgate.records.results import Decision, Result
from nightgate.reports import figures

_HEADLINES = {"ALLOW": "Allowed", "WARN": "Allowed with warnings", "BLOCK": "Blocked", None: "Not gated"}
# Worst first, as the exit codes rank them.
_STATES = {"FAIL": "failed", "MANUAL_REVIEW": "for a person to review", "INSUFFICIENT_EVIDENCE": "undecided"}


def headline(result: Result) -> str:
    return _HEADLINES[result.gate.action]


def because(result: Result) -> str:
    """One or two sentences, with no users' text."""
    partial = ""
    if result.completeness == "PARTIAL":
        whose = "baseline" if result.status.startswith("DECIDED") else "run"
        partial = f"The {whose} did not finish. "
    if not result.decisions:
        return f"{partial}There is no policy, so this only measures."
    tally, total = Counter(decision.state for decision in result.decisions), len(result.decisions)
    phrases = {**_STATES, "PASS": "passed"}
    if len(tally) == 1 and (only := result.decisions[0].state) in ("PASS", "FAIL"):
        subject = {1: "The one rule", 2: "Both rules"}.get(total, f"All {total:,} rules")
        return f"{partial}{subject} {phrases[only]}."
    parts = [f"{tally[state]:,} {phrases[state]}" for state in sorted(tally, key=_rank)]
    return f"{partial}{figures.counted(total, 'rule')}: {', '.join(parts)}."


def worst_first(result: Result) -> list[Decision]:
    return sorted(result.decisions, key=lambda decision: _rank(decision.state))


def rule_name(decision: Decision) -> str:
    return f"{decision.rule} on {decision.scope}" if decision.scope else decision.rule


def _rank(state: str) -> int:
    return [*_STATES, "PASS"].index(state)
