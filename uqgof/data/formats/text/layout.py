"""The layout of a text file, as its first lines show it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, takewhile
from statistics import mode

from uqgof.data.formats.table import Column, numbered, refuse_too_large
from uqgof.data.formats.text.cells import (
    HASH,
    NUMBER,
    TRUTH,
    WHOLE,
    cells_of,
    is_comment,
    is_missing,
    is_value,
    unmarked,
    words_in,
)
from uqgof.data.formats.text.header import (
    commented_header,
    filled_width,
    fits,
    header_among,
    is_header_of_numbers,
    is_title,
    refuse_doubtful_header,
)
from uqgof.errors import MOST_TEXTS, InputError

_CELLS_PER_LABEL = 4
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")  # 1,234: a thousand, or just over one?


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str  # " " stands for any run of white space
    width: int
    first_line: int
    columns: list[Column]
    decimal_comma: bool
    line_length: int  # in the mean


def find_layout(head: dict[int, str], encoding: str, asked: Collection[str]) -> Layout:
    plain = [line for line in head.values() if not HASH.match(line)]
    has_digits = any(NUMBER.fullmatch(word) for line in plain for word in words_in(line))

    def marks_an_event(cell: str) -> bool:
        return is_value(cell) or (not has_digits and cell.lower() in TRUTH)  # `true,reco` is a header

    def event_rows(separator: str) -> list[list[str]]:
        return [cells for line in plain if any(map(marks_an_event, cells := cells_of(line, separator)))]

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
    top = set(takewhile(lambda n: HASH.match(head[n]) or not any(map(is_value, cells_of(head[n], separator))), head))
    heading = top if any(head[n].strip(f"#\n {separator}") for n in top) else ()
    lines = {n: line for n, line in head.items() if not is_comment(line, separator, width, n in heading)}
    rows = {n: cells for n, line in lines.items() if any(cells := cells_of(line, separator))}
    events = {n: cells for n, cells in rows.items() if any(map(marks_an_event, cells))}
    sample = [cells for cells in events.values() if len(cells) == width]
    # A row of nothing but numbers is never a title: if its width is wrong, loading says so.
    start = next(n for n, cells in events.items() if fits(cells, sample) or all(map(is_value, cells)))

    comments = [line.lstrip("# \t") for n, line in head.items() if n < start and n not in lines]
    above = {n: cells for n, cells in rows.items() if n < start and not is_title(cells)}
    if events[start] is sample[0] and is_header_of_numbers(sample, asked, above):
        start, names = start + 1, sample.pop(0)
    elif above:
        start, names = max(above) + 1, header_among(above, sample)
    elif not (names := commented_header(comments, separator, sample) or []):
        if events[start] is sample[0]:
            refuse_doubtful_header(sample, start, separator, asked)
        names = numbered(filled_width(sample))
    if separator in ";\t":
        _refuse_thousands_points(names, sample)

    with_comma = [cell for cells in sample for cell in cells if "," in cell and is_value(cell)]
    decimal_comma = any(separator == ";" or not _GROUPED.fullmatch(cell) for cell in with_comma)
    line_length = sum(len(head[n]) for n in events) // len(events)
    return Layout(encoding, separator, width, start, list(_columns(names, sample)), decimal_comma, line_length)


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
        # Anything close to a number passes here, so that loading can name the very cell that is not one.
        # Letters make it text, as in 4mu or 2 jets.
        numeric = any(
            NUMBER.fullmatch(cell) or (NUMBER.match(cell.lstrip("(")) and not any(map(str.isalpha, cell)))
            for cell in cells
        ) or all(is_missing(cell) or cell.lower() in TRUTH for cell in cells)
        numeric = numeric and not _are_labels(cells)
        is_whole = all(map(WHOLE.fullmatch, cells))
        yield Column(unmarked(name) or f"Unnamed: {position}", numeric, position, is_whole, text=not numeric)


def _are_labels(cells: tuple[str, ...]) -> bool:
    """A few values, of which a good share is no number, as in 2016APV beside 2017, or 2+ beside 1."""
    if len(set(cells)) > min(MOST_TEXTS, len(cells) / _CELLS_PER_LABEL):
        return False
    odd = sum(any(map(str.isalnum, cell)) and not (is_value(cell) or cell.lower() in TRUTH) for cell in cells)
    return odd > max(1, len(cells) / 20)
