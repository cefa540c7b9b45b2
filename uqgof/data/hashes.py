"""Recognising an event again."""

import numpy as np
import torch
from torch import Tensor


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
