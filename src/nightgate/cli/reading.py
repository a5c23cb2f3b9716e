"""Commands that show what is stored: `inspect` and `runs`."""

import heapq
import sys
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from nightgate.cli import common
from nightgate.errors import UsageError

if TYPE_CHECKING:
    from nightgate.store.run import Run

_LONGEST_IN_A_LIST = 400


@click.command(epilog=common.example("inspect latest --failures", "inspect latest --case m07 --json"))
@click.argument("run", default="latest")
@click.option("--failures", is_flag=True, help="List the cases that failed, errored or did not finish.")
@click.option("--case", "case_id", metavar="ID", help="Show one case in full.")
@click.option(
    "--limit", type=click.IntRange(0), help="The most cases to list; 0 for all.  [default: 50; all with --json]"
)
@common.config_option
@common.json_option
def inspect(
    run: str, failures: bool, case_id: str | None, limit: int | None, config: str | None, as_json: bool
) -> None:
    """Show a stored run, its failures, or one of its cases."""
    if failures and case_id:
        raise click.UsageError("--failures and --case do not go together.")
    from nightgate.config.locate import find_project, store_of

    store = store_of(find_project(config))
    found = store.get(run)
    if case_id is not None:
        _show_case(found, case_id, as_json)
    elif failures:
        _show_failures(found, (0 if as_json else 50) if limit is None else limit, as_json)
    elif result := found.result():
        common.show_result(result, as_json)
    else:
        from nightgate.assessment.assess import Assessment

        common.show_result(Assessment(store, found).result(), as_json)


@click.command(epilog=common.example("runs --limit 5"))
@click.option(
    "--limit", type=click.IntRange(0), default=20, show_default=True, help="The most runs to list; 0 for all."
)
@common.config_option
@common.json_option
def runs(limit: int, config: str | None, as_json: bool) -> None:
    """List the project's runs, newest first."""
    from nightgate.config.locate import find_project, store_of

    store = store_of(find_project(config))
    tags = store.tags()
    readable = islice(store.runs(on_damage=lambda error: common.note(f"Left out: {error.message}")), limit or None)
    listed = [_listing(run, [tag for tag in tags if tags[tag] == run.id]) for run in readable]
    if as_json:
        common.say_json({"schema": 1, "project": store.project, "runs": listed})
    elif listed:
        header = ["Run", "Started (UTC)", "Status", "Gate", "Cases", "System"]
        common.say(islice(common.screen().table([header, *map(_row, listed)]), 1, None))
    else:
        common.note(f"No runs yet in {store.files.locate('')}. `nightgate run` makes one.")


def _listing(run: "Run", tags: list[str]) -> dict[str, Any]:
    manifest, result = run.manifest.model_dump(mode="json"), run.result()
    return {
        "run_id": run.id,
        **{name: manifest[name] for name in ("status", "started_at", "n_cases", "system")},
        "completeness": "COMPLETE" if run.manifest.complete else "PARTIAL",
        "gate": result.gate.model_dump() if result else None,
        "tags": tags,
    }


def _row(run: dict[str, Any]) -> list[str]:
    gate, system = run["gate"] or {}, run["system"]
    return [
        run["run_id"],
        run["started_at"][:16].replace("T", " "),
        f"{run['status']}/{run['completeness']}",
        f"{gate['action']} ({gate['exit_code']})" if gate.get("action") else "none",
        f"{run['n_cases']:,}",
        " ".join([system["name"], *filter(None, [system["version"]]), *(f"[{tag}]" for tag in run["tags"])]),
    ]


def _show_case(run: "Run", case_id: str, as_json: bool) -> None:
    from nightgate.reports.cases import case_records
    from nightgate.reports.inspection import case_lines

    for number in range(run.manifest.n_parts):
        if case_id in run.read_table("cases", number, with_content=False)["id"].to_pylist():
            (record,) = case_records(run.part(number), run.manifest, {case_id})
            if as_json:
                return common.say_json({"schema": 1, "run_id": run.id, **record.document()})
            return common.say(case_lines(record, sys.maxsize))
    raise UsageError(f"{run.id} has no case '{case_id}'", fix="`nightgate inspect RUN --failures` shows ids.")


def _show_failures(run: "Run", limit: int, as_json: bool) -> None:
    from nightgate.reports.cases import case_records, outcomes
    from nightgate.reports.inspection import case_lines

    failures = [
        (position, number, case_id)
        for number, part in enumerate(run.parts(with_content=False))
        for position, (case_id, outcome) in zip(
            part.cases["position"].to_pylist(), outcomes(part, run.manifest).items(), strict=True
        )
        if outcome not in ("passed", "not_run")
    ]
    wanted: dict[int, set[str]] = {}
    for _, number, case_id in heapq.nsmallest(limit or len(failures), failures):
        wanted.setdefault(number, set()).add(case_id)
    records = [record for number, ids in wanted.items() for record in case_records(run.part(number), run.manifest, ids)]
    records.sort(key=lambda record: record.case["position"])
    if as_json:
        counts = {"n_cases": run.manifest.n_cases, "n_failures": len(failures)}
        return common.say_json(
            {"schema": 1, "run_id": run.id, **counts, "cases": [each.document() for each in records]}
        )
    common.say([f"{len(failures)} of {run.manifest.n_cases} cases failed, errored or did not finish"])
    for record in records:
        common.say(["", *case_lines(record, _LONGEST_IN_A_LIST)])
    if len(records) < len(failures):
        common.say(["", f"... and {len(failures) - len(records):,} more; --limit 0 lists them all"])
    return None
