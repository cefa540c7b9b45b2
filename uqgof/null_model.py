"""All that the engine needs of a model, which is less than a density."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from uqgof.data.events import EventsLike
from uqgof.data.training import TrainingSample
from uqgof.data.weights import WeightVariance
from uqgof.errors import InputError
from uqgof.numerics.blocks import blocks
from uqgof.numerics.score_table import DenseTable, ScoreTable
from uqgof.numerics.seeds import derive_seed, seeded

POOL_FACTOR = 16
MOST_OVERSAMPLING = 8


class Reference(NamedTuple):
    """Weighted events that stand in for the model in expectations."""

    events: Tensor  # (S, D)
    weights: Tensor  # (S,), summing to 1


def thinned(pool: Tensor, plausibility: Tensor, n: int) -> Reference:
    """n events of a larger sample, thinned least where they are least plausible: the features are largest there."""
    steps = torch.arange(n + 1, device=pool.device)
    edges = steps + ((len(pool) - n) * (steps.double() / n) ** 3).long()
    return Reference(pool[plausibility.argsort()[(edges[:-1] + edges[1:]) // 2]], edges.diff().double() / len(pool))


def draw_like(
    draw: Callable[[int, int], Tensor], n: int, law: WeightVariance | None, seed: int
) -> tuple[Tensor, Tensor | None]:
    """n events; or with a law of weights, events thinned and weighted so that each region is as noisy as it says."""
    if law is None:
        return draw(n, seed), None
    least = max(float(law.variances.min()), 1 / (MOST_OVERSAMPLING * float(law.effective_size)))
    events = draw(math.ceil(1 / least), seed)
    weights = (law.variance(events) / least).clamp(min=1)
    with seeded(derive_seed(seed, "thinning"), events.device):
        kept = torch.rand_like(weights) * weights < 1
    return events[kept], weights[kept]


class NullModel(ABC):
    """A fitted hypothesis: a reference sample, uncertain directions with their covariance, and pseudo-data."""

    converged: bool = True
    default_calibration: str = "bootstrap"
    has_independent_events: bool = True  # as the asymptotic calibration assumes
    has_trust_horizon: bool = True  # False where the fit can hide its errors from its own training sample
    mean_sample_size: float = math.inf  # `kernel_means` are as uncertain as means over this many events
    largest_draw: float = math.inf  # of `pseudo_data`; a larger toy is put together from independent draws

    @property
    @abstractmethod
    def training_sample(self) -> TrainingSample: ...

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @abstractmethod
    def digest(self) -> str:
        """A name for this very fit, which survives saving. It ties a null distribution to its model."""

    # What a report says and saves

    @property
    def label(self) -> str:
        return type(self).__name__

    def describe(self) -> dict[str, Any]:
        """The facts of the fit, for a result file."""
        return {"class": type(self).__name__}

    def findings(self, data: Tensor, alpha: float, seed: int, **options: Any) -> dict[str, tuple[Any, str]]:
        """What else the data tell of this kind of model, under the test's options: by name, a value and a sentence."""
        return {}

    def save(self, path: str | PathLike[str]) -> None:
        raise InputError(f"a {type(self).__name__} cannot be saved")

    # The data

    def at(self, data: EventsLike | None) -> "NullModel":
        """The hypothesis for these data. It differs from the model only if that depends on their points or errors."""
        return self

    def events_to_test(self, data: EventsLike) -> Tensor:
        return self.training_sample.independent(data).to(self.device)

    def standardized(self, events: Tensor, profiled: bool) -> tuple[Tensor, float]:
        """Data or pseudo-data in the coordinates of the reference set, and a term that the statistic gains."""
        return events, 0.0

    # Pseudo-data

    @abstractmethod
    def sample(self, n: int, seed: int | None = None) -> Tensor:
        """n independent events, shape (n, D)."""

    def host_sample(self, n: int, seed: int) -> Tensor:
        """As `sample` on the CPU, wherever the model lives: for what must not depend on the device."""
        return self.sample(n, seed).cpu()

    def pseudo_data(self, n: int, seed: int) -> Tensor:
        """n test events for a toy. For the bootstrap they come from the truth that `cold_refit` trains on."""
        return self.sample(n, seed)

    @abstractmethod
    def shifted(self, step: Tensor) -> Self:
        """A copy whose P uncertain parameters have moved by `step`."""

    @abstractmethod
    def cold_refit(self, seed: int) -> Self:
        """A new model: the very same estimator, fitted from a cold start to training data drawn from this one."""

    @property
    def refits_at_once(self) -> int:
        """How many seeds to give to `cold_refits`."""
        return 1

    def cold_refits(self, seeds: Sequence[int]) -> list[Self]:
        """A `cold_refit` for each seed. Override it if they can be fitted as one batch, as suits a GPU."""
        return [*map(self.cold_refit, seeds)]

    # The reference sample

    def reference(self, n: int, seed: int) -> Reference:
        """About n weighted events. Override with anything less noisy."""
        pool = self.sample(POOL_FACTOR * n, seed)
        return thinned(pool, self.plausibility(pool), n)

    def kernel_coordinates(self, events: Tensor) -> Tensor:
        """Where the kernels see the events: a one-to-one map that keeps the scale of each column."""
        return events

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor | None:
        """E exp(−½ |(x − c) / widths|²) for each centre c, in `kernel_coordinates`. None: the engine samples it."""
        return None

    def plausibility(self, events: Tensor) -> Tensor:
        """A number per event that is lowest where the model expects events least."""
        return events.new_zeros(len(events))

    # The uncertain directions

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """P, the number of uncertain parameters."""

    @abstractmethod
    def scores(self, events: EventsLike) -> Tensor:
        """ψ(x) = ∂ log p(x) / ∂θ, shape (N, P)."""

    def summed_scores(self, events: EventsLike) -> Tensor:
        """Σ ψ(x), shape (P,)."""
        return self.scores(events).sum(0)

    def score_table(self, events: Tensor) -> ScoreTable:
        """The scores of the reference set, kept for many products."""
        table = DenseTable(events, self.n_parameters)
        for rows in blocks(events, self.n_parameters, least=2048):
            table.values[rows] = self.scores(events[rows])
        return table

    def own_covariance(self) -> Tensor | None:
        """Cov(θ̂), if the model knows better than the inverse Fisher matrix."""
        return None

    def parameter_units(self) -> Tensor | None:
        """The step in each parameter that changes the density by order one. None: 1 / √Fᵢᵢ."""
        return None
