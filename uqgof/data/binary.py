"""Events in NumPy, HDF5, Parquet and ROOT files."""

import glob
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.table import Column, Label, Table, connect, listed, numbered, refuse_too_large
from uqgof.errors import InputError

_SQL_NUMBER = re.compile(r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_CPP_NUMBER = re.compile(r"bool|float|double|(std::)?u?int\d+_t|ROOT::RNTupleCardinality<.*>")
_ROOT_TABLES = {"TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple"}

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

        yield _table_among(headers, fetch, key, split=lambda name: ("/", name))


@contextmanager
def open_hdf5(path: Path, key: str | None = None) -> Iterator[Table]:
    import h5py

    headers = {}

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape and "pandas_type" not in node.parent.attrs:
            headers[name] = node.shape, node.dtype

    def split(name: str) -> tuple[str, str]:
        group, _, leaf = name.rpartition("/")
        return group or "/", leaf

    with h5py.File(path, "r") as file:
        file.visititems(note)
        if not headers and "PYTABLES_FORMAT_VERSION" in file.attrs:
            raise InputError("it is in the private layout of pandas' to_hdf; save it with to_parquet")
        yield _table_among(headers, file.__getitem__, key, split)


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
        columns = [
            Column(name, bool(_SQL_NUMBER.fullmatch(kind)), position)
            for position, (name, kind) in enumerate(zip(names, types, strict=True), start=1)
            if not re.fullmatch(r"__index_level_\d+__", name)
        ]

        def load(positions: list[Label]) -> pd.DataFrame:
            values = ", ".join(f"#{position}::DOUBLE" for position in positions)
            return database.execute(f"SELECT {values} FROM {source}", literal).df()

        def words(position: Label) -> Any:
            return database.execute(f"SELECT coalesce(#{position}::VARCHAR, '') FROM {source}", literal).df().iloc[:, 0]

        ((n_rows,),) = database.execute("SELECT num_rows FROM parquet_file_metadata(?)", literal).fetchall()
        yield Table(columns, load, n_rows, words)


@contextmanager
def open_root(path: Path, key: str | None = None) -> Iterator[Table]:
    import uproot

    # Given a name, uproot would take a colon in it for a URL or an object path.
    with path.open("rb") as stream, uproot.open(stream) as file:
        trees = [name for name, kind in file.classnames(cycle=False).items() if kind in _ROOT_TABLES]
        tree = file[_choose(trees, key)]
        # Branches are read as objects: `tree.arrays(names)` would evaluate the names as expressions.
        if isinstance(tree, uproot.TTree):
            branches = [branch for branch in tree.itervalues() if not branch.branches]
            columns = [
                Column(branch.name, _is_number(branch.interpretation.numpy_dtype), i)
                for i, branch in enumerate(branches)
            ]
        else:
            branches = tree.fields
            columns = [Column(f.name, bool(_CPP_NUMBER.fullmatch(f.typename)), i) for i, f in enumerate(branches)]
        yield _table(columns, lambda i: branches[i].array(), tree.num_entries)


def _npy_header(stream: Any) -> Header:
    major, _ = np.lib.format.read_magic(stream)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def _is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf"


def _choose(choices: Sequence[str], key: str | None) -> str:
    if not choices:
        raise InputError("it holds no table of events")
    if key is None and len(choices) > 1:
        raise InputError(f"it holds several tables; choose one with `key`: {listed(choices)}")
    if key is not None and key not in choices:
        raise InputError(f"no table {key!r}; `key` can be {listed(choices)}")
    return key or choices[0]


def _table(columns: list[Column], fetch: Callable[[Any], Any], n_rows: int) -> Table:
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
        columns, records = [Column(name, _is_number(dtype[name]), name) for name in dtype.names], cache(fetch)
        return _table(columns, lambda name: records()[name], shape[0])
    if len(shape) not in (1, 2) or not _is_number(dtype):
        raise InputError(f"expected real numbers of shape (events, columns), found {dtype} of {shape}")
    n_rows, width = (*shape, 1)[:2]
    refuse_too_large(n_rows, width)

    def load(positions: list[Label]) -> pd.DataFrame:
        # Rows are contiguous on disk, so one pass over them beats one pass per column.
        matrix = np.asarray(fetch()).reshape(n_rows, width)
        return pd.DataFrame(matrix[:, np.array(positions)].astype(np.float64, copy=False), copy=False)

    return Table([Column(str(i), True, i) for i in range(width)], load, n_rows)


def _table_among(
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
            column = Column(re.sub(r"^arr_(?=\d+$)", "", leaf), _is_number(dtype), name)  # np.savez's stand-in names
            groups.setdefault(group, []).append(column)
            if name == key:
                return _table([column], fetch, shape[0])
        elif shape:
            whole.append(name)
    choice = _choose([*whole, *groups], key)
    if choice not in groups:
        return _array_table(headers[choice], lambda: fetch(choice))
    return _table(groups[choice], fetch, max(headers[str(column.address)][0][0] for column in groups[choice]))


def _is_unnamed(frame: pd.DataFrame) -> bool:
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
        for name, values in [("events", frame)] if _is_unnamed(frame) else frame.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.ascontiguousarray(values))


def write_hdf5(path: Path, frame: pd.DataFrame) -> None:
    import h5py

    image = io.BytesIO()  # HDF5 itself would crash the process on a full disk
    with h5py.File(image, "w") as file:
        file["events"] = frame.to_numpy() if _is_unnamed(frame) else frame.to_records(index=False)
    path.write_bytes(image.getbuffer())


def write_parquet(path: Path, frame: pd.DataFrame) -> None:
    with connect() as database:
        database.from_df(frame).write_parquet(str(path.absolute()))


def write_root(path: Path, frame: pd.DataFrame) -> None:
    import uproot

    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        tree = file.mktree("events", dict.fromkeys(frame.columns, np.float64))
        tree.extend({name: values.to_numpy() for name, values in frame.items()})
