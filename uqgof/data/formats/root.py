"""Events in ROOT files: the TTree and the RNTuple."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.formats.arrays import array_column, choose_key, table_of
from uqgof.data.formats.table import Table
from uqgof.errors import MAX_COLUMNS

_TABLES = {"TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple"}
_CPP_INTEGER = re.compile(r"(std::)?u?int\d+_t|ROOT::RNTupleCardinality<.*>")

Steps = tuple[str | int, ...]  # the members and elements that lead from a branch to one of its numbers


@contextmanager
def open_root(path: Path, key: str | None = None) -> Iterator[Table]:
    import uproot

    # Given a name, uproot would take a colon in it for a URL or an object path.
    with path.open("rb") as stream, uproot.open(stream, array_cache=None) as file:
        kinds = file.classnames(cycle=";" in (key or ""))
        tree = file[choose_key([name for name, kind in kinds.items() if kind in _TABLES], key)]
        is_ttree = isinstance(tree, uproot.TTree)
        branches = list(_branches(tree) if is_ttree else ((f.name, f.name, f, _field_type(f)) for f in tree.fields))
        counts = Counter(name for name, *_ in branches)
        cells = [(i, steps, leaf) for i, (*_, dtype) in enumerate(branches) for steps, leaf in _numbers(dtype)]
        columns, aliases, parts = [], [], dict[str, list[str]]()
        for address, (i, steps, dtype) in enumerate(cells):
            short, full, *_ = branches[i]
            ending = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
            columns.append(column := array_column((short if counts[short] == 1 else full) + ending, dtype, address))
            if column.name != (long := full + ending):
                aliases.append(replace(column, name=long, on_request=True))
            for end in re.finditer(r"[.[]", long):
                parts.setdefault(long[: end.start()], []).append(column.name)

        @lru_cache(1)
        def array(i: int, start: int, stop: int, library: str) -> Any:
            # Branches are read as objects: `tree.arrays(names)` would evaluate the names as expressions.
            return branches[i][2].array(entry_start=start, entry_stop=stop, library=library)

        def read(address: int, start: int, stop: int) -> Any:
            i, steps, _ = cells[address]
            values = array(i, start, stop, "np" if is_ttree and not steps else "ak")
            for step in steps:
                values = values[:, step] if isinstance(step, int) else values[step]
            return values

        def blocks(address: int) -> list[int]:
            if is_ttree:
                return [*map(int, branches[cells[address][0]][2].entry_offsets)]
            return [*(cluster.num_first_entry for cluster in tree.cluster_summaries), tree.num_entries]

        yield replace(table_of(columns + aliases, read, lambda _: tree.num_entries, blocks), members=parts)


def _branches(parent: Any, prefix: str = "") -> Iterator[tuple[str, str, Any, np.dtype[Any]]]:
    """The branches that hold values, each with its own name, its name within its struct, and its type."""
    from uproot import AsStridedObjects, AsStrings

    for branch in parent.branches:
        full = branch.name if branch.name.startswith(prefix) else prefix + branch.name
        if branch.branches:
            yield from _branches(branch, f"{full.rstrip('.')}.")
            continue
        kind = branch.interpretation
        dtype = kind.to_dtype if isinstance(kind, AsStridedObjects) else kind.numpy_dtype  # an unsplit struct
        dtype = np.dtype("U1") if isinstance(kind, AsStrings) else dtype
        sizes = r"(\[\d+\])+$" if dtype.shape else "$"  # a struct's array is called `p[3]`
        yield re.sub(sizes, "", branch.name), re.sub(sizes, "", full), branch, dtype


def _field_type(field: Any) -> np.dtype[Any]:
    """An RNTuple's field as a NumPy type. Whatever varies in length is an object."""
    from uproot.const import RNTupleFieldRole

    if field.record.struct_role == RNTupleFieldRole.RECORD:
        return np.dtype([(member.name, _field_type(member)) for member in field.fields])
    if size := field.record.repetition:
        inner = [each for each in field.ntuple.all_fields if each.parent is field]
        return np.dtype((_field_type(inner[0]), size) if inner else object)
    if field.typename == "std::string":
        return np.dtype("U1")
    is_real = field.typename in ("bool", "float", "double")
    return np.dtype(float if is_real else int if _CPP_INTEGER.fullmatch(field.typename) else object)


def _numbers(dtype: np.dtype[Any], steps: Steps = ()) -> Iterator[tuple[Steps, np.dtype[Any]]]:
    if dtype.subdtype and np.prod(dtype.shape) <= MAX_COLUMNS:
        for element in np.ndindex(dtype.shape):
            yield from _numbers(dtype.subdtype[0], (*steps, *element))
    elif dtype.names:
        for name in dtype.names:
            if "@" not in name:  # uproot's own bookkeeping
                yield from _numbers(dtype[name], (*steps, *name.split("/")))
    else:
        yield steps, dtype


def write_root(path: Path, frame: pd.DataFrame) -> None:
    import uproot

    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        tree = file.mktree(
            "events", {name: np.float64 if dtype.kind == "f" else "string" for name, dtype in frame.dtypes.items()}
        )
        tree.extend(
            {name: each.to_numpy() if each.dtype.kind == "f" else each.tolist() for name, each in frame.items()}
        )
