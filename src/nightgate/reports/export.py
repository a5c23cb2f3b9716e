"""A run as a table with one row for each case."""

import csv
import json
from collections.abc import Iterator
from statistics import fmean
from typing import Any, TextIO

import pyarrow as pa

from nightgate.records.criteria import Criterion
from nightgate.records.tables import CASES, table_of
from nightgate.reports import spreadsheet
from nightgate.reports.cases import CaseRecord, case_records
from nightgate.reports.text import plain_lines
from nightgate.store.run import Run

_OF_CASE = ("group_id", "input", "expected", "metadata")
_JSON = ("input", "expected", "metadata", "output", "artifacts")
_COLUMNS = {
    "case_id": pa.string(),
    "outcome": pa.string(),
    **{name: CASES.field(name).type for name in _OF_CASE},
    "output": pa.large_string(),
    "artifacts": pa.large_string(),
    "error": pa.string(),
    "latency_ms": pa.float64(),
    "cost_usd": pa.float64(),
}


def case_table(run: Run) -> pa.Table:
    """In the suite's order. Content is JSON text. Each criterion has a value, null unless observed, and a reason."""
    measurement, columns = run.manifest.measurement, dict(_COLUMNS)
    for criterion in measurement.criteria:
        name = f"criterion.{criterion.name}" if criterion.name in columns else criterion.name
        columns |= {name: pa.float64(), f"{name}.reason": pa.string()}
    schema = pa.schema(columns)
    tables, positions = [schema.empty_table()], []
    for part in run.parts():
        records = case_records(part, run.manifest)
        tables.append(
            table_of([[*_row(each, measurement.criteria, measurement.replicates)] for each in records], schema)
        )
        positions += part.cases["position"].to_pylist()
    return pa.concat_tables(tables).take(pa.array(sorted(range(len(positions)), key=positions.__getitem__), pa.int64()))


def write_csv(table: pa.Table, file: TextIO) -> None:
    def cell(name: str, value: Any) -> Any:
        return spreadsheet.cell(plain_lines(value)) if isinstance(value, str) and name not in _JSON else value

    writer = csv.writer(file)
    writer.writerow(cell("", name) for name in table.column_names)
    writer.writerows([cell(*each) for each in row.items()] for row in _rows(table))


def write_jsonl(table: pa.Table, file: TextIO) -> None:
    """Content becomes JSON values again. An absent one has no key, since null is a value."""
    for row in _rows(table):
        for name in _JSON:
            if row[name] is None:
                del row[name]
            else:
                row[name] = json.loads(row[name])
        file.write(f"{json.dumps(row)}\n")


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    return (row for batch in table.to_batches(1000) for row in batch.to_pylist())


def _row(record: CaseRecord, criteria: list[Criterion], replicates: int) -> Iterator[Any]:
    calls = sorted(record.executions, key=lambda call: call["replicate"])
    yield from (record.case["id"], record.outcome, *(record.case[name] for name in _OF_CASE))
    for name in ("output", "artifacts"):
        texts = [call[name] for call in calls]
        yield None if not any(texts) else texts[0] if replicates == 1 else f"[{','.join(t or 'null' for t in texts)}]"
    yield _explanation(calls, "error", "detail")
    latencies, costs = ([call[name] for call in calls if call[name] is not None] for name in ("latency_ms", "cost_usd"))
    yield round(fmean(latencies), 3) if latencies else None
    yield sum(costs) if costs else None
    for criterion in criteria:
        judgments = [each for each in record.judgments if each["criterion"] == criterion.name]
        values = [
            each["passed" if criterion.kind == "rate" else "score"] for each in judgments if each["status"] == "OK"
        ]
        whole = sum(each["status"] != "ERROR" for each in judgments) == replicates
        yield fmean(values) if values and whole else None
        yield _explanation(judgments, "cause", "reason")


def _explanation(rows: list[dict[str, Any]], *names: str) -> str | None:
    said = (": ".join(filter(None, map(row.get, names))) for row in rows)
    return "; ".join(dict.fromkeys(filter(None, said))) or None
