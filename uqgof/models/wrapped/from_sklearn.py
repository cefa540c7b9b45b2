"""scikit-learn's mixtures and its kernel density."""

import copy
import warnings
from typing import Any, Self

import torch
from torch import Tensor

from uqgof.data.events import Columns
from uqgof.errors import InputError
from uqgof.models.wrapped.adapter import Adapter, descends_from
from uqgof.models.wrapped.gaussians import Gaussians

MOST_STARTS = 3


def adapter_for(trained: Any) -> Adapter | None:
    is_mixture = descends_from(trained, "sklearn", "GaussianMixture", "BayesianGaussianMixture")
    if not (is_mixture or descends_from(trained, "sklearn", "KernelDensity")):
        return None
    if not hasattr(trained, "means_" if is_mixture else "tree_"):
        raise InputError(f"this {type(trained).__name__} is not fitted; call its fit first")
    return Mixture(trained) if is_mixture else KernelDensity(trained)


class Mixture(Gaussians):
    """Its own sampler is not used: that sorts by component, and repeats itself under a fixed `random_state`.

    Nor is its `score_samples`, which for a Bayesian mixture is not the normalised density that it samples.
    """

    can_refit = True

    def __init__(self, trained: Any) -> None:
        from sklearn.base import clone  # late: it is optional

        name = f"scikit-learn {type(trained).__name__}"
        super().__init__(name, trained.weights_, trained.means_, trained.covariances_, trained.covariance_type)
        self._unfitted, self.columns = clone(trained), _columns_of(trained)
        self.converged = bool(getattr(trained, "converged_", True))

    def refitted(self, events: Tensor, seed: int) -> Self:
        """A start that ends far below the truth is made again: a poor optimum is a fault, and earns no allowance."""
        least = self.log_prob(events).sum() - self.n_parameters  # a sound fit lies P / 2 above the truth
        for start in range(MOST_STARTS):
            estimator = copy.deepcopy(self._unfitted).set_params(random_state=seed ^ start, verbose=0)
            with warnings.catch_warnings(action="ignore"):  # `converged` tells
                refit = type(self)(estimator.fit(events.cpu().numpy()))
            if refit.log_prob(events).sum() > least:
                break
        return refit


class KernelDensity(Adapter):
    name, is_kernel_density = "scikit-learn KernelDensity", True

    def __init__(self, trained: Any) -> None:
        if trained.kernel not in ("gaussian", "tophat"):
            raise InputError(f"scikit-learn cannot sample the kernel {trained.kernel!r}; use 'gaussian' or 'tophat'")
        self._density, self.columns = copy.deepcopy(trained), _columns_of(trained)
        vars(self._density).pop("feature_names_in_", None)  # the columns are matched before it sees them

    def log_prob(self, events: Tensor) -> Tensor:
        return torch.from_numpy(self._density.score_samples(events.cpu().numpy()))

    def sample(self, n: int, seed: int) -> Any:
        return self._density.sample(n, random_state=seed)


def _columns_of(trained: Any) -> Columns:
    return tuple(str(name).strip() for name in getattr(trained, "feature_names_in_", ())) or None
