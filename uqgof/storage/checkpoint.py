"""Records kept as JSON lines, one by one, so that a killed run can go on where it stopped."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from uqgof.atomic import whole_file, writing
from uqgof.errors import InputError
from uqgof.provenance import code_digest

Record: TypeAlias = dict[str, Any]
Location: TypeAlias = str | os.PathLike[str]

DEPTH = 8  # to which nested objects are compared
LONGEST_RECORD = 2**27  # bytes


def digest(*parts: Any) -> str:
    """A short name for values, arrays, functions and objects made of them, which changes with any of them."""
    return hashlib.sha256(json.dumps(_comparable(parts, DEPTH), sort_keys=True).encode()).hexdigest()[:16]


def _comparable(value: Any, depth: int) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if depth == 0 or isinstance(value, type | ModuleType):
        return getattr(value, "__name__", type(value).__name__)
    if isinstance(value, Mapping):
        return {str(key): _comparable(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(each, depth - 1) for each in value]
    if isinstance(value, Tensor | np.ndarray | np.generic):
        return hashlib.sha256((value.numpy(force=True) if isinstance(value, Tensor) else value).tobytes()).hexdigest()
    if isinstance(value, FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        return _comparable([value.__qualname__, value.__code__.co_consts, value.__defaults__, captured], depth - 1)
    if isinstance(value, partial):
        return _comparable([value.func, value.args, value.keywords], depth)
    state = getattr(value, "__dict__", None) or re.sub(r"0x[0-9a-f]+", "", repr(value))  # less any address
    return [type(value).__name__, _comparable(state, depth - 1)]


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
