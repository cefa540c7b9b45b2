"""The test statistic of the SIGMA paper.

    ℓ(v, α) = Σᵢ [v·Φ(xᵢ) + α·k̃(xᵢ)] − N log Z(v, α) − ½|v|² − λ|α|²,    |αⱼ| ≤ A / max |k̃ⱼ|
    t = 2 [max ℓ(v, α) − max ℓ(v, 0)]

This is t_comp, and with no directions v it is t_point. With the scan, the statistic is −2 log of the smallest among
the nominal p-values of t, of the single kernels at each width, of the strays and of the rate.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.engine import chi2, scan, solver
from uqgof.engine.features import STRAYS_EXPECTED, Features, Sums, padded
from uqgof.engine.fixed_points import as_tested
from uqgof.engine.settings import Settings
from uqgof.null_model import NullModel

# Beyond first order, a fit's error lifts the toys' t by about this share per N_test / N_train.
# Left in, it would drown the scan.
INFLATION = 0.15
PRECISION, TOYS_PRECISION = 1e-6, 1e-4  # of a large ℓ; among toys, only their scatter matters


class Evaluation(NamedTuple):
    t: float
    converged: bool
    n_directions: int
    n_strays: int  # events beyond the model's reach
    n_at_box: int  # amplitudes held by the box
    parts: dict[str, float]  # what the scan has combined
    pulls: Tensor  # of the systematics


class Statistic:
    """t as a function of the data, for one fitted model and data sets of up to `capacity` events."""

    def __init__(self, model: NullModel, settings: Settings, capacity: int, seed: int, for_toy: bool = False) -> None:
        self.features = features = Features(model, settings, capacity, seed, for_toy)
        self.settings, self._share = settings, TOYS_PRECISION if for_toy else PRECISION
        means, ones = features.centering.kernels[0], features.weights.new_ones(features.n_directions)
        self._precisions = torch.cat([ones, torch.full_like(means, 2 * settings.kernels.ridge)])
        largest = torch.maximum(means, 1 - means) / features.deviations[0]
        self._bounds = torch.cat([math.inf * ones, settings.kernels.box / largest])

    def __call__(self, samples: Iterable[Sample], rate_significance: float = 0.0) -> Evaluation:
        """For a data set that comes in parts, and so need not fit into memory."""
        features = self.features
        each_sums, own_terms = zip(*map(self._summarized, samples), strict=True)
        sums = reduce(Sums.joined, each_sums)
        found = self.likelihood_ratio(sums, sum(own_terms))
        if not self.settings.scan:
            return found._replace(t=found.t + rate_significance**2)  # the likelihood is that of rate times shape
        n = sums.n + sums.n_strays
        leverage = n / features.model.training_sample.effective_size if features.n_steps else 0
        log_pvalues = {
            "t": chi2.log_tail(self.chi2_weights(n), found.t / (1 + INFLATION * leverage)),
            "kernels": scan.log_pvalue(features, sums, found.pulls),
            "strays": -sums.n_strays * math.log1p(1 / self._strays_allowed(sums)),  # a geometric law
            "rate": math.log(2) + float(scipy.special.log_ndtr(-abs(rate_significance))),
        }
        parts = {"t": found.t} | {f"log_pvalue_of_{name}": value for name, value in log_pvalues.items()}
        return found._replace(t=-2 * min(log_pvalues.values()), parts=parts)

    def _summarized(self, data: Sample) -> tuple[Sums, float]:
        events, own_term = as_tested(self.features.model, data.values, self.settings.profiled)
        return self.features.sums(Sample.simulated(events, data.shares, data.weight_variance)), own_term

    def likelihood_ratio(self, sums: Sums, own_term: float = 0.0) -> Evaluation:
        null, full = self.maxima(sums)
        t = 2 * max(null.value - full.value, 0.0) + own_term
        if not math.isfinite(t):
            raise ArithmeticError("the statistic is not finite")
        at_box = int((full.point.abs() > 0.999 * self._bounds).sum())
        converged, m = null.converged and full.converged, self.features.n_steps
        return Evaluation(t + self._stray_term(sums), converged, m, round(sums.n_strays), at_box, {}, null.point[m:])

    def constraints(self, n: float) -> Tensor:
        """The error of each systematic after a test on n events, with the fit's uncertainty profiled."""
        m, all_of_them = self.features.n_steps, slice(self.features.n_directions)
        if m == self.features.n_directions:
            return self._precisions[:0]
        curvature = n * self.features.covariance[all_of_them, all_of_them] + self._precisions[all_of_them].diag()
        return torch.linalg.inv(torch.linalg.cholesky(curvature)[m:, m:]).square().sum(0).sqrt()

    def maxima(self, sums: Sums) -> tuple[solver.Minimum, solver.Minimum]:
        """−ℓ at its best over v, and over (v, α)."""
        null = self._maximize(sums.features, sums.n, sums.features.new_zeros(self.features.n_directions))
        return null, self._maximize(sums.features, sums.n, padded(null.point, len(sums.features)))

    def _maximize(self, sums: Tensor, n: float, start: Tensor) -> solver.Minimum:
        """Minimise −ℓ over the leading entries of b = (v, α) that `start` holds, with the others at 0."""
        free = slice(len(start))
        precisions = self._precisions[free]

        def loss(b: Tensor) -> tuple[Tensor, Tensor]:
            log_z, slope = self.features.log_partition(b)
            return n * log_z + (precisions * b / 2 - sums[free]) @ b, n * slope + precisions * b - sums[free]

        def hessian(variances: Tensor, covariance: Tensor) -> solver.Hessian:
            first, rest = precisions.tensor_split([len(variances)])
            curvature = n * covariance[: len(rest), : len(rest)]
            curvature.diagonal().add_(rest)
            return solver.Hessian(n * variances + first, curvature)

        def hessian_at(b: Tensor) -> solver.Hessian:
            return hessian(b[:0], self.features.tilted_covariance(b))

        guess = hessian(*self.features.rough_covariance)
        return solver.minimize(loss, guess, hessian_at, start, self._bounds[free], self._share)

    def _stray_term(self, sums: Sums) -> float:
        """The Poisson likelihood ratio for an excess of events beyond the model's reach.

        Such events have huge scores and touch no kernel, so ℓ would either be swamped by one or miss them all.
        """
        strays, allowed = sums.n_strays, self._strays_allowed(sums)
        return 2 * (strays * math.log(strays / allowed) - strays + allowed) if strays > allowed else 0.0

    def _strays_allowed(self, sums: Sums) -> float:
        """Those that the model expects, and those of a tail too thin to train on."""
        model = self.features.model
        seen = min(model.training_sample.effective_size, model.mean_sample_size)
        return STRAYS_EXPECTED + (sums.n + sums.n_strays) / (4 * seen)

    def chi2_weights(self, n: float) -> NDArray[np.float64]:
        """The wⱼ for which t ~ Σ wⱼ χ²₁ at second order, for n events under the null."""
        m, curvature = self.features.n_directions, n * self.features.covariance
        nuisance = torch.linalg.cholesky(curvature[:m, :m] + self._precisions[:m].diag())
        regression = torch.cholesky_solve(curvature[:m, m:], nuisance)  # how v follows α
        profiled = curvature[m:, m:] - curvature[m:, :m] @ regression
        # Sampled means shift the sums as the noise of the data does, but not as that of the fit.
        scatter = profiled + n / self.features.centering.sample_size * (profiled - regression.T @ regression)
        factor = torch.linalg.cholesky(profiled + self._precisions[m:].diag())
        half = torch.linalg.solve_triangular(factor, scatter, upper=False)
        weights = torch.linalg.eigvalsh(torch.linalg.solve_triangular(factor, half.T, upper=False))
        return weights[weights > 1e-9 * weights[-1]].cpu().numpy()
