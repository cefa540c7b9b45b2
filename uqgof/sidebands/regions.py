"""An excess as a box in the user's units, with the background that the sidebands predict in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from uqgof.numerics.arrays import Array, Indices
from uqgof.report.terminal import values_between
from uqgof.sidebands.trends import Smoother
from uqgof.sidebands.views import Views
from uqgof.sidebands.windows import Windows

Cuts = dict[int, tuple[float, float]]  # by column; low > high across the ends of a period

MOST_SIDEBAND_EVENTS = 2**18
FIRST_TAIL = 0.05  # of a kernel's events, beyond either end of the box from which the search starts
LIMITS, ROUNDS = 33, 3
LEAST_GAIN = 1.03  # in significance, for which a cut is made
SHOWN_BINS = 12  # on either side of a window


@dataclass(frozen=True)
class SignalRegion:
    """A box within a window of the mass. Its limits belong to it, and its counts are sums of weights."""

    window: tuple[float, float]
    bounds: dict[str, tuple[float, float]]  # for the columns that it cuts; low > high across the ends of a period
    observed: float
    expected: float  # the share that the sidebands predict, times the events in the window
    expected_error: float  # statistical, of the sidebands
    significance: float  # local, of the kernel that the box is drawn around
    description: str  # the bounds in words, with a category's text


class Excess:
    """One window, and the box that best counts the excess under one kernel."""

    def __init__(self, window: Windows, views: Views, kernel: Array, significance: float) -> None:
        """`kernel` has the kernel's value for each event in the window."""
        self.window, self.spectrum, self._trends = window, window.spectrum, views.trends
        self.first, self.end, self.significance = int(window.first[0]), int(window.end[0]), significance
        self._bins = np.repeat(np.arange(len(self.spectrum.counts)), self.spectrum.counts)
        sidebands = np.flatnonzero(np.add(*window.sides())[0][self._bins])
        self._sidebands = sidebands[:: -(-len(sidebands) // MOST_SIDEBAND_EVENTS)]
        inside = np.arange(*self.spectrum.starts[[self.first, self.end]])
        self.cuts = self._best_cuts(inside, kernel, views.columns)
        passes = _holds(self.cuts, self.spectrum.values[:, inside])
        self.events: Indices = inside[passes][np.argsort(-kernel[passes], kind="stable")]

    def region(self, names: Sequence[str], labels: Sequence[str]) -> SignalRegion:
        low, high = self.spectrum.edges[[self.first, self.end]].tolist()
        words = ", ".join(f"{labels[place]} {self._in_words(place)}" for place in self.cuts)
        bounds = {names[place]: each for place, each in self.cuts.items()}
        observed, expected = float(self.spectrum.given_weights[self.events].sum()), self._expected(self.first, self.end)
        return SignalRegion((low, high), bounds, observed, *expected, self.significance, words or "all events")

    def _in_words(self, place: int) -> str:
        (low, high), kind, column = self.cuts[place], self.spectrum.kinds[place], self.spectrum.values[place]
        if kind.atoms or kind.period or not (low == column.min() or high == column.max()):
            return values_between(kind, low, high)
        digits = 4 + max(0, round(math.log10(max(abs(low), abs(high)) / np.ptp(column))))
        return f"up to {high:.{digits}g}" if low == column.min() else f"from {low:.{digits}g}"

    def histogram(self) -> pd.DataFrame:
        """The mass spectrum about the window, before and after the cut."""
        spectrum, width = self.spectrum, self.end - self.first
        step = width // 3 if width % 3 == 0 else max(1, width // 2)
        reach = min(SHOWN_BINS, int(self.window.reach[0]) // step) * step
        limits = np.arange(self.first - reach, self.end + reach + 1, step)
        limits = limits[(limits >= 0) & (limits <= len(spectrum.counts))]

        def summed(values: Array) -> Array:
            return np.add.reduceat(values[: limits[-1]], limits[:-1])

        weights, sizes = spectrum.given_weights, np.diff(spectrum.edges).clip(1e-300)
        yields, variances = spectrum.sums(weights), spectrum.sums(weights**2)
        errors = np.sqrt(variances) / (positive := yields.clip(np.sqrt(variances) / 2))
        curve = Smoother(spectrum)(np.log(positive / sizes), errors * (1 + 1e3 * self.window.inside[0]))
        passed = weights * _holds(self.cuts, spectrum.values)
        return pd.DataFrame(
            {
                "low": spectrum.edges[limits[:-1]],
                "high": spectrum.edges[limits[1:]],
                "observed": summed(yields),
                "error": np.sqrt(summed(variances)),
                "expected": summed(sizes * np.exp(curve.values)),
                "observed_after_cut": summed(spectrum.sums(passed)),
                "error_after_cut": np.sqrt(summed(spectrum.sums(passed**2))),
                "expected_after_cut": [self._expected(*each)[0] for each in pairwise(limits.tolist())],
            }
        )

    def _background(self, first: int, end: int, columns: Sequence[int]) -> tuple[Array, Array]:
        """The sidebands' events, moved along the trends to the masses in these bins, and their weights."""
        spectrum, events, rng = self.spectrum, self._sidebands, np.random.default_rng(0)
        start, stop = spectrum.starts[[first, end]]
        values, targets = spectrum.values[:, events], spectrum.position[rng.integers(start, stop, len(events))]
        for place in [each for each in spectrum.column_order if each in self._trends and each in columns]:
            kind, trend = spectrum.kinds[place], self._trends[place]
            spread = values[place] + kind.step * (rng.random(len(events)) - 0.5)
            moved = torch.from_numpy(trend.values(trend.residuals(spread, spectrum.position[events]), targets))
            is_regular = kind.beside_spikes(torch.from_numpy(values[place])).numpy()
            values[place] = np.where(is_regular, kind.on_grid(moved).numpy(), values[place])
        factors = self.window.prediction(Windows(spectrum, np.array([first]), np.array([end])).inside)[0]
        weights = factors[self._bins[events]] * spectrum.weights[events]
        return values, weights * (spectrum.given_weights[start:stop].sum() / (weights.sum() or 1))

    def _expected(self, first: int, end: int) -> tuple[float, float]:
        """With its error. That counts one event more, since empty sidebands do not prove that nothing is expected."""
        values, weights = self._background(first, end, [*self.cuts])
        passed = weights[_holds(self.cuts, values)]
        return max(float(passed.sum()), 0.0), math.sqrt(passed @ passed + np.square(weights).mean())

    def _best_cuts(self, inside: Indices, kernel: Array, columns: set[int]) -> Cuts:
        """It starts about the kernel's events, and improves the limits of one column at a time."""
        spectrum = self.spectrum
        values, weights = spectrum.values[:, inside], spectrum.given_weights[inside]
        samples = (values, weights), self._background(self.first, self.end, range(len(values)))
        unit = weights @ weights / abs(weights).sum()
        one_more = np.square(samples[1][1] / unit).mean()  # as in the expected count's error
        firsts = np.quantile(values, [FIRST_TAIL, 1 - FIRST_TAIL], 1, method="inverted_cdf", weights=kernel**2 + 1e-30)
        cuts: Cuts = {
            place: (firsts[0, place], firsts[1, place]) for place in spectrum.column_order if place in columns
        }
        loosest_first = sorted(cuts, key=lambda place: -_holds({place: cuts[place]}, values).sum())
        for place in loosest_first * ROUNDS:
            cuts.pop(place, None)
            passing = [(each[place, chosen], own[chosen]) for each, own in samples for chosen in [_holds(cuts, each)]]
            limits = np.quantile(passing[0][0], np.linspace(0, 1, LIMITS), method="inverted_cdf")
            limits = np.unique([*limits, spectrum.values[place].min(), spectrum.values[place].max()])
            observed, expected = (_between(limits, *each).clip(0) / unit for each in passing)
            # Without the prediction's variance, the box would seek out places where the cubic's factors cancel
            variances = _between(limits, passing[1][0], (passing[1][1] / unit) ** 2).clip(0) + one_more
            merits = (np.sqrt(observed + 1) - np.sqrt(expected + 1)) / np.sqrt(1 + variances / (expected + 1))
            lows, highs = np.indices(merits.shape)
            merits = merits / LEAST_GAIN ** ((lows > 0) * 1 + (highs < len(limits) - 1))
            merits[(observed <= 0) | ((lows > highs) & (not spectrum.kinds[place].period))] = -np.inf
            low, high = np.unravel_index(merits.argmax(), merits.shape)
            if merits[low, high] > merits[0, -1]:
                cuts[place] = float(limits[low]), float(limits[high])
        return dict(sorted(cuts.items()))


def _between(limits: Array, values: Array, weights: Array) -> Array:
    """The sum of the weights from each limit (rows) to each limit (columns), or else around the ends."""
    below, up_to = (
        np.bincount(limits.searchsorted(values, side), weights, len(limits) + 1).cumsum()[:-1]
        for side in ("right", "left")
    )
    return up_to - below[:, None] + weights.sum() * (limits[:, None] > limits)


def _holds(cuts: Cuts, values: Array) -> NDArray[np.bool_]:
    passes = np.ones(values.shape[1], bool)
    for place, (low, high) in cuts.items():
        above, below = values[place] >= low, values[place] <= high
        passes &= above | below if low > high else above & below
    return passes
