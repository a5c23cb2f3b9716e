"""The findings at the end of a blocked run's summary."""

from nightgate.cli.console import note, say, screen
from nightgate.config.surroundings import in_ci
from nightgate.records.results import Result
from nightgate.store.project import Store


def show_findings(store: Store, result: Result, include_content: bool) -> None:
    """A CI log is read by more people than the suite is, so it quotes no case unless that is asked for."""
    if result.gate.action != "BLOCK" or result.completeness == "PARTIAL":
        return
    # Only a blocked run pays for these imports.
    from nightgate.explanation.analysis import Analysis
    from nightgate.reports.findings import summary_lines

    try:
        run, baseline = store.get(result.run_id), store.get(result.baseline_id) if result.baseline_id else None
        analysis, command = Analysis(run, baseline, result), f"nightgate explain {run.id}"
        if result.baseline_id != run.manifest.baseline_id:
            command += f" --baseline {result.baseline_id}" if baseline else " --no-baseline"
        lines = list(summary_lines(analysis, screen(), include_content or not in_ci(), command))
    except Exception as error:
        # Findings decide nothing, so no fault in them may change the exit code. Its text could quote a case.
        note(f"Left out the findings, because of {type(error).__name__}. `nightgate explain` says more.")
    else:
        say(lines)
