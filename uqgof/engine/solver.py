"""Minimising a smooth convex function in a box, by preconditioned L-BFGS."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

Objective = Callable[[Tensor], tuple[Tensor, Tensor]]  # the value and its gradient

TOLERANCE = 1e-3  # on the value; a large one is found to a millionth of itself
STEPS_PER_ROUND = 20
MAX_ROUNDS = 40


class Minimum(NamedTuple):
    point: Tensor
    value: float
    converged: bool


def minimize(
    objective: Objective, hessian_at: Callable[[Tensor], Tensor], hessian: Tensor, start: Tensor, bounds: Tensor
) -> Minimum:
    """The minimum under |x| ≤ bounds. `hessian` is a guess; the costly `hessian_at` is called when that is poor.

    The box enters through an augmented Lagrangian. Clipping steps to it would not do: the features are nearly
    collinear, so that a good step relies on cancellations between its entries.
    """
    point, multipliers = start, torch.zeros_like(start)
    stiffness = torch.full_like(start, 30.0)
    stalls = 0
    for _ in range(MAX_ROUNDS):
        force = partial(_wall_force, multipliers=multipliers, stiffness=stiffness, bounds=bounds)

        def augmented(x: Tensor, force=force, multipliers=multipliers, stiffness=stiffness) -> tuple[Tensor, Tensor]:
            value, gradient = objective(x)
            push = force(x)
            return value + ((push**2 - multipliers**2) / stiffness).sum() / 2, gradient + push

        factor = torch.linalg.cholesky(hessian + (stiffness * (force(point) != 0)).diag())
        point, value, converged = lbfgs(augmented, point, factor)
        if converged:
            previous, multipliers = multipliers, force(point)
            if ((multipliers - previous) ** 2 / stiffness).sum() < _tolerance(value):
                return Minimum(point, value, True)
            stiffness = 5 * stiffness
        else:
            hessian = hessian_at(point)
    return Minimum(point, value, False)


def _wall_force(x: Tensor, multipliers: Tensor, stiffness: Tensor, bounds: Tensor) -> Tensor:
    pushed = x + multipliers / stiffness
    return stiffness * (pushed - pushed.clamp(-bounds, bounds))


def _tolerance(value: float) -> float:
    return max(TOLERANCE, 1e-6 * abs(value))


def lbfgs(objective: Objective, point: Tensor, factor: Tensor) -> Minimum:
    """L-BFGS in the metric factor·factorᵀ."""
    value, gradient = objective(point)
    pairs: deque[tuple[Tensor, Tensor, Tensor]] = deque()
    for _ in range(STEPS_PER_ROUND):
        direction = -_inverse_hessian_times(gradient, pairs, factor)
        slope = float(gradient @ direction)
        if -slope < _tolerance(float(value)):
            return Minimum(point, float(value), True)
        length = 1.0
        while True:
            new_value, new_gradient = objective(point + length * direction)
            rise = float(new_value - value)
            if rise < 1e-4 * length * slope:
                break
            length *= max(0.1, -length * slope / (2 * (rise - length * slope)))  # to the minimum of a parabola
            if length < 1e-12:
                return Minimum(point, float(value), False)
        step, change = length * direction, new_gradient - gradient
        if (curvature := step @ change) > 0:
            pairs.append((step, change, curvature))
        point, value, gradient = point + step, new_value, new_gradient
    return Minimum(point, float(value), False)


def _inverse_hessian_times(vector: Tensor, pairs: deque[tuple[Tensor, Tensor, Tensor]], factor: Tensor) -> Tensor:
    shares = []
    for step, change, curvature in reversed(pairs):
        shares.append(step @ vector / curvature)
        vector = vector - shares[-1] * change
    half = torch.linalg.solve_triangular(factor, vector[:, None], upper=False)
    vector = torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        vector = vector + (share - change @ vector / curvature) * step
    return vector
