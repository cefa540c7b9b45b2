"""The plots of a comparison: columns and pairs with their ratios."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from uqgof.report.bins import Bins, shortened
from uqgof.report.figures import GUIDE, LOOKS, color_scale, panel, ratio_axes, scale_counts, shade_bins
from uqgof.two_sample.comparison import SampleComparison
from uqgof.two_sample.shown import Events, Shown

MOST_BINS, MOST_CELLS = 40, 16  # along an axis of a histogram and of a map
COLLINEAR = 0.95
COLOR = LOOKS["gaussian"]["color"]
PROCESS_COLORS = ("#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#D55E00", "#0072B2", "#8C6D46")
POINTS: dict[str, Any] = {"fmt": "ko", "markersize": 2.5, "elinewidth": 0.7}
SAMPLES = ("training sample", "data")


def column(comparison: SampleComparison, name: str, binned_as: SampleComparison | None = None) -> Figure:
    bins = _bins(Events.of(binned_as), Shown.of(binned_as, name)) if binned_as else None
    return _histogram(Events.of(comparison), Shown.of(comparison, name), bins)


def draw_difference(cell: SubplotSpec, comparison: SampleComparison, labels: tuple[str, str]) -> Axes:
    """The first row of the ranking: its column, that given the others, or its pair. `labels` name the two samples."""
    events, (shown, *others) = (
        Events.of(comparison),
        (Shown.of(comparison, n) for n in comparison.ranking["columns"][0]),
    )
    if others:
        events, _, shown, _ = _without_trend(events, shown, others[0])
    elif "the other columns" in comparison.ranking.description[0]:
        rest = np.stack([Shown.of(comparison, each).values for each in comparison.names if each != shown.name], 1)
        is_train = ~events.is_data
        rest = (rest - rest[is_train].mean(0)) / (rest[is_train].std(0) + 1e-300)
        trend = rest @ np.linalg.lstsq(rest[is_train], shown.values[is_train])[0]
        shown = Shown(f"{shown.name}, given the others", shown.values - trend, None)
    return _draw_histogram(cell, events, shown, _bins(events, shown), labels)


def _bins(events: Events, shown: Shown) -> Bins:
    return shown.bins(events, int(np.clip(2 * events.size**0.3, 8, MOST_BINS)))


def _histogram(events: Events, shown: Shown, bins: Bins | None = None) -> Figure:
    bins = bins or _bins(events, shown)
    with panel(2.7, below=bins.room(True), n_labels=1 + (len(events.processes) or 1)) as figure:
        _draw_histogram(figure.add_gridspec(1, 1)[0], events, shown, bins, SAMPLES)
    return figure


def _draw_histogram(cell: SubplotSpec, events: Events, shown: Shown, bins: Bins, labels: tuple[str, str]) -> Axes:
    above, below = ratio_axes(cell)
    train, data, *variances = events.sums(bins.places(shown.values), bins.n)
    (band, errors), edges = np.sqrt(variances), np.arange(bins.n + 1) - 0.5
    x, positive = np.where(errors > 0, np.arange(bins.n), np.nan), np.where(train > 0, train, np.nan)
    look: dict[str, Any] = {"fill": True, "color": "black" if events.processes else COLOR, "alpha": 0.25, "lw": 0}
    for axes, unit in ((above, 1), (below, positive)):
        axes.stairs((train + band) / unit, edges, baseline=(train - band) / unit, zorder=1.5, **look)
        axes.errorbar(x, data / unit, errors / unit, label=labels[1], **POINTS)
        shade_bins(axes, bins)
    tops = events.stacked(bins.places(shown.in_processes), train)
    # The space keeps a name that starts with _ or $ plain text
    for name, top, bottom, color in zip(events.processes, tops, [*tops[1:], 0 * train], PROCESS_COLORS, strict=False):
        above.stairs(top, edges, baseline=bottom, fill=True, color=color, linewidth=0, label=f" {shortened(name)}")
    line = {"color": "0.2", "linewidth": 0.5} if events.processes else {"color": COLOR, "label": labels[0]}
    above.stairs(train, edges, baseline=None, **cast(Any, line))
    above.set(ylabel="Events", xlim=edges[[0, -1]])
    scale_counts(above, train, data)

    gaps = np.nan_to_num((abs(data - train) + errors) / positive)
    reach = float(np.clip(1.4 * np.quantile(gaps, 0.9), 1e-3, 0.95))  # the few widest bins are in the far tails
    below.axhline(1, **GUIDE)
    below.set(ylabel="Ratio", ylim=(1 - reach, 1 + reach))
    is_telling = (errors > 0) | (train > abs(events.weights[events.is_data]).max(initial=0))
    for sign, marker in ((1, "k^"), (-1, "kv")):
        beyond = np.flatnonzero(is_telling & (sign * (data - train) > reach * abs(train)))
        below.plot(beyond, np.full(len(beyond), 1 + 0.88 * sign * reach), marker, markersize=3.5)
    bins.label(below.xaxis, shown.name)
    return above


def pair(comparison: SampleComparison, names: Sequence[str]) -> list[Figure]:
    """A map of the ratio, and then how one column depends on the other, unless both are categories."""
    events = Events.of(comparison)
    x, y = sorted((Shown.of(comparison, name) for name in names), key=lambda each: -each.discreteness)
    if x.discreteness:
        return [_map(events, x, y), *([] if y.is_category else [_profile(events, x, y)])]
    kept, across, rest, correlation = _without_trend(events, x, y)
    is_line = abs(correlation) > COLLINEAR  # all that a map of the columns themselves would show
    return [_map(kept, across, rest) if is_line else _map(events, x, y), _histogram(kept, rest)]


def _without_trend(events: Events, x: Shown, y: Shown) -> tuple[Events, Shown, Shown, float]:
    """For the rows without a spike: the events, x, what the long axis leaves of y, and the correlation."""
    kept = ~(x.is_spike | y.is_spike)
    kept |= not kept.any()
    first, second = x.values[kept], y.values[kept]
    bulk = np.all([each == each.clip(*np.quantile(each, [0.01, 0.99])) for each in (first, second)], axis=0)
    slope, correlation = 1.0, 0.0
    if bulk.sum() > 1 and np.ptp(first[bulk]) and np.ptp(second[bulk]):
        correlation = np.corrcoef(first[bulk], second[bulk])[0, 1]
        slope = math.copysign(second[bulk].std() / first[bulk].std(), correlation)
    rest = second - slope * first
    rest[abs(rest) < 1e-12 * abs(second)] = 0  # all that a copy of a column leaves
    name = f"{y.name} {'−' if slope > 0 else '+'} {abs(slope):.5g} × {x.name}"
    return events.rows(kept), Shown(x.name, first, None), Shown(name, rest, None), correlation


def _profile(events: Events, x: Shown, y: Shown) -> Figure:
    """The mean of y for each value of x."""
    bins, kept = x.bins(events, MOST_CELLS), ~y.is_spike
    events, places, values = events.rows(kept), bins.places(x.values[kept]), y.values[kept]
    with panel(2.7, below=bins.room(True), n_labels=2) as figure:
        axes = figure.subplots()
        for is_data, look in ((False, POINTS | {"fmt": "s", "color": COLOR}), (True, POINTS)):
            own = events.is_data == is_data
            where, weights = places[own], events.weights[own]
            totals, squares = (np.bincount(where, weights**power, bins.n) for power in (1, 2))
            totals = np.where((totals > 0) & (totals**2 > 4 * squares), totals, np.nan)  # fewer tell no error
            means = np.bincount(where, weights * values[own], bins.n) / totals
            errors = np.sqrt(np.bincount(where, (weights * (values[own] - means[where])) ** 2, bins.n)) / totals
            axes.errorbar(np.arange(bins.n) + 0.2 * (is_data - 0.5), means, errors, label=SAMPLES[is_data], **look)
        axes.set_xlim(-0.5, bins.n - 0.5)
        axes.set_ylabel(f"Mean of {y.name}", parse_math=False)
        bins.label(axes.xaxis, x.name)
    return figure


def _map(events: Events, x: Shown, y: Shown) -> Figure:
    across, up = (each.bins(events, int(np.clip(events.size**0.25, 4, MOST_CELLS))) for each in (x, y))
    places = up.places(y.values) * across.n + across.places(x.values)
    sums = events.sums(places, up.n * across.n).reshape(4, up.n, -1)
    train, data, *variances = sums
    # A sample that has no events in a cell has no Σw² there, so its noise is told by the other's events
    typical = sums[2:].sum((1, 2)) / (sums[:2].sum((1, 2)).clip(0) + 1e-300)
    noise = np.sqrt(np.maximum(sum(variances), typical[0] * data + typical[1] * train))
    is_off = abs(data - train) > 3 * noise
    is_shown = is_off | (np.maximum(train, data) > 3 * noise)
    ratio = np.where(is_shown, data / np.maximum(train, 1e-3 * noise + 1e-300), np.nan)
    reach = float(np.clip(np.quantile(abs(ratio - 1)[is_shown].tolist() or 1, 0.9), 1e-3, 1))
    with panel(2.7, left=up.room(False), below=across.room(True), has_scale=True) as figure:
        axes, colors = figure.subplots(), colormaps["RdBu_r"].with_extremes(bad="0.8")
        edges = (np.arange(each.n + 1) - 0.5 for each in (across, up))
        cells = axes.pcolormesh(*edges, ratio, cmap=colors, vmin=1 - reach, vmax=1 + reach)
        color_scale(axes, cells)
        axes.plot(*np.nonzero(is_off.T), "ko", markeredgecolor="white", markeredgewidth=0.5, markersize=3.5)
        axes.set_title("Data / training sample")
        across.label(axes.xaxis, x.name)
        up.label(axes.yaxis, y.name)
        for bins, line in ((across, axes.axvline), (up, axes.axhline)):
            for place in bins.breaks:
                line(place, color="white", linewidth=2)
    return figure
