"""Plain-text summaries and progress bars."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from uqgof.engine.null_distribution import NullDistribution
from uqgof.null_model import NullModel
from uqgof.studies.findings import Findings

Rows = list[tuple[str, str]]

INDENT = 13
PROSE_WIDTH = 86
PROSE_ROWS = ("Meaning", "Result")


def as_text(rows: Rows) -> str:
    return "\n".join(f"{label:<{INDENT - 1}} {_wrapped(label, _printable(text))}" for label, text in rows)


def _wrapped(label: str, text: str) -> str:
    return ("\n" + " " * INDENT).join(textwrap.wrap(text, PROSE_WIDTH)) if label in PROSE_ROWS else text


def _printable(text: str) -> str:
    """Keeps control characters away from the terminal."""
    return text if text.isprintable() else repr(text)


def model_rows(model: NullModel) -> Rows:
    training = model.training_sample
    rows = [
        ("Model", f"{model.label}, {model.n_parameters:,} parameters" if model.n_parameters else model.label),
        ("Columns", ", ".join(training.columns or ()) or f"{training.dimension}, unnamed"),
        *(("Warped", _warp(name, **each)) for name, each in model.describe().get("warped_columns", {}).items()),
        ("Training", events(training.size, training.effective_size)),
    ]
    return rows if model.converged else [*rows, ("Warning", "The fit did not converge.")]


def events(n: int, effective: float) -> str:
    return f"{n:,} events" if effective == n else f"{n:,} weighted events, worth {effective:,.0f}"


def _warp(name: str, low: float | None, high: float | None, heavy_tail: bool) -> str:
    edges = [f"{side} edge at {edge:.8g}" for side, edge in (("lower", low), ("upper", high)) if edge is not None]
    return f"{name}: " + ", ".join([*edges, "heavy tail"] if heavy_tail else edges)


def spread_of(statistics: np.ndarray) -> str:
    low, median, high = np.quantile(statistics, [0.16, 0.5, 0.84])
    return f"{median:.1f} (68%: {low:.1f} to {high:.1f})"


def null_rows(null: NullDistribution) -> Rows:
    calibration, n_test = null.conditions["calibration"], null.conditions["n_test"]
    return [
        ("Calibration", f"{calibration}, {len(null):,} pseudo-experiments of {n_test:,} events"),
        ("Statistic", f"under the null {spread_of(null.statistics)}"),
        *[("Warning", f"{len(null.errors)} of them failed: {error}") for error in null.errors[:1]],
    ]


def study_rows(study: Findings) -> Rows:
    facts, model = study.to_dict(), study.trials.model
    null = "one null pooled from all fits" if study.pooled else "a null for each fit"
    rows = [
        ("Model", f"{model.label}, fitted to {study.trials.n_train:,} events"),
        ("Trials", f"{facts['n_fits']} fits, each tested on up to {facts['n_datasets']} data set(s); {null}"),
        *table_rows("Rates", _readable_rates(study.table.drop(columns="n_train"))),
        ("", f"Rejected means p ≤ {study.alpha:g}. In brackets: the 68% interval."),
    ]
    if facts["first_error"]:
        failures = f"{facts['n_failed_fits']} fit(s) and {facts['n_failed_toys']} pseudo-experiment(s)"
        rows.append(("Warning", f"{failures} failed, and the latter lower the rates: {facts['first_error']}"))
    if facts["n_unconverged_fits"]:
        rows.append(("Warning", f"{facts['n_unconverged_fits']} fit(s) did not converge."))
    if count := facts["n_unconverged_statistics"]:
        rows.append(("Warning", f"{count} value(s) of t come from an unconverged fit or solve."))
    return rows


def sweep_rows(table: pd.DataFrame) -> Rows:
    flags = [name for name in table if name.startswith(("is_", "n_failed", "n_unconverged")) and not table[name].any()]
    flags += [name for name in table if name.endswith("converged") and table[name].all()]
    shown = table.drop(columns=flags)  # those that say nothing
    rows = table_rows("Sweep", _readable_rates(shown) if "rejection_rate" in table else shown)
    if unfinished := table.attrs["unfinished"]:
        rows.append(("Warning", f"Job(s) {', '.join(unfinished)} have not finished."))
    return rows


def _readable_rates(table: pd.DataFrame) -> pd.DataFrame:
    idle = [] if table["share"].any() else ["share", "n_signal"]
    if table["alpha"].nunique() == 1:
        idle.append("alpha")
    shown = table.filter(regex="^(?!smallest_p|median_p|rejection_rate)").drop(columns=idle)
    for name, column, form in (("median p", "median_p", ".3f"), ("rejected", "rejection_rate", ".0%")):
        ranges = zip(table[column], table[f"{column}_low"], table[f"{column}_high"], strict=True)
        shown[name] = [f"{value:{form}} ({low:{form}} to {high:{form}})" for value, low, high in ranges]
    at_floor = table["median_p"] <= table["smallest_p"]
    shown["median p"] = shown["median p"].mask(at_floor, table["smallest_p"].map("{:.3f} or less".format))
    return shown


def table_rows(label: str, table: pd.DataFrame) -> Rows:
    cells = table.map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else _printable(str(cell)))
    lines = cells.rename(columns=_printable).to_string(index=False, col_space=8).splitlines()
    return [("" if number else label, line.rstrip()) for number, line in enumerate(lines)]


@contextmanager
def progress_bar(label: str, visible: bool) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal's standard error. It pulses until it is given a count."""
    console = Console(stderr=True)
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not (visible and console.is_terminal)) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, most: bar.update(task, completed=done, total=most)
