"""The one checked type in which events travel: their values, their columns' names and their weights."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias, cast

import numpy as np
import torch
from torch import Tensor

from uqgof.data.detection import kinds_of
from uqgof.data.events import (
    Columns,
    EventsLike,
    Positions,
    as_numbers,
    by_column,
    by_row,
    column_label,
    labels_of,
    with_text_coded,
)
from uqgof.data.kinds import Kind, Kinds
from uqgof.data.names import find_column
from uqgof.data.weights import WeightVariance, as_weights, shares_and_variance
from uqgof.errors import MAX_COLUMNS, InputError, about

Given: TypeAlias = str | int | Iterable[str | int]  # columns, by name or number
SEEDS = 1000  # about as many orders as samples of one size and density are shuffled into


@dataclass(frozen=True, eq=False)
class Sample:
    values: Tensor  # (N, D), finite and in double precision
    columns: Columns = None
    positions: Positions = None
    encoder: str | None = None  # a digest of the embedding that made the values
    weights: Tensor | None = None  # (N,), as given
    role: str = "the events"  # what a message calls them
    stated: Mapping[int, Kind] = field(default_factory=dict)  # by the user, or by a column's type
    known_kinds: tuple[Kind, ...] | None = None  # of the training sample to which these events belong
    given: tuple[int, ...] = ()  # the places of the columns on which the others are conditioned

    @classmethod
    def simulated(cls, values: Tensor, shares: Tensor | None, variance: WeightVariance | None) -> Self:
        """Pseudo-data, which take the variance of their weights from the events that they imitate."""
        sample = cls(values)
        vars(sample)["_weighting"] = shares, variance
        return sample

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        """For each column."""
        return self.known_kinds or kinds_of(self.values, self.stated, self.columns)

    def with_kinds(self, kinds: Kinds | None) -> Self:
        """With what a user states of some columns."""
        if kinds is None:
            return self
        if not isinstance(kinds, Mapping):
            raise InputError(f"kinds must map columns to their kinds, as in {{'phi': 'periodic'}}, not {kinds!r}")
        with about("kinds"):
            given = by_column(kinds, self.columns, self.values.shape[1], self.positions)
            stated = {place: Kind.stated(each) for place, each in given.items()}
        texts = {place: kind for place, kind in self.stated.items() if kind.labels}
        if wrong := [place for place in texts if stated.get(place, Kind("flag")).name not in ("flag", "category")]:
            raise InputError(f"kinds: column {column_label(self.columns, wrong[0])} holds text, so it is a category")
        stated |= {place: replace(stated.get(place, kind), labels=kind.labels) for place, kind in texts.items()}
        return replace(self, stated={**self.stated, **stated}, known_kinds=None)

    def with_given(self, given: Given | None) -> Self:
        """With the columns that a user names as given, in her order."""
        if given is None:
            return self
        names = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not self.columns:  # a model calls them x1, x2, ...
            numbers = {f"x{place}": each for place, each in enumerate(self.positions or range(self.values.shape[1]), 1)}
            names = [numbers.get(str(name), name) for name in names]
        with about("given"):
            places = by_column(dict.fromkeys(map(str, names)), self.columns, self.values.shape[1], self.positions)
        if len(places) == self.values.shape[1]:
            raise InputError("given names every column, so none is left to model; name only those to condition on")
        return replace(self, given=(*places,))

    def at_most(self, n_columns: int, job: str) -> Self:
        if (own := self.values.shape[1]) > n_columns:
            raise InputError(f"{job} takes at most {n_columns:,} columns, not {own:,}; choose those that matter")
        return self

    def rows(self, chosen: Tensor) -> Self:
        chosen = chosen.to(self.values.device)
        return replace(self, values=self.values[chosen], weights=None if self.weights is None else self.weights[chosen])

    def shuffled(self) -> Self:
        return self.rows(self.random_order())

    def random_order(self) -> Tensor:
        """One that the events alone decide, whatever their units and the order of rows and columns."""
        values, places = self.values.cpu().numpy(), np.argsort(np.argsort(self.columns or range(self.values.shape[1])))
        widths = np.ptp(values, axis=0)
        keys = values @ (np.sqrt(np.pi + places) / np.where(widths > 0, widths, 1))
        order = keys.argsort(kind="stable")
        # With one seed for all samples, the same ranks would always be held out, and so their noise would be frozen.
        bulk = keys[order[len(order) // 10 :]].clip(max=keys[order[-1 - len(order) // 10]])
        seed = round(SEEDS * math.sqrt(len(bulk)) * (bulk - bulk[0]).mean() / (np.ptp(bulk) or 1))
        return torch.from_numpy(np.random.default_rng(seed).permutation(order))

    def to(self, device: torch.device | str, copy: bool = False) -> Self:
        weights = None if self.weights is None else self.weights.to(device, copy=copy)
        return replace(self, values=self.values.to(device, copy=copy), weights=weights)

    def counted(self) -> Self:
        """Without the events of weight 0."""
        return self if self.weights is None or self.weights.all() else self.rows(self.weights != 0)

    def in_order(self, columns: Columns, dimension: int, positions: Positions = None) -> Tensor:
        """The values, matched to some columns. They must be numbers, since each sample has its own codes for text."""
        if texts := [column_label(self.columns, place) for place, kind in self.stated.items() if kind.labels]:
            raise InputError(f"column {', '.join(texts)} of {self.role} must hold a real number in every row")
        order = self.order_for(columns, dimension, positions)
        return self.values if order == sorted(order) else self.values[:, order]

    def order_for(
        self, columns: Columns, dimension: int, positions: Positions = None, owner: str = "the training sample"
    ) -> list[int]:
        """The place here of each of the owner's: by name or number where both sides have the same, else in order."""
        owner = "the model" if owner == self.role else owner
        has = "have" if self.role.endswith(("s", "data")) else "has"
        if columns and self.columns and columns != self.columns:
            order = [find_column(name, self.columns) for name in columns]
            if len(order) != len(self.columns) or set(order) != set(range(len(order))):
                raise InputError(f"{owner} has the columns {[*columns]}, but {self.role} {has} {[*self.columns]}")
            return cast(list[int], order)
        if self.values.shape[1] != dimension:
            raise InputError(f"{owner} has {dimension} column(s), but {self.role} {has} {self.values.shape[1]}")
        if positions and self.positions and positions != self.positions and set(positions) == set(self.positions):
            return [self.positions.index(each) for each in positions]
        return [*range(dimension)]

    @property
    def weights_or_ones(self) -> Tensor:
        return self.values.new_ones(len(self)) if self.weights is None else self.weights

    # What follows from the weights, once the sample is `counted`

    @cached_property
    def _weighting(self) -> tuple[Tensor | None, WeightVariance | None]:
        return (None, None) if self.weights is None else shares_and_variance(self.values, self.weights, self.role)

    @property
    def shares(self) -> Tensor | None:
        """The weights, scaled to sum to 1 and with the negative ones cancelled. None if they are all alike."""
        return self._weighting[0]

    @property
    def shares_or_equal(self) -> Tensor:
        return torch.full_like(self.values[:, 0], 1 / len(self)) if self.shares is None else self.shares

    @property
    def weight_variance(self) -> WeightVariance | None:
        return self._weighting[1]

    @property
    def effective_size(self) -> float:
        """(Σw)² / Σw²"""
        return float(self.weight_variance.effective_size) if self.weight_variance else len(self)

    @property
    def mean_weight(self) -> float:
        if self.weights is None:
            return 1.0
        return float(self.weights.cpu().mean() if self.weight_variance else self.weights[0])

    @property
    def total(self) -> float:
        """Σw"""
        return self.mean_weight * len(self)

    def variance_at(self, points: Tensor) -> Tensor:
        """As `WeightVariance.at`; without weights, 1 / N."""
        return self.weight_variance.at(points) if self.weight_variance else torch.full_like(points[:, 0], 1 / len(self))


def as_sample(
    events: EventsLike, role: str = "the events", weights: EventsLike | None = None, weight_role: str = "sample_weight"
) -> Sample:
    """Check and convert a user's events and weights. The roles name them in errors."""
    sample = events if isinstance(events, Sample) else _checked(events, role)
    if weights is None:
        return sample
    checked = as_weights(by_row(weights, events, weight_role), len(sample), weight_role)
    return replace(sample, weights=checked.to(sample.values.device), role=role)


def _checked(events: EventsLike, role: str) -> Sample:
    columns, positions = labels_of(events, role)
    coded, stated = with_text_coded(events, role)
    values = as_numbers(coded, role, columns)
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
    encoder = events.attrs.get("encoder") if hasattr(events, "loc") else None
    return Sample(values, columns, positions, encoder, role=role, stated=stated)
