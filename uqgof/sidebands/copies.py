"""Which rows of a search are copies of one event, and which are equal by chance."""

import numpy as np
import pandas as pd

from uqgof.data.sample import Sample
from uqgof.numerics.arrays import Array, Indices
from uqgof.two_sample.copies import CLEAR_EXCESS, can_only_be_copied

NEIGHBOURS = 64  # events


def first_copies(sample: Sample) -> Indices:
    """For each row, the place of its first copy; or its own, if it can repeat by nature. The mass comes first."""
    values, places = sample.values.numpy(), np.arange(len(sample))
    rows = _numbered(values)
    if rows.max() + 1 == len(rows):
        return places
    first = np.unique(rows, return_index=True)[1]
    mass, *others = (not (kind.step or kind.levels) for kind in sample.kinds)
    is_copy = (can_only_be_copied(sample, first) | (mass and any(others)))[rows]  # a stuck row makes spikes of its own
    is_regular = sample.kinds[0].beside_spikes(sample.values[:, 0]).numpy()
    if _repeat_by_chance(values[is_regular]):
        is_copy &= ~is_regular
    return np.where(is_copy, first[rows], places)


def _repeat_by_chance(values: Array) -> bool:
    """Whether events of equal mass agree in the other columns no more often than those of nearly equal mass do.

    A mass of six digits has such ties, and beside a flag they make equal rows.
    """
    masses, others = values[:, 0], _numbered(values[:, 1:])
    groups = np.sort(masses).searchsorted(masses) // NEIGHBOURS
    equal, tied, alike, near = (
        np.bincount(numbers := _numbered(np.column_stack(each)))[numbers]
        for each in ((masses, others), (masses,), (groups, others), (groups,))
    )
    pairs, expected = (equal - 1).sum() / 2, (tied - 1) @ ((alike - equal) / (near - tied).clip(1)) / 2
    return bool(pairs <= expected + CLEAR_EXCESS * np.sqrt(expected))


def _numbered(values: Array) -> Indices:
    """Equal rows get the same number."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(values), index=False))[0]
