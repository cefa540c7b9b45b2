"""Events in HDF5 files."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.formats.arrays import Header, is_number, table_among
from uqgof.data.formats.table import Table, is_unnamed
from uqgof.errors import InputError

_FILTERS = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32015: "Zstandard", 32026: "Blosc2"}
_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value")  # as netCDF's conventions define them


@contextmanager
def open_hdf5(path: Path, key: str | None = None) -> Iterator[Table]:
    import h5py

    with h5py.File(path, "r") as file:
        headers: dict[str, Header] = {}
        for name, node in _nodes(file, key, {file}):
            if node is None:  # a broken link, which fails if it is read
                headers[name] = (0,), np.dtype(float)
            elif isinstance(node, h5py.Group):
                if key is None or f"{key}/".startswith(f"{name}/"):
                    layout = "table" if "table" in node else "fixed"
                    raise InputError(
                        f"{name!r} is in the private {layout} layout of pandas' to_hdf; save it with to_parquet"
                    )
            elif node.shape:
                is_scaled = is_number(node.dtype) and any(each in node.attrs for each in _PACKING[:2])
                headers[name] = node.shape, np.dtype(float) if is_scaled else node.dtype
        yield table_among(headers, lambda name: _unpacked(name, _readable(file, name)), key, has_groups=True)


def _nodes(group: Any, key: str | None, seen: set[Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The datasets, pandas' groups and broken links (None) in a group. h5py's own walk passes over links."""
    import h5py

    for leaf in sorted(group):
        name, node = prefix + leaf, group.get(leaf)
        is_column = node is None or (isinstance(node, h5py.Dataset) and node.ndim == 1 and not node.dtype.names)
        if not is_column:
            # A second name of a table counts only if it is asked for.
            if isinstance(node, h5py.Datatype) or (node in seen and not f"{key}/".startswith(f"{name}/")):
                continue
            seen.add(node)
        if isinstance(node, h5py.Group) and "pandas_type" not in node.attrs:
            yield from _nodes(node, key, seen, f"{name}/")
        else:
            yield name, node


def _readable(file: Any, name: str) -> Any:
    """A dataset, unless a part of it is missing. HDF5 would fill the gaps in a virtual one without a word."""
    import h5py

    if (dataset := file.get(name)) is None:
        link = file.get(name, getlink=True)
        target = f"{link.filename}:{link.path}" if isinstance(link, h5py.ExternalLink) else link.path
        raise InputError(f"{name!r} is a link to {target}, which is missing")
    settings = dataset.id.get_create_plist()
    for code, _, _, called in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            known_as = _FILTERS.get(code) or called.decode().partition(";")[0] or "without a name"
            raise InputError(
                f"{name!r} needs the HDF5 filter {code} ({known_as}); "
                "save it with gzip, or install hdf5plugin and set HDF5_PLUGIN_PATH to its plugins folder"
            )
    if not dataset.is_virtual:
        return dataset
    sources = dataset.virtual_sources()
    for file_name, inner in {(each.file_name, each.dset_name) for each in sources}:
        if "%b" in file_name + inner:  # a pattern, for as many sources as there are
            continue
        missing = InputError(f"the virtual dataset {name!r} takes values from {file_name}:{inner}, which is missing")
        if (path := _source_file(Path(dataset.file.filename), file_name.replace("%%", "%"))) is None:
            raise missing
        with h5py.File(path, "r") as source:
            if not isinstance(source.get(inner), h5py.Dataset):
                raise missing
            _readable(source, inner)
    is_fixed = None not in dataset.maxshape
    if is_fixed and sum(each.vspace.get_select_npoints() for each in sources) < dataset.size:
        marks = [np.nan, *_invalid_marks(dataset)]
        if not any(np.array_equal(dataset.fillvalue, mark, equal_nan=True) for mark in marks):
            raise InputError(f"a part of the virtual dataset {name!r} has no source")
    return dataset


def _source_file(virtual: Path, name: str) -> Path | None:
    """The first of the places where HDF5 looks for a source."""
    if name == ".":
        return virtual
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(virtual.parent)).split(os.pathsep)
    folders = [*map(Path, filter(None, prefixes)), virtual.parent, Path(), virtual.resolve().parent]
    path = Path(name)
    places = [path, *(f / path.name for f in folders)] if path.is_absolute() else [f / path for f in folders]
    return next(filter(Path.is_file, places), None)


def _invalid_marks(dataset: Any) -> list[Any]:
    marks = [mark for each in _PACKING[2:] for mark in np.ravel(dataset.attrs.get(each, []))]
    return [*np.array(marks).astype(dataset.dtype if dataset.dtype.kind == "f" else float)]


def _unpacked(name: str, dataset: Any) -> Any:
    if not (packing := [each for each in _PACKING if each in dataset.attrs]):
        return dataset
    if dataset.dtype.names:
        raise InputError(f"{name!r} has the attribute {packing[0]}, which does not say to which column it applies")
    raw = dataset[()]
    is_invalid = np.isin(raw, _invalid_marks(dataset))
    if dataset.attrs.get("_Unsigned") in ("true", b"true"):
        raw = raw.view(raw.dtype.str.replace("i", "u"))
    scale, offset = (np.asarray(dataset.attrs.get(*each), float) for each in (("scale_factor", 1), ("add_offset", 0)))
    return np.where(is_invalid, np.nan, raw * scale + offset)


def write_hdf5(path: Path, frame: pd.DataFrame) -> None:
    import h5py

    image = io.BytesIO()  # HDF5 itself would crash the process on a full disk
    with h5py.File(image, "w") as file:
        file["events"] = frame.to_numpy() if is_unnamed(frame.columns) else frame.to_records(index=False)
    path.write_bytes(image.getbuffer())
