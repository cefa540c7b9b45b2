"""The coordinates in which the log-weights are fitted. Beyond the range of the events they stay constant."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from uqgof.data.kinds import Kind
from uqgof.data.sample import Sample
from uqgof.data.training import NORMAL_90_PERCENT_RANGE
from uqgof.numerics.arrays import Array
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.pool import compressed

AXIS_EVENTS = 2**15  # of each sample
SCORES = np.linspace(-4, 4, 65)  # the normal scores at which a column's map has its knots
EVENTS_BEYOND = 3  # either end of the map
LINEAR_RANGE = 5.0  # times the range that `compressed` leaves as it is
REACH = 5.0  # of the coordinate


class Axis(NamedTuple):
    """One column as up to three views, each a row of numbers over the events.

    The *level* numbers the spikes and then the levels of its kind, and is −1 elsewhere. The *value* is the scaled
    column. The *coordinate* is the mean of that and its normal score, as in the sample test. Those two are NaN on a
    spike, and a category does not have them.
    """

    kind: Kind
    knots: Tensor  # (3, K): some of the column's values, with their value and coordinate

    @property
    def is_ordered(self) -> bool:
        return self.knots.shape[1] > 1

    def level_of(self, column: Tensor) -> Tensor:
        spikes, n_spikes = self.kind.spike_of(column), len(self.kind.spikes)
        levels = torch.full_like(spikes, -1)
        if self.kind.levels:
            places, is_level = self.kind.nearest_level(column)
            levels = torch.where(is_level, n_spikes + places, levels)
        return torch.where(spikes < n_spikes, spikes, levels)

    def views(self, column: Tensor) -> Iterator[Tensor]:
        if self.kind.atoms:
            yield self.level_of(column).float()
        if self.is_ordered:
            knots, is_spike = self.knots.to(column.device), ~self.kind.beside_spikes(column)
            inside = column.clamp(knots[0, 0], knots[0, -1])
            below = torch.searchsorted(knots[0, 1:-1], inside)
            offsets = inside - knots[0].take(below)
            for heights in knots[1:]:
                slopes = (heights.diff() / knots[0].diff()).take(below)
                yield heights.take(below).addcmul_(slopes, offsets).float().masked_fill_(is_spike, math.nan)


def axes_of(train: Sample, data: Sample, seed: int) -> list[Axis]:
    """From the kinds of the training sample, and the values of both."""
    rng = np.random.default_rng(derive_seed(seed, "axes"))
    rows = (each.values[rng.choice(len(each), min(len(each), AXIS_EVENTS), replace=False)] for each in (train, data))
    columns = zip(train.kinds, torch.cat([*rows]).cpu().T, strict=True)
    return [
        Axis(kind, torch.from_numpy(_knots(kind, each[kind.beside_spikes(each)].numpy()))) for kind, each in columns
    ]


def places(axes: Sequence[Axis]) -> Iterator[tuple[int | None, ...]]:
    """For each column, the rows that hold its level, its value and its coordinate."""
    rows = iter(range(3 * len(axes)))
    for axis in axes:
        yield tuple(next(rows) if has else None for has in (axis.kind.atoms, axis.is_ordered, axis.is_ordered))


def views_of(axes: Sequence[Axis], values: Tensor) -> Tensor:
    """Shape (V, N), in single precision."""
    views = [view for axis, column in zip(axes, values.T, strict=True) for view in axis.views(column.contiguous())]
    return torch.stack(views)


def _knots(kind: Kind, column: Array) -> Array:
    distinct, counts = np.unique(column, return_counts=True)
    if kind.name in ("flag", "category") or len(distinct) < 2:
        return np.empty((3, 0))
    ranks, n, beyond = counts.cumsum(), len(column), min(EVENTS_BEYOND, len(column) // 20)
    chosen = np.unique(ranks.searchsorted((n * ndtr(SCORES)).clip(1 + beyond, n - beyond)))
    low, center, high = distinct[ranks.searchsorted(n * np.array([0.05, 0.5, 0.95]))]
    scaled = (distinct[chosen] - center) / ((high - low) / NORMAL_90_PERCENT_RANGE or np.ptp(distinct))
    coordinates = (ndtri((ranks - counts / 2)[chosen] / n) + compressed(scaled)) / 2
    values = LINEAR_RANGE * compressed(scaled / LINEAR_RANGE)
    return np.stack([distinct[chosen], values.clip(-2 * REACH, 2 * REACH), coordinates.clip(-REACH, REACH)])
