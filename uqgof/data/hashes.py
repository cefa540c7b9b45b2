"""Recognising events again: one by its hash, and a sample by its fingerprint."""

import math

import numpy as np
import torch
from torch import Tensor

FINGERPRINT_BITS = 14
HASHED_AT_ONCE = 2**17
LEAST_TELLING_BINS = 20


def row_hashes(values: Tensor) -> Tensor:
    """64 bits for each row, from its values in single precision, which survive a change of file format.

    Saved models and encoders rely on these, so the formula must not change.
    """
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        bits = column.float().cpu().numpy().view(np.uint32)
        hashes = (hashes ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        hashes = (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return torch.from_numpy(hashes.view(np.int64))


def fingerprint(values: Tensor) -> Tensor:
    """A histogram of the rows' hashes: enough to count shared rows, too coarse to give any back."""
    return torch.stack([*map(_hash_counts, values.split(HASHED_AT_ONCE))]).sum(0).int()


def coarse_fingerprint(values: Tensor, center: Tensor, spread: Tensor) -> Tensor:
    """As `fingerprint`, of cells that are far wider than the sixth digit, and still too many for events to share."""
    steps = (spread * 2 ** (2 - 22 / len(spread))).maximum(1e-4 * center.abs().maximum(spread)).minimum(spread / 10)
    cells = (((part.cpu() - center) / steps).round() + 0.0 for part in values.split(HASHED_AT_ONCE))  # −0 becomes 0
    return torch.stack([*map(_hash_counts, cells)]).sum(0).int()


def _hash_counts(values: Tensor) -> Tensor:
    hashes = row_hashes(values).numpy().view(np.uint64)
    bins = (hashes >> np.uint64(64 - FINGERPRINT_BITS)).astype(np.int64)
    return torch.from_numpy(np.bincount(bins, minlength=2**FINGERPRINT_BITS))


def is_telling(counts: Tensor) -> bool:
    """Whether a fingerprint fills so many bins that another cannot hold the same counts by chance."""
    return int(counts.count_nonzero()) >= LEAST_TELLING_BINS


def shared_events(train: Tensor, data: Tensor) -> float:
    """From two fingerprints, the share of the data that are training events; 0 if chance explains the matches.

    Rounded values coincide by chance, but then as often within each sample as between the two.
    Only the excess of matches between them counts.
    """
    if torch.equal(train, data) and is_telling(train):
        return 1.0
    train, data, n, m = train.double(), data.double(), int(train.sum()), int(data.sum())
    chance = float(train @ (train - 1) / (n * (n - 1)) + data @ (data - 1) / (m * (m - 1))) / 2
    shared, noise = float(train @ data) - chance * n * m, (n + m) * math.sqrt(chance / 2)
    return min(shared / m, 1) if shared > max(6 * noise, 0.1 * min(n, m), 8) else 0.0
