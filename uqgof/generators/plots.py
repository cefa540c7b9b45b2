"""The plots of a ranking: the distances, each generator's worst difference, and the check for copying."""

import math
import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uqgof.generators.assessment import Assessment
from uqgof.generators.copying import RATIOS, Copying
from uqgof.report.figures import AS_TEXT, GUIDE, LOOKS, shared_legend, styled
from uqgof.two_sample.plots import draw_difference

COLOR, COPY_COLOR = LOOKS["gaussian"]["color"], LOOKS["bootstrap"]["color"]
LONGEST_NAME = 32


def distances(table: pd.DataFrame) -> Figure:
    values, errors, is_copy = (table[key].to_numpy() for key in ("distance", "distance_error", "is_copy"))
    with styled(7, 1.1 + 0.28 * len(table)) as figure:
        axes, rows = figure.subplots(), np.arange(len(table))
        axes.set_xscale("symlog", linthresh=10 ** math.ceil(math.log10(2 * errors.min())))
        for chosen, color, marker in ((~is_copy, COLOR, "o"), (is_copy, COPY_COLOR, "x")):
            axes.errorbar(values[chosen], rows[chosen], xerr=errors[chosen], fmt=marker, color=color)
        for row in rows[table.tied_with_next]:
            ends = row + np.array([0.08, 0.08, 0.92, 0.92])
            axes.plot([1.01, 1.025, 1.025, 1.01], ends, "k", transform=axes.get_yaxis_transform(), clip_on=False)
        axes.axvline(0, **GUIDE)
        axes.set_yticks(rows, [*map(_label, table.index, is_copy)], **AS_TEXT)
        axes.set(xlabel="Distance from the data", ylim=(len(table) - 0.5, -0.5))
    return figure


def differences(assessments: Mapping[str, Assessment]) -> Figure:
    across = min(len(assessments), 3)
    down = math.ceil(len(assessments) / across)
    with styled(1.8 + 2.2 * across, 0.3 + 3 * down) as figure:
        grid = figure.add_gridspec(down, across)
        for number, (name, each) in enumerate(assessments.items()):
            axes = draw_difference(grid[number], each.comparison, ("data", "generator"))
            axes.set_title(_label(name), **AS_TEXT)
        shared_legend(figure, 2)
    return figure


def copying(found: Mapping[str, Copying]) -> Figure:
    across = min(len(found), 4)
    down = math.ceil(len(found) / across)
    with styled(2.4 + 1.5 * across, 0.8 + 1.6 * down) as figure:
        for number, (name, each) in enumerate(found.items()):
            axes = figure.add_subplot(down, across, number + 1)
            axes.plot(RATIOS, each.near_train, "o-", color=COPY_COLOR, markersize=3, label="close to training events")
            axes.plot(RATIOS, each.expected, "--", color=COLOR, label="without copying")
            axes.set_yscale("symlog", linthresh=0.01, linscale=0.5)
            axes.set_yticks([0, 0.01, 0.1, 1], ["0", "1%", "10%", "100%"])
            axes.set_ylim(-0.002, 1.6)
            axes.set_title(_label(name, each.share > 0), **AS_TEXT)
        figure.supxlabel("Distance ratio up to which an event counts as close", fontsize="medium")
        shared_legend(figure, 2)
    return figure


def _label(name: object, is_copy: bool = False) -> str:
    return textwrap.fill(str(name), LONGEST_NAME, max_lines=2, placeholder="…") + (" (copies)" if is_copy else "")
