"""What every file format is reduced to: columns that can be listed first and loaded on demand."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from uqgof.data.names import find_column
from uqgof.errors import MAX_COLUMNS, MAX_NUMBERS, InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Label = str | int

_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)*")
_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")  # what pandas calls an index that has no name


@dataclass(frozen=True)
class Column:
    name: str
    numeric: bool  # one real number per event
    address: Label  # what the table's `load` knows this column by
    whole: bool = False  # stored as integers
    on_request: bool = False  # read only if it is named, as an index is


@dataclass(frozen=True)
class Table:
    """An open table. A file without names calls its columns "0", "1", ..., as pandas does on saving."""

    stored: list[Column]
    load: Callable[[list[Label]], pd.DataFrame]
    n_rows: int  # as far as it is known before loading
    words: Callable[[Label], Iterable[str]] | None = None  # a column as text, where the format allows
    parts: dict[str, list[str]] = field(default_factory=dict)  # the columns that an array or a struct stands for

    @cached_property
    def columns(self) -> list[Column]:
        """The columns that are read by default: all but the index."""
        columns: list[Column] = []
        for column in self.stored:
            is_level = not columns and _UNNAMED.fullmatch(column.name) and (column.whole or not column.numeric)
            if not (column.on_request or is_level or _INDEX.fullmatch(column.name)):
                columns.append(column)
        return columns

    @property
    def names(self) -> list[str]:
        return [column.name.strip() for column in self.columns]

    def find(self, label: Label) -> Column:
        name, stored = str(label).strip(), [column.name.strip() for column in self.stored]
        if name.casefold() in map(str.casefold, stored):
            return self.stored[position(name, stored)]
        return self.columns[position(name, self.names)]

    def select(self, wanted: Iterable[Label] | None) -> pd.DataFrame:
        """Load the wanted columns, under the labels they were asked for by."""
        chosen = self.choose(wanted)
        refuse_too_large(self.n_rows, len(chosen))
        return self.load([column.address for column in chosen.values()]).set_axis(list(chosen), axis="columns")

    def classes(self, label: Label) -> list[str]:
        """A column that names each event's class, as text. A class written as 1.0 is called "1"."""
        column = self.find(label)
        if not (self.words or column.numeric):
            raise InputError(f"column {column.name!r} must number the classes; names are read from text and Parquet")
        cells = self.words(column.address) if self.words else self.load([column.address]).iloc[:, 0].map(str)
        names = [name.strip().removesuffix(".0") for name in cells]
        if missing := {"", "nan"}.intersection(names):
            raise InputError(f"column {column.name!r} names no class in row {min(map(names.index, missing)) + 1}")
        return names

    def features(self, wanted: list[Label] | None, label: Label | None) -> list[Label] | None:
        """The wanted columns other than the label."""
        if wanted is not None and (parts := {k: v for k, v in self.parts.items() if k in wanted}):
            names = self.names
            wanted = [each for name in wanted for each in ([name] if name in names else parts.get(str(name), [name]))]
        if label is None:
            return wanted
        own = self.find(label).address
        if wanted is None:
            return [column.name.strip() for column in self.columns if column.address != own]
        return [name for name in wanted if self.find(name).address != own]

    def choose(self, wanted: Iterable[Label] | None) -> dict[Label, Column]:
        names = self.names
        asked = names if wanted is None else [str(label).strip() for label in wanted]
        if not asked:
            raise InputError("there are no columns to read")
        counts = Counter(names)
        unique = {name: i for i, name in enumerate(names) if counts[name] == 1}
        columns = [self.columns[unique[name]] if name in unique else self.find(name) for name in asked]
        if len({column.address for column in columns}) < len(columns):
            raise InputError(f"the columns {listed(asked)} name one column twice")
        if unusable := [column.name for column in columns if not column.numeric]:
            raise InputError(
                f"text or jagged columns cannot be used: {listed(unusable)}; choose with `columns` "
                f"(numeric: {listed([column.name for column in self.columns if column.numeric])})"
            )
        unnamed = is_unnamed(names)
        labels: list[Label] = [int(name) if unnamed and name in unique else name for name in asked]
        return dict(zip(labels, columns, strict=True))


def refuse_too_large(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"it has {n_columns:,} columns, and at most {MAX_COLUMNS:,} are read; if events are columns, transpose it"
        )
    if n_rows * n_columns > MAX_NUMBERS:
        raise InputError(
            f"{n_rows:,} events of {n_columns:,} column(s) are more than the {MAX_NUMBERS:,} numbers that are read "
            "at once; use fewer events or columns"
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
    return database.execute("SET enable_progress_bar = false")
