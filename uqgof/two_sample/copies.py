"""Equal values that are not what they seem: those that two precisions tell apart, and copies of one event."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from uqgof.data.detection import kinds_of
from uqgof.data.sample import Sample
from uqgof.numerics.arrays import Array

LEAST_COPIED_ROWS = 10
LEAST_COPIED_SHARE = 0.01  # of a sample's distinct rows
CLEAR_EXCESS = 5.0  # standard deviations
FEW, STUCK = 0.1, 5  # a share of the rows, and how many times as often as all others they are repeated
UNEVEN = 0.5  # the median |log ratio| of neighbouring gaps, which is 1.1 for continuous values
SPARSE_LATTICE = 10  # sites for each row


def in_common_precision(train: Sample, data: Sample) -> Array:
    """The values of both, shape (D, N)."""
    return np.fromiter(_columns(train, data), (float, (len(train) + len(data),)), train.values.shape[1])


def _columns(train: Sample, data: Sample) -> Iterator[Array]:
    """One at a time. A column that one sample holds in single precision is rounded to that."""
    for parts in zip(train.values.cpu().numpy().T, data.values.cpu().numpy().T, strict=True):
        column = np.concatenate(parts)
        single = column.clip(-3e38, 3e38, out=np.empty(len(column), np.float32))
        if any(each.all() for each in np.split(single == column, [len(train)])):
            column[:] = single
        yield np.add(column, 0.0, out=column)  # −0 becomes 0


def with_copies_merged(train: Sample, data: Sample) -> tuple[Sample, Sample]:
    """Where repetition runs through a sample, a row's first copy gets the weight of all, and the others get 0."""
    hashes = np.zeros(len(train) + len(data), np.uint64)
    for column in _columns(train, data):
        hashes = pd.util.hash_array(np.bitwise_xor(hashes, column.view(np.uint64), out=hashes))
    if (np.diff(np.sort(hashes)) == 0).sum() < LEAST_COPIED_ROWS:  # much quicker than to number them
        return train, data
    rows, distinct = pd.factorize(hashes)
    of_train, of_data = np.split(rows, [len(train)])
    pooled = np.add(
        *(np.bincount(each, minlength=len(distinct)) // _common_factor(each) for each in (of_train, of_data))
    )
    return _merged(train, of_train, pooled), _merged(data, of_data, pooled)


def notes_on_copies(given: Sequence[Sample], merged: Sequence[Sample]) -> Iterator[str]:
    for role, before, after in zip(("training sample", "data"), given, merged, strict=True):
        if (n := len(after.counted())) < len(before):
            yield f"Rows are repeated throughout the {role}, so {len(before):,} rows count as {n:,} events."


def _merged(sample: Sample, rows: NDArray[np.intp], pooled: NDArray[np.intp]) -> Sample:
    """`rows` numbers the sample's distinct rows, and `pooled` counts each of those in both samples."""
    distinct, first, place, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
    weights = sample.weights_or_ones.cpu().numpy()
    if (factor := _common_factor(rows)) > 1:
        owners, groups = np.empty_like(rows), np.lexsort((weights, rows)).reshape(-1, factor)
        owners[groups] = groups[:, :1]
    elif _keeps_to_itself(counts, pooled[distinct], pooled, can_only_be_copied(sample, first)):
        owners = np.where(
            _is_stuck(counts, np.bincount(place, weights).astype(float))[place], np.arange(len(rows)), first[place]
        )
    else:
        return sample
    return replace(sample, weights=torch.from_numpy(np.bincount(owners, weights, len(rows))).to(sample.values.device))


def _common_factor(rows: NDArray[np.intp]) -> int:
    """Of all multiplicities. Ties have none, so it shows copies even among counts and rounded values."""
    counts = np.unique(rows, return_counts=True)[1]
    return int(np.gcd.reduce(counts)) if len(counts) >= 2 * LEAST_COPIED_ROWS else 1


def _keeps_to_itself(
    counts: NDArray[np.intp], in_both: NDArray[np.intp], pooled: NDArray[np.intp], is_telling: NDArray[np.bool_]
) -> bool:
    """Honest ties are as common between the samples as within each, whereas copies lie within one."""
    chances = (counts.sum() / pooled.sum()) ** pooled[pooled > 1]  # that all of a row's ties fall into this sample
    excess = ((counts > 1) & (counts == in_both) & is_telling).sum() - chances.sum()
    noise = np.sqrt(chances @ (1 - chances))
    return bool(excess >= max(LEAST_COPIED_ROWS, LEAST_COPIED_SHARE * len(counts), CLEAR_EXCESS * noise))


def can_only_be_copied(sample: Sample, first: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Which distinct rows would not repeat by nature, as those do that lie on spikes, levels and a crowded lattice."""
    rows = sample.values.cpu()[first]
    is_telling, log_sites = np.zeros(len(rows), bool), 0.0
    for column, kind in zip(rows.T, kinds_of(sample.values, {}), strict=True):
        is_regular = kind.beside_spikes(column).numpy()
        values = np.unique(column.numpy()[is_regular])
        if kind.levels or len(values) < 3 or np.median(np.abs(np.diff(np.log(np.diff(values))))) < UNEVEN:
            log_sites += np.log(max(len(values), 1))
        else:
            is_telling |= is_regular
    return is_telling | (log_sites >= np.log(SPARSE_LATTICE * len(rows)))


def _is_stuck(counts: NDArray[np.intp], weights: Array) -> NDArray[np.bool_]:
    """The few rows that are repeated far more often than all others, and whose weights do not make up for it."""
    levels = np.unique(counts[counts >= np.quantile(counts, 1 - FEW, method="lower")])
    least = levels[1:][levels[1:] >= STUCK * levels[:-1]].min(initial=counts.max() + 1)
    return (counts >= least) & (np.abs(weights) >= STUCK * np.median(np.abs(weights)))
