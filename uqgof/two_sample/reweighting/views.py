"""The coordinates in which the log-weights are fitted. Beyond the range of the events they stay constant."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr, ndtri
from torch import Tensor

from uqgof.data.training import NORMAL_90_PERCENT_RANGE
from uqgof.two_sample.copies import Array
from uqgof.two_sample.pool import compressed

SCORES = np.linspace(-4, 4, 65)  # the normal scores at which a column's map has its knots
EVENTS_BEYOND = 3  # either end of the map
FEW_VALUES = 12  # up to which each value of a column is a level
LEAST_SPIKE, MOST_SPIKES = 10, 4  # events in one; spikes in a column
SPIKE_HEIGHT, MARKER_GAP = 5, 3  # times the events at the values nearby; interquartile ranges
LINEAR_RANGE = 5.0  # times the range that `compressed` leaves as it is
REACH = 5.0  # of the coordinate


class Axis(NamedTuple):
    """One column as up to three views, each a row of numbers over the events.

    The *value* is the scaled column, and the *coordinate* is the mean of that and its normal score, as in the sample
    test. The *level* numbers the categories, spikes and markers. An event on a spike has NaN in the first two.
    """

    knots: Tensor  # (3, K): the column's values, and there its first two views; K = 0 if it has no order
    levels: Tensor  # (L,), rising

    @classmethod
    def of(cls, column: Array, is_category: bool = False) -> Self:
        distinct, counts = np.unique(column, return_counts=True)
        if is_category or len(distinct) <= 2:
            return cls(torch.from_numpy(np.empty((3, 0))), _in_single(distinct))
        is_spike = _spikes(distinct, counts)
        levels = distinct if len(distinct) <= FEW_VALUES else distinct[is_spike]
        return cls(torch.from_numpy(_knots(distinct[~is_spike], counts[~is_spike])), _in_single(levels))

    @property
    def is_ordered(self) -> bool:
        return self.knots.shape[1] > 1

    def views(self, column: Tensor) -> Iterator[Tensor]:
        if len(levels := self.levels.to(column.device)):
            place = torch.searchsorted(levels, single := column.float()).clamp_(max=len(levels) - 1)
            is_level = levels[place] == single
            yield torch.where(is_level, place, -1).float()
        if self.is_ordered:
            knots = self.knots.to(column.device)
            inside = column.clamp(knots[0, 0], knots[0, -1])
            below = torch.searchsorted(knots[0, 1:-1], inside)
            offsets = inside - knots[0][below]
            for heights in knots[1:]:
                view = heights[below].addcmul_((heights.diff() / knots[0].diff())[below], offsets).float()
                if len(levels):
                    is_spike = ~torch.isin(levels, knots[0].float())
                    view.masked_fill_(is_level & is_spike[place], math.nan)
                yield view


class Place(NamedTuple):
    """The rows that hold a column's views."""

    level: int | None
    value: int | None
    coordinate: int | None


def places(axes: Sequence[Axis]) -> list[Place]:
    rows = iter(range(3 * len(axes)))
    return [
        Place(*(next(rows) if has else None for has in (len(each.levels), each.is_ordered, each.is_ordered)))
        for each in axes
    ]


def views_of(axes: Sequence[Axis], values: Tensor) -> Tensor:
    """Shape (V, N), in single precision."""
    views = [view for axis, column in zip(axes, values.T, strict=True) for view in axis.views(column.contiguous())]
    return torch.stack(views)


def _in_single(levels: Array) -> Tensor:
    """So that a level is recognised in a file of either precision."""
    return torch.from_numpy(levels).float().unique()


def _spikes(distinct: Array, counts: Array) -> np.ndarray:
    """The values that are far more common than those nearby, and the common ones that lie far from all others."""
    common = np.flatnonzero(counts >= LEAST_SPIKE)
    nearby = np.sort(sliding_window_view(np.pad(counts, 4, "reflect"), 9)[common])[:, -3]
    gaps = np.diff(distinct, prepend=-math.inf, append=math.inf)
    is_far = np.minimum(gaps[:-1], gaps[1:])[common] > MARKER_GAP * np.ptp(np.quantile(distinct, [0.25, 0.75]))
    found = common[is_far | ((counts[common] > SPIKE_HEIGHT * nearby) & (len(distinct) > FEW_VALUES))]
    return np.isin(np.arange(len(distinct)), found[np.argsort(-counts[found])[:MOST_SPIKES]])


def _knots(distinct: Array, counts: Array) -> Array:
    ranks, n = counts.cumsum(), counts.sum()
    beyond = min(EVENTS_BEYOND, n // 20)
    chosen = np.unique(ranks.searchsorted((n * ndtr(SCORES)).clip(1 + beyond, n - beyond)))
    chosen = np.arange(len(distinct)) if len(distinct) <= FEW_VALUES else chosen
    low, center, high = distinct[ranks.searchsorted(n * np.array([0.05, 0.5, 0.95]))]
    scaled = (distinct[chosen] - center) / ((high - low) / NORMAL_90_PERCENT_RANGE or np.ptp(distinct) or 1)
    coordinates = (ndtri((ranks - counts / 2)[chosen] / n) + compressed(scaled)) / 2
    values = LINEAR_RANGE * compressed(scaled / LINEAR_RANGE)
    return np.stack([distinct[chosen], values.clip(-2 * REACH, 2 * REACH), coordinates.clip(-REACH, REACH)])
