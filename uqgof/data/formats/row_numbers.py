"""Row numbers that a file does not mark as an index, and that would pass for a feature."""

import re

import numpy as np
import pandas as pd

from uqgof.data.formats.table import Label, listed
from uqgof.errors import InputError

_SERIAL = re.compile(r"(.*_)?(index|idx|(event)?id|(sub)?entry|row|level_\d)", re.IGNORECASE)
_MOST_LEVELS = 4
_ROWS = 10**5  # that are looked at


def refuse_row_numbers(frame: pd.DataFrame, is_whole: list[bool]) -> None:
    """`is_whole` tells which of the columns are stored as integers, as an index is."""
    if not any(is_whole) or len(is_whole) == 1:
        return
    head = frame.iloc[:_ROWS]
    n_leading = min([*is_whole[:-1], False].index(False), _MOST_LEVELS)
    if index := _levels(head.iloc[:, :n_leading].dropna()) or _counters(head.iloc[:1000, is_whole]):
        others = [str(name) for name in frame.columns if name not in index]
        raise InputError(
            f"the rows seem to be numbered by {listed([*map(str, index)])}, as by a saved index; "
            f"say with `columns` which columns to read (the others are {listed(others)})"
        )


def _is_enough(keys: pd.DataFrame) -> bool:
    """Whether there are so many rows that they would hardly be in order by chance."""
    return len(keys) >= 10 or (len(keys) >= 3 and not keys.iloc[0].any())


def _counters(whole: pd.DataFrame) -> list[Label]:
    """Columns that go up by one, except where tables were joined."""
    counting = whole.columns[(whole.diff().iloc[1:] == 1).mean() > 0.9]
    return [name for name in counting if _is_enough(whole[[name]])]


def _levels(leading: pd.DataFrame) -> list[Label]:
    """The first columns, if they tell the rows apart as an index does, even after a cut or a shuffle."""
    index = []
    for n_levels in range(1, leading.shape[1] + 1):
        keys = leading.iloc[:, :n_levels]
        distinct = keys.drop_duplicates()
        is_unique = len(distinct) == len(keys)
        if is_unique and len(keys) >= 3 and _SERIAL.fullmatch(str(keys.columns[-1])):
            return list(keys.columns)
        if not _is_enough(distinct) or len(distinct) < len(keys) / 10:
            continue
        # Measured whole numbers in this range would have at least so many ties.
        ties = len(keys) ** 2 / 2 / np.prod(np.ptp(distinct.to_numpy(), axis=0) + 1)
        if (is_unique and ties > 10) or pd.MultiIndex.from_frame(keys).is_monotonic_increasing:
            index = list(keys.columns)
        if is_unique:
            break
    return index
