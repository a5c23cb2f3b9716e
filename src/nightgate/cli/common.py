"""Options and output that several commands share."""

import json
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from nightgate.errors import UsageError
from nightgate.reports.text import plain_lines

if TYPE_CHECKING:
    from nightgate.records.results import Result
    from nightgate.reports.terminal import Screen


def _pairs(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = dict(each.partition("=")[::2] for each in given)
    if len(pairs) < len(given) or not all("=" in each for each in given):
        raise UsageError("--var takes NAME=VALUE, once for each name")
    return pairs


config_option = click.option("--config", "-c", metavar="FILE", help="The project file, if not nightgate.yaml here.")
policy_option = click.option(
    "--policy", metavar="FILE", help="The policy, if not release.yaml beside the project file."
)
baseline_option = click.option("--baseline", metavar="RUN", help="The run or tag to compare with.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
fresh_option = click.option("--fresh", is_flag=True, help="Call the system again, whatever is cached.")
no_gate_option = click.option("--no-gate", is_flag=True, help="Only measure, and decide no policy.")
version_option = click.option(
    "--system-version", metavar="V", help="The version under test, in place of the declared one."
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
        note(each)
    return result.gate.exit_code
