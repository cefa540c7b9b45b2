"""SciPy's distributions: frozen ones, the newer classes and `gaussian_kde`."""

import copy
import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.models.wrapped.adapter import Adapter, descends_from, has_methods
from uqgof.models.wrapped.gaussians import Gaussians

STEP = 1e-5  # of a central difference, as a share of the parameter's size


def adapter_for(trained: Any) -> Adapter | None:
    if descends_from(trained, "scipy", "rv_continuous", "rv_discrete") and not _is_table(trained):
        raise InputError(
            f"{trained.name} is a family; wrap one of its members, as in {trained.name}(*{trained.name}.fit(train))"
        )
    if descends_from(trained, "scipy", "rv_frozen") and not _is_table(trained.dist):
        return Frozen(trained)
    if descends_from(trained, "scipy", "Normal"):
        from scipy import stats  # late: it is slow to import

        return Frozen(stats.norm(trained.mu, trained.sigma))
    if descends_from(trained, "scipy", "multivariate_normal_frozen") and trained.cov_object.rank == trained.dim:
        return Gaussians("SciPy multivariate_normal", [1.0], trained.mean[None], trained.cov)
    if descends_from(trained, "scipy", "multivariate_t_frozen"):
        return MultivariateStudent(trained)
    if descends_from(trained, "scipy", "gaussian_kde"):
        return KernelDensity(trained)
    is_scipy_like = any(has_methods(trained, each) for each in ("logpdf", "logpmf"))
    return Distribution(trained) if is_scipy_like and any(has_methods(trained, e) for e in ("rvs", "sample")) else None


def _is_table(family: Any) -> bool:
    """A histogram, or a table of probabilities, holds fitted numbers that are no parameters."""
    return descends_from(family, "scipy", "rv_histogram", "rv_sample")


class Distribution(Adapter):
    """Anything with SciPy's methods."""

    def __init__(self, trained: Any) -> None:
        kind = type(getattr(trained, "dist", trained))
        name = kind.__name__.removesuffix("_frozen").removesuffix("_gen")
        self.name = f"SciPy {name}" if kind.__module__.startswith("scipy.") else name
        # The newer classes never change, and a copy would turn each Normal in them into a standard one.
        self.can_be_sent = not descends_from(trained, "scipy", "_ProbabilityDistribution")
        self._density = copy.deepcopy(trained) if self.can_be_sent else trained
        is_discrete = descends_from(trained, "scipy", "DiscreteDistribution") or not has_methods(trained, "logpdf")
        self._method = "logpmf" if is_discrete else "logpdf"

    def log_prob(self, events: Tensor) -> Tensor:
        with np.errstate(all="ignore"):
            return torch.tensor(getattr(self._density, self._method)(events.squeeze(1).cpu().numpy()))

    def sample(self, n: int, seed: int) -> Any:
        rng = np.random.default_rng(seed)
        if has_methods(self._density, "rvs"):
            return self._density.rvs(size=n, random_state=rng)
        return self._density.sample(n, rng=rng)


class Frozen(Distribution):
    """It does not tell which parameters were fitted. To take a fixed one for fitted only widens the allowance."""

    _turn = 0.0

    def __init__(self, trained: Any) -> None:
        super().__init__(trained)
        shapes = (trained.dist.shapes or "").replace(",", " ").split()
        defaults = {"loc": 0, "scale": 1} if self._method == "logpdf" else {"loc": 0}
        given = dict(zip([*shapes, *defaults], trained.args, strict=False))
        self._values = dict.fromkeys(shapes) | defaults | given | trained.kwds
        if any(np.size(each) != 1 for each in self._values.values()):
            raise InputError(f"each parameter of {self.name} must be one number, not an array")
        if np.isnan(trained.support()).any():
            raise InputError(f"{self.name} does not allow the parameters {self._values}")
        self.fix(())

    def take_range_from(self, angles: Tensor) -> None:
        """SciPy draws von Mises angles from −π to π, whereas the training events may run from 0 to 2π."""
        if self._density.dist.name == "vonmises" and (angles >= 0).all() and (angles > math.pi).any():
            self._turn = 2 * math.pi

    def sample(self, n: int, seed: int) -> Any:
        return super().sample(n, seed) % self._turn if self._turn else super().sample(n, seed)

    def fix(self, known: Collection[str]) -> None:
        if unknown := [name for name in known if name not in self._values]:
            raise InputError(f"{self.name} has no parameter {unknown[0]!r}; it has {', '.join(self._values)}")
        self._free = [name for name in self._values if name not in known]
        self.n_parameters = len(self._free)
        if not self._free:
            raise InputError("nothing is left that was fitted; leave out known_params, and use calibration='point'")

    def scores(self, events: Tensor) -> Tensor:
        x, log_density, columns = events[:, 0].cpu().numpy(), getattr(self._density.dist, self._method), []
        for name in self._free:
            value = self._values[name]
            step = STEP * (self._values.get("scale", 1) if name == "loc" else abs(value) or 1)
            with np.errstate(all="ignore"):
                up, down = (log_density(x, **self._values | {name: value + each}) for each in (step, -step))
                columns.append((up - down) / (2 * STEP))
        return torch.from_numpy(np.stack(columns, 1)).nan_to_num(0, 0, 0)  # next to an edge that moves


class MultivariateStudent(Distribution):
    def __init__(self, trained: Any) -> None:
        super().__init__(trained)
        self.n_parameters = math.comb(trained.dim + 2, 2)

    def scores(self, events: Tensor) -> Tensor:
        density = self._density
        location, shape = events.new_tensor(density.loc), events.new_tensor(density.shape)
        z = torch.linalg.solve_triangular(torch.linalg.cholesky(shape), (events - location).T, upper=False)
        row, column = torch.tril_indices(len(z), len(z), device=z.device)
        damping = 1 / (1 + z.square().sum(0, keepdim=True) / density.df)
        return torch.cat([damping * z, damping * z[row] * z[column], damping.log()]).T


class KernelDensity(Distribution):
    is_kernel_density = True

    def log_prob(self, events: Tensor) -> Tensor:
        return torch.from_numpy(self._density.logpdf(events.T.cpu().numpy()))

    def sample(self, n: int, seed: int) -> Any:
        return self._density.resample(n, seed=np.random.default_rng(seed)).T
