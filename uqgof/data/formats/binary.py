"""Events in NumPy and Parquet files, and the tables of arrays that HDF5 and ROOT files come down to."""

import glob
import json
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.formats.table import Column, Label, Table, connect, listed, numbered, refuse_too_large
from uqgof.errors import InputError

_SQL_INTEGER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
_SQL_NUMBER = re.compile(rf"{_SQL_INTEGER.pattern}|BOOLEAN|FLOAT|DOUBLE|DECIMAL\(.*\)")

Header = tuple[tuple[int, ...], np.dtype[Any]]  # an array's shape and type


@contextmanager
def open_npy(path: Path) -> Iterator[Table]:
    with path.open("rb") as stream:
        header = _npy_header(stream)
    if header[1].hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded; save an array of numbers")
    yield _array_table(header, lambda: np.load(path, mmap_mode="r"))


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

        yield table_among(headers, fetch, key, split=lambda name: ("/", name))


@contextmanager
def open_parquet(path: Path) -> Iterator[Table]:
    literal = [glob.escape(str(path.absolute()))]
    source = "read_parquet(?, hive_partitioning = false)"  # else a folder called `a=1` adds a column
    with connect() as database:
        # DESCRIBE renames `M` when there is also an `m`, so names come from the file's own schema tree.
        nodes = database.execute("SELECT name, num_children FROM parquet_schema(?)", literal).fetchall()
        names, nested = [], 0
        for name, children in nodes[1:]:
            if not nested:
                names.append(name)
            nested = max(nested - 1, 0) + (children or 0)
        types = [row[1] for row in database.execute(f"DESCRIBE FROM {source}", literal).fetchall()]
        notes = database.execute("SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'", literal).fetchall()
        index = [level for (note,) in notes for level in json.loads(note).get("index_columns", [])]
        columns = [
            Column(name, bool(_SQL_NUMBER.fullmatch(kind)), position, bool(_SQL_INTEGER.fullmatch(kind)), name in index)
            for position, (name, kind) in enumerate(zip(names, types, strict=True), start=1)
        ]

        def load(positions: list[Label]) -> pd.DataFrame:
            values = ", ".join(f"#{position}::DOUBLE" for position in positions)
            return database.execute(f"SELECT {values} FROM {source}", literal).df()

        def words(position: Label) -> Any:
            return database.execute(f"SELECT coalesce(#{position}::VARCHAR, '') FROM {source}", literal).df().iloc[:, 0]

        ((n_rows,),) = database.execute("SELECT num_rows FROM parquet_file_metadata(?)", literal).fetchall()
        yield Table(columns, load, n_rows, words)


def _npy_header(stream: Any) -> Header:
    major, _ = np.lib.format.read_magic(stream)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf"


def array_column(name: str, dtype: np.dtype[Any], address: Label) -> Column:
    return Column(name, is_number(dtype), address, dtype.kind in "iu")


def choose_key(choices: Sequence[str], key: str | None) -> str:
    if not choices:
        raise InputError("it holds no table of events")
    if key is None and len(choices) > 1:
        raise InputError(f"it holds several tables; choose one with `key`: {listed(choices)}")
    if key is not None and key not in choices:
        raise InputError(f"no table {key!r}; `key` can be {listed(choices)}")
    return choices[0] if key is None else key


def table_of(columns: list[Column], fetch: Callable[[Any], Any], n_rows: int) -> Table:
    def load(addresses: list[Label]) -> pd.DataFrame:
        arrays = {address: np.asarray(fetch(address)).astype(np.float64) for address in addresses}
        if len({len(array) for array in arrays.values()}) > 1:
            lengths = ", ".join(f"{address!r} has {len(array)}" for address, array in arrays.items())
            raise InputError(f"the arrays differ in length ({lengths}); choose with `columns` or `key`")
        return pd.DataFrame(arrays, copy=False)

    return Table(columns, load, n_rows)


def _array_table(header: Header, fetch: Callable[[], Any]) -> Table:
    """The columns of one NumPy array or HDF5 dataset."""
    shape, dtype = header
    if dtype.names and len(shape) == 1:
        columns, records = [array_column(name, dtype[name], name) for name in dtype.names], cache(fetch)
        return table_of(columns, lambda name: records()[name], shape[0])
    if len(shape) not in (1, 2) or not is_number(dtype):
        raise InputError(f"expected real numbers of shape (events, columns), found {dtype} of {shape}")
    n_rows, width = (*shape, 1)[:2]
    refuse_too_large(n_rows, width)

    def load(positions: list[Label]) -> pd.DataFrame:
        # Rows are contiguous on disk, so one pass over them beats one pass per column.
        matrix = np.asarray(fetch()).reshape(n_rows, width)
        return pd.DataFrame(matrix[:, np.array(positions)].astype(np.float64, copy=False), copy=False)

    return Table([array_column(str(i), dtype, i) for i in range(width)], load, n_rows)


def table_among(
    headers: dict[str, Header],
    fetch: Callable[[str], Any],
    key: str | None,
    split: Callable[[str], tuple[str, str]],
) -> Table:
    """The table that `key` picks among named arrays. The 1-D arrays of a group are the columns of one table."""
    whole: list[str] = []
    groups: dict[str, list[Column]] = {}
    for name, (shape, dtype) in headers.items():
        if len(shape) == 1 and not dtype.names:
            group, leaf = split(name)
            column = array_column(re.sub(r"^arr_(?=\d+$)", "", leaf), dtype, name)  # np.savez's stand-in names
            groups.setdefault(group, []).append(column)
            if name == key:
                return table_of([column], fetch, shape[0])
        elif shape:
            whole.append(name)
    choice = choose_key([*whole, *groups], key)
    if choice not in groups:
        return _array_table(headers[choice], lambda: fetch(choice))
    return table_of(groups[choice], fetch, max(headers[str(column.address)][0][0] for column in groups[choice]))


def is_unnamed(frame: pd.DataFrame) -> bool:
    return list(frame.columns) == numbered(frame.shape[1])


def write_npy(path: Path, values: Any) -> None:
    """Not np.save, which does not notice a full disk within a file's last block."""
    array = np.ascontiguousarray(values)
    with path.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(array))
        stream.write(array.data)


def write_npz(path: Path, frame: pd.DataFrame) -> None:
    # Not np.savez, whose own keywords would clash with a column called `file`.
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in [("events", frame)] if is_unnamed(frame) else frame.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.ascontiguousarray(values))


def write_parquet(path: Path, frame: pd.DataFrame) -> None:
    with connect() as database:
        database.from_df(frame).write_parquet(str(path.absolute()))
