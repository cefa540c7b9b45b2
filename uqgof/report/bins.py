"""The bins of a column, as suits its kind, and the axis along which they are drawn."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from uqgof.data.detection import kinds_of
from uqgof.data.kinds import Kind
from uqgof.numerics.arrays import Array
from uqgof.report.terminal import interval

if TYPE_CHECKING:
    from matplotlib.axis import Axis


TAIL, COARSE_TAIL = 0.002, 0.02  # of a sample, beyond either end of an axis
COARSE = 16  # bins, which are too few to spend on the tails
HEAVY = 10  # interquartile ranges, from which an axis is compressed
MOST_NEW_LEVELS = 8
LETTERS_ACROSS, LONGEST_TEXT = 32, 16
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # for names that users chose


class Bins:
    """Bin i is drawn from i − ½ to i + ½, whether it holds one value, a stretch or a tail.

    Each level and each spike has a bin of its own. The spikes stand at the nearer end of the axis.
    """

    def __init__(self, samples: Sequence[Array], kind: Kind | None, n: int) -> None:
        """There are about n bins over the bulk of all samples. `kind` is that of the first; None looks for it."""
        self.kind = kind = _with_new_values(_kind_in(samples[0]) if kind is None else kind, samples)
        rest = [each for sample in samples if len(each := sample[self._atom_of(sample) < 0])]
        self.edges = _edges(rest, kind, n) if rest and not kind.levels else np.zeros(0)
        self._below = any(each.min() < self.edges[0] for each in rest) if len(self.edges) else False
        self._above = any(each.max() > self.edges[-1] for each in rest) if len(self.edges) else bool(rest)
        self._n_ranges = max(len(self.edges) - 1, 0) + self._below + self._above

        atoms = np.array(kind.atoms, float)
        self._start = int((atoms < np.median(self.edges)).sum()) if len(self.edges) else len(atoms)
        ranks = atoms.argsort().argsort()
        self._atom_places = ranks + self._n_ranges * (ranks >= self._start)
        self.n = len(atoms) + self._n_ranges

    def _atom_of(self, values: Array) -> Array:
        """Each value's place among the kind's atoms, or −1."""
        kind, tensor = self.kind, torch.from_numpy(np.array(values, float))
        places = kind.spike_of(tensor).numpy()
        if not kind.levels:
            return np.where(places < len(kind.spikes), places, -1)
        level, is_level = (each.numpy() for each in kind.nearest_level(tensor))
        return np.where(places < len(kind.spikes), places, np.where(is_level, places + level, -1))

    def places(self, values: Array) -> Array:
        atoms = self._atom_of(values)
        ranges = (self.edges.searchsorted(values) - 1 + self._below).clip(0, max(self._n_ranges - 1, 0))
        return np.where(atoms < 0, self._start + ranges, np.append(self._atom_places, 0)[atoms]).clip(max=self.n - 1)

    def positions(self, values: Array) -> Array:
        """For a scatter plot, in which the events of one value are spread over its width."""
        spread = np.random.default_rng(len(values) + self.n).uniform(-0.4, 0.4, len(values))
        if not len(self.edges):
            return self.places(values) + spread
        along = self._along(values + spread * self.kind.step)
        return np.where(self._atom_of(values) < 0, along, self.places(values) + spread)

    def _along(self, values: Array) -> Array:
        return np.interp(values, self.edges, self._start + self._below - 0.5 + np.arange(len(self.edges)))

    def is_spike(self, values: Array) -> Array:
        return np.isin(self._atom_of(values), range(len(self.kind.spikes)))

    @property
    def tails(self) -> list[int]:
        """The bins that hold what lies beyond the axis."""
        return [self._start] * self._below + [self._start + self._n_ranges - 1] * self._above

    @property
    def breaks(self) -> list[float]:
        """The places at which a spike's bin meets the others."""
        spikes = set(self._atom_places[: len(self.kind.spikes)].tolist())
        return [place + 0.5 for place in range(self.n - 1) if (place in spikes) != (place + 1 in spikes)]

    def contents(self) -> list[str]:
        """Each bin in words."""
        ranges = [interval(*each) for each in pairwise(self.edges)]
        ranges = ["below"] * self._below + ranges + ["above" if ranges else "other"] * self._above
        atoms = [*map(self.kind.text, sorted(self.kind.atoms))]
        return [*atoms[: self._start], *ranges, *atoms[self._start :]]

    # The axis

    def ticks(self, is_horizontal: bool) -> dict[float, str]:
        """Every text is shown. Numbers are shown as far as they have room, the spikes first."""
        from matplotlib.ticker import MaxNLocator  # late: matplotlib is slow to import

        wanted = dict(zip(self._atom_places.tolist(), self.kind.atoms, strict=True))
        other: dict[float, str] = {self._start: "other"} if self._above and not len(self.edges) else {}
        if self.kind.labels:
            return {float(place): shortened(self.kind.text(value)) for place, value in wanted.items()} | other
        if len(edges := self.edges):
            if np.ptp(widths := np.diff(edges)) < 1e-3 * widths[0]:
                values = np.asarray(
                    MaxNLocator(6, steps=[1, 2, 5, 10], integer=self.kind.name == "count").tick_values(
                        edges[0], edges[-1]
                    )
                )
            else:
                rough = np.quantile(edges, np.linspace(0.1, 0.9, 5))
                spans = np.diff(np.quantile(edges, np.linspace(0, 1, 6)))
                units = 10 ** np.floor(np.log10(np.minimum(spans / 2, abs(rough).clip(widths.min()))))
                values = np.round(rough / units) * units
            values = values[(values >= edges[0]) & (values <= edges[-1])]
            wanted |= dict(zip(self._along(values).tolist(), values.tolist(), strict=True))
        sizes = np.array([*wanted.values()])
        digits = 6 + max(0, round(math.log10(abs(sizes).max() / np.ptp(sizes))) - 1) if len(set(sizes)) > 1 else 6
        shown: dict[float, str] = {**other}
        for place, value in wanted.items():
            text = f"{value + 0.0:.{digits}g}".replace("-", "−")  # −0 becomes 0
            needed = ((len(text) + len(each)) / 2 + 0.7 if is_horizontal else 2.4 for each in shown.values())
            if all(abs(place - x) * LETTERS_ACROSS / self.n >= gap for x, gap in zip(shown, needed, strict=True)):
                shown[place] = text
        return shown

    def room(self, is_horizontal: bool) -> float:
        """The inches that the ticks' texts take, away from the axis."""
        longest = max(map(len, self.ticks(is_horizontal).values()), default=0)
        is_upright = is_horizontal and not (self.kind.labels and self.n * (longest + 1) > LETTERS_ACROSS)
        return 0.0 if is_upright else 0.08 * longest

    def label(self, axis: "Axis", name: str) -> None:
        is_horizontal = axis is axis.axes.xaxis
        ticks, look = self.ticks(is_horizontal), dict(AS_TEXT)
        look["rotation"] = 90 if is_horizontal and self.room(True) else 0
        if self.kind.labels:
            look["fontsize"] = min(9, 165 / self.n)
        axis.set_ticks([*ticks], [*ticks.values()], **look)
        axis.set_label_text(textwrap.fill(name, 34, max_lines=2, placeholder="…"), **AS_TEXT)


def shortened(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[: LONGEST_TEXT - 6]}…{text[-5:]}"


def _kind_in(values: Array) -> Kind:
    return kinds_of(torch.from_numpy(np.array(values, float))[:, None], {})[0]


def _with_new_values(kind: Kind, samples: Sequence[Array]) -> Kind:
    """With the levels and the far markers that the kind does not know of."""
    if kind.labels:
        return replace(kind, spikes=(), levels=tuple(map(float, range(len(kind.labels)))))
    if kind.levels:
        values = torch.from_numpy(np.concatenate(samples).astype(float))
        new = values[kind.beside_spikes(values) & ~kind.nearest_level(values)[1]].unique().tolist()
        return replace(kind, levels=tuple(sorted([*kind.levels, *new]))) if len(new) <= MOST_NEW_LEVELS else kind
    spikes = {each for sample in samples[1:] for each in _kind_in(sample).spikes}
    far = [each for each in spikes if len(samples[0]) and not samples[0].min() <= each <= samples[0].max()]
    is_new = kind.beside_spikes(torch.tensor(far, dtype=torch.float64, device="cpu")).tolist()
    return replace(kind, spikes=(*kind.spikes, *(each for each, new in zip(far, is_new, strict=True) if new)))


def _edges(samples: list[Array], kind: Kind, n: int) -> Array:
    """On a grid they lie midway between its values, and each bin of a plain axis spans as many of those."""
    tail, step = 0 if kind.period else TAIL if n > COARSE else COARSE_TAIL, kind.step
    ends = np.array([np.quantile(each, [tail, 0.25, 0.5, 0.75, 1 - tail], method="nearest") for each in samples])
    low, high, middle, spread = ends.min(), ends.max(), ends[0, 2], (ends[:, 3] - ends[:, 1]).max()
    is_count = kind.name == "count" and high - low < 2 * n
    is_heavy = high - low > HEAVY * spread > 0 and not (kind.period or is_count)
    least, most, near = min(map(np.min, samples)), max(map(np.max, samples)), (high - low) / n * (not is_heavy)
    low, high = least if low - least < near else low, most if most - high < near else high  # a hard edge has no tail
    if step:
        low, high = kind.origin + step * np.round((np.array([low, high]) - kind.origin) / step)
    if is_heavy:
        origin, unit = (0, low) if low > 0 else (middle, spread)  # the first is nearly logarithmic
        first, last = np.arcsinh((np.array([low, high]) - origin) / unit)
        edges = origin + unit * np.sinh(np.linspace(first, last, n + 1))
        return low + step * (np.unique(np.round((edges - low) / step)) - 0.5) if step else edges
    if step:
        width = step if is_count else step * math.ceil((round((high - low) / step) + 1) / n)
        return low - step / 2 + width * np.arange((high - low + step / 2) // width + 2)
    return np.linspace(low, high, n + 1) if high > low else low + max(abs(low), 1) * np.array([-0.5, 0.5])
