"""Equal values that are not what they seem: those that two precisions tell apart, and copies of one event."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from uqgof.data.sample import Sample

Array = NDArray[np.float64]

LEAST_COPIED_ROWS = 10
LEAST_COPIED_SHARE = 0.01  # of a sample's distinct rows
CLEAR_EXCESS = 5.0  # standard deviations
STUCK = 20  # times the multiplicity that 99% of the rows stay within
SPARSE_LATTICE = 10  # sites for each row


def in_common_precision(train: Sample, data: Sample) -> Array:
    """The values of both, shape (D, N). A column that one sample holds in single precision is rounded to that."""
    columns = np.concatenate([each.values.cpu().numpy().T for each in (train, data)], 1).copy(order="C")
    for column in columns:
        single = column.clip(-3e38, 3e38).astype(np.float32)
        if any(each.all() for each in np.split(single == column, [len(train)])):
            column[:] = single
    return np.add(columns, 0.0, out=columns)  # −0 becomes 0


def with_copies_merged(train: Sample, data: Sample) -> tuple[Sample, Sample]:
    """Where repetition runs through a sample, a row's first copy gets the weight of all, and the others get 0.

    Honest ties are as common between the samples as within each, whereas copies lie within one.
    """
    hashes = pd.util.hash_pandas_object(pd.DataFrame(in_common_precision(train, data).T), index=False)
    rows, distinct = pd.factorize(hashes)
    if len(rows) - len(distinct) < LEAST_COPIED_ROWS:
        return train, data
    of_train, of_data = np.split(rows, [len(train)])
    pooled = np.bincount(rows)
    return _merged(train, of_train, pooled), _merged(data, of_data, pooled)


def notes_on_copies(given: Sequence[Sample], merged: Sequence[Sample]) -> Iterator[str]:
    for role, before, after in zip(("training sample", "data"), given, merged, strict=True):
        if (n := len(after.counted())) < len(before):
            yield f"Rows are repeated throughout the {role}, so {len(before):,} rows count as {n:,} events."


def _merged(sample: Sample, rows: NDArray[np.intp], pooled: NDArray[np.intp]) -> Sample:
    """`rows` numbers the sample's distinct rows, and `pooled` counts each of those in both samples."""
    distinct, first, place, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
    chances = (len(rows) / pooled.sum()) ** pooled[pooled > 1]  # that all of a row's ties fall into this sample
    excess = ((counts > 1) & (counts == pooled[distinct])).sum() - chances.sum()
    noise = np.sqrt(chances @ (1 - chances))
    if excess < max(LEAST_COPIED_ROWS, LEAST_COPIED_SHARE * len(distinct), CLEAR_EXCESS * noise):
        return sample
    if _fills_a_lattice(sample.values.cpu().numpy()[first]):
        return sample
    is_stuck = counts > STUCK * np.quantile(counts, 0.99, method="lower")
    owner = np.where(is_stuck[place], np.arange(len(rows)), first[place])
    weights = np.bincount(owner, sample.weights_or_ones.cpu().numpy(), len(rows))
    return replace(sample, weights=torch.from_numpy(weights).to(sample.values.device))


def _fills_a_lattice(rows: Array) -> bool:
    """Whether the distinct rows of counts or rounded values leave so few sites free that they must repeat."""
    gaps = (np.diff(np.unique(column)) for column in rows.T)
    log_sites = sum(np.log((len(each) + 1) * np.median(each) / each.min()) for each in gaps if len(each))
    return bool(log_sites < np.log(SPARSE_LATTICE * len(rows)))
