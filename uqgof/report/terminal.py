"""Plain-text summaries and progress bars."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from uqgof.data.kinds import Kind
from uqgof.null_model import NullModel

Rows = list[tuple[str, str]]

INDENT = 13
PROSE_WIDTH = 86
MOST_LISTED = 20
PROSE_ROWS = ("Meaning", "Result")
ALLOWANCES = {
    "scores": "scores: the uncertainty of its parameters is profiled",
    "ceiling": "ceiling: it may err as much as its training sample does",
}


def as_text(rows: Rows) -> str:
    return "\n".join(f"{label:<{INDENT - 1}} {_wrapped(label, _printable(text))}" for label, text in rows)


def labelled(label: str, lines: Iterable[str]) -> Rows:
    """Only the first bears the label."""
    return [("" if number else label, line) for number, line in enumerate(lines)]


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
        *given_rows(training.names, training.given),
        *kind_rows(training.names, training.kinds),
        *(("Warped", _warp(name, **each)) for name, each in model.describe().get("warped_columns", {}).items()),
        ("Training", events(training.size, training.effective_size)),
        *([("Allowance", ALLOWANCES[allowance])] if (allowance := model.describe().get("allowance")) else []),
    ]
    return rows if model.converged else [*rows, ("Warning", "The fit did not converge.")]


def given_rows(names: Sequence[str], given: Sequence[int]) -> Rows:
    listed = listed_briefly([names[index] for index in given])
    return [("Given", f"{listed}; only the other columns are modelled and tested, at these values")] if given else []


def kind_rows(names: Sequence[str], kinds: Sequence[Kind]) -> Rows:
    """For the columns that are not plain. Those of one kind share a line."""
    alike: dict[str, list[str]] = {}
    for name, kind in zip(names, kinds, strict=True):
        if not kind.is_plain:
            alike.setdefault(str(kind), []).append(name)
    lines = [f"{listed_briefly(columns)}: {kind}" for kind, columns in alike.items()]
    lines = lines if len(lines) <= MOST_LISTED else [*lines[:MOST_LISTED], f"and {len(lines) - MOST_LISTED:,} more"]
    return labelled("Kinds", lines)


def events(n: int, effective: float) -> str:
    return f"{n:,} events" if effective == n else f"{n:,} weighted events, worth {effective:,.0f}"


def listed_briefly(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more


def interval(low: float, high: float) -> str:
    """With enough digits to tell the ends apart, whatever the offset."""
    scale = max(abs(low), abs(high))
    digits = min(15, 3 + max(0, round(math.log10(scale / (high - low))))) if high > low else 6
    return f"{low:.{digits}g} to {high:.{digits}g}" if high > low else f"{low:.{digits}g}"


def values_between(kind: Kind, low: float, high: float) -> str:
    """Those of a column from `low` to `high`, as its kind has them."""
    if low > high:
        return f"{low:.4g} to {high:.4g} across the ends of its period" if kind.period else "none"
    if kind.name in ("flag", "category"):
        known = range(len(kind.labels)) or kind.atoms
        return kind.listed(tuple(sorted({low, high, *(each for each in known if low < each < high)})), "or")
    if low < high and low in kind.spikes and high not in kind.spikes:
        return f"{kind.text(low)} or up to {high:.4g}"
    return interval(low, high)


def _warp(name: str, low: float | None, high: float | None, heavy_tail: bool, skewed: bool = False) -> str:
    edges = [f"{side} edge at {edge:.8g}" for side, edge in (("lower", low), ("upper", high)) if edge is not None]
    return f"{name}: " + ", ".join([*edges, *["heavy tail"] * heavy_tail, *["skewed"] * skewed])


def spread_of(statistics: np.ndarray) -> str:
    low, median, high = np.quantile(statistics, [0.16, 0.5, 0.84])
    return f"{median:.1f} (68%: {low:.1f} to {high:.1f})"


def table_rows(label: str, table: pd.DataFrame) -> Rows:
    cells = table.map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else _printable(str(cell)))
    lines = cells.rename(columns=_printable).to_string(index=False, col_space=8).splitlines()
    return labelled(label, map(str.rstrip, lines))


@contextmanager
def progress_bar(label: str, visible: bool) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal's standard error. It pulses until it is given a count."""
    console = Console(stderr=True)
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not (visible and console.is_terminal)) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, most: bar.update(task, completed=done, total=most)
