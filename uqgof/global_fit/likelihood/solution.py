"""One fitted mixture, and the uncertainties that its observed information gives."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from uqgof.global_fit.likelihood.nll import Likelihood, Linearization, block_diagonal, tied
from uqgof.global_fit.likelihood.spread import Spread
from uqgof.numerics.blocks import blocks

CURVATURE_STEP = 0.1  # in standard deviations
LEAST_INFORMATION = 1e-8  # relative to that of all the data; a direction with less is not constrained


@dataclass(frozen=True, eq=False)
class Solution:
    likelihood: Likelihood
    mixture: Tensor  # (K, P + 1), heaviest first
    nll: float
    converged: bool
    competitors: tuple["Solution", ...] = ()  # other optima that are nearly as good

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
        return Linearization(
            *(each[0] for each in self.likelihood.linearize(self.mixture[None], self.likelihood.observed))
        )

    @cached_property
    def sigmas(self) -> Tensor:
        """(P, P), in scales: its rows are independent one-sigma steps of a fit to all the data.

        It is lower triangular, so the steps of the theory's own parameters leave the pulls as they are.
        """
        metric = self.local.metric.sum(0)
        factor = torch.linalg.cholesky(metric + 1e-14 * (1 + metric.diagonal()).diag())
        return torch.linalg.solve_triangular(factor, torch.ones_like(factor[0]).diag(), upper=False)

    def distances(self, first: Tensor, second: Tensor) -> Tensor:
        """Between each component of one mixture and each of another, in those sigmas."""
        gaps = (first[:, None, :-1] - second[:, :-1]) / self.likelihood.scales
        return ((gaps @ self.local.metric.sum(0)) * gaps).sum(2).clamp(min=0).sqrt()

    @cached_property
    def _basis(self) -> Tensor:
        """As `sigmas`, for all the entries of the mixture. In it the information is well conditioned."""
        one = torch.block_diag(self.sigmas, self.sigmas.new_full((1, 1), self.likelihood.points.n_units**-0.5))
        return torch.block_diag(*[one] * len(self))

    @cached_property
    def _information(self) -> Tensor:
        """I = ∂²NLL at the optimum (Eq. 15 of the mixture-likelihood paper)."""
        likelihood, p = self.likelihood, self.likelihood.n_free
        hessian = likelihood.quadratic(self.mixture[None], likelihood.observed).hessian[0]
        near, far = self._theory_curvature(CURVATURE_STEP), self._theory_curvature(2 * CURVATURE_STEP)
        # Where the two steps disagree, the theory's rounding or its higher orders dominate, and Gauss-Newton is safer.
        in_sigmas = torch.where((near - far).abs() < 0.01, (4 * near - far) / 3, 0)
        to_sigmas = torch.linalg.solve_triangular(self.sigmas[:p, :p], torch.ones_like(near[0, 0]).diag(), upper=False)
        curvature = hessian.new_zeros(*self.mixture.shape, self.mixture.shape[1])
        curvature[:, :p, :p] = to_sigmas @ in_sigmas @ to_sigmas.T
        if likelihood.points.relative is not None:
            curvature[:, :p, p:-1] = mixed = self._relative_curvature(likelihood.points.relative)
            curvature[:, p:-1, :p] = mixed.mT
        both = self._basis @ torch.stack([hessian, hessian + block_diagonal(curvature)]) @ self._basis.T
        hessian, whole = both if (tie := likelihood.tie(len(self))) is None else tied(both, tie)
        return hessian if torch.linalg.cholesky_ex(whole).info else whole

    @cached_property
    def _forces(self) -> Tensor:
        """(K, N): by how much NLL falls as each component's prediction rises at each point."""
        points, residuals = self.likelihood.points, self.local.residuals
        return points.whiten(points.sided(points.by_point(self.local.shares) * residuals, residuals), transposed=True)

    def _relative_curvature(self, relative: Tensor) -> Tensor:
        """(K, P, Q), in scales: Σ r z ∂²z / ∂θ ∂ν, which arises as the relative sources multiply the theory."""
        likelihood, p = self.likelihood, self.likelihood.n_free
        unpulled = torch.nn.functional.pad(self.thetas[:, :p], (0, len(relative)))
        slopes = likelihood.differences(unpulled, likelihood.points.y)[:, 1 : p + 1]
        return -(slopes * self._forces[:, None]) @ relative.T * likelihood.scales[p:]

    def _theory_curvature(self, step: float) -> Tensor:
        """(K, P, P): Σ r z ∂²z, by second differences along the sums of two sigmas."""
        likelihood, p = self.likelihood, self.likelihood.n_free
        row, column = torch.tril_indices(p, p, device=self.sigmas.device)
        steps = step * likelihood.scales * (self.sigmas[row] + self.sigmas[column])
        center = likelihood.theory_at(self.thetas)
        forces, along = (
            self._forces * likelihood.points.gains(self.thetas[:, p:]),
            steps.new_empty(len(steps), len(self)),
        )
        for rows in blocks(steps, center.numel(), least=16):
            ahead, behind = (likelihood.theory_at(self.thetas + sign * steps[rows, None]) for sign in (1, -1))
            along[rows] = ((2 * center - ahead - behind) * forces).sum(2) / step**2
        sums = along.new_empty(len(self), p, p)
        sums[:, row, column] = sums[:, column, row] = along.T
        own = sums.diagonal(dim1=1, dim2=2) / 4
        return (sums - own[:, None] - own[..., None]) / 2

    def own_blocks(self, matrix: Tensor) -> Tensor:
        """(K, P, P): each θₖ's block, without the pulls, of a matrix over the mixture's flattened entries."""
        p = self.likelihood.n_free
        return matrix.reshape(*self.mixture.shape, *self.mixture.shape).diagonal(dim1=0, dim2=2)[:p, :p].movedim(2, 0)

    @cached_property
    def _own_information(self) -> tuple[Tensor, Tensor]:
        """The eigenvalues (K, P) of each block Iₖₖ / wₖ, and its directions (K, P, P) as rows, in scales."""
        values, vectors = torch.linalg.eigh(self.own_blocks(self._information) / self.weights[:, None, None])
        return values, vectors.mT @ self.sigmas[: self.likelihood.n_free]

    @cached_property
    def steps(self) -> Tensor:
        """(K, P, P): rows of independent one-sigma steps under Vₖ = wₖ Iₖₖ⁻¹ (mixture-likelihood paper, Eq. 16).

        That holds the pulls fixed, so a further step for each moves all the components as the data let it.
        """
        values, directions = self._own_information
        steps = values.clamp(min=LEAST_INFORMATION).rsqrt()[..., None] * directions
        if self.likelihood.points.sources:
            covariance, pulls = self.sampling_covariance, slice(self.likelihood.n_free, len(self.sigmas))
            factor = torch.linalg.cholesky(covariance[pulls, pulls])
            moves = torch.linalg.solve_triangular(factor, covariance[pulls], upper=False)
            steps = torch.cat([steps, moves.unflatten(1, self.mixture.shape)[..., :-1].transpose(0, 1)], 1)
        return steps * self.likelihood.scales

    def spread(self, method: str) -> Spread:
        return Spread.gaussian(method, self.likelihood, self.weights, self.thetas, self.steps)

    @property
    def unconstrained(self) -> list[tuple[int, str]]:
        """Each component that its own points leave a free direction, with the parameter that moves most along it."""
        values, directions = self._own_information
        loose = (values[:, 0] < 1e4 * LEAST_INFORMATION).nonzero().flatten().tolist()
        return [(k, self.likelihood.parameters.free_names[int(directions[k, 0].abs().argmax())]) for k in loose]

    @cached_property
    def sampling_covariance(self) -> Tensor:
        """Of the mixture's flattened entries, in scales: the inverse of the whole information."""
        values, vectors = torch.linalg.eigh(self._information)
        basis = self._basis if (tie := self.likelihood.tie(len(self))) is None else tie @ self._basis
        factor = values.clamp(min=LEAST_INFORMATION).rsqrt()[:, None] * vectors.T @ basis
        return factor.T @ factor
