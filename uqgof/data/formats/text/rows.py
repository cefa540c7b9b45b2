"""The events of a text file whose layout is known, a batch at a time."""

import glob
import gzip
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.formats.table import Batch, Batches, Column, Rows, connect
from uqgof.data.formats.text.cells import (
    ERROR,
    MISSING,
    TRUTH,
    cells_of,
    is_comment,
    is_value,
    numbered_lines,
    unmarked,
)
from uqgof.data.formats.text.layout import Layout
from uqgof.errors import InputError
from uqgof.numerics.arrays import Array
from uqgof.storage.atomic import writing

_BLOCK = 2**24  # bytes
_ODD_START = re.compile(rb"[^-+.\w]")
_SOURCE = """FROM read_csv($path, delim = $separator, columns = $columns, auto_detect = false,
             header = false, quote = '"', escape = '"', hive_partitioning = false)"""


def event_lines(path: Path, layout: Layout) -> Iterator[str]:
    """The rows of events, each with its line number as a first cell."""
    separator = layout.separator
    held_back: list[str] = []
    for number, line in islice(numbered_lines(path, layout.encoding), layout.first_line - 1, None):
        if line.strip(f'{separator}" \t\n'):
            if "#" not in line or not is_comment(line, separator, layout.width):
                yield from held_back
                held_back.clear()
                cells = " ".join(line.split()) if separator == " " else line.rstrip("\n")
                yield f"{number}{separator}{cells}\n"
            elif _could_be_event(line, layout):
                raise InputError(f"line {number} could be a comment or an event; start it with '# ' or with #N/A")
        elif line.strip(" \n") or layout.width == 1:
            # A row of empty cells is an event with missing values, unless it only pads the end of a sheet.
            held_back.append(f"{number}{separator * layout.width}\n")


def _could_be_event(comment: str, layout: Layout) -> bool:
    """Whether it is like `#Fehler,3`, with an unknown error in place of a number."""
    first, *rest = cells_of(comment, layout.separator)
    fits = layout.separator != " " and 1 + len(rest) == layout.width and any(map(is_value, rest))
    return fits and first[1:2].isalpha() and layout.columns[0].numeric


def batches(path: Path, layout: Layout, needed: list[Column]) -> Batches:
    """DuckDB reads each from a copy of its lines: as they are while they are plain, and from then on tidied."""
    with TemporaryDirectory() as folder, connect() as database:
        copy, first = Path(folder, "rows.csv"), layout.first_line
        for block in _plain_blocks(path, layout):
            if block is None:
                break
            with writing(Path(folder).parent):
                copy.write_bytes(block)
            try:
                batch = _batch(database, copy, layout, needed, first)
            except InputError:  # the tidied lines can tell which is at fault
                break
            yield batch
            first += batch.n_rows
        else:
            return
        lines = event_lines(path, replace(layout, first_line=first))
        while True:
            with writing(Path(folder).parent), copy.open("w", encoding="utf-8", newline="") as stream:
                stream.writelines(islice(lines, _BLOCK // layout.line_length + 1))
            if not copy.stat().st_size:
                return
            yield _batch(database, copy, layout, needed)


def _plain_blocks(path: Path, layout: Layout) -> Iterator[bytes | None]:
    """The lines below the header. None stands for a block that has quotes, comments, blank rows or odd characters."""
    if layout.separator == " " or layout.encoding != "utf-8":
        yield None
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        heading = b"".join(stream.readline(_BLOCK) for _ in range(layout.first_line - 1))
        if b"\r" in heading.replace(b"\r\n", b"") or any(each.count(b'"') % 2 for each in heading.splitlines()):
            yield None
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
            codes = np.frombuffer(block, np.uint8)
            starts = block[:1] + codes[1 + np.flatnonzero(codes[:-1] == ord("\n"))].tobytes()
            is_plain = block.isascii() and b'"' not in block and b"\r" not in block and not _ODD_START.search(starts)
            yield block if is_plain else None


def _batch(database: Any, copy: Path, layout: Layout, needed: list[Column], first_line: int | None = None) -> Batch:
    """Without `first_line`, each line of the copy starts with its number."""
    import duckdb

    types = ({} if first_line else {"line": "BIGINT"}) | {f"c{i}": "VARCHAR" for i in range(layout.width)}
    source = {"path": glob.escape(str(copy)), "separator": layout.separator, "columns": types}
    values = [
        f"coalesce(c{each.address}, '')" if each.text else _as_double(f"c{each.address}", layout.decimal_comma)
        for each in needed
    ]
    selected = ("0" if first_line else "line") + "".join(f", {value} AS v{i}" for i, value in enumerate(values))
    try:
        lines, *arrays = database.execute(f"SELECT {selected} {_SOURCE}", source).fetchnumpy().values()
    except duckdb.InvalidInputException as error:
        raise _ragged_row(str(error), layout.width) from error
    lines = first_line + np.arange(len(lines)) if first_line else lines
    by_column = dict(zip(needed, arrays, strict=True))

    def read(column: Column, rows: Rows) -> Array:
        chosen = by_column[column][rows]
        if column.text:
            places, texts = pd.factorize(chosen)
            return np.array(["" if ERROR.fullmatch(each) else unmarked(each) for each in texts], object)[places]
        if np.ma.is_masked(chosen):  # NULL stands for text, and NaN for a missing value
            line = lines[rows][chosen.mask.argmax()]
            offset = lines.searchsorted(line)
            (cell,) = database.execute(f"SELECT c{column.address} {_SOURCE} LIMIT 1 OFFSET {offset}", source).fetchone()
            raise InputError(
                f"column {column.name!r} has {cell!r} on line {line}, which is not a plain number "
                f"like -1234{',' if layout.decimal_comma else '.'}5"
            )
        return np.asarray(chosen)

    return Batch(len(lines), read, lines)


def _as_double(cell: str, decimal_comma: bool) -> str:
    """SQL for a cell's value: NaN if it is missing, NULL if it is text."""
    # DuckDB alone would read 1_2 as 12. Beside decimal commas, a point could only be a thousands mark.
    plain = f"replace({cell}, '_', '?')"
    if decimal_comma:
        plain = f"replace(replace({plain}, '.', '?'), ',', '.')"
    typeset_or_fortran = f"translate({plain}, '−dD', '-ee')"
    return f"""coalesce(try_cast({plain} AS DOUBLE), try_cast({typeset_or_fortran} AS DOUBLE),
               list_position({list(TRUTH)}, lower(trim({cell}))) - 1,
               CASE WHEN coalesce(trim({cell}), '') IN {MISSING} OR regexp_full_match(trim({cell}), '{ERROR.pattern}')
               THEN 'nan'::DOUBLE END)"""


def _ragged_row(message: str, width: int) -> InputError:
    line = re.search(r"Original Line: (\d+).(.{0,30})", message)
    where, start = (f"line {line[1]}", f" (it starts with {line[2].strip()!r})") if line else ("a line", "")
    return InputError(
        f"{where} does not split into {width} cells like the others{start}; check its separators and quotes"
    )
