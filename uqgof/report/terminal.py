"""Plain-text summaries and progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from uqgof.density import DensityModel
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.result import Result
from uqgof.studies.findings import Findings

Rows = list[tuple[str, str]]


def as_text(rows: Rows) -> str:
    return "\n".join(f"{label:<13}{_printable(text)}" for label, text in rows)


def _printable(text: str) -> str:
    """Keeps control characters away from the terminal."""
    return text if text.isprintable() else repr(text)


def model_rows(model: DensityModel) -> Rows:
    training = model.training_sample
    rows = [
        ("Model", f"{type(model).__name__}({model.extra_repr()}), {model.n_parameters:,} parameters"),
        ("Columns", ", ".join(training.columns or ()) or f"{training.dimension}, unnamed"),
        ("Training", f"{training.size:,} events"),
    ]
    return rows if model.converged else [*rows, ("Warning", "The fit did not converge.")]


def result_rows(result: Result, alpha: float) -> Rows:
    return [
        ("Data", f"{result.n_test:,} events"),
        ("Calibration", result.calibration + (f", {result.n_toys} pseudo-experiments" if result.n_toys else "")),
        ("Statistic", f"t = {result.statistic:.1f}; under the null {_spread(result.null_distribution)}"),
        ("p-value", _pvalue(result)),
        ("Result", _conclusion(result, alpha)),
        *(("Warning", warning) for warning in _warnings(result)),
    ]


def _spread(statistics: np.ndarray) -> str:
    low, median, high = np.quantile(statistics, [0.16, 0.5, 0.84])
    return f"{median:.1f} (68%: {low:.1f} to {high:.1f})"


def _pvalue(result: Result) -> str:
    if result.is_upper_limit:
        return f"{result.pvalue:.2g} or less (Z ≥ {result.significance:.2f}): no pseudo-experiment reached t"
    error = f" ± {result.pvalue_error:.2g}" if result.n_toys else ""
    return f"{result.pvalue:.2g}{error} (Z = {result.significance:.2f})"


def _conclusion(result: Result, alpha: float) -> str:
    if result.pvalue <= alpha:
        return (
            f"Rejected at the {100 * alpha:g}% level: the data differ from the training sample, or the model is biased."
        )
    if result.n_failed_toys and (result.null_distribution >= result.statistic).mean() < alpha:
        return "Open: it is the failed pseudo-experiments that keep the p-value up."
    if result.is_upper_limit:
        return f"Open: too few pseudo-experiments to reach the {100 * alpha:g}% level. Raise n_toys."
    return f"Not rejected at the {100 * alpha:g}% level."


def _warnings(result: Result) -> Iterator[str]:
    if not result.solver_converged:
        yield "The maximisation did not converge, so t is approximate."
    if result.n_failed_toys:
        yield f"{result.n_failed_toys} pseudo-experiment(s) failed and count as exceeding t: {result.first_toy_error}"
    if result.n_unconverged_toys:
        yield f"{result.n_unconverged_toys} pseudo-experiment(s) did not converge."
    if result.n_strays:
        yield f"{result.n_strays:,} event(s) lie where the model expects almost none."


def null_rows(null: NullDistribution) -> Rows:
    calibration, n_test = null.conditions["calibration"], null.conditions["n_test"]
    return [
        ("Calibration", f"{calibration}, {len(null):,} pseudo-experiments of {n_test:,} events"),
        ("Statistic", f"under the null {_spread(null.statistics)}"),
        *[("Warning", f"{len(null.errors)} of them failed: {error}") for error in null.errors[:1]],
    ]


def study_rows(study: Findings) -> Rows:
    facts, model = study.to_dict(), study.trials.model
    null = "one null pooled from all fits" if study.pooled else "a null for each fit"
    rows = [
        ("Model", f"{type(model).__name__}({model.extra_repr()}), fitted to {study.trials.n_train:,} events"),
        ("Trials", f"{facts['n_fits']} fits, each tested on up to {facts['n_datasets']} data set(s); {null}"),
        *table_rows("Rates", _readable_rates(study.table.drop(columns="n_train"))),
        ("", f"Rejected means p ≤ {study.alpha:g}. In brackets: the 68% interval."),
    ]
    if facts["first_error"]:
        failures = f"{facts['n_failed_fits']} fit(s) and {facts['n_failed_toys']} pseudo-experiment(s)"
        rows.append(("Warning", f"{failures} failed, and the latter lower the rates: {facts['first_error']}"))
    if facts["n_unconverged_fits"]:
        rows.append(("Warning", f"{facts['n_unconverged_fits']} fit(s) did not converge."))
    if facts["n_unconverged_statistics"]:
        rows.append(
            ("Warning", f"{facts['n_unconverged_statistics']} value(s) of t come from an unconverged fit or solve.")
        )
    return rows


def sweep_rows(table: pd.DataFrame) -> Rows:
    flags = [name for name in table if name.startswith(("is_", "n_failed", "n_unconverged")) and not table[name].any()]
    flags += [name for name in table if name.endswith("converged") and table[name].all()]
    shown = table.drop(columns=flags)  # those that say nothing
    rows = table_rows("Sweep", _readable_rates(shown) if "rejection_rate" in table else shown)
    unfinished = table.attrs["unfinished"]
    return rows + [("Warning", f"Job(s) {', '.join(unfinished)} have not finished.")] * bool(unfinished)


def _readable_rates(table: pd.DataFrame) -> pd.DataFrame:
    idle = [] if table["share"].any() else ["share", "n_signal"]
    idle += ["alpha"] * (table["alpha"].nunique() == 1)
    shown = table.filter(regex="^(?!smallest_p|median_p|rejection_rate)").drop(columns=idle)
    for name, column, form in (("median p", "median_p", ".3f"), ("rejected", "rejection_rate", ".0%")):
        ranges = zip(table[column], table[f"{column}_low"], table[f"{column}_high"], strict=True)
        shown[name] = [f"{value:{form}} ({low:{form}} to {high:{form}})" for value, low, high in ranges]
    at_floor = table["median_p"] <= table["smallest_p"]
    shown["median p"] = shown["median p"].mask(at_floor, table["smallest_p"].map("{:.3f} or less".format))
    return shown


def table_rows(label: str, table: pd.DataFrame) -> Rows:
    cells = table.map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else _printable(str(cell))).rename(
        columns=_printable
    )
    lines = cells.to_string(index=False, col_space=8).splitlines()
    return [("" if number else label, line) for number, line in enumerate(lines)]


@contextmanager
def progress_bar(label: str, visible: bool) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal's standard error. It pulses until it is given a count."""
    console = Console(stderr=True)
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not (visible and console.is_terminal)) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, most: bar.update(task, completed=done, total=most)
