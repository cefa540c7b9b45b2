"""Arrays, tensors and data frames in; checked events out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from uqgof.errors import MAX_COLUMNS, InputError

EventsLike: TypeAlias = Any  # an array, tensor, list or data frame of shape (N, D) or (N,)
Columns: TypeAlias = tuple[str, ...] | None
Positions: TypeAlias = tuple[int, ...] | None  # the numbers of columns that have no names, as in their file
T = TypeVar("T")


@dataclass(frozen=True)
class Events:
    """Finite float64 values of shape (N, D), with the columns' names if they came with any."""

    values: Tensor
    columns: Columns
    positions: Positions = None
    encoder: str | None = None  # a digest of the embedding that made them

    def in_order(self, columns: Columns, dimension: int, positions: Positions = None) -> Tensor:
        """The values, matched to a model's columns: by name or number where both sides have the same, else by place."""
        if columns and self.columns and columns != self.columns:
            order = [find_column(name, self.columns) for name in columns]
            if len(order) != len(self.columns) or set(order) != set(range(len(order))):
                raise InputError(
                    f"the model was fitted to the columns {list(columns)}, but the data have {list(self.columns)}"
                )
            return self.values[:, order]
        if self.values.shape[1] != dimension:
            raise InputError(f"the model was fitted to {dimension} column(s), but the data have {self.values.shape[1]}")
        if positions and self.positions and positions != self.positions and set(positions) == set(self.positions):
            return self.values[:, [self.positions.index(each) for each in positions]]
        return self.values


def find_column(name: str, names: Sequence[str]) -> int | None:
    """Its place among the names. The letter case counts only where it tells two of them apart."""
    found = [place for place, other in enumerate(names) if other.casefold() == name.casefold()]
    return names.index(name) if name in names else found[0] if len(found) == 1 else None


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
    if not (given.index.is_unique and events.index.is_unique and events.index.isin(given.index).all()):
        raise InputError(f"the index of {role} is not that of its events; to pair them by position, use .to_numpy()")
    return given.loc[events.index]


def column_label(columns: Columns, index: int) -> str:
    return repr(columns[index]) if columns else str(index)


def as_events(events: EventsLike, role: str = "the events") -> Events:
    """Check and convert a user's events. `role` names them in errors."""
    if isinstance(events, Events):
        return events
    columns = _names(events, role)
    values = as_numbers(events, role, columns)
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2 or values.shape[1] == 0:
        raise InputError(f"{role} must have shape (N, D) or (N,), not {tuple(values.shape)}")
    if values.shape[1] > MAX_COLUMNS:
        raise InputError(f"{role} can have {MAX_COLUMNS:,} columns, not {values.shape[1]:,}; the events must be rows")
    if not values.sum().isfinite() and len(invalid := (~values.isfinite()).nonzero()):
        row, column = invalid[0].tolist()
        raise InputError(
            f"column {column_label(columns, column)} of {role} is {values[row, column]} in row {row + 1} (index {row})"
        )
    labels = [*getattr(events, "columns", ())]
    numbered = labels and all(isinstance(each, int | np.integer) for each in labels) and len({*labels}) == len(labels)
    encoder = events.attrs.get("encoder") if hasattr(events, "loc") else None
    return Events(values, columns, (*map(int, labels),) if numbered else None, encoder)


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


def _names(events: EventsLike, role: str) -> Columns:
    labels = getattr(events, "columns", getattr(getattr(events, "dtype", None), "names", None))
    if labels is None or not any(isinstance(label, str) for label in labels):
        return None
    names = tuple(str(label).strip() for label in labels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the column names {repeated} occur more than once in {role}")
    return names
