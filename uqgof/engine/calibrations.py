"""The four null distributions: three ways to make a pseudo-experiment, and one that needs none."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID, uuid4

import torch

from uqgof.engine.settings import Settings
from uqgof.engine.statistic import Statistic
from uqgof.null_model import NullModel
from uqgof.numerics.seeds import derive_seed


class Toy(NamedTuple):
    t: float  # NaN if it failed
    converged: bool
    error: str | None = None


@dataclass(frozen=True)
class Experiment:
    """All that a pseudo-experiment needs. It is small enough to send to a worker, and equal to its copies there."""

    model: NullModel = field(compare=False)
    settings: Settings = field(compare=False)
    n_test: int
    seed: int
    identity: UUID = field(default_factory=uuid4)


def capacity_for(n_test: int) -> int:
    """Data sets of similar size share one statistic."""
    return int(2 ** math.ceil(math.log2(n_test)))


def point_toy(experiment: Experiment, seed: int) -> Toy:
    """Test events from the fit itself."""
    return _evaluate(_statistic_at_fit(experiment), experiment.model, experiment.n_test, seed)


def gaussian_toy(experiment: Experiment, seed: int) -> Toy:
    """Test events from the model at θ̂ + Wz, with a standard normal z."""
    statistic = _statistic_at_fit(experiment)
    generator = torch.Generator().manual_seed(derive_seed(seed, "parameters"))
    z = torch.randn(statistic.features.n_directions, generator=generator, dtype=torch.float64, device="cpu")
    moved = experiment.model.shifted(statistic.features.parameter_step(z.to(experiment.model.device)))
    return _evaluate(statistic, moved, experiment.n_test, seed)


def bootstrap_toy(experiment: Experiment, seed: int) -> Toy:
    """The whole analysis again with the fit as the truth: new training events, a cold refit, new test events."""
    truth = experiment.model
    refit = truth.refit(
        truth.sample(truth.training_sample.size, derive_seed(seed, "train")), derive_seed(seed, "refit")
    )
    statistic = Statistic(refit, experiment.settings, capacity_for(experiment.n_test), seed)
    toy = _evaluate(statistic, truth, experiment.n_test, seed)
    return toy._replace(converged=toy.converged and bool(refit.converged))


def _evaluate(statistic: Statistic, source: NullModel, n_test: int, seed: int) -> Toy:
    evaluation = statistic(source.sample(n_test, derive_seed(seed, "test")))
    return Toy(evaluation.t, evaluation.converged)


@lru_cache(maxsize=1)
def _statistic_at_fit(experiment: Experiment) -> Statistic:
    """Each process builds its own, once: that is quicker than receiving it."""
    return Statistic(experiment.model, experiment.settings, capacity_for(experiment.n_test), experiment.seed)


class Calibration(NamedTuple):
    toy: Callable[[Experiment, int], Toy] | None  # None: the null is a weighted χ²
    profiled: bool = True
    linear_only: bool = False


CALIBRATIONS = {
    "bootstrap": Calibration(bootstrap_toy),
    "gaussian": Calibration(gaussian_toy, linear_only=True),
    "asymptotic": Calibration(None),
    "point": Calibration(point_toy, profiled=False),
}
