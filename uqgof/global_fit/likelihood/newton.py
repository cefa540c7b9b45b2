"""Damped Newton steps for a batch of mixtures, each with its own damping."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from uqgof.global_fit.likelihood.nll import Observations, Quadratic

FIRST_DAMPING, MOST_DAMPING = 0.03, 1e8
PATIENCE = 10  # steps
STALLED_GAIN = 1e-2  # in NLL: a seventh of a standard deviation


class Objective(Protocol):
    def quadratic(self, mixtures: Tensor, data: Observations) -> Quadratic: ...

    def moved(self, mixtures: Tensor, step: Tensor) -> Tensor: ...


class Optima(NamedTuple):
    mixtures: Tensor  # (B, K, P + 1)
    nll: Tensor  # infinite where the theory is not finite at the start
    converged: Tensor


def minimize(objective: Objective, mixtures: Tensor, data: Observations, tolerance: float, steps: int = 300) -> Optima:
    """Levenberg and Marquardt's method. A fit leaves the batch when a step promises less than `tolerance` in NLL."""
    local = objective.quadratic(mixtures, data)
    optima = Optima(mixtures.clone(), local.nll.clone(), torch.zeros_like(local.nll, dtype=torch.bool))
    rows, dampings = torch.arange(len(mixtures), device=mixtures.device), torch.full_like(local.nll, FIRST_DAMPING)
    earlier = torch.full_like(local.nll, torch.inf)
    for remaining in reversed(range(steps)):
        step, dampings = _damped_step(local, dampings)
        gain = (step * local.downhill).sum(1) * (1 + dampings)
        if remaining % PATIENCE == 0:  # along a curved, flat valley the gains dwindle long before they end
            gain, earlier[rows] = gain * ~(earlier[rows] - local.nll < STALLED_GAIN), local.nll
        going = (gain > tolerance) & (dampings < MOST_DAMPING)
        if not (remaining and going.all()):
            optima.mixtures[rows], optima.nll[rows] = mixtures, local.nll
            optima.converged[rows] = ~going & (gain < STALLED_GAIN)
            if not (remaining and going.any()):
                break
            kept = going.nonzero()[:, 0]
            rows, mixtures, step, dampings = (each[kept] for each in (rows, mixtures, step, dampings))
            local, data = Quadratic(*(each[kept] for each in local)), data.pick(kept)
        trial = objective.moved(mixtures, step)
        there = objective.quadratic(trial, data)
        success = ((local.nll - there.nll) / (step * local.downhill).sum(1)).nan_to_num(-1)  # ½ if all is quadratic
        better = success > 0
        if better.all():
            mixtures, local = trial, there
        else:
            mixtures = _choose(better, trial, mixtures)
            local = Quadratic(*(_choose(better, new, old) for new, old in zip(there, local, strict=True)))
        dampings = torch.where(better, dampings * (2 - 4.5 * success).clamp(min=0.1), 4 * dampings + 1e-7)
    return optima._replace(nll=optima.nll.nan_to_num(torch.inf, torch.inf))


def _choose(mask: Tensor, new: Tensor, old: Tensor) -> Tensor:
    return torch.where(mask.view(-1, *[1] * (new.ndim - 1)), new, old)


def _damped_step(local: Quadratic, dampings: Tensor) -> tuple[Tensor, Tensor]:
    """The damping is raised until the matrix is positive. Strong damping also turns the step towards the gradient."""
    while True:
        matrix = torch.addcmul(local.hessian, dampings[:, None, None], local.metric)
        ridge = 1e-14 + 0.01 * dampings[:, None]
        matrix.diagonal(dim1=1, dim2=2).addcmul_(ridge, 1 + local.metric.diagonal(dim1=1, dim2=2))
        factor, failed = torch.linalg.cholesky_ex(matrix)
        again = (failed > 0) & (dampings < MOST_DAMPING)
        if not again.any():
            return torch.cholesky_solve(local.downhill[..., None], factor)[..., 0], dampings
        dampings = torch.where(again, 3 * dampings + 0.05, dampings)
