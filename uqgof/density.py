"""`DensityModel`: write a fit, a log-density and a sampler, and get the whole test."""

import copy
from abc import abstractmethod
from typing import Any, Self

import pandas as pd
import torch
from torch import Tensor, nn

from uqgof import fisher
from uqgof.data.events import EventsLike
from uqgof.data.given import aligned_given
from uqgof.data.kinds import Kinds
from uqgof.data.sample import Given, as_sample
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

    A conditional model writes `_sample_given` beside `_sample`, or in its place. Its `_fit` and `_log_prob` get whole
    events, in which `given_columns` and `modelled_columns` are the places of the two parts.
    """

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if "_sample_given" in vars(cls) and cls._sample is DensityModel._sample:
            cls._sample = _needs_given  # type: ignore[method-assign, assignment]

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

    def _sample_given(self, given: Tensor) -> Tensor:
        """For each row of the given columns (N, G), one draw of the others, shape (N, D − G)."""
        raise NotImplementedError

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

    @property
    def given_columns(self) -> list[int]:
        """The places of the given columns, in the order in which `given` names them."""
        return [*self.training_sample.given]

    @property
    def modelled_columns(self) -> list[int]:
        """The places of all others."""
        return self.training_sample.modelled

    def fit(
        self,
        train: EventsLike,
        sample_weight: EventsLike | None = None,
        *,
        kinds: Kinds | None = None,
        given: Given | None = None,
    ) -> Self:
        """Fit to the training events and return the model. `kinds` and `given` are as in `validate`."""
        sample = as_sample(train, "the training sample", sample_weight).with_kinds(kinds).with_given(given)
        if sample.given and type(self)._sample_given is DensityModel._sample_given:
            raise InputError(
                f"{type(self).__name__} cannot be conditional, as it has no _sample_given; "
                "leave given out, or use GaussianMixture or FlowEnsemble"
            )
        if not sample.given and type(self)._sample is _needs_given:
            _needs_given(self, len(sample))
        with self._fitting(sample) as (events, weights):
            self._fit(events) if weights is None else self._fit_weighted(events, weights)
        return self

    def log_prob(self, events: EventsLike) -> Tensor:
        """The log-density of each event, shape (N,). It carries gradients only in training mode, as within `_fit`."""
        values, name = self._checked(events), type(self).__name__
        result = values.new_empty(len(values))
        for rows in blocks(values, self.n_parameters // 8, least=8192):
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
    def sample(self, n: int | None = None, seed: int | None = None, *, given: EventsLike | None = None) -> Tensor:
        """n independent events, shape (n, D). Without a seed, each call gives new ones.

        A conditional model draws one event for each row of `given`, or n for a single row. Without `given`, it
        spreads them over the training sample's values.
        """
        training = self.training_sample
        if given is not None and not self.given_spectrum:
            raise InputError("this model is not conditional; to draw at given values, fit it with given=[...]")
        values = None if given is None else aligned_given(given, training)
        n = sample_size(len(values) if n is None and values is not None else n, training.dimension)
        if values is not None and len(values) not in (1, n):
            raise InputError(f"{n:,} events need as many rows of given values, or one row, not {len(values):,}")
        if n == 0:
            return self._anchor.new_empty(0, training.dimension)
        with seeded(derive_seed(seed, "sample"), self.device):
            if not self.given_spectrum:
                return self._drawn(self._sample(n), (n, training.dimension), "_sample")
            values = (self.given_spectrum.draw(n) if values is None else values.expand(n, -1)).to(self.device)
            others = self._drawn(self._sample_given(values.clone()), (n, len(training.modelled)), "_sample_given")
        return training.joined(values, others)

    def _drawn(self, output: Tensor, shape: tuple[int, int], method: str) -> Tensor:
        events = torch.as_tensor(output, dtype=torch.float64, device=self.device)
        if events.shape != shape and (*events.shape, 1) != shape:
            raise InputError(f"{type(self).__name__}.{method} gave shape {tuple(events.shape)} instead of {shape}")
        return as_sample(events, f"a sample of {type(self).__name__}").values

    def sample_frame(
        self, n: int | None = None, seed: int | None = None, *, given: EventsLike | None = None
    ) -> pd.DataFrame:
        """As `sample`, with the columns' names, and with a category's text in place of its codes."""
        return self.training_sample.as_frame(self.sample(n, seed, given=given))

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


def _needs_given(model: DensityModel, n: int) -> Tensor:
    raise InputError(f"{type(model).__name__} is a conditional model; name its given columns, as in given=['mass']")
