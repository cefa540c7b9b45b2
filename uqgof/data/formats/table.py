"""What every file format is reduced to: columns that can be listed first, and then read in batches of rows."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uqgof.data.names import find_column
from uqgof.errors import MAX_COLUMNS, MAX_NUMBERS, InputError
from uqgof.numerics.arrays import Array

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Label = str | int
Rows = slice | NDArray[np.intp]

_BATCH_ROWS, _BATCH_CELLS = 2**20, 2**24

_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)*")
_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")  # what pandas calls an index that has no name


@dataclass(frozen=True)
class Column:
    name: str
    numeric: bool  # one real number per event
    address: Label  # what the table's reader knows this column by
    whole: bool = False  # stored as integers
    on_request: bool = False  # read only if it is named, as an index is
    text: bool = False  # one string per event


class Batch(NamedTuple):
    """Consecutive rows, which can be read until the next batch is asked for."""

    n_rows: int
    read: Callable[[Column, Rows], Array]  # in the type in which the values are stored
    lines: NDArray[np.int64] | None = None  # of a text file


Batches = Generator[Batch, None, None]


@dataclass(frozen=True)
class Table:
    """An open table. A file without names calls its columns "0", "1", ..., as pandas does on saving."""

    stored: list[Column]
    batches: Callable[[list[Column]], Batches]
    n_rows: int  # as far as it is known before loading
    members: dict[str, list[str]] = field(default_factory=dict)  # the columns that an array or a struct stands for

    @cached_property
    def columns(self) -> list[Column]:
        """The columns that are read by default: all but the index."""
        columns: list[Column] = []
        for column in self.stored:
            is_level = not columns and _UNNAMED.fullmatch(column.name) and (column.whole or not column.numeric)
            if not (column.on_request or is_level or _INDEX.fullmatch(column.name)):
                columns.append(column)
        return columns

    @cached_property
    def names(self) -> list[str]:
        return [column.name.strip() for column in self.columns]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        counts = Counter(column.name.strip() for column in self.stored)
        return {column.name.strip(): column for column in self.stored if counts[column.name.strip()] == 1}

    def find(self, label: Label) -> Column:
        if self._by_name.get(name := str(label).strip()):
            return self._by_name[name]
        stored = [column.name.strip() for column in self.stored]
        if name.casefold() in map(str.casefold, stored):
            return self.stored[position(name, stored)]
        return self.columns[position(name, self.names)]

    def select(self, wanted: Iterable[Label]) -> pd.DataFrame:
        """All rows of these columns of numbers, under the labels they were asked for by. It suits small tables."""
        chosen = self.choose(wanted)
        if texts := [each.name for each in chosen.values() if each.text]:
            raise InputError(f"columns of text cannot be used: {listed(texts)}")
        frames = [
            pd.DataFrame({name: batch.read(each, slice(None)) for name, each in chosen.items()}, batch.lines)
            for batch in self.batches([*chosen.values()])
        ]
        return pd.concat(frames or [pd.DataFrame(columns=[*chosen])]).astype(float)

    def expanded(self, wanted: list[Label]) -> list[Label]:
        """With each array or struct replaced by its members."""
        names = set(self.names)
        return [each for name in wanted for each in ([name] if name in names else self.members.get(str(name), [name]))]

    def choose(self, wanted: Iterable[Label]) -> dict[Label, Column]:
        asked = [str(label).strip() for label in wanted]
        if not asked:
            raise InputError("there are no columns to read")
        columns = [*map(self.find, asked)]
        if len({column.address for column in columns}) < len(columns):
            raise InputError(f"the columns {listed(asked)} name one column twice")
        if unusable := [column.name for column in columns if not (column.numeric or column.text)]:
            raise InputError(
                f"jagged columns, and others that are neither numbers nor text, cannot be used: {listed(unusable)}; "
                "choose with `columns` "
                f"(numeric: {listed([column.name for column in self.columns if column.numeric])})"
            )
        unnamed = set(self.names if is_unnamed(self.names) else ())
        labels: list[Label] = [int(name) if name in unnamed else name for name in asked]
        return dict(zip(labels, columns, strict=True))


def batch_size(n_columns: int) -> int:
    return max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(n_columns, 1)))


def refuse_too_large(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"it has {n_columns:,} columns, and at most {MAX_COLUMNS:,} are read; if events are columns, transpose it"
        )
    if n_rows * n_columns > MAX_NUMBERS:
        raise InputError(
            f"{n_rows:,} events of {n_columns:,} column(s) are more than the {MAX_NUMBERS:,} numbers that are read "
            "at once; use fewer events or columns, or cut them with `select`"
        )


def position(name: str, names: list[str]) -> int:
    """As `find_column`, with an error that says what is there if no single column fits."""
    if (place := find_column(name, names)) is not None and names.count(name) < 2:
        return place
    folded = [other.casefold() for other in names]
    if rivals := [other for other in names if other.casefold() == name.casefold()]:
        raise InputError(f"{name!r} fits several columns: {listed(rivals)}")
    if is_unnamed(names):
        raise InputError(f"no column {name!r}; the columns have no names and are numbered 0 to {len(names) - 1}")
    if nearest := difflib.get_close_matches(name.casefold(), folded):
        raise InputError(f"no column {name!r}; the nearest are {listed([names[folded.index(n)] for n in nearest])}")
    raise InputError(f"no column {name!r}; the columns are {listed(names)}")


def numbered(count: int) -> list[str]:
    return [str(i) for i in range(count)]


def is_unnamed(names: Collection[str]) -> bool:
    return list(names) == numbered(len(names))


def listed(names: Sequence[str], limit: int = 25) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return (", ".join(map(repr, names[:limit])) or "none") + more


def connect() -> "DuckDBPyConnection":
    """A private DuckDB that never fetches an extension and prints nothing."""
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    return database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
