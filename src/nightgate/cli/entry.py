"""The process: its commands, how errors become exit codes, and how it ends."""

import contextlib
import gc
import io
import logging
import os
import signal
import sys
import traceback
from typing import NoReturn

import click

from nightgate import __version__
from nightgate.cli import (
    deciding,
    deploying,
    housekeeping,
    importing,
    judging,
    reading,
    reporting,
    running,
    servers,
    sharing,
    starting,
)
from nightgate.cli.common import note, say_json
from nightgate.errors import NightgateError
from nightgate.redaction import scrub

_SECTIONS: dict[str, list[click.Command]] = {
    "Start": [starting.init, starting.demo, starting.check, housekeeping.schema],
    "Decide": [running.run, deciding.gate, deciding.compare, deciding.plan],
    "Read": [reading.inspect, reading.runs, *reporting.COMMANDS, *importing.COMMANDS],
    "Judges and labels": judging.COMMANDS,
    "Operate": [*deploying.COMMANDS, deciding.tag, deciding.signoff, housekeeping.prune, servers.ui, servers.server],
    "Workspace": sharing.COMMANDS,
}
_FLUSH_TIMEOUT_S = 5


class _Sectioned(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:<11}", each.get_short_help_str(100)) for each in commands])


@click.group(
    "nightgate",
    cls=_Sectioned,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 allowed, 1 FAIL, 2 bad input, 3 INSUFFICIENT_EVIDENCE, 4 MANUAL_REVIEW, 5 partial or error.",
)
@click.version_option(__version__, message="nightgate %(version)s")
def nightgate() -> None:
    """A release gate for AI systems. New here? Try `nightgate demo`, or `nightgate init` and then `nightgate run`."""


class _WithoutPandas:
    """No command needs pandas, and pyarrow would spend a quarter of a second on importing it."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _collect_garbage_late() -> None:
    """Imports make objects that all stay, and collecting among them would take a fifth of start-up."""

    def settle(phase: str, info: object) -> None:
        if phase == "stop":
            gc.callbacks.remove(settle)
            gc.freeze()
            gc.set_threshold(50_000, 20, 20)

    gc.set_threshold(600_000)
    gc.callbacks.append(settle)


def main() -> NoReturn:
    _collect_garbage_late()
    os.environ["DO_NOT_TRACK"] = "1"
    # Or Prefect prints each event and log line that a dead server did not take.
    logging.raiseExceptions = False
    logging.getLogger("prefect._internal.concurrency").addFilter(lambda record: False)
    sys.meta_path.insert(0, _WithoutPandas())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    code = run_command(sys.argv[1:])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    _exit(code)


def run_command(arguments: list[str]) -> int:
    """Every path here is deliberate: Python's own exit code for a crash, 1, would read as FAIL."""
    try:
        return int(nightgate.main(arguments, prog_name="nightgate", standalone_mode=False) or 0)
    except SystemExit as request:
        # Shell completion ends this way, and so does click when standard output is closed.
        return 0 if request.code == 0 and "_NIGHTGATE_COMPLETE" in os.environ else 5
    except BaseException as error:
        message, code = _report(error)
    if "--json" in arguments:
        with contextlib.suppress(OSError):
            say_json({"schema": 1, "error": message, "exit_code": code})
    return code


def _report(error: BaseException) -> tuple[str, int]:
    """Tell the user, and give the message and the exit code."""
    if isinstance(error, click.ClickException):
        error.show()
        return scrub(error.format_message()), 2
    if isinstance(error, click.Abort | KeyboardInterrupt):
        error = NightgateError("interrupted")
    elif not isinstance(error, NightgateError):
        where = traceback.format_exc() if os.environ.get("NIGHTGATE_DEBUG") else "NIGHTGATE_DEBUG=1 shows where."
        error = NightgateError(f"Nightgate failed with {type(error).__name__}: {error}", detail=where)
    note(scrub("\n".join(filter(None, [f"Error: {error}", error.detail]))))
    return scrub(str(error)), error.exit_code


def _exit(code: int) -> NoReturn:
    """Let Prefect send its last records, but neither wait on a dead server nor take the interpreter apart."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    if events := sys.modules.get("prefect.events.worker"):
        logging.disable()
        events.EventsWorker.drain_all(_FLUSH_TIMEOUT_S)
    os._exit(code)
