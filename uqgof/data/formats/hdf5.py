"""Events in HDF5 files."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from uqgof.data.formats.arrays import Header, is_number, table_among
from uqgof.data.formats.table import Table, is_unnamed
from uqgof.errors import InputError

_FILTERS = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32015: "Zstandard", 32026: "Blosc2"}
_DIMENSION = "This is a netCDF dimension but not a netCDF variable"  # in the NAME of a dataset without values


class _Packing(NamedTuple):
    """How stored numbers stand for values, as netCDF's conventions define it."""

    scale: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)
    invalid: frozenset[float] = frozenset()
    is_unsigned: bool = False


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
            elif node.shape and _DIMENSION not in str(node.attrs.get("NAME")):
                is_scaled = is_number(node.dtype) and ("scale_factor" in node.attrs or "add_offset" in node.attrs)
                headers[name] = node.shape, np.dtype(float) if is_scaled else node.dtype
        readable = cache(partial(_readable, file))

        def blocks(name: str) -> Sequence[int]:
            dataset, _ = readable(name)
            return range(0, len(dataset) + dataset.chunks[0], dataset.chunks[0]) if dataset.chunks else []

        def read(name: str, start: int, stop: int, *fields: str) -> Any:
            dataset, packing = readable(name)
            return _unpacked(name, (dataset.fields([*fields]) if fields else dataset)[start:stop], packing)

        yield table_among(headers, read, key, has_groups=True, blocks=blocks)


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


def _readable(file: Any, name: str) -> tuple[Any, _Packing]:
    """A dataset and its packing, unless a part of it is missing."""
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
    return dataset, _virtual_packing(name, dataset) if dataset.is_virtual else _packing(dataset)


def _virtual_packing(name: str, dataset: Any) -> _Packing:
    """Check the sources of a virtual dataset. HDF5 ignores their attributes, and fills gaps without a word."""
    import h5py

    packings, n_mapped = set(), 0
    for space, file_name, inner, source_space in dataset.virtual_sources():
        is_pattern = "%b" in file_name + inner  # for as many sources as there are, of which the first is looked at
        file_name, inner = (each.replace("%b", "0").replace("%%", "%") for each in (file_name, inner))
        missing = InputError(f"the virtual dataset {name!r} takes values from {file_name}:{inner}, which is missing")
        if (path := source_file(Path(dataset.file.filename), file_name)) is None:
            raise missing
        with h5py.File(path, "r") as file:
            if not isinstance(file.get(inner), h5py.Dataset):
                raise missing
            source, packing = _readable(file, inner)
            packings.add(packing)
            n_stored = dataset.size if is_pattern else _n_selected(source_space, source.shape)
            n_mapped += min(_n_selected(space, dataset.shape), n_stored)
    if (own := _packing(dataset)) != _Packing():
        packings = packings - {_Packing()} | {own}
    if len(packings) > 1:
        raise InputError(
            f"the virtual dataset {name!r} and its sources differ in scale_factor, add_offset or _FillValue; "
            "read the sources themselves"
        )
    packing = next(iter(packings), own)
    fill = dataset.fillvalue
    if n_mapped < dataset.size and (dataset.dtype.names or not (np.isnan(fill) or float(fill) in packing.invalid)):
        raise InputError(f"a part of the virtual dataset {name!r} has no source")
    return packing


def _n_selected(space: Any, shape: tuple[int, ...]) -> int:
    """The cells of a selection that lie within a shape. HDF5 cannot count those of an unlimited one."""
    import h5py

    if space.get_select_type() == h5py.h5s.SEL_ALL:
        return math.prod(shape)
    if not space.is_regular_hyperslab():
        return space.get_select_npoints()
    n = 1
    for size, start, stride, count, block in zip(shape, *space.get_regular_hyperslab(), strict=True):
        n_blocks, rest = divmod(max(size - start, 0), max(stride, block))
        n *= min(count * block, n_blocks * block + min(rest, block))
    return n


def source_file(virtual: Path, name: str) -> Path | None:
    """The first of the places where HDF5 looks for a source."""
    if name == ".":
        return virtual
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(virtual.parent)).split(os.pathsep)
    folders = [*map(Path, filter(None, prefixes)), virtual.parent, Path(), virtual.resolve().parent]
    path = Path(name)
    places = [path, *(f / path.name for f in folders)] if path.is_absolute() else [f / path for f in folders]
    return next(filter(Path.is_file, places), None)


def _packing(dataset: Any) -> _Packing:
    attrs = dataset.attrs
    marks = np.array([mark for each in ("_FillValue", "missing_value") for mark in _numbers(attrs.get(each, []))])
    return _Packing(
        tuple(np.ravel(attrs.get("scale_factor", 1)).astype(float)),
        tuple(np.ravel(attrs.get("add_offset", 0)).astype(float)),
        frozenset(marks.astype(dataset.dtype if dataset.dtype.kind == "f" else float).tolist()),
        attrs.get("_Unsigned") in ("true", b"true"),
    )


def _numbers(attribute: Any) -> Any:
    """Without what is empty, or a word like "none"."""
    values = np.ravel(attribute)
    values = pd.to_numeric(values.astype(object), errors="coerce") if values.dtype.kind in "SUO" else values
    return values[~np.isnan(values)]


def _unpacked(name: str, raw: Any, packing: _Packing) -> Any:
    if packing == _Packing():
        return raw
    if raw.dtype.names:
        raise InputError(f"{name!r} has an attribute like scale_factor or _FillValue, which names none of its columns")
    is_invalid = np.isin(raw, list(packing.invalid))
    if packing.is_unsigned:
        raw = raw.view(raw.dtype.str.replace("i", "u"))
    return np.where(is_invalid, np.nan, raw * np.array(packing.scale) + packing.offset)


def write_hdf5(path: Path, frame: pd.DataFrame) -> None:
    import h5py

    image = io.BytesIO()  # HDF5 itself would crash the process on a full disk
    with h5py.File(image, "w") as file:
        texts = {name: h5py.string_dtype() for name, dtype in frame.dtypes.items() if dtype.kind != "f"}
        is_plain = is_unnamed(frame.columns)
        file["events"] = frame.to_numpy() if is_plain else frame.to_records(index=False, column_dtypes=texts)
    path.write_bytes(image.getbuffer())
