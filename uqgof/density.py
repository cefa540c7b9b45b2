"""`DensityModel`: write a fit, a log-density and a sampler, and get the whole test."""

import copy
from abc import abstractmethod
from typing import Self

import pandas as pd
import torch
from torch import Tensor, nn

from uqgof import fisher
from uqgof.data.events import EventsLike
from uqgof.data.kinds import Kinds
from uqgof.data.sample import as_sample
from uqgof.errors import InputError, sample_size
from uqgof.estimator import Estimator
from uqgof.numerics import autograd
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed, seeded


class DensityModel(Estimator):
    """A density fitted to events, whose `nn.Parameter`s are uncertain.

    A subclass writes `_fit`, `_log_prob` and `_sample`. They get and give float64 tensors in the user's units,
    and draw from the global generators, which this class seeds and restores. Any real value of a parameter must
    be valid: store the logarithm of a scale. It may also override the shortcuts of `NullModel`.
    """

    # What a subclass writes

    @abstractmethod
    def _fit(self, events: Tensor) -> None:
        """Fit the parameters to events (N, D). Set `self.converged = False` if that fails."""

    @abstractmethod
    def _log_prob(self, events: Tensor) -> Tensor:
        """The log-density of events (N, D), shape (N,), differentiable in the parameters."""

    @abstractmethod
    def _sample(self, n: int) -> Tensor:
        """n independent events in random order, shape (n, D)."""

    # What it may write

    def _fit_weighted(self, events: Tensor, weights: Tensor) -> None:
        """As `_fit`, with positive weights that sum to 1."""
        raise InputError(f"{type(self).__name__} cannot be fitted to weighted events")

    def _create_layers(self, dimension: int) -> None:
        """Make the submodules whose shapes depend on the number of columns. It runs before each fit, and on loading."""

    def _freeze_choices(self, clone: Self) -> None:
        """Fix in an unfitted clone what this fit chose from its data, such as a number of components."""

    def _scores(self, events: Tensor) -> Tensor:
        return autograd.scores(self._log_prob, events, self.uncertain_parameters())

    def _summed_scores(self, events: Tensor) -> Tensor:
        return autograd.summed_scores(self._log_prob, events, self.uncertain_parameters())

    def uncertain_parameters(self) -> list[nn.Parameter]:
        """θ, in the order of the scores. A large model overrides this to name a subset."""
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def tuned_for(self, train: EventsLike, n_test: float, sample_weight: EventsLike | None = None) -> Self:
        """An unfitted copy, with what it chooses by itself fixed for a test on `n_test` events."""
        return copy.deepcopy(self)

    @property
    def is_approximation(self) -> bool:
        """Whether it only stands in for an unknown shape, so that bands and tests must allow for what it misses."""
        return False

    @property
    def can_refit(self) -> bool:
        """Whether refits are worth their time."""
        return self.default_calibration == "bootstrap"

    def check_savable(self) -> None:
        """Raise `InputError` if you know why no file could hold the model."""

    # What it gets, beside the refits and the model file of an `Estimator`

    def fit(self, train: EventsLike, sample_weight: EventsLike | None = None, *, kinds: Kinds | None = None) -> Self:
        """Fit to the training events and return the model. `kinds` is as in `validate`."""
        sample = as_sample(train, "the training sample", sample_weight).with_kinds(kinds)
        with self._fitting(sample) as (events, weights):
            self._fit(events) if weights is None else self._fit_weighted(events, weights)
        return self

    def log_prob(self, events: EventsLike) -> Tensor:
        """The log-density of each event, shape (N,). It carries gradients only in training mode, as within `_fit`."""
        values, name = self._checked(events), type(self).__name__
        result = values.new_empty(len(values))
        for rows in blocks(values, self.n_parameters // 8, least=2048):
            try:
                with torch.set_grad_enabled(self.training and torch.is_grad_enabled()):
                    block, n = self._log_prob(values[rows]), len(result[rows])
            except ValueError as error:  # as from torch.distributions, for an event outside the support
                raise InputError(f"{name} refuses the events: {str(error).partition(', but found')[0]}") from error
            if block.shape not in ((n,), (n, 1)):
                raise InputError(f"{name}._log_prob gave shape {tuple(block.shape)} for {n} events")
            result[rows] = block.flatten()
        return result

    @torch.no_grad()
    def sample(self, n: int, seed: int | None = None) -> Tensor:
        shape = (sample_size(n, self.training_sample.dimension), self.training_sample.dimension)
        if shape[0] == 0:
            return self._anchor.new_empty(shape)
        with seeded(derive_seed(seed, "sample"), self.device):
            events = torch.as_tensor(self._sample(shape[0]), dtype=torch.float64, device=self.device)
        if events.shape != shape and (*events.shape, 1) != shape:
            raise InputError(f"{type(self).__name__}._sample gave shape {tuple(events.shape)} instead of {shape}")
        return as_sample(events, f"a sample of {type(self).__name__}").values

    def sample_frame(self, n: int, seed: int | None = None) -> pd.DataFrame:
        """As `sample`, with the columns' names, and with a category's text in place of its codes."""
        return self.training_sample.as_frame(self.sample(n, seed))

    def scores(self, events: EventsLike) -> Tensor:
        return self._scores(self._checked(events))

    def summed_scores(self, events: EventsLike) -> Tensor:
        values = self._checked(events)
        parts = (self._summed_scores(values[rows]) for rows in blocks(values, self.n_parameters, least=8192))
        return sum(parts, values.new_zeros(self.n_parameters))

    def parameter_covariance(self, seed: int = 0) -> Tensor:
        """Cov(θ̂) = F⁺ / N_train, shape (P, P), with the Fisher matrix F taken on a reference set."""
        own = self.own_covariance()
        return fisher.covariance(self, seed) if own is None else own
