"""Which row of a text file holds the names of its columns."""

import re
from collections.abc import Collection
from itertools import chain

import pandas as pd

from uqgof.data.formats.table import is_unnamed, numbered
from uqgof.data.formats.text.cells import NUMBER, WHOLE, cells_of, is_value
from uqgof.errors import InputError

_TITLE = re.compile(r"sep=.?|.*:")  # Excel's hint, or the first cell of `Source:,CERN`


def is_title(cells: list[str]) -> bool:
    return filled_width([cells]) <= 2 and bool(_TITLE.fullmatch(cells[0]))


def filled_width(rows: list[list[str]]) -> int:
    """The number of cells in a row, not counting those that trailing separators make."""
    return max((i for cells in rows for i, cell in enumerate(cells, start=1) if cell), default=0)


def fits(cells: list[str], sample: list[list[str]]) -> bool:
    return filled_width(sample) <= len(cells) and filled_width([cells]) <= len(sample[0])


def header_among(above: dict[int, list[str]], sample: list[list[str]]) -> list[str]:
    """The last row above the events. Rows before it are titles, unless one could be the header as well."""
    line, names = max(above.items())
    if not fits(names, sample):
        raise InputError(
            f"line {line} and the rows below differ in their number of cells ({len(names)} and {len(sample[0])}); "
            "make them agree, or start the line with # if it is a title"
        )
    rival = above.get(line - 1, [])
    if len(rival) == len(names) > 1 and filled_width([rival]) >= filled_width([names]):
        raise InputError(f"lines {line - 1} and {line} could both be the header; start the one that is not with #")
    return names


def commented_header(comments: list[str], separator: str, sample: list[list[str]]) -> list[str] | None:
    """The last comment that has a name for every column, as np.savetxt writes it."""
    candidates = (cells_of(line, between) for line in reversed(comments) for between in (separator, ",", " "))
    plain = (names for names in candidates if not any(is_value(name) or name.endswith(":") for name in names))
    return next((names for names in plain if any(names) and fits(names, sample)), None)


def is_header_of_numbers(sample: list[list[str]], asked: Collection[str], above: dict[int, list[str]]) -> bool:
    """Whether the first row holds the names that were asked for, or is pandas' `,0,2` or `id,0,1,2`."""
    first, *rest = sample
    if not rest or any(fits(cells, sample) for cells in above.values()):
        return False
    if set(asked) <= set(first) and set(asked) - set(numbered(len(first) + 1)):
        return True
    if not first[0] and len(rest) > 1 and is_unnamed([cells[0] for cells in rest]):
        return True
    n_levels = first.index("0") if "0" in first else 0
    is_index = [not name or (not is_value(name) and rest[0][i].isdigit()) for i, name in enumerate(first[:n_levels])]
    return n_levels > 0 and all(is_index) and is_unnamed(first[n_levels:])


def refuse_doubtful_header(sample: list[list[str]], line: int, separator: str, asked: Collection[str]) -> None:
    """Refuse a first row that is unlike the events below it, or that is the `0,1,2` of pandas."""
    first, *rest = (cells[: filled_width(sample)] for cells in sample)
    if not rest:
        return
    advice = "if it is a header, choose its names with `columns`, or write them like '2018"
    for cell, below in zip(first, zip(*rest, strict=True), strict=True):
        if cell and not is_value(cell) and not NUMBER.match(cell) and all(map(NUMBER.fullmatch, below)):
            raise InputError(f"there is {cell!r} on line {line}, which is not a number like those below it; {advice}")
    if is_unnamed(first):
        raise InputError(f"line {line} could be column numbers or an event; delete it, or write its 0 as 0.0")
    doubt, remedy = f"line {line} could be names or an event", "write its names like '2018"
    if not first[0] and _are_labels(first[1:]) and len(rest) > 1 and _are_labels([cells[0] for cells in rest]):
        raise InputError(f"{doubt}; if it is a header, {remedy}; if not, write nan in its empty cell")
    if _are_labels(first) and not _is_from_savetxt(first, rest, separator):
        has_whole = [any(map(WHOLE.fullmatch, below)) for below in zip(*rest, strict=True)]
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
