"""Records kept as JSON lines, one by one, so that a killed run can go on where it stopped."""

import json
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from uqgof.errors import InputError
from uqgof.storage.atomic import whole_file, writing
from uqgof.storage.provenance import code_digest

Record: TypeAlias = dict[str, Any]
Location: TypeAlias = str | os.PathLike[str]

LONGEST_RECORD = 2**27  # bytes


def write_records(path: Path, records: Iterable[Record]) -> None:
    with whole_file(path) as draft:
        draft.write_text("".join(json.dumps(record) + "\n" for record in records))


def read_records(path: Path) -> list[Record]:
    """Every record but a last one that a kill has cut short."""
    records = []
    with path.open("rb") as file:  # line by line, so that a large foreign file is refused at its start
        for line in filter(bytes.strip, iter(partial(file.readline, LONGEST_RECORD), b"")):
            try:
                records.append(json.loads(line))
            except ValueError as error:
                if line.endswith(b"\n") or file.peek(1):
                    raise InputError(f"{path} is damaged, or was not written by uqgof") from error
    return records


class Checkpoint:
    """The records of one run. The header and all that `makes` them name its file, so runs can share a folder."""

    def __init__(self, folder: Location | None, header: Record, *makes: object) -> None:
        self._header = header
        self._path = None if folder is None else Path(folder).expanduser() / f"{code_digest(header, makes)}.jsonl"

    def recover(self) -> list[Record]:
        """What earlier attempts have finished. Their failures are tried again, as the cause may be gone."""
        if self._path is None:
            return []
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        content = self._path.read_bytes()
        if (whole := content.rfind(b"\n") + 1) < len(content):
            os.truncate(self._path, whole)  # the next record would stick to a torn line
        if not whole:
            self.add(self._header)
        return [record for record in read_records(self._path) if "error" in record and record["error"] is None]

    def add(self, record: Record) -> None:
        if self._path is not None:
            with writing(self._path), self._path.open("a") as file:
                file.write(json.dumps(record) + "\n")
