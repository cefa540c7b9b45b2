"""Tables made of arrays, which NumPy, HDF5 and ROOT files come down to."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from uqgof.data.formats.table import Batch, Batches, Column, Label, Table, batch_size, listed, refuse_too_large
from uqgof.errors import InputError

Header = tuple[tuple[int, ...], np.dtype[Any]]  # an array's shape and type
Read = Callable[..., Any]  # from an address, the first row and the end to the values
Blocks = Callable[[Any], Sequence[int]]  # the rows at which a column's compressed blocks start, and its end


def is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf"


def array_column(name: str, dtype: np.dtype[Any], address: Label) -> Column:
    is_text = dtype.kind in "SU" or dtype.metadata in ({"vlen": str}, {"vlen": bytes})  # the latter are h5py's
    return Column(name, is_number(dtype), address, dtype.kind in "iu", text=is_text)


def choose_key(choices: Sequence[str], key: str | None) -> str:
    if not choices:
        raise InputError("it holds no table of events")
    if key is None and len(choices) > 1:
        raise InputError(f"it holds several tables; choose one with `key`: {listed(choices)}")
    if key is not None and key not in choices:
        raise InputError(f"no table {key!r}; `key` can be {listed(choices)}")
    return choices[0] if key is None else key


def table_of(columns: list[Column], read: Read, lengths: Callable[[Any], int], blocks: Blocks, width: int = 0) -> Table:
    """`lengths` gives a column's number of rows. `width` is how many columns are read along with any one."""

    def batches(needed: list[Column]) -> Batches:
        sizes = {column.name: lengths(column.address) for column in needed or columns}
        edges = [blocks(column.address) for column in needed]
        if len(set(sizes.values())) > 1:
            told = ", ".join(f"{name!r} has {size}" for name, size in sizes.items())
            raise InputError(f"the arrays differ in length ({told}); choose with `columns` or `key`")
        start, n_rows, coarsest = 0, max(sizes.values()), min(filter(len, edges), key=len, default=[])
        while start < n_rows:
            stop = start + batch_size(width or len(needed))
            if (block := bisect_right(coarsest, stop)) < len(coarsest):  # so that no block is unpacked many times
                stop = coarsest[block - 1] if coarsest[block - 1] > start else coarsest[block]
            yield batch(start, start := min(stop, n_rows))

    def batch(start: int, stop: int) -> Batch:
        return Batch(
            stop - start, lambda column, rows: np.ascontiguousarray(np.asarray(read(column.address, start, stop))[rows])
        )

    return Table(columns, batches, max((lengths(column.address) for column in columns), default=0))


def array_table(header: Header, read: Callable[..., Any], blocks: Callable[[], Sequence[int]] = list) -> Table:
    """The columns of one NumPy array or HDF5 dataset. `read` takes the first row, the end and any fields."""
    shape, dtype = header
    if dtype.names and len(shape) == 1:
        columns = [array_column(name, dtype[name], name) for name in dtype.names]
    elif len(shape) in (1, 2) and is_number(dtype):
        refuse_too_large(0, width := (*shape, 1)[1])
        columns = [array_column(str(i), dtype, i) for i in range(width)]
    else:
        raise InputError(f"expected real numbers of shape (events, columns), found {dtype} of {shape}")

    def batches(needed: list[Column]) -> Batches:
        rows = lru_cache(1)(read)  # they are contiguous on disk, so one pass beats one for each column
        fields = dict.fromkeys(each.address for each in needed or columns[:1]) if dtype.names else ()

        def column(address: Label, start: int, stop: int) -> Any:
            block = rows(start, stop, *fields)
            return block[address] if fields else block.reshape(stop - start, -1)[:, address]

        return table_of(columns, column, lambda _: shape[0], lambda _: blocks(), len(columns)).batches(needed)

    return Table(columns, batches, shape[0])


def table_among(
    headers: dict[str, Header], read: Read, key: str | None, has_groups: bool, blocks: Blocks = lambda _: []
) -> Table:
    """The table that `key` picks among named arrays. The 1-D arrays of a group are the columns of one table."""

    def length(name: str) -> int:
        return headers[name][0][0]

    whole: list[str] = []
    groups: dict[str, list[Column]] = {}
    for name, (shape, dtype) in headers.items():
        if len(shape) == 1 and not dtype.names:
            group, _, leaf = name.rpartition("/") if has_groups else ("", "", name)
            column = array_column(re.sub(r"^arr_(?=\d+$)", "", leaf), dtype, name)  # np.savez's stand-in names
            groups.setdefault(group or "/", []).append(column)
            if name == key:
                return table_of([column], read, length, blocks)
        elif shape:
            whole.append(name)
    choice = choose_key([*whole, *groups], key)
    if choice not in groups:
        return array_table(headers[choice], partial(read, choice), partial(blocks, choice))
    return table_of(groups[choice], read, length, blocks)
