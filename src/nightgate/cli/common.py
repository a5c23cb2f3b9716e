"""Options and output that several commands share."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nightgate.errors import NightgateError, UsageError
from nightgate.reports.text import plain_lines

if TYPE_CHECKING:
    from nightgate.records.results import Result
    from nightgate.reports.terminal import Screen
    from nightgate.store.project import Store


def _filled(context: click.Context, parameter: click.Parameter, given: str | None) -> str | None:
    """An unset variable in CI gives an empty value, which must not pass for no option at all."""
    if given is not None and not given.strip() and not context.resilient_parsing:
        raise UsageError(f"{parameter.opts[0]} is empty", fix="Give it a value, or leave it out.")
    return given


def _pairs(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = dict(each.partition("=")[::2] for each in given)
    if len(pairs) < len(given) or not all("=" in each for each in given):
        raise UsageError("--var takes NAME=VALUE, once for each name")
    return pairs


def _writable(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Found out now, before anything is spent on a result that could not be written."""
    if path is None or context.resilient_parsing:
        return path
    try:
        new = not os.path.lexists(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
        if new:
            path.unlink()
    except OSError as error:
        raise UsageError(
            f"cannot write {path}: {error.strerror}", fix=f"Give {parameter.opts[0]} another file."
        ) from None
    return path


def output_option(*names: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option(*names, metavar="FILE", type=click.Path(path_type=Path), callback=_writable, **settings)


markdown_option = output_option("--markdown", help="Also write a summary that fits a pull-request comment.")
junit_option = output_option("--junit", help="Also write JUnit XML, with one test for each rule.")
html_option = output_option("--html", help="Also write the HTML report.")
content_option = click.option(
    "--include-content", is_flag=True, help="Put inputs, references and outputs in the HTML report."
)


def report_options(command: Callable[..., Any]) -> Any:
    """For a command that decides a run in a store. It hands them on to `deliver`."""
    return markdown_option(junit_option(html_option(content_option(command))))


config_option = click.option(
    "--config", "-c", callback=_filled, metavar="FILE", help="The project file, if not nightgate.yaml here."
)
policy_option = click.option(
    "--policy", callback=_filled, metavar="FILE", help="The policy, if not release.yaml beside the project file."
)
baseline_option = click.option("--baseline", callback=_filled, metavar="RUN", help="The run or tag to compare with.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
fresh_option = click.option("--fresh", is_flag=True, help="Call the system again, whatever is cached.")
no_gate_option = click.option("--no-gate", is_flag=True, help="Only measure, and decide no policy.")
version_option = click.option(
    "--system-version", callback=_filled, metavar="V", help="The version under test, in place of the declared one."
)
var_option = click.option(
    "--var", "variables", metavar="NAME=VALUE", multiple=True, callback=_pairs, help="Fill one of the project's vars."
)


def example(*commands: str) -> str:
    """A command's epilog."""
    return "\b\nExample:\n" + "\n".join(f"  nightgate {command}" for command in commands)


def screen() -> "Screen":
    from nightgate.reports.terminal import Screen

    # A log has no width, and whoever searches it wants each sentence on one line.
    width = max(shutil.get_terminal_size().columns, 20) if sys.stdout.isatty() else 400
    return Screen(width, unicode=(sys.stdout.encoding or "").lower().startswith("utf"))


def say(lines: Iterable[str]) -> None:
    """Lines that are already safe for a terminal."""
    for line in lines:
        click.echo(line, file=sys.stdout)


def note(text: str) -> None:
    click.echo(plain_lines(text), file=sys.stderr)


def say_json(document: Any) -> None:
    say([json.dumps(document, indent=2, allow_nan=False)])


def show_result(result: "Result", as_json: bool, comparing: bool = False) -> int:
    """Print a result, and give its exit code."""
    from nightgate.reports.terminal import summary

    if as_json:
        say_json(result.document(comparing))
    else:
        say(summary(result, screen(), comparing))
    for each in result.notes:
        note("\n".join(screen().wrap(each)) if sys.stdout.isatty() else each)
    return result.gate.exit_code


def write_reports(
    result: "Result",
    markdown: Path | None,
    junit: Path | None,
    html: Path | None = None,
    page: Callable[[], str] = str,
    comparing: bool = False,
) -> int:
    """Write the files that were asked for, and GitHub's step summary, and give the exit code. `page` makes the HTML."""
    from nightgate.reports.junit import junit as as_junit
    from nightgate.reports.markdown import markdown as as_markdown

    code = result.gate.exit_code
    summary = partial(as_markdown, result, comparing=comparing)
    for path, make in ((markdown, summary), (junit, partial(as_junit, result)), (html, page)):
        try:
            if path:
                path.write_text(make(), encoding="utf-8")
        except (OSError, NightgateError) as error:
            note(f"Error: cannot write {path}: {getattr(error, 'strerror', error)}")
            code = 1 if code == 1 else 5
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(step_summary).open("a", encoding="utf-8") as file:
                file.write(f"\n{summary()}")
        except OSError as error:
            # Nobody asked for it, and a container often has the variable without the file.
            note(f"Left out the step summary: cannot write {step_summary}: {error.strerror}")
    return code


def deliver(
    store: "Store", result: "Result", as_json: bool, comparing: bool = False, *, include_content: bool, **paths: Any
) -> int:
    """Write the reports and print the result, and give the exit code."""

    def page() -> str:
        from nightgate.reports.html import report

        return report(store, result, comparing, include_content)

    # Files first: whoever reads standard output may close it early.
    code = write_reports(result, **paths, page=page, comparing=comparing)
    show_result(result, as_json, comparing)
    return code
