"""The values of the given columns at which a user asks a conditional model for events."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from torch import Tensor

from uqgof.data.events import EventsLike
from uqgof.data.names import find_column
from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError


def aligned_given(given: EventsLike, training: TrainingSample) -> Tensor:
    """(N, G), from values of the given columns or from whole events."""
    known = _of_given_columns(training)
    table = _as_table(given, known.names, training.names)
    chosen = table.iloc[:, [_place_in(table, training, index) for index in training.given]]
    aligned = known.aligned(as_sample(chosen.set_axis([*known.names], axis=1), "the given values"))
    for name, own, usual in zip(known.names, aligned.kinds, known.kinds, strict=True):
        if new := own.labels[len(usual.labels) :]:
            raise InputError(f"the training sample has no event with {name} {new[0]!r}")
    return aligned.values


def _of_given_columns(training: TrainingSample) -> TrainingSample:
    """As far as `aligned` needs it."""
    special, stated = (
        {place: kinds[index] for place, index in enumerate(training.given) if index in kinds}
        for kinds in (training.special, training.stated)
    )
    names, spread = tuple(training.names[index] for index in training.given), training.spread[[*training.given]]
    return replace(training, columns=names, spread=spread, positions=None, special=special, stated=stated)


def _as_table(given: EventsLike, names: tuple[str, ...], all_names: tuple[str, ...]) -> pd.DataFrame:
    """Bare numbers are values of the one given column, or else one row."""
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, pd.Series) and _is_a_row(given, names):
        given = given.to_dict()
    if isinstance(given, Mapping):
        if len(lengths := {len(each) for each in given.values() if np.ndim(each)}) > 1:
            raise InputError("the columns of the given values differ in length")
        return pd.DataFrame(dict(given), index=None if lengths else [0])
    given = given.detach().cpu().numpy() if isinstance(given, Tensor) else given
    if np.ndim(given) < 2:
        given = np.atleast_1d(given) if len(names) == 1 else [given]
    table = pd.DataFrame(given)
    if table.shape[1] not in (len(names), len(all_names)):
        raise InputError(f"the given values need a column for each of {[*names]}, not {table.shape[1]}")
    return table.set_axis([*(names if table.shape[1] == len(names) else all_names)], axis=1)


def _is_a_row(values: pd.Series, names: tuple[str, ...]) -> bool:
    """As `frame.iloc[0]` or `frame.mean()` is, whose labels name columns and not events."""
    labels = [*values.index] if values.index.inferred_type == "string" else []
    return any(find_column(name, labels) is not None for name in names)


def _place_in(table: pd.DataFrame, training: TrainingSample, index: int) -> int:
    """Of a column, by its name, or by its number if it has none."""
    labels = [str(each).strip() for each in table.columns]
    if (place := find_column(training.names[index], labels)) is not None:
        return place
    number = str(training.positions[index] if training.positions else index)
    if training.columns or number not in labels:
        raise InputError(f"the given values lack the column {training.names[index]!r}")
    return labels.index(number)
