"""Events in delimited text, as people and spreadsheets save it.

DuckDB parses the rows, but is told the layout. Its own sniffer takes leading events for title rows when the
rows below are wider, and knows neither aligned columns nor `# x y` headers.
"""

import csv
import glob
import gzip
import re
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory

import pandas as pd

from uqgof.data.formats.table import Column, Label, Table, connect, is_unnamed, numbered, refuse_too_large
from uqgof.errors import MAX_NUMBERS, InputError
from uqgof.storage.atomic import writing

_HEAD = 1000  # lines that the layout is worked out from
_LONGEST_LINE = 10**6  # characters
_MOST_BREAKS = 20  # within one row
_MISSING = ["", "NA", "N/A", "n/a", "null", "NULL", "None"]
_TRUTH = ("false", "true")
# What a spreadsheet shows in place of a number, in its many languages. Both Python and DuckDB read this pattern.
_ERROR = re.compile(
    r"##+|#[^ a-z#]+[!?]|#(N/[BD]|I/T|Н/Д|Δ/Υ|YOK|HIÁNYZIK|NEDOSTUPNÝ|NENÍ_K_DISPOZICI|GETTING_DATA)|Err:\d{3}"
    r"|#(N/?[AV]|n/a|N/A [A-Z][A-Za-z /.]*|DIV/0|VALUE|ERROR|Error|(Div/0|Name|Num|Ref|Type|Value)[!?])"
)
_RULE_OR_WORD = re.compile(r"#+|#(VALUE|ERROR|Error)")  # errors that also start comments
_HASH = re.compile(r"\s*#(?!\d)")  # the start of a comment or of an error
_NUMBER = re.compile(r"[-+−]?((\d+,\d+|\d+\.?\d*|\.\d+)([ed][-+−]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*$')
_TITLE = re.compile(r"sep=.?|.*:")  # Excel's hint, or the first cell of `Source:,CERN`
_WHOLE = re.compile(r"-?\d+")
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
def open_text(path: Path, encoding: str = "utf-8", asked: Collection[str] = ()) -> Iterator[Table]:
    """`asked` are the names that will be looked for. They tell a header like `2018,2019` from an event."""
    layout = _layout(_head(path, encoding), encoding, asked)

    def words(position: Label) -> list[str]:
        return [_cells(line, layout.separator)[int(position) + 1] for line in _event_lines(path, layout)]

    yield Table(layout.columns, partial(_load, path, layout), path.stat().st_size // layout.line_length, words)


def cells_by_line(path: Path, encoding: str = "utf-8") -> dict[int, list[str]]:
    """Every row as text, for a small table whose words matter."""
    layout = _layout(_head(path, encoding), encoding, asked=())
    rows = (_cells(line, layout.separator) for line in _event_lines(path, layout))
    return {int(number): [" ".join(cell.split()) for cell in cells] for number, *cells in rows}


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise InputError(f"`encoding` must be a name like utf-8, utf-16 or cp1252, not {encoding!r}") from None


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        if not is_unnamed(frame.columns):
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
    return bool(cell) and (_is_missing(cell) or bool(_NUMBER.fullmatch(cell)))


def _is_missing(cell: str) -> bool:
    return cell in _MISSING or bool(_ERROR.fullmatch(cell))


def _lines(path: Path, encoding: str) -> Generator[tuple[int, str], None, None]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as stream:
        read = partial(stream.readline, _LONGEST_LINE)
        if "\0" in (first := read().removeprefix("\ufeff")):  # UTF-16 without its mark is valid UTF-8
            raise UnicodeError
        lines = enumerate(chain([first], iter(read, "")), start=1)
        for number, line in lines:
            if '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line) and not _HASH.match(line):
                line = _joined(number, line, lines)
            if len(line) >= _LONGEST_LINE:
                raise InputError(f"line {number} has over {_LONGEST_LINE:,} characters; write one event on each line")
            yield number, line


def _head(path: Path, encoding: str) -> dict[int, str]:
    check_encoding(encoding)
    head, length = {}, 0
    with closing(_lines(path, encoding)) as lines:
        for number, line in islice(lines, _HEAD):
            head[number], length = line, length + len(line)
            if length > 2 * _LONGEST_LINE:  # a wide table shows its layout in fewer lines
                break
    return head


def _joined(number: int, line: str, following: Iterator[tuple[int, str]]) -> str:
    """A row with line breaks in a quoted cell, on one line."""
    for _, more in islice(following, _MOST_BREAKS):
        if (line := f"{line.rstrip()} {more}").count('"') % 2 == 0:
            return line
    raise InputError(f"line {number} opens a quote that is not closed")


def _cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line.rstrip("\n")
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_comment(line: str, separator: str, width: int, in_heading: bool = False) -> bool:
    """Whether a line starts with #, and not because its first cell is #DIV/0!, #### or #12."""
    if not _HASH.match(line):
        return False
    first, *rest = _cells(line, separator)
    if first.startswith("#N/A"):  # Bloomberg adds words, which pass for cells between aligned columns
        return False
    if not _ERROR.fullmatch(first) or ((separator == " " or not rest) and 1 + len(rest) != width):
        return True
    return bool(_RULE_OR_WORD.fullmatch(first)) and (in_heading or separator == " ") and not any(map(_is_value, rest))


def _could_be_event(comment: str, layout: _Layout) -> bool:
    """Whether it is like `#Fehler,3`, with an unknown error in place of a number."""
    first, *rest = _cells(comment, layout.separator)
    fits = layout.separator != " " and 1 + len(rest) == layout.width and any(map(_is_value, rest))
    return fits and first[1:2].isalpha() and layout.columns[0].numeric


def _layout(head: dict[int, str], encoding: str, asked: Collection[str]) -> _Layout:
    plain = [line for line in head.values() if not _HASH.match(line)]
    has_digits = any(_NUMBER.fullmatch(word) for line in plain for word in re.split(r'[,;|"\s]', line))

    def marks_an_event(cell: str) -> bool:
        return _is_value(cell) or (not has_digits and cell.lower() in _TRUTH)  # `true,reco` is a header

    def event_rows(separator: str) -> list[list[str]]:
        return [cells for line in plain if any(map(marks_an_event, cells := _cells(line, separator)))]

    def text_read_as_values(separator: str) -> int:
        # A number within a name, as in "CDF 2022", is no reason to split at spaces.
        cells = chain.from_iterable(event_rows(separator))
        words = (word for cell in cells for word in (cell.split() if cell[:1].isalpha() else [cell]))
        return sum(len(word) + 1 for word in words if marks_an_event(word))

    has_thousands_spaces = any(re.search(r"\d[\xa0\u202f]\d{3}", line) for line in plain)
    separator = max(",;\t|" if has_thousands_spaces else ",;\t| ", key=text_read_as_values)
    if not (widths := [*map(len, event_rows(separator))]):
        raise InputError("it holds no events: found no row of numbers")
    refuse_too_large(0, width := mode(widths))
    # Above the events, #### is a rule if it has a heading to belong to.
    top = set(takewhile(lambda n: _HASH.match(head[n]) or not any(map(_is_value, _cells(head[n], separator))), head))
    heading = top if any(head[n].strip(f"#\n {separator}") for n in top) else ()
    lines = {n: line for n, line in head.items() if not _is_comment(line, separator, width, n in heading)}
    rows = {n: cells for n, line in lines.items() if any(cells := _cells(line, separator))}
    events = {n: cells for n, cells in rows.items() if any(map(marks_an_event, cells))}
    sample = [cells for cells in events.values() if len(cells) == width]
    # A row of nothing but numbers is never a title: if its width is wrong, loading says so.
    start = next(n for n, cells in events.items() if _fits(cells, sample) or all(map(_is_value, cells)))

    comments = [line.lstrip("# \t") for n, line in head.items() if n < start and n not in lines]
    above = {n: cells for n, cells in rows.items() if n < start and not _is_title(cells)}
    if events[start] is sample[0] and _is_header_of_numbers(sample, asked, above):
        start, names = start + 1, sample.pop(0)
    elif above:
        start, names = max(above) + 1, _header(above, sample)
    elif not (names := _commented_header(comments, separator, sample) or []):
        if events[start] is sample[0]:
            _refuse_doubtful_header(sample, start, separator, asked)
        names = numbered(_filled_width(sample))
    if separator in ";\t":
        _refuse_thousands_points(names, sample)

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
    return next((names for names in plain if any(names) and _fits(names, sample)), None)


def _is_header_of_numbers(sample: list[list[str]], asked: Collection[str], above: dict[int, list[str]]) -> bool:
    """Whether the first row holds the names that were asked for, or is pandas' `,0,2` or `id,0,1,2`."""
    first, *rest = sample
    if not rest or any(_fits(cells, sample) for cells in above.values()):
        return False
    if set(asked) <= set(first) and set(asked) - set(numbered(len(first) + 1)):
        return True
    if not first[0] and len(rest) > 1 and is_unnamed([cells[0] for cells in rest]):
        return True
    n_levels = first.index("0") if "0" in first else 0
    is_index = [not name or (not _is_value(name) and rest[0][i].isdigit()) for i, name in enumerate(first[:n_levels])]
    return n_levels > 0 and all(is_index) and is_unnamed(first[n_levels:])


def _refuse_doubtful_header(sample: list[list[str]], line: int, separator: str, asked: Collection[str]) -> None:
    """Refuse a first row that is unlike the events below it, or that is the `0,1,2` of pandas."""
    first, *rest = (cells[: _filled_width(sample)] for cells in sample)
    if not rest:
        return
    advice = "if it is a header, choose its names with `columns`, or write them like '2018"
    for cell, below in zip(first, zip(*rest, strict=True), strict=True):
        if cell and not _is_value(cell) and not _NUMBER.match(cell) and all(map(_NUMBER.fullmatch, below)):
            raise InputError(f"there is {cell!r} on line {line}, which is not a number like those below it; {advice}")
    if is_unnamed(first):
        raise InputError(f"line {line} could be column numbers or an event; delete it, or write its 0 as 0.0")
    doubt, remedy = f"line {line} could be names or an event", "write its names like '2018"
    if not first[0] and _are_labels(first[1:]) and len(rest) > 1 and _are_labels([cells[0] for cells in rest]):
        raise InputError(f"{doubt}; if it is a header, {remedy}; if not, write nan in its empty cell")
    if _are_labels(first) and not _is_from_savetxt(first, rest, separator):
        has_whole = [any(map(_WHOLE.fullmatch, below)) for below in zip(*rest, strict=True)]
        is_asked = bool(asked) and set(asked) <= set(first)  # and they could be column numbers as well
        if is_asked or not (all(has_whole) if len(rest) >= 10 else any(has_whole)):
            advice = f"if it is a header, {remedy}" if is_asked else advice
            raise InputError(f"{doubt}; {advice}; if not, write {first[0]}.0 in it")


def _are_labels(cells: list[str]) -> bool:
    return all(map(str.isdigit, cells)) and len(set(cells)) == len(cells) > 0


def _is_from_savetxt(first: list[str], rest: list[list[str]], separator: str) -> bool:
    """Whether the rows are in the format %g, which writes 1.0 as 1, and the first is of the size of the others."""
    cells = list(chain.from_iterable(rest))
    values = pd.to_numeric(cells, errors="coerce")
    if cells != [f"{value:g}" for value in values] or max(map(int, first)) > 10 * abs(values).max():
        return False
    return separator == " " or cells != [f"{value:.5g}" for value in values]  # fewer digits are any rounded table's


def _refuse_thousands_points(names: list[str], sample: list[list[str]]) -> None:
    """Refuse a column like 987, 1.234, 12.050: decimal numbers would not all have three digits or none."""
    for name, cells in zip(names, zip(*sample, strict=True), strict=False):
        long = [cell for cell in cells if not re.fullmatch(r"-?\d{0,3}", cell)]
        is_mixed = len(cells) >= 10 and 0 < len(long) < len(list(filter(None, cells)))
        if is_mixed and all("." in cell and _GROUPED.fullmatch(cell.replace(".", ",")) for cell in long):
            raise InputError(f"the point of {long[0]!r} in column {name!r} could mark thousands; save it without")


def _columns(names: list[str], sample: list[list[str]]) -> Iterator[Column]:
    for position, (name, cells) in enumerate(zip(names, zip(*sample, strict=True), strict=False)):
        if not (name or any(cells)):
            continue
        if name.startswith("'") and _needs_apostrophe(name):
            name = name[1:]
        # Anything close to a number passes here, so that loading can name the very cell that is not one.
        numeric = any(_NUMBER.match(cell.lstrip("(")) for cell in cells) or all(
            _is_missing(cell) or cell.lower() in _TRUTH for cell in cells
        )
        yield Column(name or f"Unnamed: {position}", numeric, position, all(map(_WHOLE.fullmatch, cells)))


def _event_lines(path: Path, layout: _Layout) -> Iterator[str]:
    """The rows of events, each with its line number as a first cell."""
    separator = layout.separator
    held_back: list[str] = []
    for number, line in islice(_lines(path, layout.encoding), layout.first_line - 1, None):
        if line.strip(f'{separator}" \t\n'):
            if "#" not in line or not _is_comment(line, separator, layout.width):
                yield from held_back
                held_back.clear()
                cells = " ".join(line.split()) if separator == " " else line.rstrip("\n")
                yield f"{number}{separator}{cells}\n"
            elif _could_be_event(line, layout):
                raise InputError(f"line {number} could be a comment or an event; start it with '# ' or with #N/A")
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
        rest = """FROM read_csv($path, delim = $separator, columns = $columns, auto_detect = false,
                   header = false, quote = '"', escape = '"', hive_partitioning = false)"""
        values = {p: _as_double(f"c{p}", layout.decimal_comma) for p in positions}
        try:
            frame = database.execute(f"SELECT line, {', '.join(values.values())} {rest}", source).df().set_index("line")
        except duckdb.InvalidInputException as error:
            raise _ragged_row(str(error), layout.width) from error

        # NULL, for text, and NaN, for a missing value, look alike in pandas: ask DuckDB which it was.
        names = {column.address: column.name for column in layout.columns}
        for position, suspect in zip(positions, frame.isna().any(), strict=True):
            text = f"SELECT line, c{position} {rest} WHERE {values[position]} IS NULL ORDER BY line LIMIT 1"
            if suspect and (culprit := database.execute(text, source).fetchone()):
                raise InputError(
                    f"column {names[position]!r} has {culprit[1]!r} on line {culprit[0]}, which is not a plain number "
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
               list_position({list(_TRUTH)}, lower(trim({cell}))) - 1,
               CASE WHEN coalesce(trim({cell}), '') IN {_MISSING} OR regexp_full_match(trim({cell}), '{_ERROR.pattern}')
               THEN 'nan'::DOUBLE END)"""


def _ragged_row(message: str, width: int) -> InputError:
    line = re.search(r"Original Line: (\d+).(.{0,30})", message)
    where, start = (f"line {line[1]}", f" (it starts with {line[2].strip()!r})") if line else ("a line", "")
    return InputError(
        f"{where} does not split into {width} cells like the others{start}; check its separators and quotes"
    )
