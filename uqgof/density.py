"""`DensityModel`: write a fit, a log-density and a sampler, and get the whole test."""

import copy
import inspect
import json
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from uqgof import fisher
from uqgof.data.events import Columns, Events, EventsLike, as_events, by_row
from uqgof.data.training import TrainingSample
from uqgof.data.weights import Sample
from uqgof.errors import InputError, sample_size, whole_number
from uqgof.null_model import NullModel, draw_like
from uqgof.numerics import autograd
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import choose_device, double_by_default, full_precision
from uqgof.numerics.seeds import derive_seed, seeded
from uqgof.storage.digests import digest
from uqgof.storage.model_file import ModelFile


class DensityModel(nn.Module, NullModel):
    """A density fitted to events, whose `nn.Parameter`s are uncertain.

    A subclass writes `_fit`, `_log_prob` and `_sample`. They get and give float64 tensors in the user's units,
    and draw from the global generators, which this class seeds and restores. Any real value of a parameter must
    be valid: store the logarithm of a scale.
    """

    largest_draw: float = 2**20

    _anchor: Tensor
    _given: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        model.__dict__["_given"] = (args, kwargs)
        return model

    def __init__(self, *, seed: int = 0, device: str | torch.device = "cpu") -> None:
        super().__init__()
        self.seed = whole_number("seed", seed, least=0)
        self.register_buffer("_anchor", torch.empty(0, device=choose_device(device)), persistent=False)
        self._training_sample: TrainingSample | None = None
        self._unfitted: list[Any] = []  # in a list, or its parameters would count as ours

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

    def _create_layers(self, dimension: int) -> None:
        """Make the submodules whose shapes depend on the number of columns. It runs before each fit, and on loading."""

    def _fit_weighted(self, events: Tensor, weights: Tensor) -> None:
        """As `_fit`, with positive weights that sum to 1."""
        raise InputError(f"{type(self).__name__} cannot be fitted to weighted events")

    def _scores(self, events: Tensor) -> Tensor:
        return autograd.scores(self._log_prob, events, self.uncertain_parameters())

    def _summed_scores(self, events: Tensor) -> Tensor:
        return autograd.summed_scores(self._log_prob, events, self.uncertain_parameters())

    def _freeze_choices(self, clone: Self) -> None:
        """Fix in an unfitted clone what this fit chose from its data, such as a number of components."""

    def tuned_for(self, train: EventsLike, n_test: float, sample_weight: EventsLike | None = None) -> Self:
        """An unfitted copy, with what it chooses by itself fixed for a test on `n_test` events."""
        return copy.deepcopy(self)

    def uncertain_parameters(self) -> list[nn.Parameter]:
        """θ, in the order of the scores. A large model overrides this to name a subset."""
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    # What it gets

    @property
    def training_sample(self) -> TrainingSample:
        if self._training_sample is None:
            raise InputError(f"this {type(self).__name__} is not fitted; call fit first")
        return self._training_sample

    @property
    def is_fitted(self) -> bool:
        """Whether `fit` has run, or the model was loaded."""
        return self._training_sample is not None

    @property
    def n_train(self) -> int:
        """The number of training events."""
        return self.training_sample.size

    @property
    def columns(self) -> Columns:
        """Their column names, if they had any."""
        return self.training_sample.columns

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @property
    def n_parameters(self) -> int:
        """P, the number of uncertain parameters."""
        return sum(parameter.numel() for parameter in self.uncertain_parameters())

    @property
    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments by name, less the device: what a model file needs to rebuild the object."""
        args, kwargs = self._given
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        return {name: value for name, value in (*zip(names, args, strict=False), *kwargs.items()) if name != "device"}

    @property
    def label(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"

    def describe(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("arguments", "columns", "n_train", "n_parameters", "converged")}
        return {"class": type(self).__name__, **facts}

    def digest(self) -> str:
        # Arguments at their defaults are left out, so that a class can gain one without disowning saved nulls.
        defaults = {name: each.default for name, each in inspect.signature(type(self).__init__).parameters.items()}
        chosen = {name: digest(value) for name, value in self.arguments.items() if name != "seed"}
        chosen = {name: value for name, value in chosen.items() if value != digest(defaults.get(name))}
        fitted = (self._training_sample.fingerprint, self.state_dict()) if self._training_sample else ()
        return digest(type(self).__name__, chosen, *fitted)

    def fit(self, train: EventsLike, sample_weight: EventsLike | None = None) -> Self:
        """Fit to the training events and return the model."""
        with self._fitting(train, sample_weight) as (events, weights):
            self._fit(events) if weights is None else self._fit_weighted(events, weights)
        return self

    @contextmanager
    def _fitting(self, train: EventsLike, sample_weight: EventsLike | None) -> Iterator[tuple[Tensor, Tensor | None]]:
        """All that surrounds a fit. It yields the checked events and their weights."""
        events, sample_weight = as_events(train, "the training sample"), by_row(sample_weight, train, "sample_weight")
        values, weights, law, _ = Sample.of(events.values.to(self.device, copy=True), sample_weight)
        training = TrainingSample.of(replace(events, values=values), law, weights)
        self._begin_fit(training)
        seed = derive_seed(self.seed, "fit")
        try:
            with seeded(seed, self.device), double_by_default(), full_precision(), torch.enable_grad():
                self._create_layers(training.dimension)
                self.to(self.device)
                yield values, weights
            self._detach_leftovers()
        except BaseException:
            self._training_sample = None
            raise
        self.to(self.device, torch.float64).eval()

    def _begin_fit(self, training: TrainingSample) -> None:
        if self._unfitted:  # a second fit starts as cold as the first, and as the bootstrap's
            cold = copy.deepcopy(self._unfitted[0]).to(self.device)
            self._parameters, self._buffers, self._modules = cold._parameters, cold._buffers, cold._modules
        else:
            self._unfitted = [copy.deepcopy(self)]
        self._training_sample, self.converged = training, True
        self.to(self.device, torch.float64).train()

    def _detach_leftovers(self) -> None:
        """A tensor that is still part of the fit's graph, such as its loss, could not be copied."""
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                vars(self)[name] = value.detach()
            elif isinstance(value, torch.distributions.Distribution):
                raise InputError(
                    f"self.{name} would not follow the parameters; build the distribution where it is used"
                )

    def cold_refit(self, seed: int) -> Self:
        clone, events, weights = self._before_refit(seed)
        return clone.fit(events, weights)

    def refit(self, events: EventsLike, seed: int, sample_weight: EventsLike | None = None) -> Self:
        """A new model: the very same estimator, fitted to `events` from a cold start."""
        training, weights = self.training_sample, by_row(sample_weight, events, "sample_weight")
        return self._cold_clone(seed).fit(training.labelled(training.align(events)), weights)

    def _before_refit(self, seed: int) -> tuple[Self, Events, Tensor | None]:
        events, weights = draw_like(self.sample, self.n_train, self.training_sample.law, derive_seed(seed, "train"))
        return self._cold_clone(derive_seed(seed, "refit")), self.training_sample.labelled(events), weights

    def _cold_clone(self, seed: int) -> Self:
        clone = copy.deepcopy(self._unfitted[0]).to(self.device)  # a warm start would narrow the null
        clone.seed = seed
        self._freeze_choices(clone)
        return clone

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
    def plausibility(self, events: Tensor) -> Tensor:
        return self.log_prob(events)

    @torch.no_grad()
    def sample(self, n: int, seed: int | None = None) -> Tensor:
        """n independent events, shape (n, D). Without a seed, each call gives new ones."""
        shape = (sample_size(n, self.training_sample.dimension), self.training_sample.dimension)
        if shape[0] == 0:
            return self._anchor.new_empty(shape)
        with seeded(derive_seed(seed, "sample"), self.device):
            events = torch.as_tensor(self._sample(shape[0]), dtype=torch.float64, device=self.device)
        if events.shape != shape and (*events.shape, 1) != shape:
            raise InputError(f"{type(self).__name__}._sample gave shape {tuple(events.shape)} instead of {shape}")
        return as_events(events, f"a sample of {type(self).__name__}").values

    def host_sample(self, n: int, seed: int) -> Tensor:
        return (self if self.device.type == "cpu" else copy.deepcopy(self).cpu()).sample(n, seed)

    def scores(self, events: EventsLike) -> Tensor:
        return self._scores(self._checked(events))

    def summed_scores(self, events: EventsLike) -> Tensor:
        values = self._checked(events)
        parts = (self._summed_scores(values[rows]) for rows in blocks(values, self.n_parameters, least=8192))
        return sum(parts, values.new_zeros(self.n_parameters))

    def parameter_covariance(self, seed: int = 0) -> Tensor:
        """Cov(θ̂) = F⁺ / N_train, shape (P, P), with the Fisher matrix F taken on a reference set."""
        if (own := self.own_covariance()) is not None:
            return own
        return fisher.covariance(self, seed)

    @torch.no_grad()
    def shifted(self, step: Tensor) -> Self:
        moved = copy.deepcopy(self)
        parameters = moved.uncertain_parameters()
        for parameter, part in zip(parameters, step.split([each.numel() for each in parameters]), strict=True):
            parameter.add_(part.view_as(parameter))
        return moved

    def _checked(self, events: EventsLike) -> Tensor:
        return self.training_sample.align(events).to(self.device)

    def check_savable(self) -> None:
        pass  # a model that knows why no file could hold it says so here

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to a safetensors file that `uqgof.load` opens."""
        self.check_savable()
        name, probe = type(self).__name__, self.sample(16, seed=0)
        try:
            file = self._as_file()
            if not self.from_file(file, self.device).log_prob(probe).allclose(self.log_prob(probe), 1e-7, 1e-7):
                raise ValueError("the density has changed")
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"{name} would not load as it is: its constructor must take plain values, "
                "all that it fits must be a parameter or a buffer, and no layer may be made in _fit"
            ) from error
        file.write(Path(path).expanduser())

    def _as_file(self) -> ModelFile:
        parameters, kind = dict(self.named_parameters()), type(self)
        buffers = {key: value for key, value in self.state_dict().items() if key not in parameters}
        arguments = json.loads(json.dumps(self.arguments, default=lambda value: value.item()))
        return ModelFile(
            kind.__name__,
            arguments,
            bool(self.converged),
            self.training_sample.stored(),
            {**parameters},
            buffers,
            kind.__module__,
        )

    @classmethod
    def from_file(cls, file: ModelFile, device: str | torch.device) -> Self:
        device = choose_device(device)
        with seeded(0, device):  # a constructor may draw initial values
            model = cls(**file.arguments).to(device)
            model._begin_fit(TrainingSample.restored(file.training))
            with double_by_default():
                model._create_layers(model.training_sample.dimension)
        model.to(device)
        model.converged = file.converged
        for path, value in (file.parameters | file.buffers).items():
            owner_path, _, name = path.rpartition(".")
            owner, value = model.get_submodule(owner_path), value.to(device, copy=True)
            if path in file.buffers:
                owner.register_buffer(name, value)
            else:
                trainable = getattr(getattr(owner, name, None), "requires_grad", True)
                setattr(owner, name, nn.Parameter(value, trainable))
        return model.eval()
