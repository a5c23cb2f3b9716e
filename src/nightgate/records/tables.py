"""The Parquet tables of evidence. Content is JSON text, never an inferred column type."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

_TEXT = pa.string()
_CONTENT = pa.large_string()
_USAGE = [("input_tokens", pa.int64()), ("output_tokens", pa.int64()), ("cost_usd", pa.float64())]
_PLACE = [("case_id", _TEXT), ("replicate", pa.int32())]
# A row's identity in the cache, and the run that made it. A run that reuses the row keeps all three.
_PROVENANCE = [("key", _TEXT), ("run_id", _TEXT), ("made_at", pa.timestamp("us", "UTC"))]

CASES = pa.schema(
    [
        ("id", _TEXT),
        ("position", pa.int64()),
        ("input", _CONTENT),
        ("expected", _CONTENT),
        ("metadata", _CONTENT),
        ("group_id", _TEXT),
        ("input_key", _TEXT),
        ("expected_key", _TEXT),
        ("slices", pa.list_(_TEXT)),
        ("look", pa.int32()),
    ]
)
EXECUTIONS = pa.schema(
    [
        *_PLACE,
        *_PROVENANCE,
        ("status", _TEXT),
        ("output", _CONTENT),
        ("artifacts", _CONTENT),
        ("error", _TEXT),
        ("detail", _TEXT),
        ("attempts", pa.int32()),
        ("timed_out", pa.bool_()),
        ("latency_ms", pa.float32()),
        ("first_token_ms", pa.float32()),
        *_USAGE,
        ("first_attempt_ok", pa.bool_()),
    ]
)
JUDGMENTS = pa.schema(
    [
        *_PLACE,
        ("criterion", _TEXT),
        *_PROVENANCE,
        ("status", _TEXT),
        ("passed", pa.bool_()),
        ("score", pa.float64()),
        ("cause", _TEXT),
        ("reason", _TEXT),
        *_USAGE,
    ]
)
# Begins the input key of an imported case that came with an id and no content.
UNKNOWN_INPUT = "unknown:"
CONTENT_COLUMNS = frozenset({"input", "expected", "metadata", "output", "artifacts", "detail", "reason"})


class Part(NamedTuple):
    """One batch of a run. A call or a judgment that was never finished has no row."""

    cases: pa.Table
    executions: pa.Table
    judgments: pa.Table


def table_of(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    """A table from rows that list their values in the schema's order."""
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pa.table(
        [pa.array(column, field.type) for column, field in zip(columns, schema, strict=True)], schema=schema
    )
