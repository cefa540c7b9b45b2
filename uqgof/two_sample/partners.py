"""The weight that each event would have had in the other sample.

Events with a positive amplitude (the data, and training events of negative weight) are one side, and those with a
negative amplitude the other. A place where one side has no events has no weights to tell its noise by, so the weights
are modelled: a smooth trend in their logarithm, which extrapolates, times a residual.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from uqgof.engine.kernel_basis import KernelBasis
from uqgof.two_sample.copies import Array
from uqgof.two_sample.pool import PROBE_EVENTS, Pool

N_KERNELS = 48
RIDGES = np.logspace(-8, 1, 19)  # relative to the largest eigenvalue
CLEAR_GAIN = 20.0  # in χ², for a trend to count
MOST_GROUPS, LEAST_GROUP = 8, 400  # of events whose weights scatter alike
FARTHEST_EXTRAPOLATION = 12.0  # in the logarithm, above the largest weight
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Side(NamedTuple):
    """At every event of the pool, the size of one side's amplitudes, with each counted in proportion to itself."""

    mean: Array  # E w² / E w, the variance that a unit of that side's density brings
    drawn: Array

    @classmethod
    def of(cls, pool: Pool, members: NDArray[np.bool_]) -> Self:
        logs = np.log(np.abs(pool.amplitudes))
        own = logs[members]
        if np.ptp(own) < 1e-9:
            return cls(*np.full((2, len(pool)), np.exp(own[0])))
        smooth = _smoother(pool, members)
        trend = smooth(logs).clip(own.min(), own.max() + FARTHEST_EXTRAPOLATION)
        residuals = logs - trend

        # The scatter may vary from place to place, so residuals are shared only where a like one is predicted.
        scatter = smooth(np.abs(residuals))
        count = int(np.clip(len(own) // LEAST_GROUP, 1, MOST_GROUPS))
        edges = np.unique(np.quantile(scatter[members], np.arange(count) / count, method="lower"))
        groups = edges[1:].searchsorted(scatter, side="right")
        mean, drawn = np.exp(trend), np.exp(trend)
        for group in range(len(edges)):
            inside = groups == group
            factors = np.sort(np.exp(residuals[inside & members]))
            quantiles = (0.5 + GOLDEN_RATIO * np.arange(inside.sum())) % 1  # as even as can be
            mean[inside] *= factors @ factors / factors.sum()
            drawn[inside] *= factors[factors.cumsum()[:-1].searchsorted(quantiles * factors.sum())]
        return cls(mean, drawn)


def _smoother(pool: Pool, members: NDArray[np.bool_]) -> Callable[[Array], Array]:
    """A ridge regression on the members, by generalised cross-validation, that predicts for the whole pool."""
    coordinates = pool.points[: pool.dimension].T
    centers = coordinates[np.flatnonzero(members)[:N_KERNELS]]
    kernels = KernelBasis(centers, torch.full_like(centers[0], pool.dimension**0.5 / 2))

    def basis(rows: slice) -> Array:
        standard = pool.standardized(rows)
        return np.concatenate(
            [standard, standard**2, coordinates[rows].T.numpy(), kernels(coordinates[rows]).numpy()]
        ).T

    parts = [slice(start, start + PROBE_EVENTS) for start in range(0, len(pool), PROBE_EVENTS)]
    fitted = np.flatnonzero(members)[:PROBE_EVENTS]
    design = np.concatenate([basis(rows)[members[rows]] for rows in parts if rows.start <= fitted[-1]])[: len(fitted)]
    design -= (middle := design.mean(0))
    spectrum, axes = np.linalg.eigh(design.T @ design)
    inverses = 1 / (spectrum + RIDGES[:, None] * spectrum[-1] + 1e-30)

    def smooth(targets: Array) -> Array:
        mean, n = targets[fitted].mean(), len(fitted)
        centered = targets[fitted] - mean
        projections, total = centered @ design @ axes, centered @ centered
        squares = total - (inverses * (2 - inverses * spectrum)) @ projections**2
        errors = squares.clip(0) / (1 - (1 + inverses @ spectrum) / n).clip(1e-9) ** 2
        if errors.min() >= total * (1 - min(CLEAR_GAIN / n, 0.9)):
            return np.full(len(pool), mean)
        coefficients = axes @ (inverses[errors.argmin()] * projections)
        return np.concatenate([(basis(rows) - middle) @ coefficients for rows in parts]) + mean

    return smooth
