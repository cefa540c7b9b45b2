"""The plots that any test can have: its null distribution, and the pulls of its systematics."""

import math
import textwrap
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from uqgof.numerics.arrays import Array
from uqgof.report.figures import AS_TEXT, GUIDE, LOOKS, panel


def null(title: str, kind: str, observed: float, statistics: Array) -> Figure:
    """A statistic far beyond its null is drawn as an arrow, so that the null keeps its shape."""
    end = min(observed, statistics.max() + 2 * np.ptp(statistics))
    edges = np.histogram_bin_edges(np.append(statistics, end), int(np.clip(2 * math.sqrt(len(statistics)), 10, 40)))
    counts, label = np.histogram(statistics, edges)[0], f"observed: {observed:.4g}"
    with panel(1.8, n_labels=2) as figure:
        axes = figure.subplots()
        axes.stairs(counts, edges, fill=True, color=LOOKS[kind]["color"], alpha=0.5, label=f"{kind} null")
        if end < observed:
            axes.plot(end, 0.3, "k>", markersize=8, label=label, transform=axes.get_xaxis_transform())
        else:
            axes.axvline(observed, color="black", label=label)
        axes.set(xlabel=f"Statistic of the {title}", ylabel="Count")
    return figure


def pulls(found: Mapping[str, tuple[float, float]]) -> Figure:
    """From each systematic's pull and constraint."""
    names = [textwrap.fill(name, 22, max_lines=2, placeholder="…") for name in found]
    values, errors = np.transpose([*found.values()])
    longest, reach = (
        max(len(line) for name in names for line in name.split("\n")),
        max(2.5, *abs(values) + errors + 0.3),
    )
    with panel(0.2 + 0.3 * len(names), left=0.072 * longest - 0.3) as figure:
        axes = figure.subplots()
        for size, color in ((2, "#FBF3B5"), (1, "#B5E2C8")):
            axes.axvspan(-size, size, color=color, linewidth=0, zorder=0)
        axes.axvline(0, **GUIDE)
        axes.errorbar(values, range(len(names)), xerr=errors, fmt="ko", elinewidth=1)
        axes.set_yticks(range(len(names)), names, **AS_TEXT)
        axes.set(xlabel="Pull / σ", xlim=(-reach, reach), ylim=(len(names) - 0.4, -0.6))
    return figure
