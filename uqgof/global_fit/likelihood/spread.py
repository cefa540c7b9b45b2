"""An uncertainty of a theory's parameters, in the one form from which every method's bands follow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqgof.data.events import as_numbers
from uqgof.errors import InputError
from uqgof.global_fit.likelihood.nll import Likelihood
from uqgof.global_fit.likelihood.parameters import for_each
from uqgof.report.estimate import Estimate

FIRST_ORDER = 1e-3  # of a standard deviation


@dataclass(frozen=True, eq=False)
class Spread:
    """Weighted centres, each with D pairs of displaced parameter sets. Replicas are centres with none."""

    method: str
    _likelihood: Likelihood
    weights: Tensor  # (K,)
    centers: Tensor  # (K, P), the free parameters and any pulls
    ahead: Tensor  # (K, D, P), steps from the centres
    behind: Tensor
    length: Tensor | float = 1.0  # of those steps, in standard deviations

    @classmethod
    def gaussian(cls, method: str, likelihood: Likelihood, weights: Tensor, centers: Tensor, sigmas: Tensor) -> Self:
        """Normal distributions, propagated to first order."""
        length = FIRST_ORDER / (sigmas / likelihood.scales).norm(dim=2, keepdim=True).clamp(1, 1e4)
        length = length.maximum(1e-9 / (sigmas / centers[:, None]).abs().nan_to_num(0).amax(2, keepdim=True))
        return cls(method, likelihood, weights, centers, length * sigmas, -length * sigmas, length.clamp(min=1e-300))

    @property
    def mean(self) -> Tensor:
        return self._likelihood.parameters.full(self.weights @ self.centers)

    @property
    def covariance(self) -> Tensor:
        embedding = self._likelihood.parameters.embedding
        covariance, p = self._covariance(self.centers, self.ahead - self.behind), len(embedding)
        return embedding.T @ covariance[:p, :p] @ embedding

    def band(self, observable: Callable[[Tensor], Any]) -> Estimate:
        """The mean and covariance of a function of θ, which gives one value or several.

        That is Σ wₖ [Σᵢ ((fₖᵢ⁺ − fₖᵢ⁻) / 2)² + (fₖ − Σ wₘ fₘ)²], after Eq. 22 of the mixture-likelihood paper.
        """
        thetas = self.centers[:, None] + torch.cat([0 * self.centers[:, None], self.ahead, self.behind], 1)
        values = for_each(observable, self._likelihood.parameters.full(thetas), strict=True)
        if not values.isfinite().all():
            raise InputError(f"the observable is not finite within the uncertainty of the {self.method}")
        table, d = values.reshape(*thetas.shape[:2], -1), self.ahead.shape[1]
        covariance = self._covariance(table[:, 0], table[:, 1 : d + 1] - table[:, d + 1 :])
        return Estimate.of((self.weights @ table[:, 0]).reshape(values.shape[2:]), covariance, self.method)

    def predict(self, x: ArrayLike) -> Estimate:
        """The band of the theory itself."""
        points, row = torch.atleast_1d(as_numbers(x, "x")).to(self.centers), self._likelihood.points.x.shape[1:]
        if points.shape[1:] != row:
            raise InputError(f"x must have shape {('n', *row)}, as in the fit, not {tuple(points.shape)}")
        return self.band(partial(self._likelihood.theory, points))

    def _covariance(self, central: Tensor, differences: Tensor) -> Tensor:
        deviations = torch.cat([(central - self.weights @ central)[:, None], differences / (2 * self.length)], 1)
        rows = (self.weights.sqrt()[:, None, None] * deviations).flatten(0, 1)
        return rows.T @ rows
