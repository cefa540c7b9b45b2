"""Minimising a smooth convex function in a box, by preconditioned L-BFGS."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Objective = Callable[[Tensor], tuple[Tensor, Tensor]]  # the value and its gradient

TOLERANCE = 1e-3  # on the value; a large one is found to a `share` of itself
STEPS_PER_ROUND = 30
MAX_ROUNDS = 40
FIRST_STIFFNESS = 30.0


class Minimum(NamedTuple):
    point: Tensor
    value: float
    converged: bool


class Hessian(NamedTuple):
    """It is diagonal in its first entries, if any, and dense in the rest."""

    diagonal: Tensor
    dense: Tensor

    def inverse(self, added: Tensor) -> Callable[[Tensor], Tensor]:
        """The product with the inverse, once `added` is on the diagonal."""
        n, factor = len(self.diagonal), self.dense.clone().mT  # column-major, which lets it be factorised in place
        factor.diagonal().add_(added[n:])
        diagonal, factor = self.diagonal + added[:n], torch.linalg.cholesky(factor, out=factor)

        def times(vector: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(factor, vector[n:, None], upper=False)
            return torch.cat([vector[:n] / diagonal, torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]])

        return times


class Walls(NamedTuple):
    """The box |x| ≤ bounds, as the penalty of an augmented Lagrangian."""

    bounds: Tensor
    multipliers: Tensor
    stiffness: float

    def force(self, x: Tensor) -> Tensor:
        pushed = x + self.multipliers / self.stiffness
        return self.stiffness * (pushed - pushed.clamp(-self.bounds, self.bounds))

    def around(self, objective: Objective) -> Objective:
        def walled(x: Tensor) -> tuple[Tensor, Tensor]:
            (value, gradient), force = objective(x), self.force(x)
            return value + (force**2 - self.multipliers**2).sum() / (2 * self.stiffness), gradient + force

        return walled


def minimize(
    objective: Objective,
    hessian: Hessian,
    hessian_at: Callable[[Tensor], Hessian],
    start: Tensor,
    bounds: Tensor,
    share: float = 1e-6,
) -> Minimum:
    """The minimum under |x| ≤ bounds. `hessian` is a guess; the costly `hessian_at` is called when that is poor.

    Clipping steps to the box would not do: the features are nearly collinear, so a good step relies on
    cancellations between its entries.
    """
    point, walls = start, Walls(bounds, torch.zeros_like(start), FIRST_STIFFNESS)
    stalled_at = math.inf
    for _ in range(MAX_ROUNDS):
        touching = (walls.force(point) != 0).to(point)
        guess = hessian.inverse(walls.stiffness * touching)
        point, value, converged = lbfgs(walls.around(objective), point, guess, share)
        tolerance = max(TOLERANCE, share * abs(value))
        if not converged and stalled_at - value > tolerance:  # else a fresh Hessian did not help: rounding
            hessian, stalled_at = hessian_at(point), value
            continue
        force = walls.force(point)
        if (force - walls.multipliers).square().sum() / walls.stiffness < tolerance:
            return Minimum(point, value, True)
        walls, stalled_at = Walls(bounds, force, 5 * walls.stiffness), math.inf
    return Minimum(point, value, False)


def lbfgs(objective: Objective, point: Tensor, guess: Callable[[Tensor], Tensor], share: float) -> Minimum:
    """L-BFGS, from a `guess` of the inverse Hessian."""
    value, gradient = objective(point)
    pairs: list[tuple[Tensor, Tensor, Tensor]] = []
    for _ in range(STEPS_PER_ROUND):
        direction = -_inverse_hessian_times(gradient, pairs, guess)
        slope = float(gradient @ direction)
        if -slope < max(TOLERANCE, share * abs(float(value))):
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


def _inverse_hessian_times(
    vector: Tensor, pairs: list[tuple[Tensor, Tensor, Tensor]], guess: Callable[[Tensor], Tensor]
) -> Tensor:
    shares = []
    for step, change, curvature in reversed(pairs):
        shares.append(step @ vector / curvature)
        vector = vector - shares[-1] * change
    vector = guess(vector)
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        vector = vector + (share - change @ vector / curvature) * step
    return vector
