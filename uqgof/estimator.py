"""The life cycle of a `DensityModel`, which its author need not know: around a fit, cold refits and the model file."""

import copy
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from uqgof.data.events import Columns, EventsLike
from uqgof.data.sample import Sample, as_sample
from uqgof.data.spectrum import Spectrum
from uqgof.data.training import TrainingSample
from uqgof.data.weights import draw_like
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel
from uqgof.numerics.devices import choose_device, double_by_default, full_precision
from uqgof.numerics.seeds import derive_seed, seeded
from uqgof.storage.digests import digest
from uqgof.storage.model_file import ModelFile


class Estimator(nn.Module, NullModel):
    """A module that remembers how it was built and fitted, so that it can be fitted again, or restored from a file."""

    # `DensityModel` defines these
    fit: Callable[..., Self]
    log_prob: Callable[..., Tensor]
    uncertain_parameters: Callable[..., list[nn.Parameter]]
    check_savable: Callable[..., None]
    _create_layers: Callable[..., None]
    _freeze_choices: Callable[..., None]

    _anchor: Tensor  # empty; it follows the module from device to device
    _passed: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        model.__dict__["_passed"] = (args, kwargs)
        return model

    def __init__(self, *, seed: int = 0, device: str | torch.device = "cpu") -> None:
        super().__init__()
        self.seed = whole_number("seed", seed, least=0)
        self.register_buffer("_anchor", torch.empty(0, device=choose_device(device)), persistent=False)
        self._training_sample: TrainingSample | None = None
        self._unfitted: list[Any] = []  # in a list, or its parameters would count as the model's

    # The facts of the fit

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
    def given(self) -> tuple[str, ...]:
        """The names of the columns on which the others are conditioned."""
        return tuple(self.training_sample.names[index] for index in self.training_sample.given)

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.uncertain_parameters())

    @property
    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments by name, less the device: what a model file needs to rebuild the object."""
        args, kwargs = self._passed
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        return {name: value for name, value in (*zip(names, args, strict=False), *kwargs.items()) if name != "device"}

    @property
    def label(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"

    def describe(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("arguments", "columns", "n_train", "n_parameters", "converged")}
        return {"class": type(self).__name__, **facts, **({"given": self.given} if self.given_spectrum else {})}

    def digest(self) -> str:
        # Arguments at their defaults are left out, so that a class can gain one without disowning saved nulls.
        defaults = {name: each.default for name, each in inspect.signature(type(self).__init__).parameters.items()}
        chosen = {name: digest(value) for name, value in self.arguments.items() if name != "seed"}
        chosen = {name: value for name, value in chosen.items() if value != digest(defaults.get(name))}
        fitted = (self._training_sample.fingerprint, self.state_dict()) if self._training_sample else ()
        conditions = (self.given, self.given_spectrum.values) if self.given_spectrum else ()
        return digest(type(self).__name__, chosen, *fitted, *conditions)

    @torch.no_grad()
    def plausibility(self, events: Tensor) -> Tensor:
        return self.log_prob(events)

    def _checked(self, events: EventsLike) -> Tensor:
        return self.training_sample.align(events).to(self.device)

    # Fits and refits

    @contextmanager
    def _fitting(self, train: Sample) -> Iterator[tuple[Tensor, Tensor | None]]:
        """All that surrounds a fit. It yields the events and their shares of the weight."""
        train, seed = train.counted().to(self.device, copy=True), derive_seed(self.seed, "fit")
        self._begin_fit(TrainingSample.of(train))
        try:
            with seeded(seed, self.device), double_by_default(), full_precision(), torch.enable_grad():
                self._create_layers(train.values.shape[1])
                self.to(self.device)
                yield train.values, train.shares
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
        self.given_spectrum = Spectrum(training) if training.given else None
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

    def refit(self, events: EventsLike, seed: int, sample_weight: EventsLike | None = None) -> Self:
        """A new model: the very same estimator, fitted to `events` from a cold start."""
        train = self.training_sample.aligned(as_sample(events, "the training sample", sample_weight))
        return self._cold_clone(seed).fit(train, train.weights)

    def cold_refit(self, seed: int) -> Self:
        clone, train = self._before_refit(seed)
        return self._at_own_spectrum(clone.fit(train, train.weights))

    def _before_refit(self, seed: int) -> tuple[Self, Sample]:
        training, source = self.training_sample, self.at_given(None)
        drawn = draw_like(source.sample, training.size, training.weight_variance, derive_seed(seed, "train"))
        return self._cold_clone(derive_seed(seed, "refit")), training.labelled(*drawn)

    def _at_own_spectrum(self, refit: Self) -> Self:
        refit.given_spectrum = self.given_spectrum
        return refit

    def _cold_clone(self, seed: int) -> Self:
        clone = copy.deepcopy(self._unfitted[0]).to(self.device)  # a warm start would narrow the null
        clone.seed = seed
        self._freeze_choices(clone)
        return clone

    @torch.no_grad()
    def shifted(self, step: Tensor) -> Self:
        moved = copy.deepcopy(self)
        parameters = moved.uncertain_parameters()
        for parameter, part in zip(parameters, step.split([each.numel() for each in parameters]), strict=True):
            parameter.add_(part.view_as(parameter))
        return moved

    # The model file

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to a safetensors file that `uqgof.load` opens."""
        self.check_savable()
        probe = self.sample(16, seed=0)
        try:
            file = self._as_file()
            if not self.from_file(file, self.device).log_prob(probe).allclose(self.log_prob(probe), 1e-7, 1e-7):
                raise ValueError("the density has changed")
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"{type(self).__name__} would not load as it is: its constructor must take plain values, "
                "all that it fits must be a parameter or a buffer, and no layer may be made in _fit"
            ) from error
        file.write(Path(path).expanduser())

    def _as_file(self) -> ModelFile:
        parameters: dict[str, Tensor] = dict(self.named_parameters())
        buffers = {key: value for key, value in self.state_dict().items() if key not in parameters}
        arguments = json.loads(json.dumps(self.arguments, default=lambda value: value.item()))
        kind, training = type(self), self.training_sample.stored()
        return ModelFile(kind.__name__, arguments, bool(self.converged), training, parameters, buffers, kind.__module__)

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
