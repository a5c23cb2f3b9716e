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
    if result.cache.oldest_answer_s is not None:
        yield (
            f"Reused {figures.counted(result.cache.execution.hit, 'cached answer')}, up to "
            f"{figures.age(result.cache.oldest_answer_s)} old. A redeploy needs a new system version; "
            "--fresh calls the system again."
        )
