"""The edges of columns: those that a user gives, and those that a training sample plainly shows."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from uqgof.data.events import by_column, column_label
from uqgof.data.kinds import Kind
from uqgof.data.sample import Sample
from uqgof.errors import InputError, about

Pair: TypeAlias = list[float | None]
Bounds: TypeAlias = dict[str, Pair] | list[Pair]  # by name or index; or for each column, or one for all

LEAST_EVENTS = 200
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
PADDING_EVENTS = 8  # one clean event in 2⁸ N_train then falls beyond a flat edge


class Edges(NamedTuple):
    """No event lies beyond `low` and `high`. Just inside an inferred edge is a pad that held no training event."""

    low: float
    high: float
    low_pad: float
    high_pad: float


def as_bounds(given: Any) -> Bounds:
    """A user's bounds as plain values, with None for an open side."""
    if isinstance(given, Mapping):
        return {str(name).strip(): _as_pair(pair) for name, pair in given.items()}
    entries = list(given) if np.iterable(given) else [given]
    return [*map(_as_pair, entries)] if any(map(np.iterable, entries)) else [_as_pair(given)]


def _as_pair(pair: Any) -> Pair:
    sides = [None, None] if pair is None else list(pair) if np.iterable(pair) else []
    if len(sides) == 2 and all(side is None or isinstance(side, Real) for side in sides):
        low, high = _closed(sides)
        if low < high:
            return [side if math.isfinite(side) else None for side in (low, high)]
    raise InputError(f"bounds must be pairs (low, high) with low < high, and None for an open side, not {pair!r}")


def _closed(pair: Pair) -> tuple[float, float]:
    return -math.inf if pair[0] is None else float(pair[0]), math.inf if pair[1] is None else float(pair[1])


def edges_of(events: Sample, bounds: Bounds | None, infer: bool) -> list[Edges]:
    """Those of each continuum: the given ones, which the events must respect; with `infer`, any that they show."""
    edges = []
    for index, pair in enumerate(_by_column({} if bounds is None else bounds, events)):
        column, kind, (low, high) = events.values[:, index], events.kinds[index], _closed(pair)
        is_regular = kind.beside_spikes(column)
        if len(outside := (((column < low) | (column > high)) & is_regular).nonzero()):
            row = int(outside[0])
            raise InputError(
                f"column {column_label(events.columns, index)} of the training sample is {float(column[row])} in "
                f"row {row + 1}, outside its bounds {low:g} to {high:g}"
            )
        (low, low_pad), (mirrored, high_pad) = (
            _side(sign * column[is_regular], kind, sign, sign * bound, infer) for sign, bound in ((1, low), (-1, high))
        )
        edges.append(Edges(low, -mirrored, low_pad, high_pad))
    return edges


def _side(column: Tensor, kind: Kind, sign: int, given: float, infer: bool) -> tuple[float, float]:
    """The lower edge and its pad, of a column that was multiplied by `sign`."""
    if kind.levels or not len(column):
        return -math.inf, 0.0
    least, edge, pad = float(column.min()), given, 0.0
    if kind.period:
        edge = max(edge, min(sign * kind.period[sign < 0], least))
    elif infer and edge == -math.inf:
        smear = (torch.arange(len(column), device=column.device).double() * GOLDEN_RATIO) % 1 - 0.5
        edge, pad = _lower_edge(column + kind.step * smear if kind.step else column)
        # A spike just beyond the other values is where they end, and no count is negative
        ends = [sign * each + kind.step for each in kind.spikes] + [0.0] * (kind.name == "count" and sign > 0)
        if near := [each for each in ends if max(edge, least - float(column.std())) < each <= least]:
            edge, pad = max(near), 0.0
    if kind.step and math.isfinite(edge):  # it lies between two cells
        return least - kind.step * (max(0, math.floor((least - edge) / kind.step + 0.01)) + 0.5), 0.0
    return edge, pad


def _by_column(bounds: Bounds, events: Sample) -> list[Pair]:
    dimension = events.values.shape[1]
    if isinstance(bounds, list):
        if len(bounds) not in (1, dimension):
            raise InputError(f"give one pair of bounds, or one for each of {dimension} column(s), not {len(bounds)}")
        return bounds * (dimension // len(bounds))
    with about("bounds"):
        pairs = by_column(bounds, events.columns, dimension, events.positions)
    return [pairs.get(place, [None, None]) for place in range(dimension)]


def _lower_edge(column: Tensor) -> tuple[float, float]:
    """The edge and its pad, if the density stays up until the least value. Else −∞.

    Of the range of the lowest 4m events, the lowest m take a quarter at a flat edge, and some 70% in a normal tail.
    """
    if len(column) < LEAST_EVENTS:
        return -math.inf, 0.0
    m = min(100, len(column) // 20)
    lowest = column.topk(4 * m, largest=False).values
    heights = (lowest - lowest[0]).tolist()
    pad, plain = heights[PADDING_EVENTS], heights[m - 1] < (0.6 - 0.7 / math.sqrt(m)) * heights[-1]
    return (float(lowest[0]) - pad, pad) if plain and pad > 0 else (-math.inf, 0.0)
