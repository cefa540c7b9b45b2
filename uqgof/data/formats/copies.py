"""Files that hold the same events. Each sign is weighed against chance, by which discrete rows agree."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_ROWS = 100  # of a file that are looked for in the others
_CHANCE = 1e-10  # that two honest files are taken for copies

Pair = tuple[int, int]


def find_copies(frames: list[pd.DataFrame]) -> Iterator[Pair]:
    """The places of two frames that hold the same events. All have the same columns, and none is empty."""
    frames = [*map(_as_numbers, frames)]
    with np.errstate(over="ignore"):  # single precision hides what saving again may change
        hashes = [pd.util.hash_pandas_object(frame.astype(np.float32), index=False).to_numpy() for frame in frames]
    heads = [np.nan_to_num(frame.iloc[:_ROWS].to_numpy(), posinf=0, neginf=0) for frame in frames]
    return chain(_equal(hashes), _contained(hashes), _starting_alike(heads))


def _as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """With a short hash in place of each text."""
    numbers = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        numbers[name] = pd.util.hash_array(frame[name].to_numpy(object)) % 2**24
    return numbers.astype(float)


def _equal(hashes: list[NDArray[np.uint64]]) -> Iterator[Pair]:
    """The same rows in any order, however few, unless they are a few values that other files repeat too."""
    seen: dict[int, int] = {}
    firsts = [seen.setdefault(int(rows.sum()), i) for i, rows in enumerate(hashes)]
    if len(seen) < len(hashes):
        is_discrete = pd.Index(np.concatenate([hashes[i] for i in seen.values()])).duplicated().mean() > 0.2
        for i, first in enumerate(firsts):
            if first != i and (not is_discrete or len(np.unique(hashes[i])) >= 20):
                yield first, i


def _contained(hashes: list[NDArray[np.uint64]]) -> Iterator[Pair]:
    """One file within another, in any order."""
    probes = [np.unique(rows[:: len(rows) // _ROWS + 1]) for rows in hashes]
    all_probes, starts = np.concatenate(probes), np.cumsum([0, *map(len, probes[:-1])])
    for whole, rows in enumerate(hashes):
        counts = pd.Series(rows).value_counts(sort=False)
        if (counts.index.get_indexer(all_probes[starts]) >= 0).sum() == 1:  # it holds no other file's first probe
            continue
        # Good and Turing: a new row is unseen about as often as a row is seen only once.
        chance = 1 - (counts == 1).sum() / (len(rows) + 1)
        found = counts.reindex(all_probes, fill_value=0).to_numpy()
        is_within = np.logical_and.reduceat(found > 0, starts) & (
            chance ** np.add.reduceat(found == 1, starts) < _CHANCE
        )
        yield from ((int(part), whole) for part in np.flatnonzero(is_within) if part != whole)


def _starting_alike(heads: list[NDArray[np.float64]]) -> Iterator[Pair]:
    """The same first rows up to rounding, if they no longer agree when one file is shifted by a row."""
    cells = [np.stack([head, _rounding_error(head)]) for head in heads]
    tops = np.stack([each[:, 0] for each in cells], axis=1)
    for i, first in enumerate(cells):
        for j in np.flatnonzero(_agree(first[:, :1], tops[:, :i])):
            n = min(len(heads[i]), len(heads[j]))
            a, b = first[:, :n], cells[j][:, :n]
            if _agree(a, b).all() and ((_agree(a, np.roll(b, 1, axis=1)).sum() + 1) / (n + 1)) ** n < _CHANCE:
                yield int(j), i


def _agree(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each row. The first axis holds the values and their rounding errors."""
    with np.errstate(over="ignore"):
        return np.all(abs(a[0] - b[0]) <= np.maximum(a[1], b[1]), axis=1)


def _rounding_error(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Half a unit of the last digit, and what single precision loses."""
    single, unit = abs(values) * np.finfo(np.float32).eps, np.zeros_like(values)
    for decimals in range(12, -7, -1):
        with np.errstate(over="ignore"):
            unit[abs(values.round(decimals) - values) <= single] = 10.0**-decimals
    return np.where(values == 0, 1, unit) / 2 + single
