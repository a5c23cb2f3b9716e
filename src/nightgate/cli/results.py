"""Printing a result and writing its reports."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from nightgate.cli.console import note, say, say_json, screen
from nightgate.cli.findings import show_findings
from nightgate.errors import NightgateError
from nightgate.records.releases import AnyResult, ReleaseResult, all_notes, results_in
from nightgate.reports.formats import release
from nightgate.reports.formats.junit import junit as as_junit
from nightgate.reports.formats.markdown import markdown as as_markdown
from nightgate.reports.formats.terminal import summary
from nightgate.store.project import Store


def show_result(result: AnyResult, as_json: bool, comparing: bool = False) -> int:
    """Print a result, and give its exit code."""
    if as_json:
        say_json(result.document(comparing))
    elif isinstance(result, ReleaseResult):
        say(release.summary(result, screen(), comparing))
    else:
        say(summary(result, screen(), comparing))
    for each in all_notes(result):
        note("\n".join(screen().wrap(each)) if sys.stdout.isatty() else each)
    return result.gate.exit_code


def write_files(code: int, files: Iterable[tuple[Path | None, Callable[[], str]]], summary: Callable[[], str]) -> int:
    """Give the exit code, which a file that cannot be written changes. `summary` is for GitHub's step summary.

    Call it before printing the result, since whoever reads standard output may close it early.
    """
    for path, make in files:
        try:
            if path:
                path.write_text(make(), encoding="utf-8")
        except (OSError, NightgateError) as error:
            note(f"Error: cannot write {path}: {getattr(error, 'strerror', error)}")
            code = 1 if code == 1 else 5
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if step_summary:
        try:
            with Path(step_summary).open("a", encoding="utf-8") as file:
                file.write(f"\n{summary()}")
        except OSError as error:
            # Not an error: a container often inherits the variable but not the file.
            note(f"Left out the step summary: cannot write {step_summary}: {error.strerror}")
    return code


def _markdown(result: AnyResult, comparing: bool) -> str:
    if isinstance(result, ReleaseResult):
        return release.markdown(result, comparing)
    return as_markdown(result, comparing=comparing)


def html_report(store: Store, result: AnyResult, comparing: bool, include_content: bool) -> str:
    # Jinja is slow to import, and most commands write no page.
    from nightgate.reports.formats.html import report

    return report(store, result, comparing, include_content)


def deliver(
    store: Store | None,
    result: AnyResult,
    as_json: bool,
    comparing: bool = False,
    preface: Iterable[str] = (),
    *,
    markdown: Path | None,
    junit: Path | None,
    html: Path | None = None,
    include_content: bool = False,
) -> int:
    """Write the reports and print the result, and give the exit code. `preface` goes above a summary.

    A result that was decided elsewhere has no store, and so no HTML report and no findings.
    """
    comment = partial(_markdown, result, comparing)
    files = [(markdown, comment), (junit, partial(as_junit, result))]
    if store:
        files.append((html, partial(html_report, store, result, comparing, include_content)))
    code = write_files(result.gate.exit_code, files, comment)
    if not as_json:
        say(preface)
    show_result(result, as_json, comparing)
    if store and not as_json:
        for each in results_in(result):
            show_findings(store, each, include_content)
    return code
