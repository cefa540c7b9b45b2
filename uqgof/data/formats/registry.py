"""The formats by their suffixes, and opening a file of any of them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from uqgof.data.formats import binary, hdf5, parquet, root, text
from uqgof.data.formats.table import Table
from uqgof.errors import InputError


class Format(NamedTuple):
    open: Callable[..., AbstractContextManager[Table]]
    write: Callable[[Path, pd.DataFrame], None] | None = None
    has_keys: bool = False  # a file can hold several tables, and `open` takes the key of one


FORMATS = {
    ".npy": Format(binary.open_npy, binary.write_npy),
    ".npz": Format(binary.open_npz, binary.write_npz, has_keys=True),
    ".csv": Format(text.open_text, text.write_csv),
    ".parquet": Format(parquet.open_parquet, parquet.write_parquet),
    **dict.fromkeys([".h5", ".hdf5"], Format(hdf5.open_hdf5, hdf5.write_hdf5, has_keys=True)),
    ".root": Format(root.open_root, root.write_root, has_keys=True),
    **dict.fromkeys([".tsv", ".txt", ".dat", ".csv.gz", ".tsv.gz", ".txt.gz", ".dat.gz"], Format(text.open_text)),
}
WRITERS = {suffix: each.write for suffix, each in FORMATS.items() if each.write}
CONTAINERS = [suffix for suffix, each in FORMATS.items() if each.has_keys]
UNREADABLE = "cannot be read; it may be truncated or in another format"


@contextmanager
def opened(path: Path, key: str | None, encoding: str, asked: list[str]) -> Iterator[Table]:
    with blaming(path, UNREADABLE):
        path = path.expanduser()
        if not path.is_file():
            raise InputError("no such file")
        suffix = suffix_of(path, FORMATS)
        if path.stat().st_size == 0:
            raise InputError("the file is empty")
        if key is not None and suffix not in CONTAINERS:
            raise InputError(f"a {suffix} file holds one table, so `key` does not apply")
        reader = FORMATS[suffix].open
        options = [key] if suffix in CONTAINERS else [encoding, asked] if reader is text.open_text else []
        with reader(path, *options) as table:
            yield table


def suffix_of(path: Path, known: Iterable[str]) -> str:
    for suffix in known:
        if path.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"unknown file type; the name must end in one of {' '.join(known)}")


@contextmanager
def blaming(path: Path | str, failure: str) -> Iterator[None]:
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
            place = "" if Path(error.filename) == Path(path).expanduser() else f" in {error.filename}"
            raise InputError(f"{path}: {error.strerror}{place}") from error
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"{path}: {failure} ({reason})") from error
