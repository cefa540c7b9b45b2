"""The signed weights that maximise the likelihood of frozen members, and their covariance."""

from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.models.flows.densities import Densities
from uqgof.numerics.blocks import blocks

MOST_STEPS = 200
MOST_HALVINGS = 60
TOLERANCE = 1e-8  # on the squared distance to the optimum, in standard errors
RESOLUTION = 1e-10  # directions with less of the information are those between members that are alike


class WeightFit(NamedTuple):
    free: Tensor  # u, (M − 1,)
    covariance: Tensor
    converged: bool


def all_weights(free: Tensor) -> Tensor:
    return torch.cat([free, 1 - free.sum(0, keepdim=True)])


def fit_weights(found: Densities, shares: Tensor) -> WeightFit:
    """Damped Newton from 1 / M, for events whose `shares` sum to 1. The covariance is the sandwich A⁻¹ B A⁻¹."""
    n_members = found.relative.shape[1]
    free = shares.new_full((n_members - 1,), 1 / n_members)
    for _ in range(MOST_STEPS):
        weights = all_weights(free)
        gradient, hessian, scatter = _moments(found, weights, shares)
        inverse = torch.linalg.pinv(hessian, rtol=RESOLUTION, hermitian=True)
        step = inverse @ gradient
        if converged := bool(len(shares) * (gradient @ step) < TOLERANCE):
            break
        growth = (found.relative @ (all_weights(free + step) - weights)) / (found.relative @ weights)
        free = free + _step_length(growth, shares) * step
    return WeightFit(free, inverse @ scatter @ inverse, converged)


def _moments(found: Densities, weights: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean score; A, the Hessian of the loss; and B, the covariance of the mean score."""
    size = len(weights) - 1
    gradient, (hessian, scatter) = shares.new_zeros(size), shares.new_zeros(2, size, size)
    for rows in blocks(shares, size, least=4096):
        scores = found.at(rows).scores(weights)
        weighted = shares[rows, None] * scores
        gradient += weighted.sum(0)
        hessian += weighted.T @ scores
        scatter += weighted.T @ weighted
    return gradient, hessian, scatter


def _step_length(growth: Tensor, shares: Tensor) -> float:
    """Halved until the likelihood gains enough. `growth` is each event's relative change of g in the whole step.

    A step that takes any g to 0 or below gains −∞ or NaN, and so is halved too.
    """
    lengths = (0.5**halvings for halvings in range(MOST_HALVINGS))
    return next((each for each in lengths if shares @ (each * growth).log1p() >= each * (shares @ growth) / 4), 0.0)
