"""Least squares, with the usual ways of widening its errors when data sets disagree."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, special
from torch import Tensor

from uqgof.engine.options import MAX_REPEATS
from uqgof.errors import InputError, positive_number, whole_number
from uqgof.global_fit.likelihood import search
from uqgof.global_fit.likelihood.fits_by_k import FitsByK
from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.global_fit.likelihood.spread import Spread
from uqgof.numerics.arrays import Array
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed, seeded

USUAL_TOLERANCE = 37.0  # the mixture-likelihood paper quotes it from the CT fits
FARTHEST = 1e4  # standard deviations, at which a scan gives up
BISECTIONS = 24


class LeastSquares:
    """The fit with one component behind a `LikelihoodMixture`. Each method gives a `Spread`."""

    def __init__(self, fit: LikelihoodMixture) -> None:
        self._solution, self._most = fit.fits[1], fit.max_components
        self._likelihood = likelihood = self._solution.likelihood
        self._sizes = likelihood.points.sizes.cpu().numpy()
        by_set, total = self._chi2(self._solution.thetas)
        self.chi2_by_set, self.chi2 = by_set[0], float(total[0])
        self.n_points = len(likelihood.points.y)
        self.degrees_of_freedom = self.n_points - int((likelihood.parameters.precisions == 0).sum())

    def hessian(self) -> Spread:
        """Δχ² = 1, from the second derivatives (Eqs. 18 and 19 of the mixture-likelihood paper, with JᵀC⁻¹J)."""
        return self._solution.spread("least squares")

    def scaled(self, factor: float, method: str = "scaled errors") -> Spread:
        spread = self.hessian()
        return replace(spread, method=method, length=spread.length / positive_number("factor", factor))

    @property
    def scale_factor(self) -> float:
        """√(χ² / degrees of freedom), and at least 1."""
        return math.sqrt(max(1, self.chi2 / self.degrees_of_freedom)) if self.degrees_of_freedom > 0 else 1.0

    def replicas(self, n: int = 1000, seed: int = 0) -> Spread:
        """Refits to Monte Carlo copies of the data, each scattered around the measured values."""
        likelihood, mixture, n = self._likelihood, self._solution.mixture, whole_number("n", n, 2, MAX_REPEATS)
        residuals = likelihood.points.y - likelihood.predict(self._solution.thetas)
        offsets = likelihood.parameters.centers - self._solution.thetas
        refits = []
        with seeded(derive_seed(seed, "replicas"), mixture.device):
            for rows in blocks(mixture.new_empty(n), self.n_points // 8, least=1):
                data = likelihood.simulate(mixture, len(range(n)[rows]))
                data = data._replace(y=data.y + residuals, centers=data.centers + offsets)
                refits.append(search.fit_batch(likelihood, mixture, data, 1)[0][:, 0, :-1])
        thetas = torch.cat(refits)
        no_steps = thetas[:, None][:, :0]
        return Spread("Monte Carlo replicas", likelihood, thetas.new_full((n,), 1 / n), thetas, no_steps, no_steps)

    def tolerance(self, t_squared: float = USUAL_TOLERANCE) -> Spread:
        """Along each eigenvector to Δχ² = T²."""
        t_squared = positive_number("t_squared", t_squared)
        return self._scan(f"tolerance T² = {t_squared:g}", lambda by_set, rise: rise < t_squared)

    def dynamic(self) -> Spread:
        """Until any set's χ² has grown by the ratio of its 68th percentile to its median."""
        limits = self.chi2_by_set * special.chdtri(self._sizes, 0.32) / special.chdtri(self._sizes, 0.5)
        return self._scan("dynamic tolerance", lambda by_set, rise: (by_set <= limits).all(1))

    def two_tier(self, t_squared: float = USUAL_TOLERANCE, exponent: float = 16, rescale: bool = True) -> Spread:
        """Until Δχ² plus a steep penalty on each set's normal quantile reaches T².

        With `rescale`, a set whose χ² at the optimum exceeds its number of points is scaled down to that.
        """
        t_squared, exponent = positive_number("t_squared", t_squared), positive_number("exponent", exponent)
        factors = self._sizes / np.maximum(self._sizes, self.chi2_by_set) if rescale else 1

        def penalty(by_set: Array) -> Array:
            quantiles = -special.ndtri(special.chdtrc(self._sizes, by_set * factors))
            return (quantiles.clip(0, 40) ** exponent).sum(-1)

        limit = t_squared + penalty(self.chi2_by_set)
        return self._scan("two-tier tolerance", lambda by_set, rise: rise + penalty(by_set) < limit)

    def inflation(self, criterion: str = "bic") -> float:
        """The smallest factor on all the errors at which "aic" or "bic" prefers one component."""
        if criterion not in ("aic", "bic"):
            raise InputError(f"criterion must be 'aic' or 'bic', not {criterion!r}")

        @cache
        def preference(factor: float) -> float:
            likelihood = replace(self._likelihood, observed=self._likelihood.observed._replace(inflation=factor))
            fits = FitsByK(likelihood, self._solution.thetas[0])
            best = min(fits.criterion(k, criterion) for k in range(2, max(2, self._most) + 1))
            return best - fits.criterion(1, criterion)

        low = high = 1.0
        while preference(high) < 0:
            low, high = high, 2 * high
        return high if high == 1 else float(optimize.brentq(preference, low, high, rtol=1e-3))

    def _chi2(self, thetas: Tensor) -> tuple[Array, Array]:
        """Of each set, and in total with the constraints."""
        parameters, points = self._likelihood.parameters, self._likelihood.points
        by_set = points.by_set(self._likelihood.residuals(thetas, points.y).square())
        total = by_set.sum(1) + (thetas - parameters.centers).square() @ parameters.precisions
        return by_set.cpu().numpy(), total.cpu().numpy()

    def _scan(self, method: str, allowed: Callable[[Array, Array], NDArray[np.bool_]]) -> Spread:
        """Both ways along each eigenvector of JᵀC⁻¹J, to the first point that is not allowed."""
        solution, likelihood = self._solution, self._likelihood
        sigmas = solution.sigmas * likelihood.scales
        # The same eigenvectors, without squaring the condition number. The pulls follow along.
        axes = torch.linalg.svd(sigmas[:, : likelihood.n_free], full_matrices=False).U.T @ sigmas
        directions = torch.cat([axes, -axes])

        def inside(lengths: Tensor) -> Tensor:
            by_set, total = self._chi2(likelihood.profiled(solution.thetas + lengths[:, None] * directions))
            with np.errstate(invalid="ignore", over="ignore"):  # where the theory ends, so does the scan
                return torch.from_numpy(allowed(by_set, total - self.chi2)).to(lengths.device)

        low, high = directions.new_zeros(len(directions)), directions.new_full((len(directions),), 0.25)
        while (going := inside(high)).any():
            if high.max() > FARTHEST:
                main = (directions[high.argmax()] / likelihood.scales)[: likelihood.n_free].abs().argmax()
                name = likelihood.parameters.free_names[int(main)]
                raise InputError(f"the {method} is never reached in one direction, mainly that of {name!r}")
            low, high = torch.where(going, high, low), torch.where(going, 1.2 * high, high)
        for _ in range(BISECTIONS):
            going = inside(middle := (low + high) / 2)
            low, high = torch.where(going, middle, low), torch.where(going, high, middle)
        ahead, behind = (low[:, None] * directions)[None].chunk(2, 1)
        return Spread(method, likelihood, solution.weights, solution.thetas, ahead, behind)
