"""The plots of a verdict: its null distributions, and the map of anomaly scores."""

import math
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from uqgof.report.figures import AS_TEXT, styled
from uqgof.two_sample.plots import draw_null
from uqgof.validation.report import Report

MOST_POINTS = 20_000
MOST_COLUMNS = 4
SHOWN_RANGE = (0.001, 0.999)


def nulls(report: Report) -> Figure:
    result = report.result
    panels = [("Model test", result.calibration, result.statistic, result.null_distribution)]
    if report.samples and not report.samples.is_inconclusive:
        kind = "permutation" if report.samples.is_exact else "bootstrap"
        panels.append(("Sample test", kind, report.samples.statistic, report.samples.null_distribution))
    with styled(3.5 * len(panels), 2.6) as figure:
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            draw_null(axes, *panel)
    return figure


def scores(report: Report) -> Figure:
    """Each pair of columns, or the only one. Of many columns, those that the regions cut most."""
    names, values = report.model.training_sample.names, report.anomaly_scores[~np.isnan(report.anomaly_scores)]
    spaced = np.arange(0, len(values), math.ceil(len(values) / MOST_POINTS))
    cut = max(len(values) - MOST_POINTS // 20, 0)
    shown = np.union1d(spaced, values.argpartition(cut)[cut:])
    shown = shown[np.abs(values[shown]).argsort()]  # the strongest on top
    events, values = report.data.values.cpu().numpy()[shown], values[shown]
    by_cut = sorted(range(len(names)), key=lambda index: _share_kept(report, names[index], events[:, index]))
    pairs: list[tuple[int, ...]] = list(combinations(sorted(by_cut[:MOST_COLUMNS]), 2))
    across = min(3, len(pairs)) or 1
    with styled(7 if across > 1 else 5.5, 2.3 * math.ceil(len(pairs) / 3) if across > 1 else 3.6) as figure:
        grid = figure.subplots(math.ceil(len(pairs) / 3) or 1, across, squeeze=False)
        reach = max(0.5, float(np.quantile(np.abs(values), 0.998)))
        look = {"c": values, "s": 4, "linewidths": 0, "cmap": "coolwarm", "vmin": -reach, "vmax": reach}
        for axes, pair in zip(grid.flat, pairs or [(0,)], strict=True):
            y = events[:, pair[1]] if pairs else values
            points = axes.scatter(events[:, pair[0]], y, **look)
            axes.set_xlabel(names[pair[0]], **AS_TEXT)
            axes.set_ylabel(names[pair[1]] if pairs else "Anomaly score", **AS_TEXT)
            _frame(axes, report, {names[index]: events[:, index] for index in pair})
        figure.colorbar(points, ax=grid, label="Anomaly score", extend="both")
    return figure


def _share_kept(report: Report, name: str, column: np.ndarray) -> float:
    low, high = report.regions[0].bounds.get(name, (-math.inf, math.inf))
    return float(np.mean((column >= low) & (column <= high)))


def _frame(axes: Axes, report: Report, columns: dict[str, np.ndarray]) -> None:
    """Limit the axes to the bulk and the regions, and draw those."""
    limits = [axes.get_xlim(), axes.get_ylim()]
    for side, (name, column) in enumerate(columns.items()):
        ends = [
            *np.quantile(column, SHOWN_RANGE),
            *(end for each in report.regions for end in each.bounds.get(name, ())),
        ]
        margin = 0.05 * np.ptp(ends) or 1.0
        limits[side] = (min(ends) - margin, max(ends) + margin)
    axes.set(xlim=limits[0], ylim=limits[1])
    for number, region in enumerate(report.regions, 1):
        if region.bounds.keys() & columns.keys():
            cuts = [region.bounds.get(name, limit) for name, limit in zip(columns, limits, strict=False)]
            (left, right), (bottom, top) = cuts + limits[len(cuts) :]
            dashes = "-" if region.significance > 0 else "--"
            axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, lw=0.8, ls=dashes))
            axes.annotate(
                str(number), (left, top), (2, -2), textcoords="offset points", va="top", annotation_clip=False
            )
