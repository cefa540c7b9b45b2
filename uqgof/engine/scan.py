"""The search for one kernel, at any width, that holds too many events or too few.

A narrow peak moves a few kernels far, and t would drown it among hundreds of idle ones.
"""

import math

import torch
from torch import Tensor
from torch.special import log_ndtr

from uqgof.data.weights import WeightVariance
from uqgof.engine.features import Features, Sums
from uqgof.numerics.counting import excess_significance
from uqgof.numerics.kmeans import nearest

CERTAIN = 1e6  # the exposure of a background without uncertainty
TRIALS_PER_CENTER = 0.5  # this only shares the false alarms between the scan and t; the toys set their rate


def log_pvalue(features: Features, sums: Sums, pulls: Tensor) -> float:
    """The nominal p-value of the most significant kernel, with the systematics at their `pulls`.

    No fit knows a kernel's mean worse than a count in its training sample would, so that count's error is allowed.
    """
    if not sums.n:
        return 0.0
    centering, training = features.centering, features.model.training_sample
    per_count = features.deviations.square() / centering.kernels.clamp(min=1e-12)  # makes the sums Poisson-like
    flat = 2 ** (-len(features.basis.widths) / 2)  # E k² / E k where the density is flat
    per_count = per_count.maximum(flat / 2 - centering.kernels)  # a reference set can miss a narrow kernel in a tail
    noise = _variance_at_centers(features, sums.weight_variance, sums.n)
    uncertainty = 1 / centering.sample_size + noise / CERTAIN
    if features.n_steps:
        uncertainty += _variance_at_centers(features, training.weight_variance, training.size)
    expected = centering.kernels if not len(pulls) else centering.kernels * _change(features, pulls)
    unit = per_count * noise
    z = excess_significance(sums.kernels / sums.n / unit, expected / unit, noise / uncertainty).abs().max()
    return min(0.0, math.log(2 * TRIALS_PER_CENTER * len(features.basis)) + float(log_ndtr(-z)))


def _variance_at_centers(features: Features, variance: WeightVariance | None, n: float) -> Tensor | float:
    """Never below the sample's average: toys cannot follow a region that is far better sampled than that."""
    if variance is None:
        return 1 / n
    points, kernels = features.model.kernel_coordinates(features.events), features.basis
    origin = kernels.centers[0]
    closest = nearest((kernels.centers - origin) / kernels.widths, (points - origin) / kernels.widths)
    return variance.at(features.events[closest]).clamp(min=1 / float(variance.effective_size))


def _change(features: Features, pulls: Tensor) -> Tensor:
    """The factor by which the systematics change each kernel's mean."""
    points, weights = features.model.kernel_coordinates(features.events), features.weights
    tilted = (weights.log() + features.systematics @ pulls).softmax(0)
    return torch.stack([each.sums(points, tilted) / each.sums(points, weights) for each in features.by_width])
