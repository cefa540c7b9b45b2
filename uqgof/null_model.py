"""The six things that the engine asks of a hypothesis, which are less than a density."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from uqgof.data.events import EventsLike
from uqgof.data.sample import Sample
from uqgof.data.spectrum import Spectrum
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError
from uqgof.numerics.blocks import blocks
from uqgof.numerics.score_table import DenseTable, ScoreTable

OVERSAMPLING = 16  # of the sample from which a reference set is thinned


class Reference(NamedTuple):
    """Weighted events on which the model's expectations are taken: E f = Σ wᵢ f(xᵢ)."""

    events: Tensor  # (S, D)
    weights: Tensor  # (S,), summing to 1


class NullModel(ABC):
    """A fitted hypothesis. Of each of the six things, the abstract methods suffice, and the others are shortcuts."""

    converged: bool = True
    default_calibration: str = "bootstrap"

    @property
    @abstractmethod
    def training_sample(self) -> TrainingSample: ...

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @abstractmethod
    def digest(self) -> str:
        """A name for this very fit, which survives saving. It ties a null distribution to its model."""

    def events_to_test(self, data: EventsLike) -> Tensor:
        """The data in the model's columns and on its device, unless they repeat its training events."""
        return self.training_sample.independent(data).to(self.device)

    # A conditional model is a hypothesis about whole events once the values of its given columns are fixed

    given_spectrum: Spectrum | None = None  # those values

    def at_given(self, data: Sample | None) -> Self:
        """A conditional model at the given values of these aligned data, or else at those that it was fitted at."""
        if not self.training_sample.given:
            return self
        moved = copy.copy(self)
        moved.given_spectrum = Spectrum(self.training_sample, data)
        return moved

    # 1. A weighted reference sample

    def reference(self, n: int, seed: int) -> Reference:
        """About n weighted events. Override with anything less noisy."""
        events = self.sample(OVERSAMPLING * n, seed)
        return thinned(events, self.plausibility(events), n)

    def plausibility(self, events: Tensor) -> Tensor:
        """A number per event that is lowest where the model expects events least."""
        return events.new_zeros(len(events))

    # 2. Scores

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

    # 3. The covariance of the parameters

    def own_covariance(self) -> Tensor | None:
        """Cov(θ̂), if the model knows better than the inverse Fisher matrix."""
        return None

    def parameter_units(self) -> Tensor | None:
        """The step in each parameter that changes the density by order one. None: 1 / √Fᵢᵢ."""
        return None

    # 4. Kernel means

    mean_sample_size: float = math.inf  # `kernel_means` are as uncertain as means over this many events

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor | None:
        """E exp(−½ |(x − c) / widths|²) for each centre c, in `kernel_coordinates`. None: the engine samples it."""
        return None

    def kernel_coordinates(self, events: Tensor) -> Tensor:
        """Where the kernels see the events: a one-to-one map that keeps the scale of each column."""
        return events

    # 5. A draw

    @abstractmethod
    def sample(self, n: int, seed: int | None = None) -> Tensor:
        """n independent events, shape (n, D). Without a seed, each call gives new ones."""

    def pseudo_data(self, n: int, seed: int) -> Tensor:
        """n test events for a toy. For the bootstrap they come from the truth that `cold_refit` trains on."""
        return self.sample(n, seed)

    @abstractmethod
    def shifted(self, step: Tensor) -> Self:
        """A copy whose P uncertain parameters have moved by `step`."""

    # 6. A refit

    @abstractmethod
    def cold_refit(self, seed: int) -> Self:
        """A new model: the very same estimator, fitted from a cold start to training data drawn from this one."""

    def cold_refits(self, seeds: Sequence[int]) -> list[Self]:
        """A `cold_refit` for each seed. Override it if they can be fitted as one batch, as suits a GPU."""
        return [*map(self.cold_refit, seeds)]

    @property
    def refits_at_once(self) -> int:
        """How many seeds to give to `cold_refits`."""
        return 1

    assumed_excess: float = 1.0  # the fit's error beyond first order, where no refits measure it. 1 is the ceiling.

    follows_its_sample: bool = False  # so closely that a bias can hide in its training sample

    def check_calibration(self, calibration: str) -> None:  # noqa: B027
        """Raise `InputError` for one that the model cannot serve."""

    # Not for the engine: what a report says and saves

    @property
    def label(self) -> str:
        return type(self).__name__

    def describe(self) -> dict[str, Any]:
        """The facts of the fit, for a result file."""
        return {"class": type(self).__name__}

    def save(self, path: str | PathLike[str]) -> None:
        raise InputError(f"a {type(self).__name__} cannot be saved")


def thinned(events: Tensor, plausibility: Tensor, n: int) -> Reference:
    """n events of a larger sample, thinned least where they are least plausible: the features are largest there."""
    steps = torch.arange(n + 1, device=events.device)
    edges = steps + ((len(events) - n) * (steps.double() / n) ** 3).long()
    kept = plausibility.argsort()[(edges[:-1] + edges[1:]) // 2]
    return Reference(events[kept], edges.diff().double() / len(events))


def host_sample(model: NullModel, n: int, seed: int) -> Tensor:
    """The events that the model gives on the CPU, wherever it lives: for what must not depend on the device."""
    if isinstance(model, nn.Module) and model.device.type != "cpu":
        model = copy.deepcopy(model).cpu()
    return model.sample(n, seed).cpu()
