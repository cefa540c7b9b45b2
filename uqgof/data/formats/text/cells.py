"""The lines of a text file, their cells, and what a cell holds."""

import csv
import gzip
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path

from uqgof.errors import InputError

_HEAD = 1000  # lines that the layout is worked out from
_LONGEST_LINE = 10**6  # characters
_MOST_BREAKS = 20  # within one row
MISSING = ["", "NA", "N/A", "n/a", "null", "NULL", "None"]
TRUTH = ("false", "true")
# What a spreadsheet shows in place of a number, in its many languages. Both Python and DuckDB read this pattern.
ERROR = re.compile(
    r"##+|#[^ a-z#]+[!?]|#(N/[BD]|I/T|Н/Д|Δ/Υ|YOK|HIÁNYZIK|NEDOSTUPNÝ|NENÍ_K_DISPOZICI|GETTING_DATA)|Err:\d{3}"
    r"|#(N/?[AV]|n/a|N/A [A-Z][A-Za-z /.]*|DIV/0|VALUE|ERROR|Error|(Div/0|Name|Num|Ref|Type|Value)[!?])"
)
_RULE_OR_WORD = re.compile(r"#+|#(VALUE|ERROR|Error)")  # errors that also start comments
HASH = re.compile(r"\s*#(?!\d)")  # the start of a comment or of an error
NUMBER = re.compile(r"[-+−]?((\d+,\d+|\d+\.?\d*|\.\d+)([ed][-+−]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'(^|[,;\t|]) *"([^"]|"")*$')
WHOLE = re.compile(r"-?\d+")


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise InputError(f"`encoding` must be a name like utf-8, utf-16 or cp1252, not {encoding!r}") from None


def as_cell(text: str) -> str:
    """Text that stays text in a spreadsheet."""
    return f"'{text}" if needs_apostrophe(text) else text


def needs_apostrophe(name: str) -> bool:
    """Whether a header cell would pass for a formula, a comment or a value, unless marked as text."""
    bare = name.lstrip("'")
    return bare.startswith(("=", "+", "-", "@", "#")) or is_value(bare)


def is_value(cell: str) -> bool:
    return bool(cell) and (is_missing(cell) or bool(NUMBER.fullmatch(cell)))


def is_missing(cell: str) -> bool:
    return cell in MISSING or bool(ERROR.fullmatch(cell))


def numbered_lines(path: Path, encoding: str) -> Generator[tuple[int, str], None, None]:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as stream:
        read = partial(stream.readline, _LONGEST_LINE)
        if "\0" in (first := read().removeprefix("\ufeff")):  # UTF-16 without its mark is valid UTF-8
            raise UnicodeError
        lines = enumerate(chain([first], iter(read, "")), start=1)
        for number, line in lines:
            if '"' in line and line.count('"') % 2 and _OPEN_QUOTE.search(line) and not HASH.match(line):
                line = _joined(number, line, lines)
            if len(line) >= _LONGEST_LINE:
                raise InputError(f"line {number} has over {_LONGEST_LINE:,} characters; write one event on each line")
            yield number, line


def head_of(path: Path, encoding: str) -> dict[int, str]:
    check_encoding(encoding)
    head, length = {}, 0
    with closing(numbered_lines(path, encoding)) as lines:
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


def cells_of(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line.rstrip("\n")
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def words_in(line: str) -> list[str]:
    """Whatever the separator."""
    return re.findall(r'[^,;|"\s]+', line)


def is_comment(line: str, separator: str, width: int, in_heading: bool = False) -> bool:
    """Whether a line starts with #, and not because its first cell is #DIV/0!, #### or #12."""
    if not HASH.match(line):
        return False
    first, *rest = cells_of(line, separator)
    if first.startswith("#N/A"):  # Bloomberg adds words, which pass for cells between aligned columns
        return False
    if not ERROR.fullmatch(first) or ((separator == " " or not rest) and 1 + len(rest) != width):
        return True
    return bool(_RULE_OR_WORD.fullmatch(first)) and (in_heading or separator == " ") and not any(map(is_value, rest))


def unmarked(text: str) -> str:
    """The reverse of `as_cell`."""
    return text[1:] if text.startswith("'") and needs_apostrophe(text) else text
