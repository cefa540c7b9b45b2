"""The tangent space: which parameter directions are uncertain, and by how much."""

import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.null_model import NullModel

PRIOR_EVENTS = 1.0
LINEAR_VARIANCE = 0.008
LEAST_KEPT_SHARE = 0.1
MOST_UNEVEN = 1e4  # units in which one diagonalisation still finds the small precisions


def whitening(
    model: NullModel, information: Tensor, units: Tensor, lambda_max: float | None = None, linear_only: bool = False
) -> Tensor:
    """W, shape (P, M), whose columns are independent one-sigma steps: W Wᵀ = Cov(θ̂).

    `information` and W are in the given units.
    """
    own = model.own_covariance()
    if own is None and lambda_max is None and not linear_only:
        # A weak prior stands in for the cut: it keeps every direction, but lets none move by much more than a unit.
        information.diagonal().add_(PRIOR_EVENTS)
        factor = torch.linalg.cholesky(information, upper=True)
        return torch.linalg.solve_triangular(factor, torch.ones_like(units).diag(), upper=True)

    ones = torch.ones_like(units)
    scale = ones if lambda_max is None else units  # on which the cut is made
    axes = scale if own is None and scale.max() < MOST_UNEVEN * scale.min() else ones
    if own is None:
        precisions, directions = torch.linalg.eigh(information / axes / axes[:, None])
        steps = directions / axes[:, None] * precisions.rsqrt()
        steps = steps[:, steps.square().sum(0) * information.diagonal().max() < 1e8]
    else:
        variances, directions = torch.linalg.eigh(own / units / units[:, None])
        steps = directions[:, variances > 0] * variances[variances > 0].sqrt()
    if axes is not scale:  # the steps are not yet the principal ones there
        scaled = scale[:, None] * steps
        steps = steps @ torch.linalg.eigh(scaled.T @ scaled).eigenvectors

    if lambda_max is not None:
        return _cut(steps, scale, lambda_max, f"lambda_max={lambda_max:g}", "raise it or leave it out")
    if own is None:
        advice = "use the bootstrap, fewer parameters or more training events"
        return _cut(steps, scale, LINEAR_VARIANCE, "the gaussian calibration", advice)
    return steps


def _cut(steps: Tensor, scale: Tensor, largest: float, cause: str, advice: str) -> Tensor:
    """The steps whose variance, measured on `scale`, is at most `largest`."""
    kept = steps[:, (scale[:, None] * steps).square().sum(0) <= largest]
    if kept.shape[1] < LEAST_KEPT_SHARE * len(steps):
        raise InputError(f"{cause} would keep only {kept.shape[1]} of the fit's {len(steps)} directions; {advice}")
    return kept
