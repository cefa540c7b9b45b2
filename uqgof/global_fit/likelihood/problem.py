"""The mixture likelihood and its derivatives, for many fits at once.

    NLL = −Σᵤ ln Σₖ wₖ Normal(yᵤ − Tᵤ(θₖ); 0, Cᵤ)

A *mixture* is a tensor (..., K, P + 1): each component's free parameters, then the logarithm of its weight.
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

STEP = 0.01  # of the differences, in units


class Data(NamedTuple):
    """What differs between the fits of a batch."""

    y: Tensor  # (B, N)
    centers: Tensor  # (B, P), of the constraints
    inflation: Tensor | float = 1.0  # of the points' errors

    def pick(self, rows: Tensor | slice) -> "Data":
        return Data(self.y[rows], self.centers[rows], self.inflation)


class Linearization(NamedTuple):
    residuals: Tensor  # (B, K, N), whitened
    slopes: Tensor  # (B, K, P, N): the whitened theory's, per unit
    shares: Tensor  # (B, K, U): the responsibilities
    pulls: Tensor  # (B, K, P, U): the gradient of each unit's log-likelihood
    metric: Tensor  # (B, K, P, P): the Gauss-Newton matrix if the responsibilities were known
    nll: Tensor  # (B,)


class Quadratic(NamedTuple):
    """NLL around a mixture, in its flattened entries and in units."""

    nll: Tensor
    downhill: Tensor
    hessian: Tensor  # but for the theory's own curvature
    metric: Tensor


@dataclass(frozen=True, eq=False)
class Problem:
    theory: Theory
    parameters: Parameters
    stack: StackedMeasurements
    units: Tensor  # (P,): the step in each parameter that moves the theory by about one error
    observed: Data

    def predict(self, thetas: Tensor) -> Tensor:
        """(..., P) → (..., N)"""
        values = for_each(partial(self.theory, self.stack.x), self.parameters.full(thetas))
        all_failed = values.ndim < thetas.ndim
        return values[..., None].expand(*values.shape, len(self.stack.y)) if all_failed else values

    def residuals(self, thetas: Tensor, y: Tensor) -> Tensor:
        white = self.stack.whiten(y - self.predict(thetas))
        return self.stack.sided(white, white)

    @cached_property
    def _stencil(self) -> Tensor:
        steps = STEP * self.units.diag()
        return torch.cat([steps[:1] * 0, steps, -steps])

    def with_slopes(self, thetas: Tensor, y: Tensor) -> Tensor:
        """(..., 1 + P, N): y − T, then the theory's slopes, all whitened.

        Central differences in one batched call cost a fraction of what autograd does, and serve any theory.
        """
        values, p = self.predict(thetas[..., None, :] + self._stencil), len(self.units)
        center, ahead, behind = values.split([1, p, p], -2)
        return self.stack.whiten(torch.cat([y[..., None, :] - center, (ahead - behind).div_(2 * STEP)], -2))

    def tuned_at(self, theta: Tensor) -> Self:
        """With the units that suit this point. A parameter that moves nothing keeps its own."""
        problem = self
        for _ in range(8):
            slopes = problem.with_slopes(theta, self.stack.y)[1:]
            response = (slopes.square().sum(1) + self.parameters.precisions * problem.units**2).sqrt()
            wanted = (problem.units / response.nan_to_num(1e3).clamp(1e-3, 1e3)).maximum(1e-5 * theta.abs())
            settled = bool((wanted / problem.units).log().abs().max() < 1)
            problem = replace(self, units=wanted)
            if settled:
                return problem
        return replace(self, units=torch.where((response > 0) & response.isfinite(), problem.units, self.units))

    def nll(self, mixtures: Tensor, data: Data) -> Tensor:
        residuals = self.residuals(mixtures[..., :-1], data.y[:, None]) / data.inflation
        return self._mix(mixtures, self.stack.by_unit(residuals.square_()), data)[0]

    def _mix(self, mixtures: Tensor, chi2: Tensor, data: Data) -> tuple[Tensor, Tensor]:
        """NLL and the responsibilities, from each unit's χ² under each component."""
        joint = torch.add(mixtures[..., -1:], chi2, alpha=-0.5)
        if self.parameters.constrained:  # each unit bears an equal part, so a constraint grows with its component
            penalties = (mixtures[..., :-1] - data.centers[:, None]).square() @ self.parameters.precisions
            joint -= penalties[..., None] / (2 * self.stack.n_units)
        peak = joint.amax(1, keepdim=True)
        shares = joint.sub_(peak).clamp_(min=-200).exp_()
        total = shares.sum(1, keepdim=True)
        return self.stack.log_normalization - (total.log() + peak).sum((1, 2)), shares.div_(total)

    def linearize(self, mixtures: Tensor, data: Data) -> Linearization:
        thetas, stack, parameters = mixtures[..., :-1], self.stack, self.parameters
        white = self.with_slopes(thetas, data.y[:, None])
        white = stack.sided(white.div_(data.inflation), white[:, :, :1])
        residuals, slopes = white[:, :, 0], white[:, :, 1:]
        products = stack.by_unit(white * white[:, :, :1])
        nll, shares = self._mix(mixtures, products[:, :, 0], data)
        pulls, metric = products[:, :, 1:], (slopes * stack.by_point(shares)[:, :, None]) @ slopes.mT
        if parameters.constrained:
            forces = self.units * parameters.precisions * (thetas - data.centers[:, None])
            pulls = pulls - forces[..., None] / stack.n_units
            metric += shares.mean(2)[..., None, None] * (parameters.precisions * self.units**2).diag()
        return Linearization(residuals, slopes, shares, pulls, metric, nll)

    def quadratic(self, mixtures: Tensor, data: Data) -> Quadratic:
        width = mixtures[0].numel() * len(self.stack.y)
        parts = [self._quadratic(mixtures[rows], data.pick(rows)) for rows in blocks(mixtures, width, least=1)]
        return parts[0] if len(parts) == 1 else Quadratic(*map(torch.cat, zip(*parts, strict=True)))

    def _quadratic(self, mixtures: Tensor, data: Data) -> Quadratic:
        """The weights count as free, with U Σ wₖ added to NLL: that has the same minimum, and no flat direction."""
        local, expected = self.linearize(mixtures, data), self.stack.n_units * mixtures[..., -1].exp()
        pulls = torch.nn.functional.pad(local.pulls, (0, 0, 0, 1), value=1)
        weighted = pulls * local.shares[:, :, None]
        downhill, complete = weighted.sum(3), torch.nn.functional.pad(local.metric, (0, 1, 0, 1))
        downhill[..., -1] -= expected
        complete[..., -1, -1] = expected
        hessian = metric = block_diagonal(complete)
        if mixtures.shape[1] > 1:  # less the information that is lost by not knowing each unit's component
            flat = weighted.flatten(1, 2)
            hessian = torch.baddbmm(block_diagonal(complete - weighted @ pulls.mT), flat, flat.mT)
        return Quadratic(local.nll + 0 * hessian.sum((1, 2)), downhill.flatten(1), hessian, metric)  # NaN if any is

    def moved(self, mixtures: Tensor, step: Tensor) -> Tensor:
        """After a step in units."""
        step = step.reshape(mixtures.shape)
        logits = (mixtures[..., -1:] + step[..., -1:]).log_softmax(-2)
        return torch.cat([mixtures[..., :-1] + self.units * step[..., :-1], logits], -1)

    def simulate(self, mixture: Tensor, n: int) -> Data:
        """n repeats of all the measurements, and of the constraints. Each unit follows a component drawn for it."""
        thetas, weights, precisions = mixture[:, :-1], mixture[:, -1].exp(), self.parameters.precisions
        chosen = self.stack.by_point(
            draw_categories(weights.cpu(), n * self.stack.n_units).to(weights.device).view(n, -1)
        )
        y = self.predict(thetas).gather(0, chosen) + self.stack.noise(n)
        scatter = torch.randn(n, len(precisions), dtype=y.dtype, device="cpu").to(y) * precisions.rsqrt()
        return Data(y, weights @ thetas + torch.where(precisions > 0, scatter, 0))


def block_diagonal(matrices: Tensor) -> Tensor:
    """(..., K, n, n) → (..., K·n, K·n)"""
    return matrices.movedim(-3, -1).diag_embed(dim1=-4, dim2=-2).flatten(-4, -3).flatten(-2)
