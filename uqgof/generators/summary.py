"""The table of generators in words, for the terminal and the page."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from uqgof.report import terminal


def listed(names: Iterable[object]) -> str:
    return ", ".join(map(str, names))


def result(table: pd.DataFrame) -> str:
    ranked = table[table["rank"].notna()]
    if ranked.empty:
        return "No generator is ranked, since each copies its training events or cannot be used."
    name, first = ranked.index[0], ranked.iloc[0]
    ties = f", but cannot be told apart from {listed(first.tied_with)}" if first.tied_with else ""
    rejected = f" The sample test rejects it, in {listed(first.worst_columns)}." if first.worst_columns else ""
    return f"{name} is closest to the data{ties}. It is worth {_worth(first)} real events.{rejected}"


def overview(table: pd.DataFrame) -> pd.DataFrame:
    """The rows that have figures, as text."""
    rows = [
        {
            "Generator": str(row.Index),
            "Rank": "copy" if row.is_copy else f"{row.rank}{', tied with next' * row.tied_with_next}",
            "p": _pvalue(row),
            "Worth": _worth(row),
            "Distance": _with_error(row.distance, row.distance_error),
            "Worst columns": listed(row.worst_columns),
        }
        for row in _rows(table)
        if not row.problem
    ]
    return pd.DataFrame(rows)


def warnings(table: pd.DataFrame) -> Iterator[tuple[str, str]]:
    for row in _rows(table):
        if row.is_copy:
            yield "Warning", f"{row.Index} copies training events in {share_in_words(row.copied_share)} of its events."
        elif row.problem:
            yield "Warning", f"{row.Index} is not ranked: {row.problem}"


def differences(table: pd.DataFrame) -> terminal.Rows:
    return terminal.labelled(
        "Differences", (f"{row.Index}: {row.difference}" for row in _rows(table) if row.difference)
    )


def _rows(table: pd.DataFrame) -> Iterator[Any]:
    return iter(table.itertuples())


def _pvalue(row: Any) -> str:
    return f"≤ {row.pvalue:.1g}" if row.pvalue_is_upper_limit else f"{row.pvalue:.2g}"


def _worth(row: Any) -> str:
    return f"{'at least' if row.worth_is_lower_bound else 'about'} {row.worth:,.0f}"


def share_in_words(share: float) -> str:
    return "all" if share == 1 else "nearly all" if share > 0.99 else f"{100 * share:.2g}% or more"


def _with_error(value: float, error: float) -> str:
    exponent = math.floor(math.log10(max(abs(value), error)))
    digits = min(3, max(1, exponent - math.floor(math.log10(error or 1))))
    return f"({value / 10**exponent:.{digits}f} ± {error / 10**exponent:.{digits}f})e{exponent}"
