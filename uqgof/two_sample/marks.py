"""Recognising weights that were fitted to the very data with which they are compared.

Weights travel through files and users' scripts, so they carry the mark themselves: their logarithms are rounded, by
under 10⁻⁶, to grids whose steps follow from a digest of the data. That survives a common factor, single precision, and
any choice or order of the weighted events. Each of some columns of the data has two grids, and both must show, since
weights that rise evenly along a rounded column can fit one by chance.
"""

import math

import numpy as np
import torch
from torch import Tensor

from uqgof.data.hashes import row_hashes
from uqgof.data.sample import Sample

STEP = 5e-7  # the grids' steps are 1 to 2 times this
BAND = 8 * STEP  # log-weights take the grids in turn, in bands of this width
MOST_COLUMNS, EVENTS_PER_SQUARED_COLUMN = 12, 128
FEWEST_VALUES = 5  # two samples of a column with fewer can be alike by chance
LOOKED_AT = 2**15  # weights
CLEAR = 10.0  # Rayleigh's statistic, which chance takes so far in e⁻¹⁰ of cases


def grid_steps(data: Tensor, weights: Tensor) -> Tensor:
    """For as many of the data's columns as these weights have distinct values to show."""
    most = min(MOST_COLUMNS, max(1, math.isqrt(len(_distinct_logs(weights)) // EVENTS_PER_SQUARED_COLUMN)))
    telling = [column for column in data.T if len(column[:LOOKED_AT].unique()) >= FEWEST_VALUES]
    return torch.from_numpy(np.array([*map(_steps, telling[:most])]).flatten())


def marked(weights: Tensor, steps: Tensor) -> Tensor:
    if not len(steps):
        return weights
    logs = weights.abs().clamp(min=1e-300).log()
    step = steps.to(logs)[(logs / BAND).floor().long() % len(steps)]
    return weights.sign() * (step * (logs / step).round()).exp()


def was_fitted_to(sample: Sample, data: Sample) -> bool:
    """Whether the sample's weights come from a reweighter that was fitted to these data."""
    if sample.weights is None or len(logs := _distinct_logs(sample.weights)) <= CLEAR:
        return False
    phases = (2 * np.pi * (logs / _steps(column)[:, None] % 1).astype(np.float32) for column in data.values.T)
    return any((np.cos(each).sum(1) ** 2 + np.sin(each).sum(1) ** 2).min() > CLEAR * len(logs) for each in phases)


def _steps(column: Tensor) -> np.ndarray:
    """Two, from a digest that depends on neither the order of the events nor their precision."""
    digest = row_hashes(column[:, None] + 0.0).numpy().view(np.uint64).sum()
    return STEP * (1 + np.random.default_rng(digest).random(2))


def _distinct_logs(weights: Tensor) -> np.ndarray:
    """No two from one cell of the widest grid, as they would share their phase by nature."""
    logs = weights[weights != 0][:: math.ceil(len(weights) / 8 / LOOKED_AT)].abs().log().cpu().numpy()
    logs = logs[np.unique(np.floor(logs / (2 * STEP)), return_index=True)[1]]
    return logs[:: math.ceil(len(logs) / LOOKED_AT)]
