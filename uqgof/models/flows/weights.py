"""The signed weights that maximise the likelihood of frozen members, and their covariance."""

import torch
from torch import Tensor

from uqgof.models.flows.densities import MemberDensities
from uqgof.numerics.blocks import blocks

MOST_STEPS = 200
MOST_HALVINGS = 60
TOLERANCE = 1e-8  # on the squared distance to the optimum, in standard errors
RESOLUTION = 1e-10  # directions with less of the information are those between members that are alike


def all_weights(free: Tensor) -> Tensor:
    return torch.cat([free, 1 - free.sum(0, keepdim=True)])


def fit_weights(densities: MemberDensities, shares: Tensor) -> tuple[Tensor, Tensor, bool]:
    """û = argmax Σ sₙ log g(xₙ), its sandwich covariance A⁻¹ B A⁻¹, and whether damped Newton from 1 / M converged.

    The events' `shares` sₙ sum to 1. This is Sec. B 2 of the SIGMA paper.
    """
    n_members = densities.relative.shape[1]
    free = shares.new_full((n_members - 1,), 1 / n_members)
    for _ in range(MOST_STEPS):
        weights = all_weights(free)
        gradient, hessian, scatter = _moments(densities, weights, shares)
        inverse = torch.linalg.pinv(hessian, rtol=RESOLUTION, hermitian=True)
        step = inverse @ gradient
        if converged := bool(len(shares) * (gradient @ step) < TOLERANCE):
            break
        growth = (densities.relative @ (all_weights(free + step) - weights)) / (densities.relative @ weights)
        free = free + _step_length(growth, shares) * step
    return free, inverse @ scatter @ inverse, converged


def _moments(densities: MemberDensities, weights: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean score; A, the Hessian of the loss; and B, the covariance of the mean score."""
    size = len(weights) - 1
    gradient, (hessian, scatter) = shares.new_zeros(size), shares.new_zeros(2, size, size)
    for rows in blocks(shares, size, least=4096):
        scores = densities.at(rows).scores(weights)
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
