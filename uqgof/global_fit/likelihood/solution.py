"""One fitted mixture, and the uncertainties that its observed information gives."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from uqgof.global_fit.likelihood.problem import Linearization, Problem, block_diagonal
from uqgof.numerics.blocks import blocks

CURVATURE_STEP = 0.1  # in standard deviations
LEAST_INFORMATION = 1e-8  # relative to that of all the data; a direction with less is not constrained


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    mixture: Tensor  # (K, P + 1), heaviest first
    nll: float
    converged: bool
    rivals: tuple["Solution", ...] = ()  # other optima that are nearly as good

    def __len__(self) -> int:
        return len(self.mixture)

    @property
    def thetas(self) -> Tensor:
        return self.mixture[:, :-1]

    @property
    def weights(self) -> Tensor:
        return self.mixture[:, -1].exp()

    @cached_property
    def local(self) -> Linearization:
        return Linearization(*(each[0] for each in self.problem.linearize(self.mixture[None], self.problem.observed)))

    @cached_property
    def sigmas(self) -> Tensor:
        """(P, P), in units: its rows are independent one-sigma steps of a fit to all the data."""
        metric = self.local.metric.sum(0)
        factor = torch.linalg.cholesky(metric + 1e-14 * (1 + metric.diagonal()).diag())
        return torch.linalg.solve_triangular(factor, torch.ones_like(factor[0]).diag(), upper=False)

    def distances(self, first: Tensor, second: Tensor) -> Tensor:
        """Between each component of one mixture and each of another, in those sigmas."""
        gaps = (first[:, None, :-1] - second[:, :-1]) / self.problem.units
        return ((gaps @ self.local.metric.sum(0)) * gaps).sum(2).clamp(min=0).sqrt()

    @cached_property
    def _basis(self) -> Tensor:
        """As `sigmas`, for all the entries of the mixture. In it the information is well conditioned."""
        one = torch.block_diag(self.sigmas, self.sigmas.new_full((1, 1), self.problem.stack.n_units**-0.5))
        return torch.block_diag(*[one] * len(self))

    @cached_property
    def _information(self) -> Tensor:
        hessian = self.problem.quadratic(self.mixture[None], self.problem.observed).hessian[0]
        hessian = self._basis @ hessian @ self._basis.T
        near, far = self._theory_curvature(CURVATURE_STEP), self._theory_curvature(2 * CURVATURE_STEP)
        # Where the two steps disagree, the theory's rounding or its higher orders dominate, and Gauss-Newton is safer.
        curvature = torch.where((near - far).abs() < 0.01, (4 * near - far) / 3, 0)
        whole = hessian + block_diagonal(torch.nn.functional.pad(curvature, (0, 1, 0, 1)))
        return hessian if torch.linalg.cholesky_ex(whole).info else whole

    def _theory_curvature(self, step: float) -> Tensor:
        """(K, P, P): Σ r z ∂²z, by second differences along the sums of two sigmas."""
        problem, local, p = self.problem, self.local, len(self.sigmas)
        row, column = torch.tril_indices(p, p, device=self.sigmas.device)
        steps = step * problem.units * (self.sigmas[row] + self.sigmas[column])
        center, forces = problem.predict(self.thetas), problem.stack.by_point(local.shares) * local.residuals
        along = steps.new_empty(len(steps), len(self))
        for rows in blocks(steps, center.numel(), least=16):
            ahead, behind = (problem.predict(self.thetas + sign * steps[rows, None]) for sign in (1, -1))
            bends = problem.stack.sided(problem.stack.whiten(2 * center - ahead - behind), local.residuals)
            along[rows] = (bends * forces).sum(2) / step**2
        sums = along.new_empty(len(self), p, p)
        sums[:, row, column] = sums[:, column, row] = along.T
        own = sums.diagonal(dim1=1, dim2=2) / 4
        return (sums - own[:, None] - own[..., None]) / 2

    @cached_property
    def _own_information(self) -> tuple[Tensor, Tensor]:
        """The eigenvalues (K, P) of each block Iₖₖ / wₖ, and its directions (K, P, P) as rows, in units."""
        size = self.mixture.shape[1]
        own = self._information.view(len(self), size, len(self), size).diagonal(dim1=0, dim2=2)[:-1, :-1]
        values, vectors = torch.linalg.eigh(own.movedim(2, 0) / self.weights[:, None, None])
        return values, vectors.mT @ self.sigmas

    @property
    def steps(self) -> Tensor:
        """(K, P, P): rows of independent one-sigma steps in θ, under Vₖ = wₖ Iₖₖ⁻¹."""
        values, directions = self._own_information
        return values.clamp(min=LEAST_INFORMATION).rsqrt()[..., None] * directions * self.problem.units

    @property
    def unconstrained(self) -> list[tuple[int, str]]:
        """Each component that its own points leave a free direction, with the parameter that moves most along it."""
        values, directions = self._own_information
        loose = (values[:, 0] < 1e4 * LEAST_INFORMATION).nonzero().flatten().tolist()
        return [(k, self.problem.parameters.free_name(int(directions[k, 0].abs().argmax()))) for k in loose]

    @cached_property
    def sampling_covariance(self) -> Tensor:
        """Of the mixture's flattened entries, in units: the inverse of the whole information."""
        values, vectors = torch.linalg.eigh(self._information)
        factor = values.clamp(min=LEAST_INFORMATION).rsqrt()[:, None] * vectors.T @ self._basis
        return factor.T @ factor
