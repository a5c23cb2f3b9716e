"""Printing one gate over all of a project's variants, and writing its reports."""

from functools import partial
from pathlib import Path

from nightgate.cli import console
from nightgate.cli.results import html_report, write_files
from nightgate.records.variants import VariantsResult
from nightgate.reports.formats import variants
from nightgate.store.project import Store


def deliver_all(
    store: Store | None,
    whole: VariantsResult,
    as_json: bool,
    preface: variants.Preface = lambda result: (),
    *,
    markdown: Path | None,
    junit: Path | None,
    html: Path | None = None,
    include_content: bool = False,
) -> int:
    """Give the exit code. A result that was decided elsewhere has no store, and so no HTML report."""
    summary = partial(variants.markdown, whole)
    files = [(markdown, summary), (junit, partial(variants.junit, whole))]
    if store:
        files.append((html, partial(html_report, store, whole.deciding, False, include_content)))
    code = write_files(whole.gate.exit_code, files, summary)
    for note in variants.notes(whole):
        console.note(note)
    if as_json:
        console.say_json(whole.document())
    else:
        console.say(variants.summary(whole, console.screen(), preface))
    return code
