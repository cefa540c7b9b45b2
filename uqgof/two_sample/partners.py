"""The weight that each event would have had in the other sample.

Events with a positive amplitude (the data, and training events of negative weight) are one side, and those with a
negative amplitude the other. A place where one side has no events has no weights to tell its noise by, so the weights
are modelled: a smooth trend in their logarithm, which extrapolates, times a residual from the same part of the space.
A second model has steps in place of the trend. If neither is clearly better, the larger weights of the two are taken.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from uqgof.engine.kernel_basis import KernelBasis
from uqgof.numerics.arrays import Array, Indices
from uqgof.two_sample.pool import GOLDEN_RATIO, PROBE_EVENTS, Pool

N_KERNELS = 48
RIDGES = np.logspace(-8, 1, 19)  # relative to the largest eigenvalue
CLEAR_GAIN = 25.0  # in χ², for a trend or a split to count
FARTHEST_EXTRAPOLATION = 12.0  # in the logarithm, above the largest weight
REACH = 2.0  # standard deviations beyond a side's own events, from where its trend stays level
APART = 5.0  # and from where no trend excuses the other side's events, such as a marker −999
CAUTION = 2.0  # standard errors that are added to the trend
LEAST_PART, LEAST_SCATTER = 50, 0.05  # events, and their residuals' standard deviation, below which no part is split
SORTED_NUMBERS, HEAVIEST = 2**21, 64  # a cut is sought on that many numbers, and on the heaviest events
HEAVIEST_TAIL = 0.8  # Hill's index
UNSEEN_HALVINGS = 4  # of the probability, for which a tail is continued beyond the largest weight


class Side(NamedTuple):
    """At every event of the pool, the size of one side's amplitudes, with each counted in proportion to itself."""

    mean: Array  # E w² / E w, the variance that a unit of that side's density brings
    drawn: Array
    misfit: float = 0.0  # −2 log L of the model that gave them, with a penalty for each cut

    @classmethod
    def of(cls, pool: Pool, members: NDArray[np.bool_]) -> Self:
        logs = np.log(np.abs(pool.amplitudes))
        if np.ptp(logs[members]) < 1e-9:
            return cls(same := np.full(len(pool), np.exp(logs[members][0])), same)
        smooth = cls._about(*_trend(pool, members, logs), LEAST_PART, pool, members)
        stepped = cls._about(np.zeros(len(pool)), np.zeros(len(pool)), 1, pool, members)  # as prescales are
        if abs(stepped.misfit - smooth.misfit) > CLEAR_GAIN:
            return min(stepped, smooth, key=lambda side: side.misfit)
        larger = np.where(smooth.mean >= stepped.mean, smooth[:2], stepped[:2])
        return cls(larger[0], larger[1])

    @classmethod
    def _about(cls, trend: Array, errors: Array, least_part: int, pool: Pool, members: NDArray[np.bool_]) -> Self:
        residuals, mean, drawn = np.log(np.abs(pool.amplitudes)) - trend, np.empty(len(pool)), np.empty(len(pool))
        misfit = 0.0
        for part in _parts(pool.points.numpy(), members, residuals, least_part):
            own = residuals[part[members[part]]]
            misfit += len(own) * math.log(own.var() + LEAST_SCATTER**2) + CLEAR_GAIN
            factors, masses = _with_unseen_tail(own)
            scales = np.exp(trend[part] + CAUTION * own.std() * errors[part])
            quantiles = (0.5 + GOLDEN_RATIO * np.arange(len(part))) % 1  # as even as can be
            mean[part] = scales * (masses @ factors)
            drawn[part] = scales * factors[masses.cumsum()[:-1].searchsorted(quantiles)]
        return cls(mean, drawn, misfit)


def _trend(pool: Pool, members: NDArray[np.bool_], logs: Array) -> tuple[Array, Array]:
    """A ridge regression by generalised cross-validation, and its standard error for a scatter of 1."""
    fitted, coordinates = np.flatnonzero(members)[:PROBE_EVENTS], pool.points[: pool.dimension].T
    centers = coordinates[fitted[:N_KERNELS]]
    kernels = KernelBasis(centers, torch.full_like(centers[0], pool.dimension**0.5 / 2))

    def linear(rows: Indices) -> Array:
        return np.concatenate([pool.standardized(rows), coordinates[rows].T.numpy()])

    def basis(rows: Indices) -> Array:
        standard, points = np.split(linear(rows).clip(low - REACH * spread, high + REACH * spread), 2)
        return np.concatenate([standard, standard**2, points, kernels(coordinates[rows]).numpy()]).T

    own = linear(fitted)
    low, high, spread = own.min(1)[:, None], own.max(1)[:, None], own.std(1)[:, None]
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
        is_near = (np.abs(linear(rows) - (low + high) / 2) <= (high - low) / 2 + APART * spread).all(0)
        found.append([mean + rotated @ (inverse * projections), np.sqrt(rotated**2 @ inverse).clip(max=1), is_near])
    trend, errors, is_near = np.hstack(found)
    return trend.clip(logs[members].min(), logs[members].max() + FARTHEST_EXTRAPOLATION * is_near), errors * is_near


def _parts(views: NDArray[np.float32], members: NDArray[np.bool_], residuals: Array, least: int) -> Iterator[Indices]:
    """The leaves of a tree that cuts wherever the members' residuals clearly differ in their mean or their scatter."""
    waiting = [np.arange(len(members))]
    while waiting:
        own = (part := waiting.pop())[members[part]]
        if len(own) > (most := min(PROBE_EVENTS, SORTED_NUMBERS // len(views))):
            own = np.union1d(own[:most], own[residuals[own].argpartition(-HEAVIEST)[-HEAVIEST:]])
        if cut := _best_cut(views[:, own], residuals[own], least):
            is_below = views[cut[0], part] <= cut[1]
            waiting += [part[is_below], part[~is_below]]
        else:
            yield part


def _best_cut(views: NDArray[np.float32], residuals: Array, least: int) -> tuple[int, float] | None:
    """A view, and the last value below the cut. The empty gap at the cut goes to the side of the larger weights."""
    if len(residuals) < 2 * least or residuals.std() < LEAST_SCATTER:
        return None
    targets = np.stack([residuals, np.abs(residuals - np.median(residuals))])
    targets = (targets - targets.mean(1, keepdims=True)) / (targets.std(1, keepdims=True) + 1e-9)
    order, counts = views.argsort(1), np.arange(least, len(residuals) - least + 1)
    ranked = np.take_along_axis(views, order, 1)
    gains = (targets[:, order].cumsum(2)[..., counts - 1] ** 2).max(0) / (counts * (1 - counts / len(residuals)))
    gains *= ranked[:, counts - 1] < ranked[:, counts]
    if gains.max() < CLEAR_GAIN + 2 * math.log(len(views)):
        return None
    view, place = divmod(int(gains.argmax()), len(counts))
    count = counts[place]
    below, above = (np.exp(each).mean() for each in np.split(residuals[order[view]], [count]))
    return view, ranked[view, count - 1] if above > below else np.nextafter(ranked[view, count], np.float32(-np.inf))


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
    sizes = np.exp(np.append(ranked[: len(ranked) - k], np.maximum(np.append(highest, 0 * rare + threshold), pareto)))
    masses, order = sizes * np.append(np.ones(len(ranked)), rare), sizes.argsort()
    return sizes[order], masses[order] / masses.sum()
