"""Labelled events, however they are given, as one checked table for each class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uqgof.data.events import EventsLike, by_row
from uqgof.data.formats.table import listed, position
from uqgof.data.names import find_column
from uqgof.data.sample import Sample, as_sample
from uqgof.errors import InputError
from uqgof.numerics.seeds import derive_seed

MOST_CLASSES = 200
MOST_PER_CLASS = 10_000  # by default
LEAST_PER_CLASS = 20


def by_class(events: EventsLike, labels: Any = None) -> dict[str, EventsLike]:
    """From a mapping of tables, or from one table with a label for each row or the name of the column of labels."""
    if isinstance(events, Mapping) == (labels is not None):
        raise InputError('give a table for each class, as in {"qcd": table, "top": table}, or one table and its labels')
    if isinstance(events, Mapping):
        return {str(name): table for name, table in events.items()}
    if isinstance(labels, str):
        if not isinstance(events, pd.DataFrame):
            raise InputError(f"only a data frame can have a column {labels!r}; give one label for each row")
        column = events.columns[position(labels, [str(name).strip() for name in events.columns])]
        events, labels = events.drop(columns=column), events[column]
    n = len(as_sample(events, "the labelled events").values)
    labels = by_row(labels, events, "the labels")
    labels = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
    if labels.shape != (n,):
        raise InputError(f"the labels must have shape ({n},), one for each row, not {labels.shape}")
    codes, names = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        raise InputError(f"the label in row {codes.argmin() + 1} is missing")
    if len(names) > MOST_CLASSES:
        raise InputError(f"the labels take {len(names):,} values; they must name classes, {MOST_CLASSES} at most")
    return {_name(name): rows_of(events, codes == code) for code, name in enumerate(names)}


def _name(label: object) -> str:
    return str(int(label) if isinstance(label, float | np.floating) and label.is_integer() else label)


def rows_of(events: EventsLike, chosen: np.ndarray) -> EventsLike:
    """The chosen rows, in the kind of table that they came in."""
    if isinstance(events, Sample):
        return replace(events, values=rows_of(events.values, chosen))
    if isinstance(events, Tensor):
        return events[torch.from_numpy(chosen)]
    return events[chosen] if isinstance(events, pd.DataFrame) else np.asarray(events)[chosen]


def aligned(tables: Mapping[str, EventsLike]) -> dict[str, Sample]:
    """With the columns in the order of the first class."""
    if len(tables) < 2:
        raise InputError(f"an embedding needs at least 2 classes, and has {listed(list(tables))}")
    classes = {name: as_sample(table, f"the class {name!r}") for name, table in tables.items()}
    first_name, first = next(iter(classes.items()))
    width = first.values.shape[1]
    for name, each in classes.items():
        if each.columns and first.columns and (odd := _unshared(each.columns, first.columns)):
            raise InputError(f"the classes {first_name!r} and {name!r} do not share the columns {listed(odd)}")
        if each.values.shape[1] != width:
            raise InputError(f"the class {name!r} has {each.values.shape[1]} column(s), and {first_name!r} has {width}")
    columns = next((each.columns for each in classes.values() if each.columns), None)
    ordered = {name: each.in_order(columns, width, first.positions).cpu() for name, each in classes.items()}
    return {name: Sample(values, columns, first.positions) for name, values in ordered.items()}


def _unshared(first: tuple[str, ...], second: tuple[str, ...]) -> list[str]:
    return sorted(name for name in {*first, *second} if None in (find_column(name, first), find_column(name, second)))


def training_rows(name: str, values: Tensor, n_per_class: int | None, seed: int) -> Tensor:
    """A random part of a class. By default, half or more is left over for tests."""
    n = min(len(values) // 2, MOST_PER_CLASS) if n_per_class is None else min(len(values), n_per_class)
    if n < LEAST_PER_CLASS:
        raise InputError(
            f"the class {name!r} would train the encoder on {n} of its {len(values)} events, "
            f"and needs at least {LEAST_PER_CLASS}"
        )
    return values[np.random.default_rng(derive_seed(seed, f"rows of {name}")).permutation(len(values))[:n]]
