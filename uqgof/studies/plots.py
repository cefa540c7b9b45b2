"""Plots of closure and power studies, and of sweeps."""

import math
import textwrap
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from uqgof.errors import InputError
from uqgof.report.figures import AS_TEXT, GUIDE, LOOKS, shared_legend, styled
from uqgof.studies.study import Study

N_TEST = r"$N_\mathrm{test}$"
MOST_PANELS_ACROSS = 4
VISIBLE_P = 0.02


def rates(tables: dict[str, pd.DataFrame], along: str = "n_test") -> Figure:
    """A panel for each titled table of a study. Closure is drawn along the named column."""
    is_power = any(table["share"].any() for table in tables.values())
    across = min(len(tables), MOST_PANELS_ACROSS)
    down, stacked = math.ceil(len(tables) / across), 1 if is_power else 2
    with styled(1.3 + 2.5 * across, 0.3 + down * (2.7 if is_power else 3.6)) as figure:
        heights = ([1] if is_power else [3, 2]) * down
        grid = figure.subplots(stacked * down, across, squeeze=False, sharey="row", height_ratios=heights)
        panels = [grid[row : row + stacked, column] for row in range(0, len(grid), stacked) for column in range(across)]
        for (title, table), panel in zip(tables.items(), panels, strict=False):
            (_power if is_power else partial(_closure, along))(table, table["alpha"].iloc[0], *panel)
            panel[0].set_title(textwrap.fill(title, 36), **AS_TEXT)
        for unused in np.ravel(panels[len(tables) :]):
            unused.remove()
        if len({table["alpha"].iloc[0] for table in tables.values()}) == 1:
            for axes in grid[:, 1:].flat:
                axes.set_ylabel("")
        shared_legend(figure, 2 * across)
    return figure


def _closure(along: str, table: pd.DataFrame, alpha: float, above: Axes, below: Axes) -> None:
    for calibration, rows in table.groupby("calibration", sort=False):
        for axes, column in ((above, "median_p"), (below, "rejection_rate")):
            _curve(axes, rows[along], rows, column, label=calibration, **LOOKS[calibration])
        floor = rows[rows["median_p"] <= rows["smallest_p"]]
        if (floor["smallest_p"] > VISIBLE_P).any():  # arrows, as these are upper limits
            above.errorbar(
                floor[along],
                floor["median_p"],
                floor["median_p"],
                uplims=True,
                ls="",
                capsize=2,
                color=LOOKS[calibration]["color"],
            )
    for axes, nominal in ((above, 0.5), (below, alpha)):
        axes.axhline(nominal, **GUIDE)
        if along == "n_test":
            axes.axvline(table["n_train"].iloc[0], **GUIDE, label=r"$N_\mathrm{train}$").set_linestyle("--")
        axes.set(xscale="log", ylim=(-0.04, 1.04))
    above.set_ylabel("Median $p$-value")
    above.tick_params(which="both", labelbottom=False)
    below.set(xlabel=N_TEST, ylabel=f"False alarms at {100 * alpha:g}%")
    if along != "n_test":
        below.set_xlabel(along, **AS_TEXT)


def _power(table: pd.DataFrame, alpha: float, axes: Axes) -> None:
    sizes = sorted(set(table["n_test"]))
    for (calibration, n_test), rows in table.groupby(["calibration", "n_test"], sort=False):
        label = calibration if len(sizes) == 1 else f"{calibration}, {n_test:,} events"
        dashes = ["-", "--", "-.", ":"][sizes.index(n_test) % 4]
        _curve(axes, 100 * rows["share"], rows, "rejection_rate", label=label, linestyle=dashes, **LOOKS[calibration])
    axes.axhline(alpha, **GUIDE)
    among = f"{sizes[0]:,} events" if len(sizes) == 1 else "the data"
    axes.set(xlabel=f"Signal in {among} [%]", ylabel=f"Detection rate at {100 * alpha:g}%", ylim=(-0.04, 1.04))


def _curve(axes: Axes, x: pd.Series, rows: pd.DataFrame, column: str, **look: object) -> None:
    errors = [rows[column] - rows[f"{column}_low"], rows[f"{column}_high"] - rows[column]]
    axes.errorbar(x, rows[column], errors, capsize=1.5, elinewidth=0.8, **look)  # type: ignore[arg-type]


def nulls(study: Study, n_test: int | None) -> Figure:
    """A row for each N_test, and a column for each calibration that has toys. The data hold no signal."""
    calibrations = study.trials.counted
    sizes = sorted({point.n_test for point in study.trials.points}) if n_test is None else [n_test]
    may_scan = study.trials.options.scan or study.trials.n_permutations  # the scan's statistic is not t
    if not calibrations:
        raise InputError("the computed and asymptotic calibrations have no toys to plot")
    with styled(0.7 + 2.4 * len(calibrations), 0.7 + 1.7 * len(sizes)) as figure:
        grid = figure.subplots(len(sizes), len(calibrations), squeeze=False)
        for size, row in zip(sizes, grid, strict=True):
            for calibration, axes in zip(calibrations, row, strict=True):
                outcomes = study.outcomes(calibration, size)
                _overlay(axes, outcomes.observed.ravel(), outcomes.toys[~np.isnan(outcomes.toys)], calibration)
                axes.set_title(f"{calibration}, {N_TEST} = {size:,}")
            row[0].set_ylabel("Share of trials")
        for calibration, axes in zip(calibrations, grid[-1], strict=True):
            t = r"$t_\mathrm{point}$" if calibration == "point" else r"$t_\mathrm{comp}$"
            axes.set_xlabel("Statistic" if may_scan else t)
        shared_legend(figure, 1 + len(calibrations))
    return figure


def _overlay(axes: Axes, observed: np.ndarray, toys: np.ndarray, calibration: str) -> None:
    """The outer bins take the few values beyond them, so that one wild toy cannot squeeze the rest."""
    ends = np.concatenate([np.quantile(each, [0.01, 0.98]) for each in (observed, toys) if each.size])
    edges = np.histogram_bin_edges(ends, int(np.clip(2 * math.sqrt(len(observed)), 8, 30)))
    filled = {"fill": True, "alpha": 0.4, "color": LOOKS[calibration]["color"], "label": f"{calibration} null"}
    for values, look in ((toys, filled), (observed, {"color": "black", "linewidth": 1.1, "label": "observed"})):
        axes.stairs(np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / max(len(values), 1), edges, **look)


def sweep(table: pd.DataFrame, keys: list[str], column: str, label: str) -> Figure:
    """One figure of each job against the first swept key, with a line for each setting of the others."""
    first, *others = sorted(keys, key=lambda key: (key == "seed", table[key].dtype.kind not in "if"))
    numeric = table[first].dtype.kind in "if"
    names = list(dict.fromkeys(table[first]))
    with styled(5.5 if others else 3.8, 2.9) as figure:
        axes = figure.subplots()
        for values, rows in table.groupby(others, sort=False) if others else [((), table)]:
            rows = rows.sort_values(first) if numeric else rows
            x = rows[first] if numeric else rows[first].map(names.index)
            name = ", ".join(f"{key}={value}" for key, value in zip(others, values, strict=True))
            axes.errorbar(x, rows[column], rows.get(f"{column}_error"), fmt="o-" if numeric else "o", label=name)
        if not numeric:
            axes.set_xticks(range(len(names)), map(str, names), rotation=20, ha="right", **AS_TEXT)
        elif 0 < 8 * min(names) <= max(names):
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter=FuncFormatter(lambda x, _: f"{x:g}"), minor_formatter=NullFormatter())
            axes.set_xticks(names)
        axes.set_xlabel(first, **AS_TEXT)
        axes.set(ylabel=label, yscale="log" if column == "pvalue" else "linear")
        for text in figure.legend(loc="outside right upper").get_texts() if others else ():
            text.set(**AS_TEXT)
    return figure
