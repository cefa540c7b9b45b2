"""Damped Newton steps for a batch of mixtures, each with its own damping."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from uqgof.global_fit.likelihood.problem import Data, Quadratic

MOST_DAMPING = 1e8
PATIENCE = 10  # steps
STALLED_GAIN = 1e-2  # in NLL: a seventh of a standard deviation


class Objective(Protocol):
    def quadratic(self, mixtures: Tensor, data: Data) -> Quadratic: ...

    def moved(self, mixtures: Tensor, step: Tensor) -> Tensor: ...


class Optima(NamedTuple):
    mixtures: Tensor  # (B, K, P + 1)
    nll: Tensor  # infinite where the theory is not finite at the start
    converged: Tensor


def descend(
    problem: Objective, mixtures: Tensor, data: Data, tolerance: float, damping: float = 0.03, most_steps: int = 300
) -> Optima:
    """Each fit leaves the batch when a step promises less than `tolerance` in NLL."""
    local = problem.quadratic(mixtures, data)
    found = Optima(mixtures.clone(), local.nll.clone(), torch.zeros_like(local.nll, dtype=torch.bool))
    rows, dampings = torch.arange(len(mixtures), device=mixtures.device), torch.full_like(local.nll, damping)
    earlier = torch.full_like(local.nll, torch.inf)
    for remaining in reversed(range(most_steps)):
        step, dampings = _damped_step(local, dampings)
        gain = (step * local.downhill).sum(1) * (1 + dampings)
        if remaining % PATIENCE == 0:  # along a curved, flat valley the gains dwindle long before they end
            gain, earlier[rows] = gain * ~(earlier[rows] - local.nll < STALLED_GAIN), local.nll
        going = (gain > tolerance) & (dampings < MOST_DAMPING)
        if not (remaining and going.all()):
            found.mixtures[rows], found.nll[rows] = mixtures, local.nll
            found.converged[rows] = ~going & (gain < STALLED_GAIN)
            if not (remaining and going.any()):
                break
            kept = going.nonzero()[:, 0]
            rows, mixtures, step, dampings = (each[kept] for each in (rows, mixtures, step, dampings))
            local, data = Quadratic(*(each[kept] for each in local)), data.pick(kept)
        trial = problem.moved(mixtures, step)
        there = problem.quadratic(trial, data)
        success = ((local.nll - there.nll) / (step * local.downhill).sum(1)).nan_to_num(-1)  # ½ if all is quadratic
        better = success > 0
        if better.all():
            mixtures, local = trial, there
        else:
            mixtures = _choose(better, trial, mixtures)
            local = Quadratic(*(_choose(better, new, old) for new, old in zip(there, local, strict=True)))
        dampings = torch.where(better, dampings * (2 - 4.5 * success).clamp(min=0.1), 4 * dampings + 1e-7)
    return found._replace(nll=found.nll.nan_to_num(torch.inf, torch.inf))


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
