"""What a reader should know about a result, besides its figures."""

from collections.abc import Iterator

from nightgate.records.results import Result
from nightgate.reports import figures


def notes_on(result: Result) -> Iterator[str]:
    if result.stop_reason:
        yield f"The run stopped: {result.stop_reason}"
    if result.status == "CANCELLED":
        yield "Unfinished cases count as missing. The next run reuses the finished ones."
    if result.status == "DECIDED_EARLY":
        spared = max(metric.exclusions.get("stopped_early", 0) for metric in result.metrics)
        yield f"Decided early, after {result.n_cases - spared:,} of {figures.counted(result.n_cases, 'case')}."
    yield from _on_judges(result)
    if result.cache.oldest_answer_s is not None:
        yield (
            f"Reused {figures.counted(result.cache.execution.hit, 'cached answer')}, up to "
            f"{figures.age(result.cache.oldest_answer_s)} old. A redeploy needs a new system version; "
            "--fresh calls the system again."
        )


def _on_judges(result: Result) -> Iterator[str]:
    opinions = [metric.id for metric in result.metrics if metric.judge_opinion]
    opinions += [
        f"the change in {each.id}" for each in result.differences if each.judge_opinion and each.id not in opinions
    ]
    if opinions:
        yield f"The judge's opinion, not corrected by labels: {', '.join(opinions)}."
    for metric in result.metrics:
        if metric.n_drawn is not None:
            rest = " Each unlabelled one takes the worst label." if metric.n_labelled != metric.n_drawn else ""
            drawn = figures.counted(metric.n_drawn, "drawn case")
            yield f"{metric.id} is corrected by labels on {metric.n_labelled:,} of {drawn}.{rest}"
