"""Events in NumPy's binary files, NPY and NPZ."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.formats.arrays import Header, array_table, table_among
from uqgof.data.formats.table import Table, is_unnamed
from uqgof.errors import InputError


@contextmanager
def open_npy(path: Path) -> Iterator[Table]:
    with path.open("rb") as stream:
        header = _npy_header(stream)
    if header[1].hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded; save an array of numbers")
    yield array_table(header, lambda: np.load(path, mmap_mode="r"))


@contextmanager
def open_npz(path: Path, key: str | None = None) -> Iterator[Table]:
    with zipfile.ZipFile(path) as archive:
        headers = {}
        for member in archive.namelist():
            with archive.open(member) as stream:
                headers[member.removesuffix(".npy")] = _npy_header(stream)

        def fetch(name: str) -> Any:
            with archive.open(f"{name}.npy") as stream:
                return np.lib.format.read_array(stream, allow_pickle=False)

        yield table_among(headers, fetch, key, has_groups=False)


def _npy_header(stream: Any) -> Header:
    major, _ = np.lib.format.read_magic(stream)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def write_npy(path: Path, values: Any) -> None:
    """Not np.save, which does not notice a full disk within a file's last block."""
    array = np.ascontiguousarray(values)
    with path.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
        stream.write(array.data)


def write_npz(path: Path, frame: pd.DataFrame) -> None:
    # Not np.savez, whose own keywords would clash with a column called `file`.
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in [("events", frame)] if is_unnamed(frame.columns) else frame.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.ascontiguousarray(values))
