"""A race's table and sentences as plain text, for every format to lay out."""

import math
from collections.abc import Iterator, Sequence

from nightgate.records.choice import Choice, Standing
from nightgate.reports import figures
from nightgate.reports.notes import under_auto
from nightgate.reports.tables import Rows
from nightgate.reports.text import capitalised, in_words

_MOST_NAMED = 6


def title(choice: Choice) -> str:
    suite = f", suite {choice.suite}" if choice.suite else ""
    about = f"{len(choice.variants)} variants on {choice.metric}, {figures.counted(choice.n_cases, 'case')}"
    return f"{choice.project}{suite}: {about}"


def headline(choice: Choice) -> str:
    if choice.chosen:
        return f"Chosen: {choice.chosen}"
    return "No choice" if choice.complete else "Unfinished"


def verdict(choice: Choice) -> str:
    if choice.status == "RUN_ERROR" and choice.stop_reason:
        return f"{capitalised(choice.stop_reason).removesuffix('.')}. The race did not finish, so it names no variant."
    if not choice.complete:
        return f"The race did not finish, so it names no variant: {choice.stop_reason}"
    if not choice.has_results:
        return f"No variant gave a result for {choice.metric}."
    names = [each.name for each in choice.unbeaten]
    if choice.margin is None and choice.chosen:
        return f"{choice.chosen} is shown to be the best."
    if choice.margin is None:
        return f"The cases cannot separate {_listed(names)}. {choice.leader} leads."
    margin = figures.threshold(choice.variants[0].metric.model_copy(update={"paired": True}), choice.margin).lstrip("+")
    if not choice.chosen:
        return f"The cases cannot separate {_listed(names)}: none is shown to be within {margin} of every other."
    costs = {each.name: each.cost_per_case_usd for each in choice.unbeaten}
    cheaper = [name for name, cost in costs.items() if _or_most(cost) < _or_most(costs[choice.chosen])]
    doubt = f" More cases might show the same of {_listed(cheaper)}, at a lower cost." if cheaper else ""
    return f"{choice.chosen} is the cheapest variant that is shown to be within {margin} of every other.{doubt}"


def standing_rows(choice: Choice) -> Rows:
    lower = " (lower is better)" if choice.variants[0].metric.lower_is_better else ""
    header = [
        "Variant",
        choice.metric + lower,
        "Against the leader",
        "Cost of 1,000",
        "p95 latency",
        "Cases",
        "Standing",
    ]
    return [header, *(_row(choice, each) for each in choice.variants)]


def _row(choice: Choice, variant: Standing) -> list[str]:
    metric, difference = variant.metric, variant.difference
    return [
        variant.name,
        figures.with_interval(metric),
        figures.with_interval(difference) if difference else "",
        "unknown" if variant.cost_per_case_usd is None else dollars(1000 * variant.cost_per_case_usd),
        "unknown" if variant.p95_latency_ms is None else figures.duration(variant.p95_latency_ms),
        f"{variant.n_observed:,}" + (f", {variant.n_missing:,} missing" if variant.n_missing else ""),
        word(choice, variant),
    ]


def word(choice: Choice, variant: Standing) -> str:
    if variant.name == choice.chosen:
        return "chosen"
    if variant.beaten_by:
        behind = "" if variant.beaten_by == choice.leader else f", behind {variant.beaten_by}"
        return ("dropped" if variant.dropped else "worse") + behind
    return "leader" if variant.name == choice.leader and choice.has_results else "undecided"


def error_rows(choice: Choice) -> Rows:
    rows = [
        [each.name, f"{error.count:,}", ": ".join(filter(None, [error.criterion, error.cause]))]
        for each in choice.variants
        for error in each.errors
    ]
    return [["Variant", "Errors", "Cause"], *rows] if rows else []


def work(choice: Choice) -> str:
    used = f"Used {choice.n_answers:,} of {choice.n_possible_answers:,} answers"
    used += f" ({choice.n_answers / choice.n_possible_answers:.0%})"
    cached = sum(each.cache.execution.hit for each in choice.variants)
    spent = sum(each.spent_usd or 0 for each in choice.variants)
    return (
        used + (f", {cached:,} from the cache" if cached else "") + (f", and spent {dollars(spent)}." if spent else ".")
    )


def notes_on(choice: Choice) -> Iterator[str]:
    if choice.status == "CANCELLED":
        yield "Choose again to go on. It reuses the finished calls, in CI only with --reuse."
    elif choice.has_results:
        yield (
            f"Choosing is not gating: `nightgate run --variant {choice.chosen or choice.leader}` decides the policy. "
            "A winner's score is flattered by the choice, so confirm it on other cases."
        )
    if any(each.n_missing for each in choice.variants):
        yield "A missing case takes its worst value when the leader is picked, and widens every interval."
    if choice.variants[0].metric.judge_opinion:
        yield f"The judge's opinion, not corrected by labels: {choice.metric}."
    unpriced = [each.name for each in choice.variants if each.cost_per_case_usd is None]
    if unpriced and len(unpriced) < len(choice.variants):
        yield f"No cost was recorded for {_listed(unpriced)}. It takes `pricing`, and answers that give their usage."
    for key in dict.fromkeys(each.system.key for each in choice.variants):
        twins = [each.name for each in choice.variants if each.system.key == key]
        if len(twins) > 1:
            yield f"{_listed(twins)} are one system with the same vars, so they can differ only by chance."
    most = max(each.auto_in_flight or 0 for each in choice.variants)
    if most:
        yield under_auto("Latency", most)
    oldest = max(each.cache.oldest_answer_s or 0 for each in choice.variants)
    if oldest:
        yield (
            f"Cached answers are up to {figures.age(oldest)} old, and keep the cost and latency that they had. "
            "--fresh calls the systems again."
        )


def dollars(amount: float) -> str:
    """In cents, or to three digits where that is finer."""
    decimals = max(2, 2 - math.floor(math.log10(amount))) if amount > 0 else 0
    return f"${amount:,.{min(decimals, 9)}f}"


def _or_most(cost: float | None) -> float:
    return math.inf if cost is None else cost


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} others"]
    return in_words(names)
