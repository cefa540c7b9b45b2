"""The calibrations: the SIGMA paper's three ways to make a pseudo-experiment, and two that compute their tails."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID, uuid4

import torch

from uqgof.data.sample import Sample
from uqgof.data.weights import WeightVariance, draw_like
from uqgof.density import DensityModel
from uqgof.engine.settings import Settings
from uqgof.engine.statistic import Statistic
from uqgof.engine.workers import WORKER_STARTUP_SECONDS, Workers
from uqgof.errors import InputError, first_line
from uqgof.null_model import NullModel
from uqgof.numerics.seeds import derive_seed

LARGEST_DRAW = 2**20  # events; a larger toy is put together from independent draws


class Toy(NamedTuple):
    t: float  # NaN if it failed. For the computed calibration, the excess of `Allowance`.
    converged: bool
    error: str | None = None
    inflation: float | None = None  # for the computed calibration


@dataclass(frozen=True)
class Experiment:
    """All that a pseudo-experiment needs. It is small enough to send to a worker, and equal to its copies there."""

    model: NullModel = field(compare=False)
    settings: Settings = field(compare=False)
    sizes: tuple[int, ...]  # N_test; one pseudo-experiment gives a toy for each
    seed: int
    weight_variance: WeightVariance | None = field(default=None, compare=False)  # of the data, if they are weighted
    unit: float = 1.0  # Σw² / Σw of those
    identity: UUID = field(default_factory=uuid4)

    def toy_seed(self, number: int) -> int:
        return derive_seed(self.seed, "toy", number)

    def workers(self, n_jobs: int) -> Workers:
        n_features = self.settings.kernels.n + self.settings.profiled * self.model.n_parameters
        if self.settings.computed:  # a few quick refits are over before workers would be up
            return Workers.of(n_jobs, self.model.device, seconds_alone=3 * WORKER_STARTUP_SECONDS)
        return Workers.suited_to(self.model, n_jobs, n_features)


def can_refit(model: NullModel) -> bool:
    """Whether refits are worth their time. If not, the computed calibration allows the model its `assumed_excess`."""
    return isinstance(model, DensityModel) and model.can_refit


def gets_the_ceiling(model: NullModel) -> bool:
    return not can_refit(model) and model.assumed_excess == 1


def capacity_for(n_test: int) -> int:
    """Data sets of similar size share one statistic."""
    return int(2 ** math.ceil(math.log2(n_test)))


def statistics_for(experiment: Experiment, model: NullModel, seed: int) -> dict[int, Statistic]:
    """The model's statistic for each size. Those up to 2 N_train need the same reference set, and share one."""
    shared = max((n for n in experiment.sizes if n <= 2 * model.training_sample.effective_size), default=0)
    capacities = {n: capacity_for(max(n, shared)) for n in experiment.sizes}
    is_refit = model is not experiment.model
    built = {each: Statistic(model, experiment.settings, each, seed, is_refit) for each in set(capacities.values())}
    return {n: built[capacity] for n, capacity in capacities.items()}


@lru_cache(maxsize=1)
def statistics_at_fit(experiment: Experiment) -> dict[int, Statistic]:
    """Each process builds its own, once: that is quicker than receiving them."""
    return statistics_for(experiment, experiment.model, experiment.seed)


def point_toy(experiment: Experiment, number: int) -> list[Toy]:
    """Test events from the fit itself: x ~ p(θ̂)."""
    seed = experiment.toy_seed(number)
    return [_evaluate(experiment, each, experiment.model, n, seed) for n, each in statistics_at_fit(experiment).items()]


def gaussian_toy(experiment: Experiment, number: int) -> list[Toy]:
    """Test events from the model at θ̂ + Wz, with a standard normal z."""
    model, seed, toys = experiment.model, experiment.toy_seed(number), []
    for n, statistic in statistics_at_fit(experiment).items():
        generator = torch.Generator().manual_seed(derive_seed(seed, "parameters"))
        z = torch.randn(statistic.features.n_steps, generator=generator, dtype=torch.float64, device="cpu")
        moved = model.shifted(statistic.features.parameter_step(z.to(model.device)))
        toys.append(_evaluate(experiment, statistic, moved, n, seed))
    return toys


def bootstrap_toy(experiment: Experiment, number: int) -> list[Toy]:
    """The whole analysis again with the fit as the truth: new training events, a cold refit, new test events."""
    seed = experiment.toy_seed(number)
    statistics = statistics_for(experiment, refit_of(experiment, number), seed)
    return [_evaluate(experiment, each, experiment.model, n, seed) for n, each in statistics.items()]


def refit_of(experiment: Experiment, number: int) -> NullModel:
    batch, place = divmod(number, experiment.model.refits_at_once)
    refits = _refits_of(experiment, batch) if experiment.model.refits_at_once > 1 else []
    return refits[place] if refits else experiment.model.cold_refit(experiment.toy_seed(number))


@lru_cache(maxsize=1)
def _refits_of(experiment: Experiment, batch: int) -> Sequence[NullModel]:
    """None at all if one is refused, so that each toy then succeeds or fails by itself."""
    size = experiment.model.refits_at_once
    try:
        return experiment.model.cold_refits([experiment.toy_seed(batch * size + place) for place in range(size)])
    except InputError:
        return []


def _evaluate(experiment: Experiment, statistic: Statistic, source: NullModel, n_test: int, seed: int) -> Toy:
    """Each toy draws its own systematics, which reweight its events, and its own count."""
    expected = experiment.settings.nuisances.rate
    rate = expected.simulated(1, experiment.unit, derive_seed(seed, "rate"))[0] if expected else 0.0
    evaluation = statistic(_pseudo_data(experiment, source, n_test, seed), float(rate))
    return Toy(evaluation.t, evaluation.converged and bool(statistic.features.model.converged))


def _pseudo_data(experiment: Experiment, source: NullModel, n_test: int, seed: int) -> Iterator[Sample]:
    nuisances, variance = experiment.settings.nuisances, experiment.weight_variance
    n_parts = 1 if variance else math.ceil(n_test / LARGEST_DRAW)
    for part in range(n_parts):
        size = (n_test + part) // n_parts
        events, weights = draw_like(source.pseudo_data, size, variance, derive_seed(seed, "test", part))
        data = Sample.simulated(events, None if weights is None else weights / weights.sum(), variance)
        if nuisances.responses:
            log_change = nuisances.drawn(events, 1, derive_seed(seed, "systematics"))[:, 0]
            data = Sample.simulated(events, (data.shares_or_equal.log() + log_change).softmax(0), variance)
        yield data


MakeToy = Callable[[Experiment, int], list[Toy]]


def run_toy(make: MakeToy, experiment: Experiment, number: int) -> list[Toy]:
    try:
        return make(experiment, number)
    except Exception as error:  # a user's fit can fail in any way, and one bad toy must not end a long run
        return [Toy(math.nan, False, first_line(error))] * len(experiment.sizes)


class Calibration(NamedTuple):
    toy: MakeToy | None  # None: the p-value is not counted among toys
    profiled: bool = True
    linear_only: bool = False


COMPUTED = "computed"
CALIBRATIONS = {
    "bootstrap": Calibration(bootstrap_toy),
    "gaussian": Calibration(gaussian_toy, linear_only=True),
    "asymptotic": Calibration(None),
    "point": Calibration(point_toy, profiled=False),
    COMPUTED: Calibration(None),
}
