"""Events in Parquet files."""

import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd

from uqgof.data.formats.table import Batch, Batches, Column, Rows, Table, batch_size, connect
from uqgof.numerics.arrays import Array

_VECTOR = 2048  # rows, DuckDB's unit
_SQL_INTEGER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER")
_SQL_NUMBER = re.compile(rf"{_SQL_INTEGER.pattern}|BOOLEAN|FLOAT|DOUBLE|DECIMAL\(.*\)")


@contextmanager
def open_parquet(path: Path) -> Iterator[Table]:
    literal = [glob.escape(str(path.absolute()))]
    source = "read_parquet(?, hive_partitioning = false)"  # else a folder called `a=1` adds a column
    with connect() as database:
        # DESCRIBE renames `M` when there is also an `m`, so names come from the file's own schema tree.
        nodes = database.execute("SELECT name, num_children FROM parquet_schema(?)", literal).fetchall()
        names, nested = [], 0
        for name, children in nodes[1:]:
            if not nested:
                names.append(name)
            nested = max(nested - 1, 0) + (children or 0)
        types = [row[1] for row in database.execute(f"DESCRIBE FROM {source}", literal).fetchall()]
        notes = database.execute("SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'", literal).fetchall()
        index = [level for (note,) in notes for level in json.loads(note).get("index_columns", [])]
        columns = [
            _column(name, kind, position, name in index)
            for position, (name, kind) in enumerate(zip(names, types, strict=True), start=1)
        ]

        def batches(needed: list[Column]) -> Batches:
            values = ", ".join(_value(each, types[int(each.address) - 1]) for each in needed) or "0"
            result = database.execute(f"SELECT {values} FROM {source}", literal)
            while len(frame := result.fetch_df_chunk(max(1, batch_size(len(needed)) // _VECTOR))):
                arrays = {each: frame.iloc[:, place].to_numpy() for place, each in enumerate(needed)}
                yield Batch(len(frame), partial(_rows_of, arrays))

        ((n_rows,),) = database.execute("SELECT num_rows FROM parquet_file_metadata(?)", literal).fetchall()
        yield Table(columns, batches, n_rows)


def _column(name: str, kind: str, position: int, is_index: bool) -> Column:
    is_number, is_whole = (bool(each.fullmatch(kind)) for each in (_SQL_NUMBER, _SQL_INTEGER))
    return Column(name, is_number, position, is_whole, is_index, text=kind == "VARCHAR")


def _value(column: Column, kind: str) -> str:
    """In a type that NumPy has, and in which an empty cell can become NaN."""
    if column.text:
        return f"#{column.address}::VARCHAR"
    return f"#{column.address}" + ("" if kind == "FLOAT" or (column.whole and "HUGE" not in kind) else "::DOUBLE")


def _rows_of(arrays: dict[Column, Array], column: Column, rows: Rows) -> Array:
    return arrays[column][rows]


def write_parquet(path: Path, frame: pd.DataFrame) -> None:
    with connect() as database:
        database.from_df(frame).write_parquet(str(path.absolute()))
