"""Reviews that people have recorded. They lie beside the runs, which never change."""

from datetime import datetime

from nightgate.records.manifest import Record
from nightgate.store.files import Files


class Signoff(Record):
    by: str
    reason: str
    at: datetime


def record_signoff(files: Files, run_id: str, subject: str, signoff: Signoff) -> None:
    """`subject` is a digest of all that was reviewed besides the run: the policy, and the baseline if there is one."""
    files.write(f"signoffs/{run_id}/{subject}/{signoff.at:%Y%m%dT%H%M%S%f}.json", signoff.model_dump_json().encode())


def signoffs(files: Files, run_id: str, subject: str) -> list[Signoff]:
    folder = f"signoffs/{run_id}/{subject}"
    contents = (files.read(f"{folder}/{name}") for name in sorted(files.names(folder)))
    return [Signoff.model_validate_json(content) for content in contents if content]
