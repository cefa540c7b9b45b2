"""Classes of events in an embedding."""

import math
from collections.abc import Mapping
from itertools import combinations_with_replacement, cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from uqgof.data.events import EventsLike
from uqgof.data.sample import as_sample
from uqgof.errors import InputError
from uqgof.report.figures import AS_TEXT, styled

COLORS = ("#555555", "#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442")
MOST_AXES = 6
MOST_POINTS = 1000  # of each class in a panel
BINS = 50
SHOWN_RANGE = (0.002, 0.998)


def plot_classes(classes: Mapping[Any, EventsLike]) -> Figure:
    """A corner plot of a table for each class: each column's density, and below it each pair. Six columns at most."""
    tables = {str(name): as_sample(each, f"the class {name!r}") for name, each in classes.items()}
    tables = {name: each for name, each in tables.items() if len(each.values)}
    if not tables:
        raise InputError("there are no events to plot")
    first = next(iter(tables.values()))
    width = first.values.shape[1]
    names = (first.columns or [f"z{index + 1}" for index in range(width)])[:MOST_AXES]
    points = {name: each.in_order(first.columns, width).cpu().numpy() for name, each in tables.items()}
    ends = np.concatenate([np.quantile(each, SHOWN_RANGE, axis=0) for each in points.values()])
    edges = [np.histogram_bin_edges(column, BINS) for column in ends.T]
    side = max(3.5, 0.5 + 1.65 * len(names))
    with styled(side, side + 0.3) as figure:
        grid = figure.add_gridspec(len(names), len(names))
        for column, row in combinations_with_replacement(range(len(names)), 2):
            axes = figure.add_subplot(grid[row, column])
            if row == column:
                for each, color in zip(points.values(), cycle(COLORS)):
                    share = np.histogram(each[:, row], edges[row])[0] / len(each)
                    axes.stairs(share, edges[row], color=color)
                axes.set_yticks([])
            else:
                shown, colors = _interleaved(list(points.values()))
                axes.scatter(shown[:, column], shown[:, row], 2, colors, linewidths=0, rasterized=True)
                axes.set_ylim(*edges[row][[0, -1]])
                axes.set_ylabel(names[row] if column == 0 else "", **AS_TEXT)
            axes.set_xlim(*edges[column][[0, -1]])
            axes.set_xlabel(names[column] if row == len(names) - 1 else "", **AS_TEXT)
            axes.tick_params(labelleft=column == 0, labelbottom=row == len(names) - 1)
        legend = figure.legend(figure.axes[0].patches, list(points), loc="outside upper center", ncols=5)
        for text in legend.get_texts():
            text.set(**AS_TEXT)
    return figure


def _interleaved(classes: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Points and their colours in an order in which no class hides another."""
    parts = [each[:: math.ceil(len(each) / MOST_POINTS)] for each in classes]
    colors = np.concatenate([[color] * len(each) for each, color in zip(parts, cycle(COLORS))])
    order = np.concatenate([np.linspace(0, 1, len(each)) for each in parts]).argsort()
    return np.concatenate(parts)[order], colors[order]
