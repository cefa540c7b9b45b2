"""The mixture likelihood and its derivatives, for a batch of B fits at once.

    NLL = −Σᵤ ln Σₖ wₖ Normal(yᵤ − Tᵤ(θₖ); 0, Cᵤ)

This is Eq. 7 of the mixture-likelihood paper, whose U units are the N points; here they may also be whole sets.
A *mixture* is a tensor (..., K, P + 1): each component's free parameters, then the logarithm of its weight.
The last Q of those parameters are the pulls of the named sources, of which every component holds the same copy.
Derivatives and steps measure each parameter in its *scale*, which moves the theory by about one error.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from uqgof.global_fit.likelihood.parameters import Parameters, for_each
from uqgof.global_fit.likelihood.stacked import StackedMeasurements
from uqgof.global_fit.theories import Theory
from uqgof.numerics.blocks import blocks
from uqgof.numerics.kmeans import draw_categories

STEP = 0.01  # of the differences, in scales


class Observations(NamedTuple):
    """What differs between the fits of a batch."""

    y: Tensor  # (B, N)
    centers: Tensor  # (B, P), of the constraints
    inflation: Tensor | float = 1.0  # of the points' errors

    def pick(self, rows: Tensor | slice) -> "Observations":
        return Observations(self.y[rows], self.centers[rows], self.inflation)


class Linearization(NamedTuple):
    residuals: Tensor  # (B, K, N), whitened
    jacobian: Tensor  # (B, K, P, N), whitened
    shares: Tensor  # (B, K, U): the responsibilities, rᵤₖ = wₖ Normalᵤₖ / Σₘ wₘ Normalᵤₘ
    scores: Tensor  # (B, K, P, U): the gradient of each unit's log-likelihood
    metric: Tensor  # (B, K, P, P): the Gauss-Newton matrix if the responsibilities were known
    nll: Tensor  # (B,)


class Quadratic(NamedTuple):
    """NLL around a mixture, in its flattened entries."""

    nll: Tensor
    downhill: Tensor  # minus the gradient
    hessian: Tensor  # but for the theory's own curvature
    metric: Tensor


@dataclass(frozen=True, eq=False)
class Likelihood:
    theory: Theory
    parameters: Parameters
    points: StackedMeasurements
    scales: Tensor  # (P,)
    observed: Observations

    @property
    def n_free(self) -> int:
        """Of the theory's own parameters. The pulls follow them."""
        return len(self.parameters.free)

    def predict(self, thetas: Tensor) -> Tensor:
        """(..., P) → (..., N)"""
        return self.points.with_sources(self.theory_at(thetas), thetas[..., self.n_free :])

    def theory_at(self, thetas: Tensor) -> Tensor:
        """The prediction without the named sources."""
        values = for_each(partial(self.theory, self.points.x), self.parameters.full(thetas))
        all_failed = values.ndim < thetas.ndim
        return values[..., None].expand(*values.shape, len(self.points.y)) if all_failed else values

    def residuals(self, thetas: Tensor, y: Tensor) -> Tensor:
        white = self.points.whiten(y - self.predict(thetas))
        return self.points.sided(white, white)

    @cached_property
    def _stencil(self) -> Tensor:
        steps = STEP * self.scales.diag()[: self.n_free]
        return torch.cat([steps[:1] * 0, steps, -steps])

    def differences(self, thetas: Tensor, y: Tensor) -> Tensor:
        """(..., 1 + P, N): y minus the prediction, then the prediction's derivatives.

        Central differences in one batched call cost a fraction of what autograd does, and serve any theory.
        """
        points, p = self.points, self.n_free
        center, ahead, behind = self.theory_at(thetas[..., None, :] + self._stencil).split([1, p, p], -2)
        pulls, slopes = thetas[..., None, p:], (ahead - behind).div_(2 * STEP)
        parts = [y[..., None, :] - points.with_sources(center, pulls), slopes]
        if points.sources:
            moves = points.source_moves(center[..., 0, :]) * self.scales[p:, None]
            parts[1:] = slopes * points.gains(pulls), moves.expand(*thetas.shape[:-1], -1, -1)
        return torch.cat(parts, -2)

    def with_jacobian(self, thetas: Tensor, y: Tensor) -> Tensor:
        """The same, whitened."""
        return self.points.whiten(self.differences(thetas, y))

    def profiled(self, thetas: Tensor) -> Tensor:
        """(B, P): with the pulls that least squares gives at these values of the theory's parameters."""
        points, pulls = self.points, thetas[:, self.n_free :]
        if not points.sources:
            return thetas
        theory, identity, fitted = self.theory_at(thetas), torch.ones_like(pulls[0]).diag(), []
        for rows in blocks(thetas, 0 if points.relative is None else points.relative.numel(), least=1):
            residuals = points.whiten(points.y - points.with_sources(theory[rows], pulls[rows]))[:, None]
            moves = points.sided(points.whiten(points.source_moves(theory[rows])), residuals)
            downhill = points.sided(residuals, residuals) @ moves.mT - pulls[rows, None]
            fitted.append(pulls[rows] + torch.linalg.solve_ex(moves @ moves.mT + identity, downhill.mT)[0][..., 0])
        return torch.cat([thetas[:, : self.n_free], torch.cat(fitted)], 1)

    def tuned_at(self, theta: Tensor) -> Self:
        """With the scales that suit this point. A parameter that moves nothing keeps its own."""
        likelihood = self
        for _ in range(8):
            jacobian = likelihood.with_jacobian(theta, self.points.y)[1:]
            response = (jacobian.square().sum(1) + self.parameters.precisions * likelihood.scales**2).sqrt()
            wanted = (likelihood.scales / response.nan_to_num(1e3).clamp(1e-3, 1e3)).maximum(1e-5 * theta.abs())
            settled = bool((wanted / likelihood.scales).log().abs().max() < 1)
            likelihood = replace(self, scales=wanted)
            if settled:
                return likelihood
        return replace(self, scales=torch.where((response > 0) & response.isfinite(), likelihood.scales, self.scales))

    def nll(self, mixtures: Tensor, data: Observations) -> Tensor:
        residuals = self.residuals(mixtures[..., :-1], data.y[:, None]) / data.inflation
        return self._mix(mixtures, self.points.by_unit(residuals.square_()), data)[0]

    def _mix(self, mixtures: Tensor, chi2: Tensor, data: Observations) -> tuple[Tensor, Tensor]:
        """NLL and the responsibilities, from each unit's χ² under each component."""
        joint = torch.add(mixtures[..., -1:], chi2, alpha=-0.5)
        if self.parameters.constrained:  # each unit bears an equal part, so a constraint grows with its component
            penalties = (mixtures[..., :-1] - data.centers[:, None]).square() @ self.parameters.precisions
            joint -= penalties[..., None] / (2 * self.points.n_units)
        peak = joint.amax(1, keepdim=True)
        shares = joint.sub_(peak).clamp_(min=-200).exp_()
        total = shares.sum(1, keepdim=True)
        return self.points.log_normalization - (total.log() + peak).sum((1, 2)), shares.div_(total)

    def linearize(self, mixtures: Tensor, data: Observations) -> Linearization:
        thetas, points, parameters = mixtures[..., :-1], self.points, self.parameters
        white = self.with_jacobian(thetas, data.y[:, None])
        white = points.sided(white.div_(data.inflation), white[:, :, :1])
        residuals, jacobian = white[:, :, 0], white[:, :, 1:]
        products = points.by_unit(white * white[:, :, :1])
        nll, shares = self._mix(mixtures, products[:, :, 0], data)
        scores, metric = products[:, :, 1:], (jacobian * points.by_point(shares)[:, :, None]) @ jacobian.mT
        if parameters.constrained:
            forces = self.scales * parameters.precisions * (thetas - data.centers[:, None])
            scores = scores - forces[..., None] / points.n_units
            metric += shares.mean(2)[..., None, None] * (parameters.precisions * self.scales**2).diag()
        return Linearization(residuals, jacobian, shares, scores, metric, nll)

    def quadratic(self, mixtures: Tensor, data: Observations) -> Quadratic:
        width = mixtures[0].numel() * len(self.points.y)
        parts = [self._quadratic(mixtures[rows], data.pick(rows)) for rows in blocks(mixtures, width, least=1)]
        return parts[0] if len(parts) == 1 else Quadratic(*map(torch.cat, zip(*parts, strict=True)))

    def _quadratic(self, mixtures: Tensor, data: Observations) -> Quadratic:
        """The gradient and the observed information (Eqs. 10, 11 and 15 of the mixture-likelihood paper).

        The weights count as free, with U Σ wₖ added to NLL: that has the same minimum, and no flat direction.
        """
        local, expected = self.linearize(mixtures, data), self.points.n_units * mixtures[..., -1].exp()
        scores = torch.nn.functional.pad(local.scores, (0, 0, 0, 1), value=1)
        weighted = scores * local.shares[:, :, None]
        downhill, complete = weighted.sum(3), torch.nn.functional.pad(local.metric, (0, 1, 0, 1))
        downhill[..., -1] -= expected
        complete[..., -1, -1] = expected
        hessian = metric = block_diagonal(complete)
        if mixtures.shape[1] > 1:  # less the information that is lost by not knowing each unit's component
            flat = weighted.flatten(1, 2)
            hessian = torch.baddbmm(block_diagonal(complete - weighted @ scores.mT), flat, flat.mT)
        downhill = downhill.flatten(1)
        if (tie := self.tie(mixtures.shape[1])) is not None:
            downhill, hessian, metric = downhill @ tie, tied(hessian, tie), tied(metric, tie)
        return Quadratic(local.nll + 0 * hessian.sum((1, 2)), downhill, hessian, metric)  # NaN if any is

    def tie(self, n_components: int) -> Tensor | None:
        """The projection that averages a flattened step over the components' copies of each pull, if there are any."""
        if n_components == 1 or not self.points.sources:
            return None
        is_pull = self.scales.new_zeros(len(self.scales) + 1)
        is_pull[self.n_free : -1] = 1
        centering = is_pull.new_ones(n_components).diag() - 1 / n_components
        return torch.ones_like(is_pull).repeat(n_components).diag() - torch.kron(centering, is_pull.diag())

    def moved(self, mixtures: Tensor, step: Tensor) -> Tensor:
        """After a step in scales."""
        if (tie := self.tie(mixtures.shape[-2])) is not None:
            step = step.reshape(-1, len(tie)) @ tie
        step = step.reshape(mixtures.shape)
        logits = (mixtures[..., -1:] + step[..., -1:]).log_softmax(-2)
        return torch.cat([mixtures[..., :-1] + self.scales * step[..., :-1], logits], -1)

    def simulate(self, mixture: Tensor, n: int) -> Observations:
        """n repeats of all the measurements, and of the constraints. Each unit follows a component drawn for it."""
        thetas, weights, precisions = mixture[:, :-1], mixture[:, -1].exp(), self.parameters.precisions
        chosen = draw_categories(weights.cpu(), n * self.points.n_units).to(weights.device).view(n, -1)
        y = self.predict(thetas).gather(0, self.points.by_point(chosen)) + self.points.noise(n)
        scatter = torch.randn(n, len(precisions), dtype=y.dtype, device="cpu").to(y) * precisions.rsqrt()
        return Observations(y, weights @ thetas + torch.where(precisions > 0, scatter, 0))


def tied(matrix: Tensor, tie: Tensor) -> Tensor:
    """For steps that keep the copies of the pulls equal. It is the identity for all others, and so has an inverse."""
    return tie @ matrix @ tie + torch.ones_like(tie[0]).diag() - tie


def block_diagonal(matrices: Tensor) -> Tensor:
    """(..., K, n, n) → (..., K·n, K·n)"""
    return matrices.movedim(-3, -1).diag_embed(dim1=-4, dim2=-2).flatten(-4, -3).flatten(-2)
