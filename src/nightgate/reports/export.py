"""A run as a table with one row for each case."""

import csv
import json
from collections.abc import Iterator
from statistics import fmean
from typing import Any, TextIO

import pyarrow as pa

from nightgate.metrics.definitions import Definition
from nightgate.metrics.evidence import Evidence
from nightgate.metrics.values import read
from nightgate.records.manifest import Measurement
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
    names = [f"criterion.{each.name}" if each.name in columns else each.name for each in measurement.criteria]
    schema = pa.schema(columns | {f"{name}.reason": pa.string() for name in names})
    rows = ([[*_row(each, measurement)] for each in case_records(part, run.manifest)] for part in run.parts())
    table = pa.concat_tables(table_of(each, schema) for each in rows)
    evidence = Evidence(run.manifest, run.parts(with_content=False))
    for name, criterion in zip(names, measurement.criteria, strict=True):
        values = read(evidence, Definition(criterion.name, criterion.kind, criterion.range, (criterion,)))
        column = pa.array(values.low, mask=~values.observed | (values.excluded != 0))
        table = table.add_column(table.column_names.index(f"{name}.reason"), name, column)
    return table.take(evidence.cases["position"].to_numpy().argsort())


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


def _row(record: CaseRecord, measurement: Measurement) -> Iterator[Any]:
    calls, replicates = sorted(record.executions, key=lambda call: call["replicate"]), measurement.replicates
    yield from (record.case["id"], record.label, *(record.case[name] for name in _OF_CASE))
    for name in ("output", "artifacts"):
        texts = [call[name] for call in calls]
        yield None if not any(texts) else texts[0] if replicates == 1 else f"[{','.join(t or 'null' for t in texts)}]"
    yield _explanation(calls, "error", "detail")
    latencies, costs = ([call[name] for call in calls if call[name] is not None] for name in ("latency_ms", "cost_usd"))
    yield round(fmean(latencies), 3) if latencies else None
    yield sum(costs) if costs else None
    for criterion in measurement.criteria:
        yield _explanation(
            [each for each in record.judgments if each["criterion"] == criterion.name], "cause", "reason"
        )


def _explanation(rows: list[dict[str, Any]], *names: str) -> str | None:
    said = (": ".join(filter(None, map(row.get, names))) for row in rows)
    return "; ".join(dict.fromkeys(filter(None, said))) or None
