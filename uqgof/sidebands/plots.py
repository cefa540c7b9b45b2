"""The plots of a search."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from uqgof.report.figures import AS_TEXT, GUIDE, LOOKS, panel, ratio_axes
from uqgof.sidebands.result import Search

WINDOW = {"color": LOOKS["computed"]["color"], "alpha": 0.3, "linewidth": 0, "label": "window"}
BACKGROUND = LOOKS["gaussian"]["color"]
POINTS = 120
DECADES = 20  # the ratio of its ends, from which an axis can be logarithmic
FEW_DECADES = 200  # and up to which its powers of ten are too few to read it


def significance(result: Search) -> Figure:
    """The local significance against the mass."""
    scan = result.scan.assign(middle=(result.scan.low + result.scan.high) / 2).sort_values("middle")
    groups = scan.groupby(np.arange(len(scan)) * min(POINTS, len(scan) // 6 + 1) // len(scan))
    best = scan.loc[groups.local_significance.idxmax()]
    with panel(2.4, n_labels=4) as figure:
        axes = figure.subplots()
        axes.plot(best.middle, best.local_significance, color="black", linewidth=0.9, label="best region")
        for region in result.regions:
            axes.axvspan(*region.window, **WINDOW)
        for each in result.rough_ranges:
            axes.axvspan(*each, facecolor="none", edgecolor="0.6", hatch="////", linewidth=0, label="not smooth")
        for each in result.thin_ranges:
            axes.axvspan(*each, color="0.88", linewidth=0, label="thin sidebands")
        low, high = scan.low.min(), scan.high.max()
        if 0 < DECADES * low < high and best.middle.median() < high / 4:
            axes.set(xscale="log", xlim=(low / 1.1, high * 1.1))
            if high < FEW_DECADES * low:
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter("{x:g}")
        else:
            axes.set_xlim(low - (high - low) / 25, high + (high - low) / 25)
        axes.set(ylabel="Local Z", ylim=(0, None))
        axes.set_xlabel(result._mass_label, **AS_TEXT)
    return figure


def spectrum(histogram: pd.DataFrame, window: tuple[float, float], mass: str, is_cut: bool) -> Figure:
    """The bins differ in width, so the counts are scaled to the mean width of those in the window."""
    observed, error, expected = (
        histogram[name + "_after_cut" * is_cut].to_numpy() for name in ("observed", "error", "expected")
    )
    edges = np.append(histogram.low, histogram.high.iloc[-1])
    middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges).clip(1e-300)
    unit = float(f"{widths[(middles >= window[0]) & (middles <= window[1])].mean():.2g}")
    scale = unit / widths
    with panel(2.4, left=0.45, n_labels=3) as figure:
        above, below = ratio_axes(figure.add_gridspec()[0])
        label = "after the cut" if is_cut else "before the cut"
        above.errorbar(middles, observed * scale, error * scale, fmt="ko", markersize=2.5, elinewidth=0.8, label=label)
        above.stairs(expected * scale, edges, baseline=None, color=BACKGROUND, linewidth=1.2, label="background")
        below.errorbar(middles, (observed - expected) * scale, error * scale, fmt="ko", markersize=2.5, elinewidth=0.8)
        below.axhline(0, **GUIDE)
        for axes in (above, below):
            axes.axvspan(*window, **WINDOW)
        above.set(ylabel=f"Events / {unit:g}", xlim=(edges[0], edges[-1]))
        below.set_ylabel("Excess")
        below.set_xlabel(mass, **AS_TEXT)
    return figure
