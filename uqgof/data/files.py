"""Reading and writing files of events."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from uqgof.data.formats import binary, hdf5, parquet, root, text
from uqgof.data.formats.copies import find_copies
from uqgof.data.formats.row_numbers import refuse_row_numbers
from uqgof.data.formats.table import Label, Table, is_unnamed, listed, numbered, refuse_too_large
from uqgof.errors import InputError
from uqgof.storage.atomic import whole_file


class Format(NamedTuple):
    open: Callable[..., AbstractContextManager[Table]]
    write: Callable[[Path, pd.DataFrame], None] | None = None
    has_keys: bool = False  # a file can hold several tables, and `open` takes the key of one


_FORMATS = {
    ".npy": Format(binary.open_npy, binary.write_npy),
    ".npz": Format(binary.open_npz, binary.write_npz, has_keys=True),
    ".csv": Format(text.open_text, text.write_csv),
    ".parquet": Format(parquet.open_parquet, parquet.write_parquet),
    **dict.fromkeys([".h5", ".hdf5"], Format(hdf5.open_hdf5, hdf5.write_hdf5, has_keys=True)),
    ".root": Format(root.open_root, root.write_root, has_keys=True),
    **dict.fromkeys([".tsv", ".txt", ".dat", ".csv.gz", ".tsv.gz", ".txt.gz", ".dat.gz"], Format(text.open_text)),
}
_WRITERS = {suffix: each.write for suffix, each in _FORMATS.items() if each.write}
_CONTAINERS = [suffix for suffix, each in _FORMATS.items() if each.has_keys]
_ASIDE = re.compile(r"\.|readme|licen[cs]e", re.IGNORECASE)  # how the names of a folder's other files start
_WITH_KEY = re.compile(rf"(.*(?:{'|'.join(map(re.escape, _CONTAINERS))})):(.+)", re.IGNORECASE)
_UNREADABLE = "cannot be read; it may be truncated or in another format"

Opener = Callable[[Path], AbstractContextManager[Table]]


def read_events(
    path: str | os.PathLike[str],
    columns: Label | Iterable[Label] | None = None,
    *,
    key: str | int | None = None,
    drop_invalid: bool = False,
    label: Label | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a file of events into a frame of finite float64 columns.

    Args:
        path: A local NPY, NPZ, CSV, TSV, TXT, DAT, Parquet, HDF5 or ROOT file. Text may be gzipped.
            Or a folder, whose files are read as one table in the order of their names.
            ``file.root:tree`` names the key as well.
        columns: The columns to read, in this order; by default all but an index.
            Columns without names are labelled 0, 1, ...
        key: The tree, array, dataset or group to read from a file that holds several.
        drop_invalid: Drop rows with NaN, infinity or an empty cell, and count them in ``attrs["dropped_rows"]``.
        label: A column that names each event's class. It comes last in the frame, as text.
        encoding: The encoding of a text file, such as "utf-16" or "cp1252" (Windows-1252).

    Raises:
        InputError: If the file cannot be read as asked.
    """
    text.check_encoding(encoding)
    path, inner = _split_key(path, key)
    wanted = None if columns is None else [columns] if isinstance(columns, str | int | np.integer) else list(columns)
    asked = [name.strip() for name in [*(wanted or []), label] if isinstance(name, str)]
    opened = partial(_opened, key=inner, encoding=encoding, asked=asked)
    with blaming(path, _UNREADABLE):
        files = _files_in(folder) if (folder := path.expanduser()).is_dir() else [path]
    if len(files) > 1:
        _refuse_mismatch(path, files, opened, wanted, label)
    frames: list[pd.DataFrame] = []
    classes = []
    for file in files:
        with opened(file) as table:
            features = list(frames[0].columns) if frames else table.features(wanted, label)
            frames.append(table.select(features))
            if wanted is None:
                refuse_row_numbers(frames[-1], [column.whole for column in table.choose(features).values()])
            classes += [] if label is None else table.classes(label)
            if not drop_invalid:
                _refuse_invalid(frames[-1])
    if len(files) > 1:
        _refuse_copies(path, dict(zip(files, frames, strict=True)), opened)
    with blaming(path, _UNREADABLE):
        frame = pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]
        return _valid_rows(frame, label, classes)


def _split_key(path: str | os.PathLike[str], key: str | int | None = None) -> tuple[Path, str | None]:
    """The file and the key that `file.root:tree` stands for, unless a file has that very name."""
    path, given = Path(path), None if key is None else str(key).strip("/") or "/"
    with blaming(path, _UNREADABLE):
        if not (both := _WITH_KEY.fullmatch(str(path))) or path.expanduser().exists():
            return path, given
        if given not in (None, inner := both[2].strip("/") or "/"):
            raise InputError(f"the path names the table {inner!r}, but `key` is {given!r}; give one of them")
    return Path(both[1]), inner


@contextmanager
def _opened(path: Path, key: str | None, encoding: str, asked: list[str]) -> Iterator[Table]:
    with blaming(path, _UNREADABLE):
        path = path.expanduser()
        if not path.is_file():
            raise InputError("no such file")
        suffix = _suffix(path, _FORMATS)
        if path.stat().st_size == 0:
            raise InputError("the file is empty")
        if key is not None and suffix not in _CONTAINERS:
            raise InputError(f"a {suffix} file holds one table, so `key` does not apply")
        reader = _FORMATS[suffix].open
        options = [key] if suffix in _CONTAINERS else [encoding, asked] if reader is text.open_text else []
        with reader(path, *options) as table:
            yield table


def _files_in(folder: Path) -> list[Path]:
    names = sorted(each.name for each in folder.iterdir() if not each.is_dir())
    names = [name for name in names if name.lower().endswith(tuple(_FORMATS)) and not _ASIDE.match(name)]
    if not names:
        raise InputError(f"this folder holds no file whose name ends in one of {' '.join(_FORMATS)}")
    kinds = {_FORMATS[_suffix(Path(name), _FORMATS)].open: name for name in reversed(names)}
    if len(kinds) > 1:
        raise InputError(f"this folder holds several kinds of file, such as {listed(sorted(kinds.values()))}; keep one")
    return [folder / name for name in names]


def _refuse_mismatch(
    folder: Path, files: list[Path], opened: Opener, wanted: list[Label] | None, label: Label | None
) -> None:
    """Look at every file before any is loaded."""
    first: list[str] = []
    n_rows = 0
    for file in files:
        with opened(file) as table:
            chosen = table.choose(table.features(wanted, label))
            # Column 2 of five need not be column 2 of four.
            names = table.names if is_unnamed(table.names) else [*map(str, chosen)]
            if sorted(map(str.casefold, names)) != sorted(map(str.casefold, first := first or names)):
                raise InputError(f"its columns are {listed(names)}, but those of {files[0].name} are {listed(first)}")
            n_rows += table.n_rows
    with blaming(folder, _UNREADABLE):
        refuse_too_large(n_rows, len(chosen))


def _refuse_copies(folder: Path, frames: dict[Path, pd.DataFrame], opened: Opener) -> None:
    files = [file for file, frame in frames.items() if len(frame)]
    if len(files) < 2 or not (pairs := list(find_copies([frames[file] for file in files]))):
        return
    # The chosen columns may agree by nature, as a grid does, so the others are compared too if they can be read.
    files = [files[i] for i in sorted({i for pair in pairs for i in pair})]
    try:
        suspects = _shared_columns(files, opened)
    except InputError:
        suspects = [frames[file] for file in files]
    if pair := next(find_copies(suspects), None):
        first, second = (files[i].name for i in sorted(pair))
        raise InputError(f"{folder}: {first} and {second} hold the same events, or one a part of them; keep one file")


def _shared_columns(files: list[Path], opened: Opener) -> list[pd.DataFrame]:
    names, frames = [], []
    for file in files:
        with opened(file) as table:
            names.append({column.name.strip().casefold() for column in table.columns if column.numeric})
    for file in files:
        with opened(file) as table:
            frames.append(table.select(sorted(set.intersection(*names))))
    return frames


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
            with _FORMATS[suffix].open(draft) as table:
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
    except UnicodeError as error:
        advice = "name the right one, as in encoding=utf-16 or encoding=cp1252 (Windows)"
        raise InputError(f"{path}: its text is in another encoding (UTF-8 is the default); {advice}") from error
    except MemoryError as error:
        raise InputError(f"{path}: it does not fit into memory; use fewer events or columns") from error
    except Exception as error:  # format libraries fail on damaged files in too many ways to list
        if isinstance(error, OSError) and error.filename:  # no permission, or a full disk
            place = "" if Path(error.filename) == path.expanduser() else f" in {error.filename}"
            raise InputError(f"{path}: {error.strerror}{place}") from error
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"{path}: {failure} ({reason})") from error


def _refuse_invalid(frame: pd.DataFrame) -> None:
    finite = np.isfinite(frame.to_numpy())
    if not (valid := finite.all(axis=1)).all():
        row = int(valid.argmin())
        column = frame.columns.tolist()[finite[row].argmin()]
        line = f" (line {frame.index[row]})" if frame.index.name == "line" else ""
        advice = (
            f"`drop_invalid` would drop {(~valid).sum()} of {len(frame)} rows" if valid.any() else "no row is complete"
        )
        raise InputError(f"column {column!r} is NaN, infinite or empty in row {row + 1}{line}; {advice}")


def _valid_rows(frame: pd.DataFrame, label: Label | None, classes: list[str]) -> pd.DataFrame:
    if frame.empty:
        raise InputError("it holds no events")
    valid = np.isfinite(frame.to_numpy()).all(axis=1)
    if not valid.any():
        _refuse_invalid(frame)
    if label is not None:
        frame[label] = classes
    dropped = len(frame) - int(valid.sum())
    frame = (frame[valid] if dropped else frame).reset_index(drop=True)
    frame.attrs["dropped_rows"] = dropped
    if dropped:
        frame.attrs["dropped_at"] = np.flatnonzero(~valid).tobytes()  # as bytes, which pandas can copy and compare
    return frame
