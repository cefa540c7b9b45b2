"""Arrays, tensors and data frames as numbers, and the names by which their columns and rows are known."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqgof.data.kinds import Kind
from uqgof.data.names import find_column, tidied
from uqgof.errors import MOST_CATEGORIES, MOST_TEXTS, InputError

EventsLike: TypeAlias = Any  # an array, tensor, list or data frame of shape (N, D) or (N,)
Columns: TypeAlias = tuple[str, ...] | None
Positions: TypeAlias = tuple[int, ...] | None  # the numbers of columns that have no names, as in their file
T = TypeVar("T")


def by_column(given: Mapping[Any, T], columns: Columns, dimension: int, positions: Positions) -> dict[int, T]:
    """What a user gives by the columns' names or numbers, by their places."""
    names = columns or [*map(str, positions or range(dimension))]
    found: dict[int, T] = {}
    for name, value in given.items():
        if (place := find_column(str(name).strip(), names)) is None:
            raise InputError(f"there is no column {str(name)!r}; the columns are {', '.join(names)}")
        if place in found:
            raise InputError(f"the column {names[place]!r} is named twice")
        found[place] = value
    return found


def by_row(given: Any, events: EventsLike, role: str) -> Any:
    """A value for each event, in the events' order. Where both come from pandas, their indexes pair them."""
    if not (hasattr(given, "loc") and hasattr(events, "loc")) or given.index.equals(events.index):
        return given
    if len(given) != len(events):  # even if it has their labels: those may have been reset after a cut
        raise InputError(f"{role} must hold one value for each of the {len(events):,} events, not {len(given):,}")
    if not (given.index.is_unique and events.index.is_unique and events.index.isin(given.index).all()):
        raise InputError(f"the index of {role} is not that of its events; to pair them by position, use .to_numpy()")
    return given.loc[events.index]


def column_label(columns: Columns, index: int) -> str:
    return repr(columns[index]) if columns else str(index)


def as_numbers(given: EventsLike, role: str, columns: Columns = None) -> Tensor:
    """Any array of real numbers as a float64 tensor."""
    if isinstance(given, Tensor) and not given.is_complex():
        return given.detach().double()
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"the rows of {role} differ in length") from error
    if np.ma.is_masked(given):
        raise InputError(f"there are masked entries in {role}; remove those rows")
    if array.dtype.names:
        array = np.stack([array[name] for name in array.dtype.names], axis=-1)
    if array.dtype.kind not in "fiub":
        if array.ndim not in (1, 2):
            raise InputError(f"{role} must be an array or a data frame, not {type(given).__name__}")
        table = array[:, None] if array.ndim == 1 else array
        if others := [column_label(columns, i) for i, column in enumerate(table.T) if not _holds_numbers(column)]:
            raise InputError(f"column {', '.join(others)} of {role} must hold a real number in every row")
    # A copy wherever torch cannot share the memory: big-endian, reversed or read-only arrays.
    return torch.from_numpy(np.require(array, np.float64, ["C", "W", "E"]))


def _holds_numbers(column: np.ndarray) -> bool:
    return all(isinstance(value, int | float | np.integer | np.floating) for value in column)


def with_text_coded(events: EventsLike, role: str) -> tuple[EventsLike, dict[int, Kind]]:
    """A data frame with numbers for its text, and the kinds that its types state. Anything else is left as it is."""
    if getattr(events, "ndim", 0) == 1 and hasattr(events, "to_frame"):
        events = events.to_frame()
    if not isinstance(events, pd.DataFrame) or all(each.kind in "fiu" for each in events.dtypes):
        return events, {}
    coded, stated = events.copy(deep=False), {}
    for index, (name, column) in enumerate(events.items()):
        plain = column.astype(object).infer_objects() if column.dtype.kind == "O" else column
        if pd.api.types.infer_dtype(plain) == "string":
            codes, labels = pd.factorize(plain.map(cache(tidied), na_action="ignore"), sort=True)
            if len(labels) > MOST_TEXTS:
                raise InputError(
                    f"column {name!r} of {role} is free text: a category has at most {MOST_CATEGORIES} values, "
                    f"and it has {len(labels):,}; leave it out"
                )
            coded.isetitem(index, np.where(codes < 0, np.nan, codes))
            stated[index] = Kind("category", labels=tuple(labels))
        elif plain.dtype.kind == "b" or (column.dtype == "category" and plain.dtype.kind in "fiu"):
            coded.isetitem(index, plain.to_numpy(float, na_value=np.nan))
            stated[index] = Kind("flag" if plain.dtype.kind == "b" else "category")
    return coded, stated


def labels_of(events: EventsLike, role: str) -> tuple[Columns, Positions]:
    """The columns' names; or else their numbers, if a data frame gives them any."""
    labels = getattr(events, "columns", getattr(getattr(events, "dtype", None), "names", None))
    labels = [] if labels is None else list(labels)
    if not any(isinstance(label, str) for label in labels):
        numbers = tuple(int(label) for label in labels if isinstance(label, int | np.integer))
        return None, numbers if 0 < len(set(numbers)) == len(labels) else None
    names = tuple(str(label).strip() for label in labels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the column names {repeated} occur more than once in {role}")
    return names, None
