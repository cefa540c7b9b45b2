"""Plain-text summaries and progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from uqgof.density import DensityModel
from uqgof.engine.result import Result

Rows = list[tuple[str, str]]


def as_text(rows: Rows) -> str:
    return "\n".join(f"{label:<12}{text}" for label, text in rows)


def model_rows(model: DensityModel) -> Rows:
    training = model.training_sample
    # repr keeps control characters in a name away from the terminal.
    names = [name if name.isprintable() else repr(name) for name in training.columns or ()]
    rows = [
        ("Model", f"{type(model).__name__}({model.extra_repr()}), {model.n_parameters:,} parameters"),
        ("Columns", ", ".join(names) or f"{training.dimension}, unnamed"),
        ("Training", f"{training.size:,} events"),
    ]
    return rows if model.converged else [*rows, ("Warning", "The fit did not converge.")]


def result_rows(result: Result, alpha: float) -> Rows:
    low, median, high = np.quantile(result.null_distribution, [0.16, 0.5, 0.84])
    return [
        ("Data", f"{result.n_test:,} events"),
        ("Calibration", result.calibration + (f", {result.n_toys} pseudo-experiments" if result.n_toys else "")),
        ("Statistic", f"t = {result.statistic:.1f}; under the null {median:.1f} (68%: {low:.1f} to {high:.1f})"),
        ("p-value", _pvalue(result)),
        ("Result", _conclusion(result, alpha)),
        *(("Warning", warning) for warning in _warnings(result)),
    ]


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


@contextmanager
def progress_bar(label: str, visible: bool) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal's standard error. It pulses until it is given a count."""
    console = Console(stderr=True)
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not (visible and console.is_terminal)) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, most: bar.update(task, completed=done, total=most)
