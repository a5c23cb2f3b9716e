"""The format that a store, a run or a release names."""

import json
from typing import TypeVar

from nightgate.errors import StoreError
from nightgate.fields import Record
from nightgate.records.manifest import FORMAT
from nightgate.store.backend import Files

R = TypeVar("R", bound=Record)


def stamp(files: Files, needed: int) -> None:
    """Mark a store with the format of what is written to it. An older store's files stay as they are."""
    if store_format(files) < needed:
        files.write(".gitignore", b"*\n")
        files.write("store.json", json.dumps({"format": needed}).encode())


def store_format(files: Files) -> int:
    """0 for a store that is still empty."""
    content, place = files.read("store.json"), files.locate("store.json")
    try:
        found = int(json.loads(content)["format"]) if content else 0
    except (ValueError, TypeError, KeyError):
        raise StoreError(f"{place} is damaged", fix="Restore the file, or delete it.") from None
    if found > FORMAT:
        message = f"a newer Nightgate wrote this store, in format {found}; this one reads up to format {FORMAT}"
        raise StoreError(message, file=place, fix="Upgrade Nightgate.")
    return found


def read_versioned(files: Files, name: str, kind: type[R], record_id: str) -> R | None:
    content = files.read(name)
    if content is None:
        return None
    try:
        data = json.loads(content)
        if data["format"] > FORMAT:
            raise StoreError(f"{record_id} was stored by a newer Nightgate", fix="Upgrade Nightgate to read it.")
        return kind.model_validate(data)
    except (ValueError, KeyError, TypeError):
        raise damaged(files, name) from None


def damaged(files: Files, name: str) -> StoreError:
    return StoreError(f"{files.locate(name)} is missing or damaged", fix="Restore the file, or make a new run.")
