"""The factor h = min(exp f, ceiling), with f = α·k, and its expectations under the base density p.

Each expectation is that of the kernels themselves, which is known well, plus a remainder that vanishes with f. Only the
remainder is taken on the weighted events, so a few of them are enough.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.engine import solver
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.devices import full_precision
from uqgof.numerics.score_table import DenseTable

LEAST_CEILING = 2.0
EVENTS_CUT_OFF = 0.3
FAINTEST = 0.01  # a mode on which the training sample says less than this share of the prior is left out


class Quadrature(NamedTuple):
    """The base density, in the kernels' coordinates."""

    points: Tensor  # (S, D)
    weights: Tensor  # (S,), summing to 1
    means: Tensor  # (J,), of the tilt's kernels


class Tilt(NamedTuple):
    kernels: KernelBasis
    amplitudes: Tensor  # α, (J,)
    ceiling: float

    def log_factor(self, points: Tensor) -> Tensor:
        """log h, shape (N,)."""
        parts = (self.amplitudes @ self.kernels(points[rows]) for rows in blocks(points, len(self.kernels), least=128))
        return torch.cat([points.new_empty(0), *parts]).clamp(max=math.log(self.ceiling))

    def slopes(self, points: Tensor) -> Tensor:
        """∂ log h / ∂α, shape (J, N)."""
        values = self.kernels(points)
        return values.mul_(self.amplitudes @ values < math.log(self.ceiling))

    def normalization(self, base: Quadrature) -> tuple[Tensor, Tensor]:
        """log Z = log E h, and its gradient in α."""
        log_factor = self.log_factor(base.points)
        log_weights = base.weights.log() + log_factor
        uncapped = log_weights.softmax(0) * (log_factor < math.log(self.ceiling))
        error = self.kernels.sums(base.points, base.weights) - base.means
        return log_weights.logsumexp(0) - self.amplitudes @ error, self.kernels.sums(base.points, uncapped) - error


def prior_modes(kernels: KernelBasis, strength: float, n_events: float) -> Tensor:
    """(J, R): amplitudes that, mixed by standard normal numbers, make f a Gaussian process of size `strength`."""
    norms, directions = torch.linalg.eigh(kernels(kernels.centers))
    kept = norms > max(FAINTEST * len(kernels) / (n_events * strength**2), 1e-9 * float(norms[-1]))
    return directions[:, kept] * (strength * norms[kept].rsqrt())


@full_precision()
def projected(values: Tensor, modes: Tensor) -> Tensor:
    """Kernel values (J, N) as modes (N, R), in single precision."""
    return values.float().T @ modes.float()


class Match(NamedTuple):
    theta: Tensor  # (R,)
    converged: bool
    ceiling: Tensor  # as low as this tilt allows
    weights: Tensor  # (S,), of the quadrature's points under the tilt
    scores: Callable[[slice], Tensor]  # the modes at those points, less their means


def match(kernels: KernelBasis, modes: Tensor, base: Quadrature, ceiling: float, observed: Tensor, n: float) -> Match:
    """The tilt under which the kernels' means are those `observed` in n events, as far as the prior lets them be.

    It minimises n [E H(f) − mean f] + ½ |θ|², with H′ = h. Below the ceiling that is the penalised likelihood.
    The kernels can add up to a constant, which stands in for −log Z.
    """
    table, top = DenseTable(base.points, modes.shape[1]), math.log(ceiling)
    for rows in blocks(base.points, len(kernels), least=2048):
        table.values[rows] = projected(kernels(base.points[rows]), modes)
    missing = (observed - base.means) @ modes

    def loss(theta: Tensor) -> tuple[Tensor, Tensor]:
        f = table.times(theta)
        factor = f.clamp(max=top).exp()
        value = base.weights @ (factor * (1 + (f - top).clamp(min=0)) - 1 - f) - missing @ theta
        return n * value + theta @ theta / 2, n * (table.summed(base.weights * (factor - 1)) - missing) + theta

    def hessian(theta: Tensor) -> solver.Hessian:
        f = table.times(theta)
        curvature = torch.where(f < top, base.weights * f.exp(), 0)
        dense = n * weighted_covariance(table.rows, curvature, centered=False) + torch.ones_like(theta).diag()
        return solver.Hessian(theta[:0], dense)

    start = torch.zeros_like(missing)
    best = solver.minimize(loss, hessian(start), hessian, start, start + math.inf)
    log_factors = table.times(best.point).clamp(max=top)
    weights = (base.weights.log() + log_factors).softmax(0)
    lowered, means = _least_ceiling(log_factors.exp(), n * base.weights), table.summed(weights).float()
    return Match(best.point, best.converged, lowered, weights, lambda rows: table.rows(rows) - means)


def _least_ceiling(factors: Tensor, counts: Tensor) -> Tensor:
    """The one that costs the tilted density only a fraction of a training event."""
    levels, order = factors.sort(descending=True)
    cut_off = (counts * factors)[order].cumsum(0) - levels * counts[order].cumsum(0)
    return levels[(cut_off < EVENTS_CUT_OFF).sum() - 1].clamp(min=LEAST_CEILING)
