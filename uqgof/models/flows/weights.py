"""The signed weights that maximise the likelihood of frozen members, and their covariance."""

from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.models.flows.densities import Densities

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
        scores = found.scores(all_weights(free))
        weighted = shares[:, None] * scores
        inverse = torch.linalg.pinv(weighted.T @ scores, rtol=RESOLUTION, hermitian=True)
        step = inverse @ weighted.sum(0)
        growth = scores @ step  # of g at each event, for the whole step
        if converged := bool(len(shares) * (shares @ growth) < TOLERANCE):
            break
        free = free + _step_length(growth, shares) * step
    return WeightFit(free, inverse @ (weighted.T @ weighted) @ inverse, converged)


def _step_length(growth: Tensor, shares: Tensor) -> float:
    """Halved until the likelihood gains enough. A step that takes any g to 0 or below gains −∞ or NaN."""
    lengths = (0.5**halvings for halvings in range(MOST_HALVINGS))
    return next((each for each in lengths if shares @ (each * growth).log1p() >= each * (shares @ growth) / 4), 0.0)
