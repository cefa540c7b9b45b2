"""The look that all plots share, and their files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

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
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # for names that users chose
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


def shared_legend(figure: Figure, columns: int) -> None:
    """One entry for each label in the figure, above its panels."""
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for each in pairs for handle, label in each}
    legend = figure.legend(
        [*handles.values()], [*handles], loc="outside upper center", ncols=columns, columnspacing=1.2
    )
    for text in legend.get_texts():
        if not text.get_text().startswith("$"):  # no label that holds a user's name starts so
            text.set(**AS_TEXT)


def save_figure(figure: Figure, stem: Path, suffixes: tuple[str, ...] = (".pdf", ".png")) -> None:
    """A PDF with embedded TrueType fonts, as journals ask, and a PNG."""
    for suffix in suffixes:
        image = io.BytesIO()  # on a full disk, matplotlib's own writer fails with an error of zlib's
        with matplotlib.rc_context(STYLE | {"pdf.fonttype": 42}):
            figure.savefig(image, format=suffix.lstrip("."), dpi=160)
        with whole_file(stem.with_suffix(suffix)) as draft:
            draft.write_bytes(image.getvalue())
