"""From paths, folders, patterns and lists of them to the files that they stand for."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from uqgof.data.formats.registry import CONTAINERS, FORMATS, UNREADABLE, blaming, suffix_of
from uqgof.data.formats.table import listed
from uqgof.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

MOST_FILES = 20_000
_ASIDE = re.compile(r"\.|readme|licen[cs]e", re.IGNORECASE)  # how the names of a folder's other files start
_WITH_KEY = re.compile(rf"(.*(?:{'|'.join(map(re.escape, CONTAINERS))})):(.+)", re.IGNORECASE)


class EventFile(NamedTuple):
    path: Path
    key: str | None

    def __str__(self) -> str:
        return str(self.path) if self.key is None else f"{self.path}:{self.key}"


def event_files(paths: PathLike | Iterable[PathLike], key: str | int | None) -> list[EventFile]:
    """In the order given. The files of a folder or a pattern are sorted by name."""
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not given or not all(isinstance(each, str | os.PathLike) for each in given):
        raise InputError("give the path of a file or a folder, a pattern such as 'sim/*.root', or a list of those")
    files: dict[object, EventFile] = {}
    for path, inner in (_split_key(Path(each), key) for each in given):
        with blaming(path, UNREADABLE):
            for file in _files_at(path):
                status = file.expanduser().stat()
                if (identity := (status.st_dev, status.st_ino or file.resolve(), inner)) in files:
                    raise InputError(f"{files[identity]} is given twice, the second time as {file}; give it once")
                if len(files) == MOST_FILES:
                    raise InputError(f"at most {MOST_FILES:,} files are read as one table; merge some")
                files[identity] = EventFile(file, inner)
    return [*files.values()]


def _split_key(path: Path, key: str | int | None) -> tuple[Path, str | None]:
    """The file and the key that `file.root:tree` stands for, unless a file has that very name."""
    given = None if key is None else str(key).strip("/") or "/"
    with blaming(path, UNREADABLE):
        if not (both := _WITH_KEY.fullmatch(str(path))) or path.expanduser().exists():
            return path, given
        if given not in (None, inner := both[2].strip("/") or "/"):
            raise InputError(f"the path names the table {inner!r}, but `key` is {given!r}; give one of them")
    return Path(both[1]), inner


def _files_at(path: Path) -> list[Path]:
    if (literal := path.expanduser()).exists():
        return _files_in(literal) if literal.is_dir() else [path]
    if glob.escape(str(path)) == str(path):
        raise InputError("no such file")
    matches = [Path(each) for each in sorted(glob.glob(str(literal), recursive=True))]  # noqa: PTH207
    if files := [each for each in matches if _holds_events(each)]:
        return files
    if not (folders := [each for each in matches if each.is_dir()]):
        raise InputError("no such file, and as a pattern it matches no file of events")
    return [file for folder in folders for file in _files_in(folder)]


def _holds_events(path: Path) -> bool:
    return not path.is_dir() and path.name.lower().endswith(tuple(FORMATS)) and not _ASIDE.match(path.name)


def _files_in(folder: Path) -> list[Path]:
    if not (files := sorted(filter(_holds_events, folder.iterdir()))):
        raise InputError(f"this folder holds no file whose name ends in one of {' '.join(FORMATS)}")
    kinds = {FORMATS[suffix_of(file, FORMATS)].open: file.name for file in reversed(files)}
    if len(kinds) > 1:
        raise InputError(f"this folder holds several kinds of file, such as {listed(sorted(kinds.values()))}; keep one")
    return files
