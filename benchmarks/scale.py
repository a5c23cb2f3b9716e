"""Nightgate alone, at its limits. Usage: scale.py [NAME...], from BENCHMARKS."""

import json
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from harness import HERE, NIGHTGATE, print_row, scratch, serving, timed, write_project
from memory import large_inputs, large_others, large_outputs

from nightgate.records.run_ids import run_id_at
from nightgate.records.tables import Part
from nightgate.store.project import Store


def report(title, timing):
    print_row(title, f"{timing.seconds:.2f} s", f"{timing.megabytes:.0f} MB")
    return timing


def nightgate(folder, *arguments, codes=(0,)):
    return timed([NIGHTGATE, *arguments], folder, codes)


def edit(folder, **settings):
    path = folder / "oloproof.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))


def start(folder, url):
    report("`--help`", sorted(nightgate(folder.parent, "--help") for _ in range(5))[2])


def million(folder, url):
    for n_cases in (100_000, 1_000_000):
        write_project(folder, n_cases, in_flight=8)
        report(f"{n_cases:,} cases through a callable", nightgate(folder, "run"))
        for command in (["run"], ["gate"], ["compare", "latest", "latest~1"], ["inspect", "--failures"], ["plan"]):
            report(f"then `{command[0]}`", nightgate(folder, *command))


def slow(folder, url):
    write_project(folder, 20, f"{url}/0")
    start_up = nightgate(folder, "run").seconds
    write_project(folder, 20_000, f"{url}/200/5000", in_flight=256)
    seconds = report("20,000 cases at 200 ms, 1% at 5 s, 256 in flight", nightgate(folder, "run")).seconds
    slots = [0.0] * 256
    for number in range(20_000):
        slots[slots.index(min(slots))] += 5 if number % 100 == 0 else 0.2
    print_row("less start-up, against an ideal pool", f"{seconds - start_up:.2f} s against {max(slots):.2f} s", "")


def history(folder, url):
    """One run's files, and the cache's, copied as a thousand fresh nightly runs would leave them."""
    write_project(folder, 1000, f"{url}/0")
    nightgate(folder, "run")
    (run,) = folder.glob(".nightgate/*/runs/*")
    segments = list(folder.glob(".nightgate/*/cache/executions/*/*"))
    for night in range(1, 1000):
        copy = shutil.copytree(run, run.with_name(run_id_at(run.stat().st_mtime - 86400 * night, night)))
        for name in ("run.json", "result.json"):
            (copy / name).write_text((run / name).read_text().replace(run.name, copy.name))
        for path in segments:
            stamp = path.name.split("-")[2]
            shutil.copy(path, path.with_name(path.name.replace(stamp, str(int(stamp) - night * 86400 * 10**6))))
    with (folder / "data/messages.jsonl").open("a") as file:
        print(json.dumps({"input": {"message": "Hello"}, "expected": {"intent": "other"}}), file=file)
    for command in (["runs"], ["inspect"], ["run"], ["prune", "--older-than", "30d"]):
        report(f"`{command[0]}` with 1,000 stored runs", nightgate(folder, *command))


def aggregate(folder, url):
    """A small run's rows, repeated under new ids with random verdicts and scores."""
    write_project(folder, 0, in_flight=8)
    rows = ({"input": number, "expected": 1, "metadata": {"shard": number % 50}} for number in range(4000))
    (folder / "data/messages.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "app.py").write_text("def answer(number):\n    return 1\n")
    near = [{"type": "numeric_match", "criterion": f"near_{n}", "tolerance": n / 10} for n in range(1, 6)]
    whole = {"type": "predictive_absolute_error", "field": None, "expected_field": None}
    errors = [whole | {"criterion": f"error_{n}", "target_range": [0, n]} for n in range(1, 6)]
    edit(folder, evaluators=near + errors, slices=["metadata.shard"])
    (folder / "release.yaml").write_text("rules: [{id: floor, metric: near_5, min: 0.4}]")
    nightgate(folder, "run")
    run, chance = Store.open(str(folder / ".nightgate"), "order-intake").get("latest"), np.random.default_rng(1)
    tables = dict(zip(Part._fields, map(pa.concat_tables, zip(*run.parts(), strict=True)), strict=True))
    for number in range(250):
        for title, table in tables.items():
            columns = {name: table[name] for name in table.column_names}
            for name in {"id", "case_id", "input_key"} & columns.keys():
                columns[name] = pc.binary_join_element_wise(table[name], str(number), "-")
            if title == "judgments":
                columns |= {"passed": chance.random(len(table)) < 0.8, "score": chance.random(len(table))}
            run.write_table(title, number, pa.table(columns, schema=table.schema))
    run.updated(n_cases=1_000_000, n_parts=250).save_manifest()
    report("`gate` on a million cases, 10 metrics and 50 slices", nightgate(folder, "gate", run.id))


BENCHMARKS = (start, million, large_inputs, large_outputs, large_others, slow, history, aggregate)

if __name__ == "__main__":
    with scratch() as scratch_folder, serving(HERE / "service.py") as service_url:
        for benchmark in BENCHMARKS:
            if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
                benchmark(scratch_folder / "project", service_url)
