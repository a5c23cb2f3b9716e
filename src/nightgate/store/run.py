"""One run's folder: its manifest, its evidence and its result."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import pyarrow as pa

from nightgate.errors import StoreError, UsageError
from nightgate.fields import Record
from nightgate.json_text import digest, identify
from nightgate.metrics.evidence import Evidence
from nightgate.metrics.outcomes import outcomes_of
from nightgate.records.manifest import PLAIN_FORMAT, Manifest, SystemRecord
from nightgate.records.measurement import Classes
from nightgate.records.results import Result
from nightgate.records.tables import CASES, CONTENT_COLUMNS, SCHEMAS, Part
from nightgate.store import parquet
from nightgate.store.backend import Files
from nightgate.store.versioned import damaged, read_versioned, stamp

_NOT_NEEDED_TO_MEASURE = CONTENT_COLUMNS | {"key"}
UNPACKED = "unpacked"
"""The folder of the runs that came from bundles. Whatever lists the project's runs does not see them."""


class PartPlace(NamedTuple):
    """A part is some of a batch's cases, and most often all. Its cases are in the batch's file."""

    batch: int
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Run:
    files: Files
    manifest: Manifest
    is_unpacked: bool = field(default=False, kw_only=True)

    @classmethod
    def read(cls, files: Files, run_id: str) -> Self | None:
        # Check the lock before reading the manifest, or a run that ends in between would look dead.
        alive = files.is_held(f"runs/{run_id}/owner")
        for folder in ("runs", UNPACKED):
            manifest = read_versioned(files, f"{folder}/{run_id}/run.json", Manifest, run_id)
            if manifest:
                break
        else:
            return None
        run = cls(files, manifest, is_unpacked=folder == UNPACKED)
        if run.manifest.status == "RUNNING" and not alive:
            return run.updated(status="CANCELLED", stop_reason="its process died")
        return run

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def system(self) -> SystemRecord:
        """The system as results name it, with its vars, variant and suite."""
        named = self.manifest.provenance.model_dump(include={"vars", "variant", "suite"})
        return self.manifest.system.model_copy(update=named)

    def refuse_subset(self, use: str) -> None:
        """`use` is what only a run of the whole suite can be, such as `tagged`."""
        if self.manifest.provenance.raced:
            fix = f"Make a run of its own with `nightgate run --variant {self.system.variant}`. It reuses the answers."
            raise UsageError(f"{self.id} ran in a race, so it cannot be {use}", fix=fix)
        if self.manifest.is_subset:
            fix = "Use a run of the whole suite: `nightgate run` without --case, --where, --failed or --limit."
            raise UsageError(f"{self.id} ran a subset of the suite, so it cannot be {use}", fix=fix)

    def refuse_unpacked(self, use: str) -> None:
        if self.is_unpacked:
            fix = "It can only be a baseline here. Use the store that it was made in."
            raise UsageError(f"{self.id} came from a bundle, so it cannot be {use}", fix=fix)

    def name(self, inside: str) -> str:
        return f"{UNPACKED if self.is_unpacked else 'runs'}/{self.id}/{inside}"

    def updated(self, **changes: Any) -> Self:
        return replace(self, manifest=self.manifest.model_copy(update=changes))

    def owned(self) -> AbstractContextManager[None]:
        return self.files.hold(self.name("owner"))

    def save_manifest(self) -> None:
        manifest = self.manifest.marked()
        # Version 0.1.0 never looks at a bundle's run.
        if manifest.format > PLAIN_FORMAT and not self.is_unpacked:
            stamp(self.files, manifest.format)
        self.files.write(self.name("run.json"), manifest.model_dump_json(indent=1).encode())

    def finish(self, result: Result) -> None:
        """Store the outcomes and the result, and then the manifest that says the run is over."""
        self.save_outcomes()
        tables: dict[str, Sequence[Record]] = {
            "metrics": [*result.metrics, *result.slices, *result.differences, *result.slice_differences],
            "decisions": [each for decision in result.decisions for each in (decision, *decision.slices)],
        }
        for title, records in tables.items():
            rows = [record.model_dump(mode="json", exclude={"slices", "measured", "unit"}) for record in records]
            rows = [row | {"exclusions": json.dumps(row["exclusions"])} if "exclusions" in row else row for row in rows]
            if rows:
                self.files.write(self.name(f"{title}.parquet"), parquet.encode(pa.Table.from_pylist(rows)))
        self.save_result(result)
        self.save_manifest()

    def save_result(self, result: Result) -> None:
        self.files.write(self.name("result.json"), result.model_dump_json().encode())

    def result(self) -> Result | None:
        """The result as the run itself decided it."""
        content = self.files.read(self.name("result.json"))
        try:
            result = None if content is None else Result.model_validate_json(content)
        except ValueError:
            raise damaged(self.files, self.name("result.json")) from None
        if result and not result.provenance:
            return result.model_copy(update={"provenance": self.manifest.provenance, "system": self.system})
        return result

    def outcomes(self) -> pa.Table:
        """Each case's `case_id`, `input_key`, `position`, `part` and `outcome`, in the order of the parts' cases.

        A run that never finished, or that an earlier version stored, has no file of them.
        """
        name = self.name("outcomes.parquet")
        content = self.files.read(name)
        if content is None:
            return self._outcomes_from_evidence()
        try:
            return parquet.decode(content)
        except ValueError:
            fix = "Delete it. The outcomes are then worked out from the run's other files."
            raise StoreError(f"{self.files.locate(name)} is damaged", fix=fix) from None

    def save_outcomes(self) -> None:
        self.files.write(self.name("outcomes.parquet"), parquet.encode(self._outcomes_from_evidence()))

    def _outcomes_from_evidence(self) -> pa.Table:
        tables = []
        for number, part in enumerate(self.parts(with_content=False)):
            columns = {
                "case_id": part.cases["id"],
                "input_key": part.cases["input_key"],
                "position": part.cases["position"],
                "part": pa.repeat(number, len(part.cases)),
                "outcome": outcomes_of(part, self.manifest.measurement, self.manifest.last_look),
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)

    def save_classes(self, classes: Mapping[str, Classes]) -> None:
        """For a pushed run, which lacks the content that they are read from."""
        if classes:
            data = {name: dict(each) for name, each in classes.items()}
            self.files.write(self.name("classes.json"), json.dumps(data).encode())

    def saved_classes(self) -> dict[str, Classes]:
        data = json.loads(self.files.read(self.name("classes.json")) or b"{}")
        return {name: Classes.model_validate(each) for name, each in data.items()}

    def write_table(self, title: str, part: int, table: pa.Table | bytes) -> None:
        self._write(title, self.place_of(part), table)

    def write_piece(self, title: str, batch: int, start: int, table: pa.Table | bytes) -> None:
        """Rows of the part that starts at this case of the batch. The manifest's `cuts` must come to name it."""
        self._write(title, PartPlace(batch, start), table)

    def _write(self, title: str, place: PartPlace, table: pa.Table | bytes) -> None:
        self.files.write(self._name_at(title, place), table if isinstance(table, bytes) else parquet.encode(table))

    def table_name(self, title: str, part: int) -> str:
        return self._name_at(title, self.place_of(part))

    def _name_at(self, title: str, place: PartPlace) -> str:
        piece = f"_{place.start:05}" if place.start and title != "cases" else ""
        return self.name(f"{title}/{place.batch:04}{piece}.parquet")

    def place_of(self, part: int) -> PartPlace:
        return self._places[part] if self.manifest.cuts else PartPlace(part)

    @cached_property
    def _places(self) -> list[PartPlace]:
        cuts = self.manifest.cuts
        batches = range(self.manifest.n_parts)  # at most so many
        return [
            PartPlace(at, start or 0, stop) for at in batches for start, stop in pairwise([0, *cuts.get(at, ()), None])
        ]

    def with_cuts(self, cuts: Mapping[int, list[int]]) -> Self:
        """`cuts` are of batches that have none yet."""
        n_parts = self.manifest.n_parts + sum(map(len, cuts.values()))
        return self.updated(cuts={**self.manifest.cuts, **cuts}, n_parts=n_parts)

    def cases_of(self, batch: int, names: Collection[str] = CASES.names) -> pa.Table:
        """All of a batch's cases, whatever parts it has."""
        return self._read_at("cases", PartPlace(batch), set(CASES.names).difference(names))

    def read_table(self, title: str, part: int, with_content: bool = True) -> pa.Table:
        return self._read_at(title, self.place_of(part), () if with_content else _NOT_NEEDED_TO_MEASURE)

    def read_columns(self, title: str, part: int, names: Collection[str]) -> pa.Table:
        return self._read_at(title, self.place_of(part), set(SCHEMAS[title].names).difference(names))

    def _read_at(self, title: str, place: PartPlace, without: Collection[str]) -> pa.Table:
        name = self._name_at(title, place)
        content = self.files.read(name)
        if content is None and title != "cases":
            return SCHEMAS[title].empty_table()
        try:
            table = parquet.decode(content or b"", without, SCHEMAS[title])
        except ValueError:
            raise damaged(self.files, name) from None
        if title == "cases" and (place.start or place.stop):
            # A slice would keep the whole batch in memory.
            return table.take(pa.array(range(len(table))[place.start : place.stop], pa.int64()))
        return table

    def memberships(self) -> pa.ChunkedArray:
        """The slices that each case is in."""
        return self.all_cases(["slices"])["slices"]

    def part(self, number: int, with_content: bool = True) -> Part:
        part = Part(*(self.read_table(title, number, with_content) for title in Part._fields))
        if self.manifest.complete and len(part.cases) and part.cases["look"][0].as_py() <= self.manifest.last_look:
            for title in ("executions", "judgments") if self.manifest.measurement.criteria else ("executions",):
                name = self.table_name(title, number)
                if not len(getattr(part, title)) and self.files.read(name) is None:
                    raise damaged(self.files, name)
        return part

    def evidence_digest(self) -> str:
        """A digest of the answers and judgments. A rerun of the suite that reuses them all has the same digest."""
        manifest = self.manifest
        names = (self.table_name(title, part) for title in Part._fields[1:] for part in range(manifest.n_parts))
        records = [digest(self.files.read(name) or b"") for name in names]
        return identify(
            [manifest.origin.dataset if manifest.origin else self.id, manifest.measurement.digest(), records]
        )

    def all_cases(self, names: Collection[str] = frozenset(CASES.names) - CONTENT_COLUMNS) -> pa.Table:
        """The cases of every part, by default without their content."""
        return pa.concat_tables(self.read_columns("cases", part, names) for part in range(self.manifest.n_parts))

    def evidence(self, classes: Mapping[str, Classes] | None = None) -> Evidence:
        """Read afresh at each call, without case content."""
        return Evidence(self.manifest, self.parts(with_content=False), classes)

    def parts(self, with_content: bool = True) -> Iterator[Part]:
        return (self.part(number, with_content) for number in range(self.manifest.n_parts))
