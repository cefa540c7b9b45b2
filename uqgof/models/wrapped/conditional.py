"""Trained densities with a context: zuko's and nflows' flows, and any function from a context to a distribution."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from uqgof.data.events import as_numbers
from uqgof.data.spectrum import Spectrum
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError
from uqgof.models.wrapped.adapter import Adapter, has_methods
from uqgof.models.wrapped.from_torch import TorchDensity, in_either_precision
from uqgof.numerics.seeds import derive_seed, seeded


def adapter_for(trained: Any, training: TrainingSample) -> Adapter:
    if isinstance(trained, type | Distribution) or not (callable(trained) or _takes_context(trained)):
        raise InputError(
            f"cannot wrap a {type(trained).__name__} with given=: it must be a zuko or nflows flow with a context, or "
            "a module or function that takes the given values and returns a torch distribution"
        )
    return in_either_precision(partial(ConditionalDensity, training=training), trained)


class ConditionalDensity(TorchDensity):
    """Its events are whole ones. The density sees the given columns as its context, and the others as its features."""

    def __init__(self, trained: Any, dtype: torch.dtype | None, training: TrainingSample) -> None:
        self._training, self._spectrum = training, Spectrum(training)
        super().__init__(trained, dtype)
        self.can_be_sent = isinstance(trained, torch.nn.Module)

    def sample_given(self, given: Tensor, seed: int) -> Tensor:
        parts = enumerate(given.split(self._at_once))
        return torch.cat([self._draw_given(each, derive_seed(seed, "batch", number)) for number, each in parts])

    def _draw(self, n: int, seed: int) -> Tensor:
        with seeded(derive_seed(seed, "given"), self._device):
            given = self._spectrum.draw(n)
        return self._training.joined(given, self._draw_given(given, seed))

    def _draw_given(self, given: Tensor, seed: int) -> Tensor:
        with seeded(seed, self._device), torch.no_grad(), self._calling() as density:
            context = given.to(self._device, self._dtype)
            drawn = density.sample(1, context) if _takes_context(density) else density(context).sample()
        if drawn.numel() != len(given) * len(self._training.modelled):
            raise InputError(
                f"{self.name} gave shape {tuple(drawn.shape)} for {len(given):,} rows of given values, "
                f"but train has {len(self._training.modelled)} other column(s)"
            )
        self._event_shape = drawn.shape[2:] if _takes_context(density) else drawn.shape[1:]
        return as_numbers(drawn, f"a sample of {self.name}").reshape(len(given), -1).to(given)

    def _log_prob(self, events: Tensor) -> Tensor:
        own, training = events.to(self._device, self._dtype), self._training
        context, features = own[:, training.given], own[:, training.modelled].reshape(-1, *self._event_shape)
        with self._calling() as density:
            if _takes_context(density):
                return density.log_prob(features, context).to(events)
            return self._within_support(density(context), features).to(events)

    def _bound(self) -> Any:
        return self._density


def _takes_context(density: Any) -> bool:
    """As nflows' do, in `log_prob(events, context)` and `sample(n, context)`."""
    return has_methods(density, "log_prob", "sample")
