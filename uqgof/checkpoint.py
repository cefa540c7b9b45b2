"""Records kept as JSON lines, one by one, so that a killed run can go on where it stopped."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from uqgof.atomic import whole_file
from uqgof.errors import InputError

Record: TypeAlias = dict[str, Any]
Location: TypeAlias = str | os.PathLike[str]


def digest(*parts: Any) -> str:
    """A short name for plain values and arrays, which changes with any of them."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_comparable).encode()).hexdigest()[:16]


def _comparable(value: Any) -> str:
    array = value.numpy(force=True) if hasattr(value, "numpy") else value
    return hashlib.sha256(array.tobytes()).hexdigest() if hasattr(array, "tobytes") else type(value).__name__


def write_records(path: Path, records: Iterable[Record]) -> None:
    with whole_file(path) as draft:
        draft.write_text("".join(json.dumps(record) + "\n" for record in records))


def read_records(path: Path) -> list[Record]:
    """Every record but a last one that a kill has cut short."""
    *whole, last = path.read_bytes().split(b"\n")
    try:
        records = [json.loads(line) for line in whole if line.strip()]
    except ValueError as error:
        raise InputError(f"{path} is damaged, or was not written by uqgof") from error
    with suppress(ValueError):
        records.append(json.loads(last))
    return records


class Checkpoint:
    """The records of one run. Its file is named after the header, so other runs can share the folder."""

    def __init__(self, folder: Location | None, header: Record) -> None:
        self._header = header
        self._path = None if folder is None else Path(folder).expanduser() / f"{digest(header)}.jsonl"

    def recover(self) -> list[Record]:
        """What earlier attempts have finished. Their failures are tried again, as the cause may be gone."""
        if self._path is None:
            return []
        records = read_records(self._path)[1:] if self._path.exists() else []
        write_records(self._path, [self._header, *records])  # without a torn line, to which the next would stick
        return [record for record in records if record["error"] is None]

    def add(self, record: Record) -> None:
        if self._path is not None:
            with self._path.open("a") as file:
                file.write(json.dumps(record) + "\n")
