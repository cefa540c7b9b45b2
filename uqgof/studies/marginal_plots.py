"""Marginal distributions with their uncertainty bands and ratio panels."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqgof.data.events import EventsLike
from uqgof.density import DensityModel
from uqgof.engine.workers import Progress, silent
from uqgof.report.figures import AS_TEXT, LOOKS, panel, ratio_axes, scale_counts, shade_bins, shared_legend, styled
from uqgof.studies.marginals import Bands, Marginal, marginals

WIDEST_RATIO = 1.0


def plot_marginals(
    model: DensityModel,
    data: EventsLike | None = None,
    bins: int = 40,
    bands: Bands = None,
    *,
    n_toys: int = 100,
    seed: int = 0,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> Figure:
    """Each column under the model, with 68% bands from the fit's uncertainty, and the data's ratio to it.

    The bootstrap band costs `n_toys` refits; `bands="gaussian"` needs none. `seed` and `n_jobs` are as in `propagate`.
    """
    return draw_marginals(
        marginals(model, data, bins, bands, n_toys=n_toys, seed=seed, n_jobs=n_jobs, progress=progress)
    )


def draw_marginals(columns: list[Marginal]) -> Figure:
    across = len(columns) if len(columns) <= 3 else min(4, math.ceil(len(columns) / 2))
    down = math.ceil(len(columns) / across)
    with styled(0.4 + 3.3 * across, 0.3 + 3.4 * down) as figure:
        for marginal, cell in zip(columns, figure.add_gridspec(down, across), strict=False):  # type: ignore[call-overload]
            _draw(marginal, *ratio_axes(cell))
        shared_legend(figure, 2 * across)
    return figure


def marginal_panel(marginal: Marginal) -> Figure:
    """One column, for a page."""
    with panel(2.7, below=marginal.bins.room(True) if marginal.bins else 0, n_labels=3) as figure:
        _draw(marginal, *ratio_axes(figure.add_gridspec(1, 1)[0]))
    return figure


def _draw(marginal: Marginal, above: Axes, below: Axes) -> None:
    bins, probability = marginal.bins, marginal.probability
    edges = np.arange(bins.n + 1) - 0.5 if bins else marginal.edges
    centers = (edges[1:] + edges[:-1]) / 2
    for axes, unit in ((above, np.diff(edges)), (below, np.where(probability > 0, probability, np.nan))):
        axes.stairs(probability / unit, edges, baseline=None, color="black", linewidth=0.8, label="fit", zorder=2)
        for method, error in marginal.errors.items():
            look: dict[str, Any] = {"color": LOOKS[method]["color"], "label": f"{method} 68%", "fill": True}
            if method == "bootstrap":
                look |= {"fill": False, "hatch": "//////", "linewidth": 0.5, "hatch_linewidth": 0.4}
            low, high = (probability - error).clip(min=0) / unit, (probability + error) / unit
            axes.stairs(high, edges, baseline=low, alpha=0.35 if look["fill"] else 0.9, **look)
        if marginal.counts is not None:
            variances = marginal.counts if marginal.variances is None else marginal.variances
            y, error = (each / marginal.n_data / unit for each in (marginal.counts, np.sqrt(variances)))
            axes.errorbar(centers, y, error, fmt="o", color="black", markersize=2, elinewidth=0.6, label="data")
    reach = _ratio_reach(marginal)
    above.set(ylabel="Share of events" if bins else "Density", xlim=(edges[0], edges[-1]))
    below.set(ylabel="Ratio to fit", ylim=(1 - reach, 1 + reach))
    if bins:
        bins.label(below.xaxis, marginal.name)
        scale_counts(above, probability, probability if marginal.counts is None else marginal.counts / marginal.n_data)
        shade_bins(above, bins)
        shade_bins(below, bins)
    else:
        below.set_xlabel(marginal.name, **AS_TEXT)
        above.set_ylim(0, 1.12 * above.get_ylim()[1])  # with room for the note
    if marginal.counts is not None:
        _mark_overflow(below, centers, marginal.counts / marginal.n_data - probability, reach * probability)
    if marginal.counts is not None and not bins:
        outside, expected = marginal.n_data - marginal.counts.sum(), marginal.n_data * max(0, 1 - probability.sum())
        note = f"beyond the axis: {outside:,.0f} events, {expected:,.1f} expected"
        above.text(0.97, 0.95, note, transform=above.transAxes, ha="right", va="top", fontsize=7)
    if marginal.n_failed_toys:
        above.set_title(f"{marginal.n_failed_toys} refits failed", loc="left", fontsize=7)


def _ratio_reach(marginal: Marginal) -> float:
    """Room for all but the few widest bins, which are in the far tails."""
    gaps = list(marginal.errors.values())
    if marginal.counts is not None:
        gaps.append(abs(marginal.counts / marginal.n_data - marginal.probability))
    relative = np.max(gaps, axis=0) / marginal.probability.clip(min=1e-300)
    return float(np.clip(1.6 * np.quantile(relative, 0.9), 1e-3, WIDEST_RATIO))


def _mark_overflow(axes: Axes, centers: np.ndarray, excess: np.ndarray, room: np.ndarray) -> None:
    for sign, height, marker in ((1, 0.95, "^"), (-1, 0.05, "v")):
        x = centers[sign * excess > room]
        axes.plot(x, np.full_like(x, height), marker, color="black", markersize=3, transform=axes.get_xaxis_transform())
