"""Reading and writing files of events."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from uqgof.atomic import whole_file
from uqgof.data import binary, text
from uqgof.data.table import Label, Table, listed, numbered
from uqgof.errors import InputError

_CONTAINERS = {".npz": binary.open_npz, ".h5": binary.open_hdf5, ".hdf5": binary.open_hdf5, ".root": binary.open_root}
_READERS: dict[str, Callable[..., AbstractContextManager[Table]]] = {
    ".npy": binary.open_npy,
    ".parquet": binary.open_parquet,
    **_CONTAINERS,
    **{suffix + packed: text.open_text for packed in ("", ".gz") for suffix in (".csv", ".tsv", ".txt", ".dat")},
}
_WRITERS = {
    ".npy": binary.write_npy,
    ".npz": binary.write_npz,
    ".csv": text.write_csv,
    ".parquet": binary.write_parquet,
    ".h5": binary.write_hdf5,
    ".hdf5": binary.write_hdf5,
    ".root": binary.write_root,
}


def read_events(
    path: str | os.PathLike[str],
    columns: Label | Iterable[Label] | None = None,
    *,
    key: str | None = None,
    drop_invalid: bool = False,
) -> pd.DataFrame:
    """Read a file of events into a frame of finite float64 columns.

    Args:
        path: A local NPY, NPZ, CSV, TSV, TXT, DAT, Parquet, HDF5 or ROOT file. Text may be gzipped.
        columns: The columns to read, in this order; all by default. Columns without names are labelled 0, 1, ...
        key: The tree, array, dataset or group to read from a file that holds several.
        drop_invalid: Drop rows with NaN, infinity or an empty cell, and count them in ``attrs["dropped_rows"]``.

    Raises:
        InputError: If the file cannot be read as asked.
    """
    path = Path(path)
    with blaming(path, "cannot be read; it may be truncated or in another format"):
        path = path.expanduser()
        if not path.is_file():
            raise InputError("this is a folder, not a file" if path.is_dir() else "no such file")
        suffix = _suffix(path, _READERS)
        if path.stat().st_size == 0:
            raise InputError("the file is empty")
        if key is not None and suffix not in _CONTAINERS:
            raise InputError(f"a {suffix} file holds one table, so `key` does not apply")
        with _READERS[suffix](path, **({} if key is None else {"key": str(key).strip("/") or "/"})) as table:
            frame = table.select([columns] if isinstance(columns, str | int | np.integer) else columns)
        return _finite_rows(frame, drop_invalid)


def write_events(path: str | os.PathLike[str], frame: pd.DataFrame) -> None:
    """Write events so that `read_events` gives the same values and, except from NPY, the same names.

    The file appears whole or not at all. Columns with integer labels are saved without names.
    """
    check_writable(path)
    path = Path(path).expanduser()
    with blaming(path, "cannot be written"):
        suffix = _suffix(path, _WRITERS)
        if frame.empty:
            raise InputError("there are no events to write")
        unnamed = suffix == ".npy" or frame.columns.inferred_type == "integer"
        names = numbered(frame.shape[1]) if unnamed else [str(name).strip() for name in frame.columns]
        if len(set(names)) < len(names):
            raise InputError(f"the column names {listed(names)} are not distinct")
        with whole_file(path) as draft:
            _WRITERS[suffix](draft, frame.astype(np.float64).set_axis(names, axis="columns"))
            # Writers mangle some names without a word: DuckDB renames `M` beside `m`, and `x[2]` is an array to ROOT.
            with _READERS[suffix](draft) as table:
                if table.names != names or not all(column.numeric for column in table.columns):
                    raise InputError(f"a {suffix} file cannot keep the names {listed(names)}; use .h5 or rename them")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` now if `write_events` would refuse this path later. Nothing is created."""
    path = Path(path)
    with blaming(path, "cannot be written"):
        path = path.expanduser()
        _suffix(path, _WRITERS)
        if path.is_dir():
            raise InputError("this is a folder, not a file")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{folder} is not a folder that can be written to")


def _suffix(path: Path, known: Iterable[str]) -> str:
    for suffix in known:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"unknown file type; the name must end in one of {' '.join(known)}")


@contextmanager
def blaming(path: Path, failure: str) -> Iterator[None]:
    """Turn a failure into one line that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: its text is not UTF-8; save it as UTF-8") from error
    except Exception as error:  # format libraries fail on damaged files in too many ways to list
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"{path}: {failure} ({reason})") from error


def _finite_rows(frame: pd.DataFrame, drop_invalid: bool) -> pd.DataFrame:
    if frame.empty:
        raise InputError("it holds no events")
    finite = np.isfinite(frame.to_numpy())
    valid = finite.all(axis=1)
    dropped = len(frame) - int(valid.sum())
    if dropped and not (drop_invalid and valid.any()):
        row = int(valid.argmin())
        column = frame.columns.tolist()[finite[row].argmin()]
        line = f" (line {frame.index[row]})" if frame.index.name == "line" else ""
        advice = f"`drop_invalid` would drop {dropped} of {len(frame)} rows" if valid.any() else "no row is complete"
        raise InputError(f"column {column!r} is NaN, infinite or empty in row {row + 1}{line}; {advice}")
    frame = (frame[valid] if dropped else frame).reset_index(drop=True)
    frame.attrs["dropped_rows"] = dropped
    if dropped:
        frame.attrs["dropped_at"] = np.flatnonzero(~valid).tobytes()  # as bytes, which pandas can copy and compare
    return frame
