"""The Particle Data Group's average of measurements of one quantity."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from uqgof.global_fit.likelihood.stacked import as_sets
from uqgof.global_fit.measurements import Measurements


class Average(NamedTuple):
    value: float
    error_up: float  # scaled
    error_down: float
    scale_factor: float  # the errors are multiplied by it if it exceeds 1


def interpolated_errors(residuals: np.ndarray, up: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Each point's error, which runs from its lower to its upper value as the prediction crosses its error bar."""
    return down + (up - down) * ((down - residuals) / (up + down)).clip(0, 1)


def pdg_average(measurements: Measurements | Iterable[Measurements]) -> Average:
    """The weighted mean, without correlations. An asymmetric error runs linearly between its two values.

    The scale factor is S = √(χ² / (M − 1)), over the M of n measurements with errors below 3 √n times the mean's.

    >>> [round(each, 2) for each in pdg_average(Measurements(None, [0.0, 4.0], error=1.0))]
    [2.0, 2.0, 2.0, 2.83]
    """
    y, up, down = (
        np.concatenate([getattr(each, name).numpy() for each in as_sets(measurements)])
        for name in ("y", "error_up", "error_down")
    )

    def errors(mean: float) -> np.ndarray:
        return interpolated_errors(y - mean, up, down)

    def imbalance(mean: float) -> float:
        return float(((y - mean) / errors(mean) ** 2).sum())

    mean = optimize.brentq(imbalance, (y - down).min(), (y + up).max(), xtol=1e-9 * down.min())
    error_up, error_down = ((side**-2).sum() ** -0.5 for side in (up, down))
    precise = (up + down) < 3 * math.sqrt(len(y)) * (error_up + error_down)
    chi2 = (((y - mean) / errors(mean))[precise] ** 2).sum()
    factor = math.sqrt(chi2 / (precise.sum() - 1)) if precise.sum() > 1 else 1.0
    return Average(mean, float(error_up * max(factor, 1)), float(error_down * max(factor, 1)), factor)
