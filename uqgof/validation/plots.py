"""The maps of a verdict's anomaly scores, with its regions."""

import math
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from uqgof.numerics.arrays import Array
from uqgof.report.bins import Bins
from uqgof.report.figures import AS_TEXT, color_scale, panel
from uqgof.validation.report import Report

MOST_POINTS = 20_000
MOST_COLUMNS = 3
SHOWN_RANGE = (0.001, 0.999)
BINS = 20
SHADES = 8  # of each colour


Extent = tuple[float, float]


class Side(NamedTuple):
    """A column along an axis. Unless it is plain, that is the axis of its bins."""

    name: str
    positions: Array
    bins: Bins | None
    extents: list[list[Extent]]  # of each region: none if it leaves the column uncut, and two across a period's ends

    @classmethod
    def of(cls, report: Report, index: int, shown: Array) -> Self:
        name, kind = report.model.training_sample.names[index], report.data.kinds[index]
        values, bounds = report.data.values[:, index].cpu().numpy()[shown], [r.bounds.get(name) for r in report.regions]
        if kind.is_plain:
            return cls(name, values, None, [[each] if each else [] for each in bounds])
        positions = (bins := Bins([values], kind, BINS)).positions(values)

        def extents(low: float, high: float) -> list[Extent]:
            if low > high:
                return [*extents(low, kind.period[1]), *extents(kind.period[0], high)]
            inside = np.append(positions[(values >= low) & (values <= high)], bins.positions(np.array([low, high])))
            return [(inside.min(), inside.max())]

        return cls(name, positions, bins, [extents(*each) if each else [] for each in bounds])

    def room(self, is_horizontal: bool) -> float:
        return self.bins.room(is_horizontal) if self.bins else 0.0 if is_horizontal else 0.35

    def label(self, axis: Axis) -> tuple[float, float]:
        """It returns the limits, which hold the bulk and the regions."""
        if self.bins:
            self.bins.label(axis, self.name)
            return -0.5, self.bins.n - 0.5
        axis.set_label_text(self.name, **AS_TEXT)
        ends = [
            *np.quantile(self.positions, SHOWN_RANGE),
            *(end for each in self.extents for part in each for end in part),
        ]
        margin = 0.05 * np.ptp(ends) or 1.0
        return min(ends) - margin, max(ends) + margin


def scores(report: Report) -> list[Figure]:
    """Each pair of columns, or the only one. Of many columns, those that the regions cut most."""
    values = report.anomaly_scores[~np.isnan(report.anomaly_scores)]
    spaced = np.arange(0, len(values), math.ceil(len(values) / MOST_POINTS))
    cut = max(len(values) - MOST_POINTS // 20, 0)
    shown = np.union1d(spaced, values.argpartition(cut)[cut:])
    shown = shown[np.abs(values[shown]).argsort()]  # the strongest on top
    by_cut = sorted(range(report.data.values.shape[1]), key=lambda index: _share_kept(report, index, shown))
    sides = [Side.of(report, index, shown) for index in sorted(by_cut[:MOST_COLUMNS])]
    alone = sides[0], Side("Anomaly score", values[shown], None, [[]] * len(report.regions))
    return [_scatter(report, x, y, values[shown]) for x, y in [*combinations(sides, 2)] or [alone]]


def _share_kept(report: Report, index: int, shown: Array) -> float:
    name, column = report.model.training_sample.names[index], report.data.values[:, index].cpu().numpy()[shown]
    low, high = (report.regions[0].bounds if report.regions else {}).get(name, (-math.inf, math.inf))
    return float(np.mean((column >= low) & (column <= high) if low <= high else (column >= low) | (column <= high)))


def _scatter(report: Report, x: Side, y: Side, values: Array) -> Figure:
    reach = max(0.5, float(np.quantile(np.abs(values), 0.998)))
    with panel(2.5, left=y.room(False), below=x.room(True), has_scale=True) as figure:
        axes, colors = figure.subplots(), ScalarMappable(Normalize(-reach, reach), "coolwarm")
        # Points of one colour are stamped, which is many times quicker than drawing each in its own
        shades = (values.clip(-reach, reach) * SHADES / reach).round()
        for shade in sorted(np.unique(shades), key=abs):
            look: dict[str, Any] = {"color": colors.to_rgba(shade * reach / SHADES), "ms": 2, "mew": 0, "zorder": -1}
            axes.plot(x.positions[shades == shade], y.positions[shades == shade], "o", **look)
        axes.set_rasterization_zorder(0)
        color_scale(axes, colors)
        axes.set(title="Anomaly score", xlim=x.label(axes.xaxis), ylim=y.label(axes.yaxis))
        _draw_regions(axes, report, x, y)
    return figure


def _draw_regions(axes: Axes, report: Report, x: Side, y: Side) -> None:
    for number, (region, across, up) in enumerate(zip(report.regions, x.extents, y.extents, strict=True), 1):
        parts = product(across or [axes.get_xlim()], up or [axes.get_ylim()]) if across or up else ()
        for (left, right), (bottom, top) in parts:
            dashes = "-" if region.significance > 0 else "--"
            axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, fill=False, lw=0.8, ls=dashes))
            axes.annotate(
                str(number), (left, top), (2, -2), textcoords="offset points", va="top", annotation_clip=False
            )
