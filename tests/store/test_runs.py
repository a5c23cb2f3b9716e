import errno
import json
import os
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest

from nightgate.records.manifest import FORMAT
from nightgate.records.tables import EXECUTIONS
from nightgate.store.project import Store
from nightgate.store.retention import expired
from nightgate.store.run import Run
from tests.support.evidence import stored_run
from tests.support.project import cases


def folder_of(project, outcome):
    return project.folder / ".nightgate/sample/runs" / outcome.json["run_id"]


def test_a_run_outlives_the_cache_and_opens_in_pandas(project, echo):
    echo.handler = lambda request: {"label": "yes", "big": 2**53 + 1, "odd": "\ud800"}
    outcome = project.setup(cases(20), echo.url).run("run", "--json")
    shutil.rmtree(project.folder / ".nightgate/sample/cache")
    assert project.run("gate", "--json").json == outcome.json
    folder = folder_of(project, outcome)
    sizes = {
        name: len(pd.read_parquet(folder / name))
        for name in ("cases", "judgments", "metrics.parquet", "decisions.parquet")
    }
    assert sizes == {"cases": 20, "judgments": 20, "metrics.parquet": 2, "decisions.parquet": 1}
    assert json.loads(pd.read_parquet(folder / "executions").output[0]) == echo.handler(None)


def test_a_damaged_or_newer_run_is_an_error_that_names_it(project, echo):
    folder = folder_of(project, project.setup(cases(20), echo.url).run("run", "--json"))
    path = folder / "judgments/0000.parquet"
    path.write_bytes(path.read_bytes()[:100])
    damaged = project.run("gate")
    assert (damaged.code, str(path) in damaged.err) == (5, True)
    path.unlink()
    assert project.run("gate").code == 5
    (folder / "run.json").write_text('{"format": 99}')
    assert "newer Nightgate" in project.run("gate").err
    assert (project.run("runs").code, "Left out" in project.run("runs").err) == (0, True)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_on_a_full_or_read_only_disk_writing_names_the_path_and_reading_works(project, echo, monkeypatch, number):
    project.setup(cases(20), echo.url).run("run")

    def full(path, content):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(Path, "write_bytes", full)
    failed = project.run("run", "--fresh")
    assert (failed.code, f"cannot write {project.folder}/.nightgate" in failed.err) == (5, True)
    assert [project.run(*each).code for each in (["gate"], ["runs"], ["inspect", "--failures"])] == [0, 0, 0]


def test_prune_keeps_tagged_runs_and_their_baselines(project, echo):
    project.setup(cases(20), echo.url)
    ids = [project.run("run", "--json", *more).json["run_id"] for more in ([], [], ["--baseline", "latest"], [])]
    project.run("tag", ids[2], "prod")
    assert project.run("prune", "--older-than", "1h", "--json").json["cache_files"] == 0
    time.sleep(0.01)
    planned = project.run("prune", "--older-than", "0s", "--dry-run", "--json").json
    assert len(project.run("runs", "--json").json["runs"]) == 4
    assert project.run("prune", "--older-than", "0s", "--json").json == planned | {"dry_run": False}
    assert planned["runs"] == [ids[0], ids[3]]
    assert project.run("gate", "prod").code == 0
    assert not [path for path in project.folder.glob(".nightgate/*/cache/**/*") if path.is_file()]
    assert project.run("prune", "--older-than", "30").code == 2


def test_prune_leaves_a_running_run_and_its_cache(project, echo):
    project.setup(cases(5), echo.url).run("run")
    store, found = Store.open(str(project.folder / ".nightgate"), "sample"), []
    echo.handler = lambda request: found.append(expired(store, datetime.now(UTC))) or {"label": "yes"}
    project.write("cases.jsonl", cases(6))
    project.run("run")
    assert found == [([store.get("latest~1").id], [])]


def test_a_store_of_an_older_format_opens_and_takes_new_runs(project, echo):
    old = project.setup(cases(20), echo.url).run("run", "--json").json["run_id"]
    Store.open(str(project.folder / ".nightgate"), "sample").stamp(FORMAT)
    new = project.run("run", "--baseline", old, "--json")
    assert (new.code, new.json["baseline_id"], new.json["cache"]["execution"]) == (0, old, {"hit": 20, "miss": 0})
    assert project.run("gate", old).code == 0
    assert json.loads((project.folder / ".nightgate/sample/store.json").read_text()) == {"format": FORMAT}


@pytest.mark.parametrize(
    ("command", "settings", "needed"),
    [
        ("run", {}, 1),
        ("run --limit 5", {}, 2),
        ("run", {"suites": {"a": {}, "b": {}}}, 2),
        ("run --suite a", {"suites": {"a": {}, "b": {}}}, 2),
        ("run --variant a", {"variants": {"a": {}, "b": {}}}, 2),
        ("choose --metric correct", {"variants": {"a": {}, "b": {"system": {"http": {"version": "b"}}}}}, 2),
    ],
    ids=["whole", "subset", "release", "suite", "variant", "race"],
)
def test_a_run_that_the_first_release_would_take_for_the_whole_project_has_a_format_that_it_refuses(
    project, echo, command, settings, needed
):
    project.setup(cases(20), echo.url, **settings).run(*command.split())
    store = project.folder / ".nightgate/sample"
    runs = list(store.glob("runs/*/run.json"))
    assert runs
    assert {json.loads(file.read_text())["format"] for file in (store / "store.json", *runs)} == {needed}


@pytest.mark.parametrize("command", ["run", "runs", "gate", "inspect", "prune --older-than 0s", "tag latest a"])
def test_a_store_of_a_newer_format_is_refused_and_left_alone(project, echo, command):
    project.setup(cases(20), echo.url).run("run")
    project.write(".nightgate/sample/store.json", json.dumps({"format": FORMAT + 1}))
    before = sorted(project.stored_text())
    refused = project.run(*command.split())
    assert (refused.code, "a newer Nightgate wrote this store" in refused.err) == (5, True)
    assert sorted(project.stored_text()) == before


def test_a_column_that_an_older_table_lacks_reads_as_null(tmp_path):
    run = stored_run(tmp_path, ["p", "f"])
    run.write_table("executions", 0, run.read_table("executions", 0).drop_columns("first_attempt_ok"))
    table = run.read_table("executions", 0)
    assert (table.schema, table["first_attempt_ok"].to_pylist()) == (EXECUTIONS, [None, None])


def test_a_lineage_reads_the_runs_of_other_suites_once(tmp_path, monkeypatch):
    runs = []
    for suite in "abab":
        run = stored_run(tmp_path, ["p"])
        runs.append(run.updated(provenance=run.manifest.provenance.model_copy(update={"suite": suite})))
        runs[-1].save_manifest()
    store, read, plain_read = Store(runs[0].files, "sample"), [], Run.read
    assert {each.id for each in store.lineage(runs[0])} == {runs[0].id, runs[2].id}
    monkeypatch.setattr(Run, "read", lambda files, run_id: read.append(run_id) or plain_read(files, run_id))
    assert {each.id for each in store.lineage(runs[1])} == set(read) == {runs[1].id, runs[3].id}
