"""What `report.html` shows of a reweighting."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from uqgof.report.figures import LOOKS, styled
from uqgof.report.page import Section, write_page
from uqgof.report.sections import command_section, input_sections
from uqgof.two_sample import plots
from uqgof.two_sample.page import COLUMNS, USUAL_COLUMNS, sections
from uqgof.two_sample.reweighting.result import LEVEL, Reweighting

BEFORE = "The held-out events in the columns that differ most, without the new weights. "
AFTER = "The same events, columns and bins, with weights that were fitted to the other events."
FACTORS = "The factors by which the weights of the training events are multiplied."
N_BINS = 50


def write(path: Path, result: Reweighting, facts: dict[str, Any]) -> None:
    worst = [names[0] for names in result.before.ranking["columns"] if len(names) == 1][:USUAL_COLUMNS]
    factors = result.scale(result.log_ratio(result.train.values)).cpu().numpy()
    shown = [
        Section("Before", BEFORE + COLUMNS, [plots.column(result.before, name, result.closure) for name in worst]),
        Section("After", AFTER, [plots.column(result.closure, name) for name in worst]),
        *(sections(result.closure) if result.closure.pvalue <= LEVEL else []),
        Section("The weights", FACTORS, [_histogram(factors)]),
        *input_sections(result.inputs),
        *command_section(facts),
    ]
    write_page(path, "The training sample, reweighted to the data", result.result_rows(), shown)


def _histogram(factors: NDArray[np.float64]) -> Figure:
    with styled(4.5, 2.6) as figure:
        axes = figure.subplots()
        counts, edges = np.histogram(np.log10(factors), N_BINS)
        axes.stairs(counts, 10**edges, fill=True, color=LOOKS["gaussian"]["color"], alpha=0.5)
        axes.set(xlabel="Factor", ylabel="Events", xscale="log" if np.ptp(edges) > 1.5 else "linear", yscale="log")
    return figure
