"""Events in delimited text, as people and spreadsheets save it.

DuckDB parses the rows, but is told the layout. Its own sniffer takes leading events for title rows when the
rows below are wider, and knows neither aligned columns nor `# x y` headers.
"""

import csv
import glob
import gzip
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory

import pandas as pd

from uqgof.atomic import writing
from uqgof.data.table import Column, Label, Table, connect, numbered, refuse_too_large
from uqgof.errors import MAX_NUMBERS, InputError

_HEAD = 1000  # lines that the layout is worked out from
_LONGEST_LINE = 10**6  # characters
_MOST_BREAKS = 20  # within one row
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
_NUMBER = re.compile(r"[-+−]?((\d+,\d+|\d+\.?\d*|\.\d+)([ed][-+−]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*$')
_TITLE = re.compile(r"sep=.?|.*:")  # Excel's hint, or the first cell of `Source:,CERN`
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")  # 1,234: a thousand, or just over one?


@dataclass(frozen=True)
class _Layout:
    encoding: str
    separator: str  # " " stands for any run of white space
    width: int
    first_line: int
    columns: list[Column]
    decimal_comma: bool
    line_length: int  # in the mean


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[Table]:
    layout = _layout_of(path, encoding)
    n_rows = path.stat().st_size // layout.line_length
    yield Table(layout.columns, partial(_load, path, layout), n_rows, partial(_words, path, layout))


def _words(path: Path, layout: _Layout, position: Label) -> list[str]:
    return [_cells(line, layout.separator)[int(position) + 1] for line in _event_lines(path, layout)]


def cells_by_line(path: Path, encoding: str = "utf-8") -> dict[int, list[str]]:
    """Every row as text, for a small table whose words matter."""
    layout = _layout_of(path, encoding)
    rows = (_cells(line, layout.separator) for line in _event_lines(path, layout))
    return {int(number): [" ".join(cell.split()) for cell in cells] for number, *cells in rows}


def _layout_of(path: Path, encoding: str) -> _Layout:
    with closing(_lines(path, encoding)) as lines:
        head, length = {}, 0
        for number, line in islice(lines, _HEAD):
            head[number], length = line, length + len(line)
            if length > 2 * _LONGEST_LINE:  # a wide table shows its layout in fewer lines
                break
        return _layout(head, encoding)


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        if list(frame.columns) != numbered(frame.shape[1]):
            csv.writer(stream, lineterminator="\n").writerow(map(as_cell, frame.columns))
        frame.to_csv(stream, header=False, index=False, na_rep="nan", lineterminator="\n")


def as_cell(text: str) -> str:
    """Text that stays text in a spreadsheet."""
    return f"'{text}" if _needs_apostrophe(text) else text


def _needs_apostrophe(name: str) -> bool:
    """Whether a header cell would pass for a formula, a comment or a value, unless marked as text."""
    bare = name.lstrip("'")
    return bare.startswith(("=", "+", "-", "@", "#")) or _is_value(bare)


def _is_value(cell: str) -> bool:
    return bool(cell) and (cell in _MISSING or bool(_NUMBER.fullmatch(cell)))


def _lines(path: Path, encoding: str) -> Generator[tuple[int, str], None, None]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as stream:
        read = partial(stream.readline, _LONGEST_LINE)
        if "\0" in (first := read().removeprefix("\ufeff")):  # UTF-16 without its mark is valid UTF-8
            raise UnicodeError
        lines = enumerate(chain([first], iter(read, "")), start=1)
        for number, line in lines:
            if '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line) and not _is_comment(line):
                line = _joined(number, line, lines)
            if len(line) >= _LONGEST_LINE:
                raise InputError(f"line {number} has over {_LONGEST_LINE:,} characters; write one event on each line")
            yield number, line


def _joined(number: int, line: str, following: Iterator[tuple[int, str]]) -> str:
    """A row with line breaks in a quoted cell, on one line."""
    for _, more in islice(following, _MOST_BREAKS):
        if (line := f"{line.rstrip()} {more}").count('"') % 2 == 0:
            return line
    raise InputError(f"line {number} opens a quote that is not closed")


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line.rstrip("\n")
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
    )
    return [cell.strip() for cell in cells]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not re.match(r"\s*#(N/A|[A-Z/0]+[!?]|\d)", line)  # nor #DIV/0! or #12


def _layout(head: dict[int, str], encoding: str) -> _Layout:
    lines = {n: line for n, line in head.items() if not _is_comment(line)}

    def text_read_as_values(separator: str) -> int:
        rows = [cells for line in lines.values() if any(map(_is_value, cells := _cells(line, separator)))]
        # A number within a name, as in "CDF 2022", is no reason to split at spaces.
        words = (word for cells in rows for cell in cells for word in (cell.split() if cell[:1].isalpha() else [cell]))
        return sum(len(word) + 1 for word in words if _is_value(word))

    separator = max(",;\t| ", key=text_read_as_values)
    rows = {n: cells for n, line in lines.items() if any(cells := _cells(line, separator))}
    events = {n: cells for n, cells in rows.items() if any(map(_is_value, cells))}
    if not events:
        raise InputError("it holds no events: found no row of numbers")
    width = mode(len(cells) for cells in events.values())
    refuse_too_large(0, width)
    sample = [cells for cells in events.values() if len(cells) == width]
    # A row of nothing but numbers is never a title: if its width is wrong, loading says so.
    start = next(n for n, cells in events.items() if _fits(cells, sample) or all(map(_is_value, cells)))

    if above := {n: cells for n, cells in rows.items() if n < start and not _is_title(cells)}:
        start, names = max(above) + 1, _header(above, sample)
    elif _is_pandas_numbering(sample, start):
        start, names = start + 1, sample.pop(0)
    else:
        comments = [line.lstrip("# \t") for n, line in head.items() if n < start and n not in lines]
        names = _commented_header(comments, separator, sample) or numbered(_filled_width(sample))

    with_comma = [cell for cells in sample for cell in cells if "," in cell and _is_value(cell)]
    decimal_comma = any(separator == ";" or not _GROUPED.fullmatch(cell) for cell in with_comma)
    line_length = sum(len(head[n]) for n in events) // len(events)
    return _Layout(encoding, separator, width, start, list(_columns(names, sample)), decimal_comma, line_length)


def _is_title(cells: list[str]) -> bool:
    return _filled_width([cells]) <= 2 and bool(_TITLE.fullmatch(cells[0]))


def _filled_width(rows: list[list[str]]) -> int:
    """The number of cells in a row, not counting those that trailing separators make."""
    return max((i for cells in rows for i, cell in enumerate(cells, start=1) if cell), default=0)


def _fits(cells: list[str], sample: list[list[str]]) -> bool:
    return _filled_width(sample) <= len(cells) and _filled_width([cells]) <= len(sample[0])


def _header(above: dict[int, list[str]], sample: list[list[str]]) -> list[str]:
    """The last row above the events. Rows before it are titles, unless one could be the header as well."""
    line, names = max(above.items())
    if not _fits(names, sample):
        raise InputError(
            f"line {line} and the rows below differ in their number of cells ({len(names)} and {len(sample[0])}); "
            "make them agree, or start the line with # if it is a title"
        )
    rival = above.get(line - 1, [])
    if len(rival) == len(names) > 1 and _filled_width([rival]) >= _filled_width([names]):
        raise InputError(f"lines {line - 1} and {line} could both be the header; start the one that is not with #")
    return names


def _commented_header(comments: list[str], separator: str, sample: list[list[str]]) -> list[str] | None:
    """The last comment that has a name for every column, as np.savetxt writes it."""
    candidates = (_cells(line, between) for line in reversed(comments) for between in (separator, ",", " "))
    plain = (names for names in candidates if not any(_is_value(name) or name.endswith(":") for name in names))
    return next((names for names in plain if _fits(names, sample)), None)


def _is_pandas_numbering(sample: list[list[str]], line: int) -> bool:
    """Whether the first row is the `,0,1,2` that pandas writes above unnamed columns."""
    first, *rest = sample
    if first == numbered(len(first)) and rest and not any(cell.isdigit() for cells in rest for cell in cells):
        raise InputError(f"line {line} could be column numbers or an event; delete it, or write its 0 as 0.0")
    return first == ["", *numbered(len(first) - 1)]


def _columns(names: list[str], sample: list[list[str]]) -> Iterator[Column]:
    for position, (name, cells) in enumerate(zip(names, zip(*sample, strict=True), strict=False)):
        is_index = position == 0 and name in ("", "Unnamed: 0")  # as pandas saves it, once or twice
        if is_index or not (name or any(cells)):
            continue
        if name.startswith("'") and _needs_apostrophe(name):
            name = name[1:]
        # Anything close to a number passes here, so that loading can name the very cell that is not one.
        numeric = all(cell in _MISSING for cell in cells) or any(_NUMBER.match(cell.lstrip("(")) for cell in cells)
        yield Column(name or f"Unnamed: {position}", numeric, position)


def _event_lines(path: Path, layout: _Layout) -> Iterator[str]:
    """The rows of events, each with its line number as a first cell."""
    separator = layout.separator
    held_back: list[str] = []
    for number, line in islice(_lines(path, layout.encoding), layout.first_line - 1, None):
        if line.strip(f'{separator}" \t\n'):
            if not _is_comment(line):
                yield from held_back
                held_back.clear()
                cells = " ".join(line.split()) if separator == " " else line.rstrip("\n")
                yield f"{number}{separator}{cells}\n"
        elif line.strip(" \n") or layout.width == 1:
            # A row of empty cells is an event with missing values, unless it only pads the end of a sheet.
            held_back.append(f"{number}{separator * layout.width}\n")


def _load(path: Path, layout: _Layout, positions: list[Label]) -> pd.DataFrame:
    import duckdb

    with TemporaryDirectory() as folder, connect() as database:
        rows = Path(folder, "rows.csv")
        with writing(Path(folder).parent), rows.open("w", encoding="utf-8", newline="") as stream:
            lines, most = _event_lines(path, layout), MAX_NUMBERS // len(positions)
            stream.writelines(islice(lines, most))
            if next(lines, None):  # the size of a packed file says little
                refuse_too_large(most + 1, len(positions))
        source = {
            "path": glob.escape(str(rows)),
            "separator": layout.separator,
            "columns": {"line": "BIGINT"} | {f"c{i}": "VARCHAR" for i in range(layout.width)},
        }
        query = """SELECT line, {} FROM read_csv($path, delim = $separator, columns = $columns, auto_detect = false,
                   header = false, quote = '"', escape = '"', hive_partitioning = false)"""
        values = {p: _as_double(f"c{p}", layout.decimal_comma) for p in positions}
        try:
            frame = database.execute(query.format(", ".join(values.values())), source).df().set_index("line")
        except duckdb.InvalidInputException as error:
            raise _ragged_row(str(error), layout.width) from error

        # NULL, for text, and NaN, for a missing value, look alike in pandas: ask DuckDB which it was.
        names = {column.address: column.name for column in layout.columns}
        for position, suspect in zip(positions, frame.isna().any(), strict=True):
            text = f"{query.format(f'c{position}')} WHERE {values[position]} IS NULL ORDER BY line LIMIT 1"
            if suspect and (found := database.execute(text, source).fetchone()):
                raise InputError(
                    f"column {names[position]!r} has {found[1]!r} on line {found[0]}, which is not a plain number "
                    f"like -1234{',' if layout.decimal_comma else '.'}5"
                )
    return frame


def _as_double(cell: str, decimal_comma: bool) -> str:
    """SQL for a cell's value: NaN if it is missing, NULL if it is text."""
    # DuckDB alone would read 1_2 as 12. Beside decimal commas, a point could only be a thousands mark.
    plain = f"replace({cell}, '_', '?')"
    if decimal_comma:
        plain = f"replace(replace({plain}, '.', '?'), ',', '.')"
    typeset_or_fortran = f"translate({plain}, '−dD', '-ee')"
    return f"""coalesce(try_cast({plain} AS DOUBLE), try_cast({typeset_or_fortran} AS DOUBLE),
               CASE WHEN coalesce(trim({cell}), '') IN {_MISSING} THEN 'nan'::DOUBLE END)"""


def _ragged_row(message: str, width: int) -> InputError:
    line = re.search(r"Original Line: (\d+)", message)
    where = f"line {line[1]}" if line else "a line"
    return InputError(f"{where} does not split into {width} cells like the others; check its separators and quotes")
