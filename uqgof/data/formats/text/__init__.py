"""Events in delimited text, as people and spreadsheets save it.

DuckDB parses the rows, but is told the layout. Its own sniffer takes leading events for title rows when the
rows below are wider, and knows neither aligned columns nor `# x y` headers.
"""

import csv
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd

from uqgof.data.formats.table import Table, is_unnamed
from uqgof.data.formats.text.cells import NUMBER, cells_of, head_of
from uqgof.data.formats.text.cells import as_cell as as_cell
from uqgof.data.formats.text.cells import check_encoding as check_encoding
from uqgof.data.formats.text.cells import words_in as words_in
from uqgof.data.formats.text.layout import find_layout
from uqgof.data.formats.text.rows import batches, event_lines


@contextmanager
def open_text(path: Path, encoding: str = "utf-8", asked: Collection[str] = ()) -> Iterator[Table]:
    """`asked` are the names that will be looked for. They tell a header like `2018,2019` from an event."""
    layout = find_layout(head_of(path, encoding), encoding, asked)
    yield Table(layout.columns, partial(batches, path, layout), path.stat().st_size // layout.line_length)


def lone_header(path: Path, encoding: str) -> list[str]:
    """The words of a file that has one line and no number, in lower case. Any other file has none."""
    lines = [line for line in head_of(path, encoding).values() if line.strip()]
    words = words_in(lines[0].casefold()) if len(lines) == 1 else []
    return [] if any(map(NUMBER.fullmatch, words)) else words


def cells_by_line(path: Path, encoding: str = "utf-8") -> dict[int, list[str]]:
    """Every row as text, for a small table whose words matter."""
    layout = find_layout(head_of(path, encoding), encoding, asked=())
    rows = (cells_of(line, layout.separator) for line in event_lines(path, layout))
    return {int(number): [" ".join(cell.split()) for cell in cells] for number, *cells in rows}


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        if not is_unnamed(frame.columns):
            csv.writer(stream, lineterminator="\n").writerow(map(as_cell, frame.columns))
        texts = {name: frame[name].map(as_cell) for name, dtype in frame.dtypes.items() if dtype.kind != "f"}
        pd.DataFrame(dict(frame.items()) | texts).to_csv(
            stream, header=False, index=False, na_rep="nan", lineterminator="\n"
        )
