"""Events in NumPy's binary files, NPY and NPZ."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.formats.arrays import Header, array_table, table_among
from uqgof.data.formats.table import Table, is_unnamed, refuse_too_large
from uqgof.errors import InputError


@contextmanager
def open_npy(path: Path) -> Iterator[Table]:
    with path.open("rb") as stream:
        header, _ = _npy_header(stream)
    if header[1].hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded; save an array of numbers")
    # Mapped anew for each batch, since the pages of a mapping stay in memory
    yield array_table(header, lambda start, stop, *_: np.load(path, mmap_mode="r")[start:stop])


@contextmanager
def open_npz(path: Path, key: str | None = None) -> Iterator[Table]:
    with zipfile.ZipFile(path) as archive, ExitStack() as streams:
        headers = {}
        for member in archive.namelist():
            with archive.open(member) as stream:
                headers[member.removesuffix(".npy")], _ = _npy_header(stream)

        reader = cache(lambda name: _row_reader(streams.enter_context(archive.open(f"{name}.npy"))))
        yield table_among(headers, lambda name, start, stop, *_: reader(name)(start, stop), key, has_groups=False)


def _row_reader(stream: Any) -> Callable[[int, int], Any]:
    (shape, dtype), is_by_column = _npy_header(stream)
    if is_by_column:  # a packed stream cannot jump from column to column
        refuse_too_large(shape[0], math.prod(shape[1:]))
        whole = np.frombuffer(stream.read(), dtype).reshape(shape, order="F")
        return lambda start, stop: whole[start:stop]
    first, size = stream.tell(), dtype.itemsize * math.prod(shape[1:])

    def read(start: int, stop: int) -> Any:
        stream.seek(first + start * size)
        return np.frombuffer(stream.read((stop - start) * size), dtype).reshape(stop - start, *shape[1:])

    return read


def _npy_header(stream: Any) -> tuple[Header, bool]:
    """And whether the array is stored column by column."""
    major, _ = np.lib.format.read_magic(stream)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, is_by_column, dtype = read(stream)
    return (shape, dtype), is_by_column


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
                array = np.ascontiguousarray(values)
                np.lib.format.write_array(stream, array.astype(str) if array.dtype == object else array)
