"""The plots of a comparison: columns and pairs with their ratios, and the null distribution."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from uqgof.report.figures import AS_TEXT, GUIDE, LOOKS, shared_legend, styled
from uqgof.two_sample.comparison import SampleComparison

Array = NDArray[Any]

MOST_BINS, MOST_CELLS = 40, 16  # along an axis of a histogram and of a map
TAIL = 0.002  # of a sample, beyond either end of an axis
HEAVY = 10  # interquartile ranges, from which an axis is compressed
COLLINEAR = 0.95
COLOR = LOOKS["gaussian"]["color"]


class Bins:
    """Bin i is drawn from i − ½ to i + ½, whether it holds one value, a stretch, a tail or a marker such as −999."""

    def __init__(self, values: Array, is_data: Array, n: int) -> None:
        exact, counts = np.unique(values, return_counts=True)
        gaps = np.diff(exact, prepend=exact[0])
        is_new = gaps > np.minimum(2**-21 * abs(exact), np.quantile(gaps, 0.9) / 100)  # and no effect of rounding
        is_new[0] = True
        distinct, counts = exact[is_new], np.add.reduceat(counts, np.flatnonzero(is_new))
        low, high = np.quantile(distinct, [0.25, 0.75])
        is_marker = (abs(distinct - (low + high) / 2) > 3 * (high - low)) & (counts > max(2, TAIL * len(values)))
        between = (distinct[1:] + distinct[:-1]) / 2
        self.is_marker = np.isin(values, exact[is_marker[is_new.cumsum() - 1]])
        if len(distinct) <= max(n, MOST_CELLS):
            cuts, self.inner = between, (0, len(distinct) - 1)
            self.ticks = dict([*enumerate(distinct)][:: math.ceil(len(distinct) / 7)])
        else:
            plain = [values[side & ~self.is_marker] for side in (is_data, ~is_data)]
            edges, ticks = _edges([each for each in plain if len(each)], np.diff(distinct), n)
            below = np.flatnonzero(is_marker[:-1] & (between < edges[0]))[-1:]  # the nearest marker on either side
            above = np.flatnonzero(is_marker[1:] & (between > edges[-1]))[:1]
            cuts = np.concatenate([between[below], edges, between[above]])
            cuts = cuts[(cuts > distinct[0]) & (cuts < distinct[-1])]
            first = int((cuts <= edges[0]).sum())
            self.inner = first, first + len(edges) - 2
            markers = {cuts.searchsorted(each): each for each in distinct[[*below, *(above + 1)]]}
            places = zip(np.interp(ticks, edges, first - 0.5 + np.arange(len(edges))), ticks, strict=True)
            self.ticks = markers | {x: tick for x, tick in places if all(abs(x - each) > n / 5 for each in markers)}
        self.n, self.places = len(cuts) + 1, cuts.searchsorted(values)

    def label(self, axis: Axis, name: str) -> None:
        ticks = np.array([*self.ticks.values()]) + 0.0  # −0 becomes 0
        digits = 6 + max(0, round(math.log10(abs(ticks).max() / np.ptp(ticks))) - 1) if len(ticks) > 1 else 6
        texts = [f"{each:.{digits}g}".replace("-", "−") for each in ticks]
        places = [*self.ticks]
        room = 28 * np.median(np.diff(sorted(places))) / self.n if len(places) > 1 else np.inf  # in letters
        every = 1 + int(max(map(len, texts), default=0) / room) if isinstance(axis, XAxis) else 1
        axis.set_ticks(places[::every], texts[::every])
        axis.set_label_text(textwrap.fill(name, 28, max_lines=3, placeholder="…"), **AS_TEXT)


def _edges(samples: list[Array], gaps: Array, n: int) -> tuple[Array, Array]:
    """Those of about n bins over the bulk of both samples, and round values to label them by."""
    ends = np.array([np.quantile(each, [TAIL, 0.25, 0.5, 0.75, 1 - TAIL], method="nearest") for each in samples])
    low, high, middle, spread = ends.min(), ends.max(), ends[0, 2], (ends[:, 3] - ends[:, 1]).max()
    if high - low <= HEAVY * spread or not spread:
        step = np.median(gaps)
        width = step * math.ceil(((high - low) / step + 1) / n)  # so that each bin spans as many rounded values
        edges = low - step / 2 + width * np.arange((high - low + step / 2) // width + 2)
        ticks = np.asarray(MaxNLocator(5).tick_values(edges[0], edges[-1]))
    else:
        origin, unit = (0, low) if low > 0 else (middle, spread)  # the first is nearly logarithmic
        first, last = np.arcsinh((np.array([low, high]) - origin) / unit)
        edges = origin + unit * np.sinh(np.linspace(first, last, n + 1))
        step = max(gaps.min(), 1e-12 * unit)
        edges = low + step * (np.unique(np.round((edges - low) / step)) - 0.5)
        rough = np.quantile(edges, np.linspace(0.1, 0.9, 5))
        spans = np.diff(np.quantile(edges, np.linspace(0, 1, 6)))
        units = 10 ** np.floor(np.log10(np.minimum(spans / 2, abs(rough).clip(unit))))
        ticks = np.round(rough / units) * units
    return edges, ticks[(ticks >= edges[0]) & (ticks <= edges[-1])]


class Events(NamedTuple):
    """Both samples in a row, with the training sample scaled to the data."""

    weights: Array
    is_data: Array
    size: float  # the smaller effective one

    @classmethod
    def of(cls, comparison: SampleComparison) -> Self:
        train, data = (each.weights_or_ones.cpu().numpy() for each in (comparison.train, comparison.data))
        size = min(each.sum() ** 2 / (each @ each) for each in (train, data))
        return cls(
            np.append(train * data.sum() / train.sum(), data), np.repeat([False, True], [len(train), len(data)]), size
        )

    def rows(self, chosen: Array) -> Self:
        return self._replace(weights=self.weights[chosen], is_data=self.is_data[chosen])

    def sums(self, places: Array, n: int) -> Array:
        """Σw of the training sample and of the data in each of n bins, and then Σw² of both."""
        both = places + n * self.is_data
        return np.reshape([np.bincount(both, self.weights**power, 2 * n) for power in (1, 2)], (4, n))


def _values(comparison: SampleComparison, name: str) -> Array:
    index = comparison.names.index(name)
    return np.concatenate([each.values[:, index].cpu().numpy() for each in (comparison.train, comparison.data)])


def columns(comparison: SampleComparison, names: Sequence[str]) -> Figure:
    events, across = Events.of(comparison), 2 if len(names) == 4 else min(len(names), 3)
    down = math.ceil(len(names) / across)
    with styled({1: 4.5, 2: 7, 3: 8.4}[across], 0.3 + 3 * down) as figure:
        grid = figure.add_gridspec(down, across)
        for number, name in enumerate(names):
            _histogram(grid[number], events, _values(comparison, name), name)
        shared_legend(figure, 2)
    return figure


def _histogram(cell: SubplotSpec, events: Events, values: Array, name: str) -> None:
    above, below = cell.subgridspec(2, 1, height_ratios=[5, 3], hspace=0).subplots(sharex=True)  # type: ignore[misc]
    bins = Bins(values, events.is_data, int(np.clip(2 * events.size**0.3, 8, MOST_BINS)))
    train, data, *variances = events.sums(bins.places, bins.n)
    (band, errors), edges = np.sqrt(variances), np.arange(bins.n + 1) - 0.5
    x, positive = np.where(errors > 0, np.arange(bins.n), np.nan), np.where(train > 0, train, np.nan)
    for axes, unit in ((above, 1), (below, positive)):
        axes.stairs((train + band) / unit, edges, baseline=(train - band) / unit, fill=True, color=COLOR, alpha=0.3)
        axes.errorbar(x, data / unit, errors / unit, fmt="ko", markersize=2.5, elinewidth=0.7, label="data")
        for ends in ((-0.5, bins.inner[0] - 0.5), (bins.inner[1] + 0.5, bins.n)):
            axes.axvspan(*ends, color="0.92", linewidth=0, zorder=0)
    above.stairs(train, edges, baseline=None, color=COLOR, label="training sample")
    is_steep = min(train.min(), data.min()) >= 0 and train.max() > 12 * np.median(train[train > 0].tolist() or 1)
    above.set(ylabel="Events", yscale="log" if is_steep else "linear", xlim=edges[[0, -1]])
    above.set_ylim(None if is_steep or min(train.min(), data.min()) < 0 else 0, None)
    gaps = np.nan_to_num((abs(data - train) + errors) / positive)
    reach = float(np.clip(1.4 * np.quantile(gaps, 0.9), 1e-3, 0.95))  # the few widest bins are in the far tails
    below.axhline(1, **GUIDE)
    below.set(ylabel="Ratio", ylim=(1 - reach, 1 + reach))
    is_telling = (errors > 0) | (train > abs(events.weights[events.is_data]).max(initial=0))
    for sign, marker in ((1, "k^"), (-1, "kv")):
        beyond = np.flatnonzero(is_telling & (sign * (data - train) > reach * abs(train)))
        below.plot(beyond, np.full(len(beyond), 1 + 0.88 * sign * reach), marker, markersize=3.5)
    bins.label(below.xaxis, name)


def pairs(comparison: SampleComparison, names: Sequence[Sequence[str]]) -> Figure:
    events = Events.of(comparison)
    n = int(np.clip(events.size**0.25, 4, MOST_CELLS))
    with styled(9, 2.7 * len(names)) as figure:
        grid = figure.add_gridspec(len(names), 3, width_ratios=[1, 1, 1.15])
        for row, (first, second) in enumerate(names):
            x, y = _values(comparison, first), _values(comparison, second)
            across, up = Bins(x, events.is_data, n), Bins(y, events.is_data, n)
            kept = ~(across.is_marker | up.is_marker)
            kept |= not kept.any()
            slope, correlation = _trend(x[kept], y[kept])
            rest, shown = (y - slope * x)[kept], events.rows(kept)
            rest[abs(rest) < 1e-12 * abs(y[kept])] = 0  # all that a copy of a column leaves
            label = f"{second} {'−' if slope > 0 else '+'} {abs(slope):.5g} × {first}"
            _histogram(grid[row, 2], shown, rest, label)
            panels = figure.add_subplot(grid[row, 0]), figure.add_subplot(grid[row, 1])
            if abs(correlation) > COLLINEAR:  # a map of the columns themselves would show a line
                _maps(panels, shown, {first: Bins(x[kept], shown.is_data, n), label: Bins(rest, shown.is_data, n)})
            else:
                _maps(panels, events, {first: across, second: up})
    return figure


def _trend(x: Array, y: Array) -> tuple[float, float]:
    """The slope of the long axis and the correlation, without the outliers."""
    bulk = np.all([each == each.clip(*np.quantile(each, [0.01, 0.99])) for each in (x, y)], axis=0)
    if bulk.sum() < 2 or not (np.ptp(x[bulk]) and np.ptp(y[bulk])):
        return 1.0, 0.0
    correlation = np.corrcoef(x[bulk], y[bulk])[0, 1]
    return math.copysign(y[bulk].std() / x[bulk].std(), correlation), correlation


def _maps(panels: tuple[Axes, Axes], events: Events, sides: dict[str, Bins]) -> None:
    across, up = sides.values()
    sums = events.sums(up.places * across.n + across.places, up.n * across.n).reshape(4, up.n, -1)
    train, data, *variances = sums
    # A sample that has no events in a cell has no Σw² there, so its noise is told by the other's events
    typical = sums[2:].sum((1, 2)) / (sums[:2].sum((1, 2)).clip(0) + 1e-300)
    noise = np.sqrt(np.maximum(sum(variances), typical[0] * data + typical[1] * train))
    is_off = abs(data - train) > 3 * noise
    is_shown = is_off | (np.maximum(train, data) > 3 * noise)
    ratio = np.where(is_shown, data / np.maximum(train, 1e-3 * noise + 1e-300), np.nan)
    reach = float(np.clip(np.quantile(abs(ratio - 1)[is_shown].tolist() or 1, 0.9), 1e-3, 1))
    look = {"cmap": colormaps["RdBu_r"].with_extremes(bad="0.8"), "clim": (1 - reach, 1 + reach)}
    for axes, title, cells, colors, extend in (
        (panels[0], "Events in the data", np.where(variances[1] > 0, data, np.nan), {"cmap": "Blues"}, "neither"),
        (panels[1], "Data / training sample", ratio, look, "both"),
    ):
        image = axes.imshow(cells, origin="lower", aspect="auto", interpolation="nearest", **cast(Any, colors))
        axes.figure.colorbar(image, ax=axes, extend=extend, pad=0.02)
        axes.set_title(title)
        for axis, (name, bins) in zip((axes.xaxis, axes.yaxis), sides.items(), strict=True):
            bins.label(axis, name)
    panels[1].set(ylabel="", yticklabels=[])
    panels[1].plot(*np.nonzero(is_off.T), "ko", markeredgecolor="white", markeredgewidth=0.5, markersize=3.5)


def null(comparison: SampleComparison) -> Figure:
    kind = "permutation" if comparison.is_exact else "bootstrap"
    with styled(4.5, 2.6) as figure:
        draw_null(figure.subplots(), "", kind, comparison.statistic, comparison.null_distribution)
    return figure


def draw_null(axes: Axes, title: str, kind: str, observed: float, null: Array) -> None:
    """A statistic far beyond its null is drawn as an arrow, so that the null keeps its shape."""
    end = min(observed, null.max() + 2 * np.ptp(null))
    edges = np.histogram_bin_edges(np.append(null, end), int(np.clip(2 * math.sqrt(len(null)), 10, 40)))
    axes.hist(null, edges.tolist(), color=LOOKS[kind]["color"], alpha=0.5, label=f"{kind} null")
    label = f"observed: {observed:.4g}"
    if end < observed:
        axes.plot(end, 0.3, "k>", markersize=8, label=label, transform=axes.get_xaxis_transform())
    else:
        axes.axvline(observed, color="black", ymax=0.72, label=label)
    axes.set(title=title, xlabel="Statistic", ylabel="Count", ylim=(0, 1.4 * axes.get_ylim()[1]))
    axes.legend(loc="upper right")
