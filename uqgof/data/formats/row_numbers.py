"""Row numbers that a file does not mark as an index, and that would pass for a feature."""

import re

import numpy as np
import pandas as pd

from uqgof.data.formats.table import Label, listed
from uqgof.errors import InputError

_INDEX = re.compile(r"index|entry|level_\d|(event|evt)[ _]?(id|idx|index|no|nr|num|number)?", re.IGNORECASE)
# These also name measured things, such as a particle's code or a pixel's row.
_SERIAL = re.compile(r"(.*_)?(index|idx|(event)?id|(sub)?entry|row|level_\d)", re.IGNORECASE)
_MOST_LEVELS = 4
_ROWS = 10**5  # that are looked at


def refuse_row_numbers(frame: pd.DataFrame, is_whole: list[bool]) -> None:
    """`is_whole` tells which of the columns are stored as integers, as an index is."""
    if not any(is_whole) or len(is_whole) == 1:
        return
    head = frame.iloc[:_ROWS]
    n_leading = min([*is_whole[:-1], False].index(False), _MOST_LEVELS)
    whole = head.iloc[:, is_whole]
    if index := _levels(head.iloc[:, :n_leading].dropna()) or _counters(whole.iloc[:1000]) or _named(whole):
        others = [str(name) for name in frame.columns if name not in index]
        raise InputError(
            f"the rows seem to be numbered by {listed([*map(str, index)])}, as by a saved index; "
            f"say with `columns` which columns to read (the others are {listed(others)})"
        )


def _is_enough(keys: pd.DataFrame) -> bool:
    """Whether there are so many rows that they would hardly be in order by chance."""
    return len(keys) >= 10 or (len(keys) >= 3 and not keys.iloc[0].any())


def _named(whole: pd.DataFrame) -> list[Label]:
    """Columns that are called like an index, whatever their order. With two values, `event` is a flag."""
    return [name for name in whole if _INDEX.fullmatch(str(name)) and whole[name].nunique() > 2]


def _counters(whole: pd.DataFrame) -> list[Label]:
    """Columns that go up by one, except where tables were joined."""
    counting = whole.columns[(whole.diff().iloc[1:] == 1).mean() > 0.9]
    return [name for name in counting if _is_enough(whole[[name]])]


def _levels(leading: pd.DataFrame) -> list[Label]:
    """The first columns, if they tell the rows apart as an index does, even after a cut or a shuffle."""
    for n_levels in range(1, leading.shape[1] + 1):
        keys = leading.iloc[:, :n_levels]
        if keys.duplicated().any():
            continue
        is_serial = len(keys) >= 3 and _SERIAL.fullmatch(str(keys.columns[-1]))
        if is_serial or (_is_enough(keys) and _is_no_chance(keys)):
            return list(keys.columns)
        break
    return []


def _is_no_chance(keys: pd.DataFrame) -> bool:
    """Whether distinct keys are in order, or so dense that measured whole numbers would have ties."""
    ties = len(keys) ** 2 / 2 / np.prod(np.ptp(keys.to_numpy(), axis=0) + 1)
    return ties > 10 or pd.MultiIndex.from_frame(keys).is_monotonic_increasing
