"""Which columns of a file a task reads, and by which labels."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from uqgof.data.names import find_column
from uqgof.errors import InputError

if TYPE_CHECKING:  # not every task needs them
    from uqgof.embedding.model import Embedding
    from uqgof.models.loading import Model
    from uqgof.two_sample.reweighting.reweighter import Reweighter


def columns_of(fitted: Model | Embedding | Reweighter) -> Any:
    """The columns to read for it: their names, or else their positions, unless those were simply the first ones."""
    training = fitted.training_sample
    return training.columns or (None if training.positions == tuple(range(training.dimension)) else training.positions)


def refuse_wider(role: str, table: pd.DataFrame | None, fitted: Model | Embedding | Reweighter) -> None:
    """A fit to a file's first columns does not know whether there were more, so it cannot choose them unasked."""
    if table is not None and columns_of(fitted) is None and table.shape[1] > (n := fitted.training_sample.dimension):
        raise InputError(
            f"{role}= has {table.shape[1]} columns, but the fit was made to {n} without names; "
            f"choose them, as in columns=[{','.join(map(str, table.columns[:n]))}]"
        )


def names_in(table: pd.DataFrame) -> list[str] | None:
    return list(table.columns) if table.columns.inferred_type == "string" else None


def label_in(table: pd.DataFrame, name: str) -> str | int:
    """The label of the column that was asked for by `name`. A file without names has integer labels."""
    if table.columns.inferred_type == "integer":
        return int(name) if name.isdecimal() else name
    place = find_column(name, [*map(str, table)])
    return name if place is None else table.columns[place]


def without(table: pd.DataFrame, names: Sequence[str], features: Collection[Any] = ()) -> pd.DataFrame:
    """The `features` stay: in a file that has no weights `w`, that name would match a column `W`."""
    labels = (label_in(table, name) for name in names)
    return table.drop(columns=[label for label in labels if label not in features], errors="ignore")
