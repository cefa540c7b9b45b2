"""The files of a HEPData record. An archive is read into memory, so nothing in it is ever written to disk."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Self

from uqgof.errors import InputError

SUBMISSION = "submission.yaml"
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_BYTES = 50 * 10**6  # of one table
MAX_UNPACKED = 500 * 10**6
MAX_FILES = 20_000
MAX_HEADER = 10**5

Member = tuple[str, int, Callable[[], IO[bytes] | None] | None]  # its name, its size, and how to open a plain file


def record_reader(path: Path) -> Callable[[str], bytes]:
    """A function that gives the content of `submission.yaml`, or of any file beside it."""
    if not path.name.lower().endswith(ARCHIVES) or path.is_dir():
        folder = path if path.is_dir() else path.parent
        inner = [folder] if (folder / SUBMISSION).exists() else [each.parent for each in folder.glob(f"*/{SUBMISSION}")]
        if len(inner) != 1:
            raise InputError(f"this is a folder with {len(inner)} {SUBMISSION}; list its files, or name one record")
        return partial(_from_folder, inner[0])
    files = _unpacked(path)
    roots = [name.parent for name in files if name.name == SUBMISSION]
    if len(roots) != 1:
        raise InputError(f"a HEPData record has one {SUBMISSION}, and this archive has {len(roots)}")
    return lambda name: files.get(roots[0] / _plain(name)) or _missing(name)


def _plain(name: str) -> str:
    if "/" in name or "\\" in name:
        raise InputError(f"the data_file {name!r} must lie beside {SUBMISSION}")
    return name


def _missing(name: str) -> bytes:
    raise InputError(f"the record's file {name!r} is missing, empty, a link or not YAML")


def _from_folder(folder: Path, name: str) -> bytes:
    file = folder / _plain(name)
    if not file.is_file():
        return _missing(name)
    _refuse_large(name, file.stat().st_size)
    return file.read_bytes()


def _refuse_large(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name!r} is larger than the {MAX_BYTES // 10**6} MB that a table may have")


def _unpacked(path: Path) -> dict[PurePosixPath, bytes]:
    """The YAML files. Each size is checked before that member is unpacked, and no more than that is read."""
    files, total = {}, 0
    for count, (name, size, opener) in enumerate(_members(path), 1):
        if (total := total + size) > MAX_UNPACKED or count > MAX_FILES:
            raise InputError(f"a record unpacks to at most {MAX_UNPACKED // 10**6} MB in {MAX_FILES:,} files")
        if opener and name.lower().endswith((".yaml", ".yml")):
            _refuse_large(name, size)
            if stream := opener():
                with stream:
                    files[PurePosixPath(name)] = stream.read(size)
    return files


class _TarHeader(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        """tarfile reads an extended header whole, before it gives the member."""
        header = super().frombuf(buf, encoding, errors)
        if not header.isfile() and header.size > MAX_HEADER:
            raise InputError("the archive is damaged: one of its headers is too long")
        return header


def _members(path: Path) -> Iterator[Member]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without bound
                    raise InputError("its compression is not the usual one of zip; unpack it, and give the folder")
                yield info.filename, info.file_size, partial(zipped.open, info)
    else:
        with tarfile.open(path, tarinfo=_TarHeader) as tarred:
            for member in tarred:
                yield member.name, member.size, partial(tarred.extractfile, member) if member.isfile() else None
