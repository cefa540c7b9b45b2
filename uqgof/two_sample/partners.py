"""The weight that each event would have had in the other sample.

Events with a positive amplitude (the data, and training events of negative weight) are one side, and those with a
negative amplitude the other. A place where one side has no events has no weights to tell its noise by, so the weights
are modelled: a smooth trend in their logarithm, which extrapolates, times a residual from the same part of the space.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from uqgof.engine.kernel_basis import KernelBasis
from uqgof.two_sample.copies import Array
from uqgof.two_sample.pool import PROBE_EVENTS, Pool
from uqgof.two_sample.relabelling import Indices

N_KERNELS = 48
RIDGES = np.logspace(-8, 1, 19)  # relative to the largest eigenvalue
CLEAR_GAIN = 25.0  # in χ², for a trend or a split to count
FARTHEST_EXTRAPOLATION = 12.0  # in the logarithm, above the largest weight
CAUTION = 2.0  # standard errors that are added to the trend
LEAST_PART, LEAST_SCATTER = 50, 0.05  # events, and their residuals' standard deviation, below which no part is split
HEAVIEST_TAIL = 0.8  # Hill's index
UNSEEN_HALVINGS = 4  # of the probability, for which a tail is continued beyond the largest weight
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Side(NamedTuple):
    """At every event of the pool, the size of one side's amplitudes, with each counted in proportion to itself."""

    mean: Array  # E w² / E w, the variance that a unit of that side's density brings
    drawn: Array

    @classmethod
    def of(cls, pool: Pool, members: NDArray[np.bool_]) -> Self:
        logs = np.log(np.abs(pool.amplitudes))
        if np.ptp(logs[members]) < 1e-9:
            return cls(*np.full((2, len(pool)), np.exp(logs[members][0])))
        trend, errors = _trend(pool, members, logs)
        residuals, mean, drawn = logs - trend, np.empty(len(pool)), np.empty(len(pool))
        for part in _parts(pool.points.numpy(), members, residuals, np.arange(len(pool))):
            own = residuals[part[members[part]]]
            factors, masses = _with_unseen_tail(own)
            scales = np.exp(trend[part] + CAUTION * own.std() * errors[part])
            quantiles = (0.5 + GOLDEN_RATIO * np.arange(len(part))) % 1  # as even as can be
            mean[part] = scales * (masses @ factors)
            drawn[part] = scales * factors[masses.cumsum()[:-1].searchsorted(quantiles)]
        return cls(mean, drawn)


def _trend(pool: Pool, members: NDArray[np.bool_], logs: Array) -> tuple[Array, Array]:
    """A ridge regression by generalised cross-validation, and its standard error for a scatter of 1."""
    fitted, coordinates = np.flatnonzero(members)[:PROBE_EVENTS], pool.points[: pool.dimension].T
    centers = coordinates[fitted[:N_KERNELS]]
    kernels = KernelBasis(centers, torch.full_like(centers[0], pool.dimension**0.5 / 2))

    def basis(rows: Indices) -> Array:
        standard, points = pool.standardized(rows), coordinates[rows]
        return np.concatenate([standard, standard**2, points.T.numpy(), kernels(points).numpy()]).T

    design, mean, n = basis(fitted), logs[fitted].mean(), len(fitted)
    design -= (middle := design.mean(0))
    spectrum, axes = np.linalg.eigh(design.T @ design)
    inverses = 1 / (spectrum + RIDGES[:, None] * spectrum[-1] + 1e-30)
    projections, total = (logs[fitted] - mean) @ design @ axes, n * logs[fitted].var()
    squares = (total - (inverses * (2 - inverses * spectrum)) @ projections**2).clip(0)
    scores = squares / (1 - (1 + inverses @ spectrum) / n).clip(1e-9) ** 2
    if scores.min() >= total * (1 - min(CLEAR_GAIN / n, 0.9)):
        return np.full(len(pool), mean), np.zeros(len(pool))

    inverse, found = inverses[scores.argmin()], []
    for rows in np.array_split(np.arange(len(pool)), math.ceil(len(pool) / PROBE_EVENTS)):
        rotated = (basis(rows) - middle) @ axes
        found.append([mean + rotated @ (inverse * projections), np.sqrt(rotated**2 @ inverse).clip(max=1)])
    trend, errors = np.hstack(found)
    return trend.clip(logs[members].min(), logs[members].max() + FARTHEST_EXTRAPOLATION), errors


def _parts(
    views: NDArray[np.float32], members: NDArray[np.bool_], residuals: Array, part: Indices
) -> Iterator[Indices]:
    """The leaves of a tree that cuts wherever the members' residuals clearly differ in their mean or their scatter."""
    own = part[members[part]][:PROBE_EVENTS]
    best, is_below = CLEAR_GAIN + 2 * math.log(len(views)), None
    if len(own) >= 2 * LEAST_PART and residuals[own].std() > LEAST_SCATTER:
        targets = np.stack([residuals[own], np.abs(residuals[own] - np.median(residuals[own]))])
        targets = (targets - targets.mean(1, keepdims=True)) / (targets.std(1, keepdims=True) + 1e-9)
        counts = np.arange(LEAST_PART, len(own) - LEAST_PART + 1)
        for view in views:
            order = view[own].argsort()
            ranked = view[own[order]]
            gains = (targets[:, order].cumsum(1)[:, counts - 1] ** 2).max(0) / (counts * (1 - counts / len(own)))
            gains *= ranked[counts - 1] < ranked[counts]
            if gains.max() > best:
                best, is_below = gains.max(), view[part] < ranked[counts[gains.argmax()]]
    if is_below is None:
        yield part
    else:
        yield from _parts(views, members, residuals, part[is_below])
        yield from _parts(views, members, residuals, part[~is_below])


def _with_unseen_tail(logs: Array) -> tuple[Array, Array]:
    """Rising sizes, and the share of the weight at each.

    A sample that has missed its largest weights falls short, and looks calm as well. So the largest are raised to a
    Pareto tail (Hill's estimate), which goes on a little beyond them.
    """
    ranked, k = np.sort(logs), min(round(1.5 * len(logs) ** 0.5), len(logs) - 1)
    threshold, highest = ranked[-k - 1], ranked[len(ranked) - k :]
    index = min((highest - threshold).sum() / max(k, 1), HEAVIEST_TAIL)
    rare = 0.5 ** np.arange(1, UNSEEN_HALVINGS + 1)  # how many events are expected in each further step
    pareto = threshold + index * np.log((k + 1) / np.append(np.arange(k, 0, -1), rare))
    sizes = np.exp(np.append(ranked[: len(ranked) - k], np.maximum(np.pad(highest, (0, len(rare)), "minimum"), pareto)))
    masses, order = sizes * np.append(np.ones(len(ranked)), rare), sizes.argsort()
    return sizes[order], masses[order] / masses.sum()
