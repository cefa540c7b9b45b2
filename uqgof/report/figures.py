"""The look that all plots share, and their files."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.layout_engine import ConstrainedLayoutEngine

from uqgof.numerics.arrays import Array
from uqgof.report.bins import AS_TEXT as AS_TEXT
from uqgof.report.bins import Bins
from uqgof.report.quick_axes import QuickAxes, QuickFigure
from uqgof.storage.atomic import whole_file

# Okabe and Ito's colours, which colour-blind readers can tell apart; the markers serve in black and white.
LOOKS: dict[str, dict[str, Any]] = {
    "point": {"color": "#555555", "marker": "s"},
    "asymptotic": {"color": "#009E73", "marker": "D"},
    "gaussian": {"color": "#0072B2", "marker": "^"},
    "bootstrap": {"color": "#D55E00", "marker": "o"},
    "computed": {"color": "#E69F00", "marker": "P"},
    "permutation": {"color": "#CC79A7", "marker": "v"},
    "verdict": {"color": "#000000", "marker": "*"},
}
GUIDE: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 0.8, "zorder": 0}
PANEL_WIDTH = 3.5  # inches
DPI = 160
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
}


@contextmanager
def styled(width: float, height: float) -> Iterator[Figure]:
    """A figure of this many inches, which pyplot does not know of, to be drawn on within the block."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height), layout=(layout := ConstrainedLayoutEngine()))
        yield figure
        layout.execute(figure)  # the layout changes the ticks, whose labels then need another


@contextmanager
def panel(
    height: float, left: float = 0.4, below: float = 0, n_labels: int = 0, has_scale: bool = False
) -> Iterator[Figure]:
    """As `styled`, for one plot of this height that fits a phone. Its margins are fixed, since a layout is slow.

    `left` and `below` are inches for the ticks' texts. There is room for a legend, or a title and a colour scale.
    """
    top, bottom = 0.25 if has_scale else 0.1 + 0.19 * math.ceil(n_labels / 2), 0.58 + below
    with matplotlib.rc_context(STYLE | {"axes.formatter.limits": (-3, 5), "axes.titley": 1.0}):
        figure = QuickFigure((PANEL_WIDTH, total := top + height + bottom))
        right = 1 - (0.62 if has_scale else 0.12) / PANEL_WIDTH
        figure.subplots_adjust((0.4 + max(left, 0.2)) / PANEL_WIDTH, bottom / total, right, 1 - top / total)
        yield figure
        if n_labels:
            shared_legend(
                figure, 2, loc="upper right", fontsize=8, borderaxespad=0.2, handlelength=1.4, labelspacing=0.4
            )


def ratio_axes(cell: SubplotSpec) -> tuple[Axes, Axes]:
    """For a histogram and the ratio below it."""
    above, below = cell.subgridspec(2, 1, height_ratios=[5, 3], hspace=0).subplots(sharex=True)  # type: ignore[misc]
    below.locator_params("y", nbins=4, prune="upper")
    return above, below


def color_scale(axes: Axes, colors: ScalarMappable) -> None:
    """Beside a `panel` that has room for it."""
    axes.figure.colorbar(colors, axes.inset_axes((1.03, 0, 0.04, 1), axes_class=QuickAxes), extend="both")


def shade_bins(axes: Axes, bins: Bins) -> None:
    """Set the tails and the spikes apart."""
    for place in bins.tails:
        axes.axvspan(place - 0.5, place + 0.5, color="0.92", linewidth=0, zorder=0)
    for between in bins.breaks:
        axes.axvline(between, color="0.4", linestyle="--", linewidth=0.6)


def scale_counts(axes: Axes, expected: Array, observed: Array) -> None:
    """Logarithmic if a few bins dwarf the others."""
    least, filled = min(expected.min(), observed.min()), expected[expected > 0].tolist() or [1]
    if least >= 0 and expected.max() > 12 * np.median(filled):
        axes.set_yscale("log")
        axes.minorticks_off()
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(max(min(*filled, *observed[observed > 0], math.inf) / 2, 1e-7 * max(filled)), None)
    elif least >= 0:
        axes.set_ylim(0, None)


def shared_legend(figure: Figure, columns: int, **look: Any) -> None:
    """One entry for each label in the figure, above its panels."""
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for each in pairs for handle, label in each}
    look = {"loc": "outside upper center", "columnspacing": 1.2, **look}
    legend = figure.legend([*handles.values()], [*handles], ncols=columns, **look)
    for text in legend.get_texts():
        if not text.get_text().startswith("$"):  # no label that holds a user's name starts so
            text.set(**AS_TEXT)


def laid_out(figure: Figure) -> Figure:
    """For good: left to itself, each `savefig` would draw everything twice."""
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    return figure


def save_figure(figure: Figure, stem: Path, suffixes: tuple[str, ...] = (".pdf", ".png")) -> None:
    """A PDF with embedded TrueType fonts, as journals ask, and a PNG."""
    for suffix in suffixes:
        image = io.BytesIO()  # on a full disk, matplotlib's own writer fails with an error of zlib's
        with matplotlib.rc_context(STYLE | {"pdf.fonttype": 42}):
            laid_out(figure).savefig(image, format=suffix.lstrip("."), dpi=DPI)
        with whole_file(stem.with_suffix(suffix)) as draft:
            draft.write_bytes(image.getvalue())


def save_pages(figures: Sequence[Figure], path: Path) -> None:
    """One PDF with a page for each figure. They share their fonts, which are slow to embed."""
    with matplotlib.rc_context(STYLE | {"pdf.fonttype": 42}), PdfPages(document := io.BytesIO()) as pages:
        for figure in figures:
            pages.savefig(figure, dpi=DPI)
    with whole_file(path) as draft:
        draft.write_bytes(document.getvalue())
