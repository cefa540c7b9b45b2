"""Events in Parquet files."""

import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from uqgof.data.formats.table import Column, Label, Table, connect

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
            Column(name, bool(_SQL_NUMBER.fullmatch(kind)), position, bool(_SQL_INTEGER.fullmatch(kind)), name in index)
            for position, (name, kind) in enumerate(zip(names, types, strict=True), start=1)
        ]

        def load(positions: list[Label]) -> pd.DataFrame:
            values = ", ".join(f"#{position}::DOUBLE" for position in positions)
            return database.execute(f"SELECT {values} FROM {source}", literal).df()

        def words(position: Label) -> Any:
            return database.execute(f"SELECT coalesce(#{position}::VARCHAR, '') FROM {source}", literal).df().iloc[:, 0]

        ((n_rows,),) = database.execute("SELECT num_rows FROM parquet_file_metadata(?)", literal).fetchall()
        yield Table(columns, load, n_rows, words)


def write_parquet(path: Path, frame: pd.DataFrame) -> None:
    with connect() as database:
        database.from_df(frame).write_parquet(str(path.absolute()))
