"""Finding each column's kind in a sample, as far as the user has not stated it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.events import Columns, column_label
from uqgof.data.kinds import MOST_SPIKES, Kind
from uqgof.errors import MOST_CATEGORIES, InputError

FEW_LEVELS = 20  # a count or rounded column with more is described by a smooth density
EVENTS_PER_LEVEL, EVENTS_PER_CATEGORY = 2, 20  # on average: for few values, and for many uneven ones
MARKER_GAP = 10.0  # times the range of the middle 90% of the other events
NEIGHBOURS = 5  # on either side, over whose median count a spike towers
SPIKE_HEIGHT, SPIKE_MARGIN = 4, 6  # times that count, and events more
UNTIED = 0.8  # distinct values for each event
MOST_STATED_LEVELS = 200
OFF_GRID = 0.02  # steps
PERIODS = ((-math.pi, math.pi), (0.0, 2 * math.pi), (-180.0, 180.0), (0.0, 360.0))
FEWEST_FOR_A_PERIOD, EVENTS_FROM_AN_END = 200, 20
LEAST_DENSITY = 0.2  # at the ends of a period, as a share of the mean one
ROUNDED_END = 1e-3  # of a period; π is often written as 3.142
TWO_PRECISIONS = 2.0**-21
OPEN = Kind("")


class Tally(NamedTuple):
    values: NDArray[np.float64]  # distinct, in rising order
    counts: NDArray[np.intp]

    @classmethod
    def of(cls, column: NDArray[np.float64]) -> "Tally":
        """Among many ties, values that differ by rounding errors alone, as 0.3 and 3 × 0.1 do, count as one."""
        values, counts = np.unique(column + 0.0, return_counts=True)
        if not 2 < len(values) <= len(column) / EVENTS_PER_LEVEL:
            return cls(values, counts)
        gaps = np.diff(values)
        is_new = gaps > np.minimum(TWO_PRECISIONS * np.abs(values[1:]), np.quantile(gaps, 0.9, method="lower") / 1000)
        starts = np.flatnonzero(np.append(True, is_new))
        return cls(values[starts], np.add.reduceat(counts, starts))

    def without(self, spikes: tuple[float, ...]) -> "Tally":
        kept = Kind(spikes=spikes).beside_spikes(torch.from_numpy(self.values)).numpy() if spikes else slice(None)
        return Tally(self.values[kept], self.counts[kept])

    @property
    def bulk_range(self) -> float:
        """Of the middle 90% of the events; or of all, if those share a value."""
        low, high = self.values[self.counts.cumsum().searchsorted(self.counts.sum() * np.array([0.05, 0.95]))]
        return float(high - low or np.ptp(self.values))

    @property
    def tail_lengths(self) -> NDArray[np.float64]:
        """The ranges of the lowest and the highest tenth of the events. Each spans at least some distinct values."""
        low, high = self.counts.cumsum().searchsorted(self.counts.sum() * np.array([0.1, 0.9]))
        inner = self.values[[max(low, NEIGHBOURS), min(high, len(self.values) - 1 - NEIGHBOURS)]]
        return np.abs(inner - self.values[[0, -1]])


def kinds_of(
    values: Tensor, stated: Mapping[int, Kind], columns: Columns = None, strict: bool = True
) -> tuple[Kind, ...]:
    """For events (N, D), whatever their order. Unless `strict`, a statement that they contradict is dropped."""
    kinds: list[Kind] = []
    leaders: dict[bytes, int] = {}
    for index, column in enumerate(values.cpu().T):
        tally = Tally.of(column.numpy())
        try:
            kind = _kind_of(tally, stated.get(index, OPEN))
        except InputError as error:
            if strict:
                raise InputError(f"column {column_label(columns, index)} {error}") from None
            kind = _kind_of(tally, OPEN)
        if len(kind.spikes) == 1 and not kind.levels:
            leader = leaders.setdefault(np.packbits(kind.beside_spikes(column).numpy()).tobytes(), index)
            kind = kind if leader == index else replace(kind, follows=leader)
        kinds.append(kind)
    return tuple(kinds)


def _kind_of(tally: Tally, stated: Kind) -> Kind:
    name, spikes = stated.name, stated.spikes
    if not len(tally.values) or (name == "continuous" and not spikes):
        return Kind()
    if not spikes and name != "category":
        spikes = _markers(tally)
        spikes += () if _has_levels(tally.without(spikes), stated) else _towers(tally.without(spikes))
    rest = tally.without(spikes)
    if not len(rest.values):
        raise InputError("has no values beside its spikes")
    kind = Kind(name, tuple(sorted(spikes)), labels=stated.labels)
    if name == "continuous":
        return kind
    if name == "periodic" or (not name and _period(rest)):
        kind = replace(kind, name="periodic", period=stated.period or _period(rest) or _ends(rest))
        _refuse_outside(rest, *kind.period)
    if name not in ("flag", "category"):
        step, origin = _grid(rest, 1.0 if name == "count" else stated.step)
        if name in ("count", "rounded") and not step:
            raise InputError(f"is no {name} column: its values are not {stated.step or 'even'} steps apart")
        kind = replace(kind, step=step, origin=origin)
    on_grid = "count" if (kind.step, kind.origin) == (1, 0) else "rounded" if kind.step else ""
    if not _has_levels(rest, stated) and not (spikes and len(rest.values) <= 2):
        return replace(kind, name=kind.name or on_grid or "continuous")

    if len(rest.values) > (most := 2 if name == "flag" else MOST_STATED_LEVELS) and not stated.labels:
        raise InputError(f"has {len(rest.values):,} values, and a {name} at most {most}")
    name = name or ("flag" if len(rest.values) <= 2 else on_grid or "category")
    lone = int((rest.counts == 1).sum())
    return replace(kind, name=name, levels=tuple(rest.values.tolist()), n_lone_levels=lone)


def _has_levels(tally: Tally, stated: Kind) -> bool:
    n_values, n_events = len(tally.values), tally.counts.sum()
    if stated.name in ("flag", "category"):
        return True
    if stated.name == "continuous" or n_values > min(MOST_CATEGORIES, n_events / EVENTS_PER_LEVEL):
        return False
    if _grid(tally, 0.0)[0]:
        return n_values <= FEW_LEVELS
    is_repeated = (tally.counts == 1).sum() <= n_values / 2  # unlike a spike beside a thin continuum
    return bool(is_repeated and (n_values <= FEW_LEVELS or n_events >= EVENTS_PER_CATEGORY * n_values))


def _markers(tally: Tally) -> tuple[float, ...]:
    """Repeated values that lie far from all others."""
    values, counts = tally
    for n_low, n_high in ((2, 1), (1, 2), (2, 0), (0, 2), (1, 1), (1, 0), (0, 1)):
        end = len(values) - n_high
        if end - n_low <= n_low + n_high or min([*counts[:n_low], *counts[end:]]) < 2:
            continue
        sides = [side for side, n in enumerate((n_low, n_high)) if n]
        gaps = np.diff(values)[[(n_low - 1, end - 1)[side] for side in sides]]
        rest = Tally(values[n_low:end], counts[n_low:end])
        ties_are_rare = len(rest.values) > UNTIED * rest.counts.sum()  # so that these are no chance
        least = np.full(2, rest.bulk_range if ties_are_rare else max(MARKER_GAP * rest.bulk_range, np.ptp(rest.values)))
        if not ties_are_rare and len(rest.values) > FEW_LEVELS:  # a long tail at one end hides nothing at the other
            least = np.minimum(least, MARKER_GAP * rest.tail_lengths)
        if (gaps > least[sides]).all():
            return (*values[:n_low].tolist(), *values[end:].tolist())
    return ()


def _towers(tally: Tally) -> tuple[float, ...]:
    """Values that hold far more events than their neighbours do."""
    values, counts = tally
    places, padded = np.flatnonzero(counts >= SPIKE_HEIGHT + SPIKE_MARGIN), np.pad(counts, NEIGHBOURS)
    sides = (padded[places[:, None] + start + np.arange(NEIGHBOURS)] for start in (0, NEIGHBOURS + 1))
    around = np.maximum(*(np.median(each, 1) for each in sides)).clip(min=1)
    places = places[counts[places] >= SPIKE_HEIGHT * around + SPIKE_MARGIN]
    highest = places[np.argsort(-counts[places], kind="stable")[: min(MOST_SPIKES, len(values) - 1)]]
    return tuple(values[highest].tolist())


def _grid(tally: Tally, step: float) -> tuple[float, float]:
    """The step and origin of an even grid that holds all values, or else zeros. A step that is not given must show."""
    values, gaps = tally.values, np.diff(tally.values)
    if not step and (len(values) < 3 or len(values) > UNTIED * tally.counts.sum()):
        return 0.0, 0.0
    if not step:
        typical = np.quantile(gaps, 0.5, method="lower")
        has_tails = len(values) > FEW_LEVELS and np.mean(gaps < 1.1 * typical) > 0.5
        if (np.ptp(values) > 3 * typical * len(values) and not has_tails) or gaps.min() < 0.9 * typical:
            return 0.0, 0.0
        step = float(gaps[gaps < 1.1 * typical].mean())
    # The fewest digits that fit are those that were meant, whatever the precision of the file
    for candidate in (float(f"{step:.{digits}g}") for digits in (1, 2, 3, 4, 15)):
        for origin in (0.0, candidate / 2, float(values[len(values) // 2])):
            places = (values - origin) / candidate
            if abs(candidate / step - 1) < OFF_GRID and np.abs(places - places.round()).max() < OFF_GRID:
                return candidate, origin
    return 0.0, 0.0


def _period(tally: Tally) -> tuple[float, ...]:
    """That of an angle, if the events fill it, and their density stays up at both ends, as that of a tail does not."""
    n_events = tally.counts.sum()
    if n_events < FEWEST_FOR_A_PERIOD or len(tally.values) <= MOST_CATEGORIES:
        return ()
    ranks = [0, EVENTS_FROM_AN_END, n_events - 1 - EVENTS_FROM_AN_END, n_events - 1]
    first, low_inner, high_inner, last = tally.values[tally.counts.cumsum().searchsorted(ranks, side="right")]
    for low, high in PERIODS:
        slack = ROUNDED_END * (high - low)
        fills = first - low < (low_inner - first) / 2 + slack and high - last < (last - high_inner) / 2 + slack
        farthest = slack + EVENTS_FROM_AN_END / (LEAST_DENSITY * n_events) * (high - low)
        if (
            _within(tally, low, high)
            and fills
            and max(low_inner - low, high - high_inner) < min(farthest, (high - low) / 6)
        ):
            return low, high
    return ()


def _ends(tally: Tally) -> tuple[float, float]:
    """The customary period that the values nearly fill; or else their own range, with room for one more."""
    first, last = tally.values[[0, -1]].tolist()
    for low, high in PERIODS:
        if _within(tally, low, high) and last - first > 0.9 * (high - low):
            return low, high
    room = (last - first) / max(len(tally.values) - 1, 1) / 2
    return first - room, last + room


def _within(tally: Tally, low: float, high: float) -> bool:
    return bool(max(low - tally.values[0], tally.values[-1] - high) <= ROUNDED_END * (high - low))


def _refuse_outside(tally: Tally, low: float, high: float) -> None:
    if not _within(tally, low, high):
        raise InputError(
            f"runs from {tally.values[0]:g} to {tally.values[-1]:g}, beyond its period {low:g} to {high:g}"
        )
