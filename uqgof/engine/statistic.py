"""The test statistic.

    ℓ(v, α) = Σᵢ [v·Φ(xᵢ) + α·k̃(xᵢ)] − N log Z(v, α) − ½|v|² − λ|α|²,    |αⱼ| ≤ A / max |k̃ⱼ|
    t = 2 [max ℓ(v, α) − max ℓ(v, 0)]

This is t_comp, and with no directions v it is t_point.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.engine import solver
from uqgof.engine.features import STRAYS_EXPECTED, Features
from uqgof.engine.settings import Settings
from uqgof.null_model import NullModel


class Evaluation(NamedTuple):
    t: float
    converged: bool
    n_directions: int
    n_strays: int  # events beyond the model's reach
    n_at_box: int  # amplitudes held by the box


class Statistic:
    """t as a function of the data, for one fitted model and data sets of up to `capacity` events."""

    def __init__(self, model: NullModel, settings: Settings, capacity: int, seed: int) -> None:
        self.features = features = Features(model, settings, capacity, seed)
        self._profiled = settings.profiled
        means, ones = features.centering.kernels, features.weights.new_ones(features.n_directions)
        self._precisions = torch.cat([ones, torch.full_like(means, 2 * settings.kernels.ridge)])
        largest = torch.maximum(means, 1 - means) / features.deviations
        self._bounds = torch.cat([math.inf * ones, settings.kernels.box / largest])

    def __call__(self, data: Tensor) -> Evaluation:
        data, own_term = self.features.model.standardized(data, self._profiled)
        sums, n = self.features.sums(data)
        m = self.features.n_directions
        null = self._maximize(sums, n, sums.new_zeros(m))
        full = self._maximize(sums, n, _padded(null.point, len(sums)))
        t = 2 * max(null.value - full.value, 0.0) + own_term
        if not math.isfinite(t):
            raise ArithmeticError("the statistic is not finite")
        strays = len(data) - n
        at_box = int((full.point.abs() > 0.999 * self._bounds).sum())
        converged = null.converged and full.converged
        return Evaluation(t + self._stray_term(strays, len(data)), converged, m, strays, at_box)

    def _maximize(self, sums: Tensor, n: int, start: Tensor) -> solver.Minimum:
        """Minimise −ℓ over the leading entries of b = (v, α) that `start` holds, with the others at 0."""
        free = slice(len(start))
        precisions = self._precisions[free]

        def loss(b: Tensor) -> tuple[Tensor, Tensor]:
            log_z, slope = self.features.log_partition(_padded(b, len(sums)))
            return n * log_z + (precisions * b / 2 - sums[free]) @ b, n * slope[free] + precisions * b - sums[free]

        def hessian(covariance: Tensor) -> Tensor:
            curvature = n * covariance[free, free]
            curvature.diagonal().add_(precisions)
            return curvature

        def hessian_at(b: Tensor) -> Tensor:
            return hessian(self.features.tilted_covariance(_padded(b, len(sums))))

        return solver.minimize(loss, hessian(self.features.covariance), hessian_at, start, self._bounds[free])

    def _stray_term(self, strays: int, n: int) -> float:
        """The Poisson likelihood ratio for an excess of events beyond the model's reach.

        Such events have huge scores and touch no kernel, so ℓ would either be swamped by one or miss them all.
        """
        allowed = STRAYS_EXPECTED + n / (4 * self.features.model.training_sample.size)  # a tail too thin to train on
        return 2 * (strays * math.log(strays / allowed) - strays + allowed) if strays > allowed else 0.0

    def chi2_weights(self, n: int) -> Tensor:
        """The wⱼ for which t ~ Σ wⱼ χ²₁ at second order, for n events under the null."""
        m, curvature = self.features.n_directions, n * self.features.covariance
        nuisance = torch.linalg.cholesky(curvature[:m, :m] + self._precisions[:m].diag())
        regression = torch.cholesky_solve(curvature[:m, m:], nuisance)
        profiled = curvature[m:, m:] - curvature[m:, :m] @ regression
        # Sampled means shift the sums as the noise of the data does, but not as that of the fit.
        scatter = profiled + n / self.features.centering.sample_size * (profiled - regression.T @ regression)
        factor = torch.linalg.cholesky(profiled + self._precisions[m:].diag())
        half = torch.linalg.solve_triangular(factor, scatter, upper=False)
        weights = torch.linalg.eigvalsh(torch.linalg.solve_triangular(factor, half.T, upper=False))
        return weights[weights > 1e-9 * weights[-1]]


def _padded(vector: Tensor, size: int) -> Tensor:
    return torch.nn.functional.pad(vector, (0, size - len(vector)))
