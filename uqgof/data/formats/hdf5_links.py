"""The files from which an HDF5 file takes its values."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import h5py

from uqgof.data.formats.hdf5 import source_file


def linked_files(path: Path) -> Iterator[Path]:
    """Those behind external links and virtual datasets, at any depth. A file of another format has none."""
    with suppress(OSError), h5py.File(path, "r") as file:  # it is for the reader to refuse a damaged one
        yield from _behind(file, ())


def _behind(node: Any, above: tuple[Any, ...]) -> Iterator[Path]:
    if node is None or node in above:  # a broken link, or one that leads in a circle
        return
    yield (here := Path(node.file.filename))
    if isinstance(node, h5py.Group):
        for name in node:
            yield from _behind(node.get(name), (*above, node))
    elif isinstance(node, h5py.Dataset) and node.is_virtual:
        for file_name, inner in {(each.file_name, each.dset_name) for each in node.virtual_sources()}:
            for path in _sources(here, file_name):
                with suppress(OSError), h5py.File(path, "r") as source:
                    yield from _behind(source if "%" in inner else source.get(inner), (*above, node))


def _sources(virtual: Path, name: str) -> Iterator[Path]:
    """`%b` in a name stands for 0, 1, ..., as far as there are such files."""
    for block in count():
        numbered = "%".join(part.replace("%b", str(block)) for part in name.split("%%"))
        if (path := source_file(virtual, numbered)) is None:
            return
        yield path
        if "%b" not in name.replace("%%", ""):
            return
