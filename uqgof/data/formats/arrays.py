"""Tables made of arrays, which NumPy, HDF5 and ROOT files come down to."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.formats.table import Column, Label, Table, listed, refuse_too_large
from uqgof.errors import InputError

Header = tuple[tuple[int, ...], np.dtype[Any]]  # an array's shape and type


def is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf"


def array_column(name: str, dtype: np.dtype[Any], address: Label) -> Column:
    return Column(name, is_number(dtype), address, dtype.kind in "iu")


def choose_key(choices: Sequence[str], key: str | None) -> str:
    if not choices:
        raise InputError("it holds no table of events")
    if key is None and len(choices) > 1:
        raise InputError(f"it holds several tables; choose one with `key`: {listed(choices)}")
    if key is not None and key not in choices:
        raise InputError(f"no table {key!r}; `key` can be {listed(choices)}")
    return choices[0] if key is None else key


def table_of(columns: list[Column], fetch: Callable[[Any], Any], n_rows: int) -> Table:
    def load(addresses: list[Label]) -> pd.DataFrame:
        arrays = {address: np.asarray(fetch(address)).astype(np.float64) for address in addresses}
        if len({len(array) for array in arrays.values()}) > 1:
            lengths = ", ".join(f"{address!r} has {len(array)}" for address, array in arrays.items())
            raise InputError(f"the arrays differ in length ({lengths}); choose with `columns` or `key`")
        return pd.DataFrame(arrays, copy=False)

    return Table(columns, load, n_rows)


def array_table(header: Header, fetch: Callable[[], Any]) -> Table:
    """The columns of one NumPy array or HDF5 dataset."""
    shape, dtype = header
    if dtype.names and len(shape) == 1:
        columns, records = [array_column(name, dtype[name], name) for name in dtype.names], cache(fetch)
        return table_of(columns, lambda name: records()[name], shape[0])
    if len(shape) not in (1, 2) or not is_number(dtype):
        raise InputError(f"expected real numbers of shape (events, columns), found {dtype} of {shape}")
    n_rows, width = (*shape, 1)[:2]
    refuse_too_large(n_rows, width)

    def load(positions: list[Label]) -> pd.DataFrame:
        # Rows are contiguous on disk, so one pass over them beats one pass per column.
        matrix = np.asarray(fetch()).reshape(n_rows, width)
        return pd.DataFrame(matrix[:, np.array(positions)].astype(np.float64, copy=False), copy=False)

    return Table([array_column(str(i), dtype, i) for i in range(width)], load, n_rows)


def table_among(headers: dict[str, Header], fetch: Callable[[str], Any], key: str | None, has_groups: bool) -> Table:
    """The table that `key` picks among named arrays. The 1-D arrays of a group are the columns of one table."""
    whole: list[str] = []
    groups: dict[str, list[Column]] = {}
    for name, (shape, dtype) in headers.items():
        if len(shape) == 1 and not dtype.names:
            group, _, leaf = name.rpartition("/") if has_groups else ("", "", name)
            column = array_column(re.sub(r"^arr_(?=\d+$)", "", leaf), dtype, name)  # np.savez's stand-in names
            groups.setdefault(group or "/", []).append(column)
            if name == key:
                return table_of([column], fetch, shape[0])
        elif shape:
            whole.append(name)
    choice = choose_key([*whole, *groups], key)
    if choice not in groups:
        return array_table(headers[choice], lambda: fetch(choice))
    return table_of(groups[choice], fetch, max(headers[str(column.address)][0][0] for column in groups[choice]))
