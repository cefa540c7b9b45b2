"""torch's distributions, zuko's and nflows' flows, and anything else with `log_prob` and `sample`."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.overrides import TorchFunctionMode

from uqgof.data.events import as_numbers
from uqgof.errors import InputError
from uqgof.models.wrapped.adapter import Adapter, blamed_on, descends_from, has_methods
from uqgof.numerics import autograd
from uqgof.numerics.devices import full_precision
from uqgof.numerics.seeds import derive_seed, seeded

PROBE_EVENTS = 256
AT_ONCE = 1024  # events, so that a network's activations stay in the cache
RARELY = 0.002  # the share of a sample that may be lost to rounding, and is drawn again
MOST_PROBED = 10_000  # numbers, among which those that the density depends on are looked for


def adapter_for(trained: Any) -> Adapter | None:
    if not (_is_lazy(trained) or has_methods(trained, "log_prob", "sample")):
        return None
    return in_either_precision(TorchDensity, trained)


def in_either_precision(adapt: Callable[[Any, torch.dtype | None], Adapter], trained: Any) -> Adapter:
    """A network first tries its own, for speed; but in single, nflows' inverse can fail next to a knot."""
    is_network = isinstance(trained, nn.Module) and sum(each.numel() for each in trained.parameters()) > MOST_PROBED
    first, second = (None, torch.float64) if is_network and not _is_nflows(trained) else (torch.float64, None)
    with suppress(InputError):
        return adapt(trained, first)
    return adapt(trained, second)


def _is_nflows(trained: Any) -> bool:
    return any(descends_from(each, "nflows", "Distribution") for each in trained.modules())


def _is_lazy(trained: Any) -> bool:
    return descends_from(trained, "zuko", "LazyDistribution")


class TorchDensity(Adapter):
    """Every tensor that it holds counts as fitted, be it a parameter, a buffer or a plain attribute."""

    def __init__(self, trained: Any, dtype: torch.dtype | None) -> None:
        package = type(trained).__module__.split(".")[0]
        self.name = f"{package} " * (package in ("torch", "zuko", "nflows")) + type(trained).__name__
        self._dtype = dtype or torch.get_default_dtype()
        with blamed_on(self.name, "be copied"):
            self._density, parts = _private_copy(trained, dtype)
        self._tensors = [each for each in parts if isinstance(each, Tensor) and each.is_floating_point()]
        self._generators = [each for each in parts if isinstance(each, torch.Generator)]
        self._device = next((each.device for each in self._tensors if each.is_cuda), torch.device("cpu"))
        is_small = sum(each.numel() for each in self._tensors) <= self.most_parameters
        self._at_once = AT_ONCE * (16 if is_small or self._device.type != "cpu" else 1)
        self._takes_shape = _is_lazy(trained) or isinstance(trained, Distribution)
        self._like = self._first_sample()
        probe = as_numbers(self._like, f"a sample of {self.name}").reshape(len(self._like), -1)
        with blamed_on(self.name, "give its log_prob"), torch.no_grad():
            self._log_prob(probe)
        if isinstance(trained, nn.Module | Distribution):
            self._find_parameters(probe)

    def _first_sample(self) -> Any:
        if not self._takes_shape:
            with suppress(Exception):  # it may want a shape, as torch's distributions do
                return self._draw(PROBE_EVENTS, seed=0)
            self._takes_shape = True
        advice = " without a context (if it needs one, add given=, or wrap flow(context))" * _is_lazy(self._density)
        with blamed_on(self.name, f"draw a sample{advice}"):
            return self._draw(PROBE_EVENTS, seed=0)

    def _find_parameters(self, probe: Tensor) -> None:
        """The entries that its density depends on. A network's are too many to look at."""
        if (count := sum(each.numel() for each in self._tensors)) > MOST_PROBED:
            self.n_parameters = sum(each.numel() for each in self._tensors if isinstance(each, nn.Parameter)) or count
            return
        with suppress(Exception), torch.enable_grad():  # then they are out of reach
            total = self._log_prob(probe) @ torch.linspace(1, 2, len(probe)).to(probe)
            slopes = torch.autograd.grad(total, self._tensors, allow_unused=True)
            pairs = [*zip(self._tensors, slopes, strict=True)]
            if not any(slope is None and isinstance(each, nn.Parameter) for each, slope in pairs):
                self._tensors = [each for each, slope in pairs if slope is not None]
                self._entries = torch.cat([slope.flatten() for slope in slopes if slope is not None]).nonzero()[:, 0]
                self.n_parameters = len(self._entries)

    def log_prob(self, events: Tensor) -> Tensor:
        return torch.cat([*map(self._where_accepted, events.split(self._at_once))])

    @torch.no_grad()
    def _where_accepted(self, events: Tensor) -> Tensor:
        """A density that refuses a batch for one event outside its support is asked for each half."""
        try:
            return self._log_prob(events)
        except Exception as error:
            if not (isinstance(error, ValueError) or descends_from(error, "nflows", "InputOutsideDomain")):
                raise
        if len(events) == 1:
            return events.new_full((1,), -math.inf)
        return torch.cat([*map(self._where_accepted, events.chunk(2))])

    def _log_prob(self, events: Tensor) -> Tensor:
        shaped: Any = events.reshape(len(events), *self._like.shape[1:])
        shaped = shaped.to(self._like) if torch.is_tensor(self._like) else shaped.cpu().numpy()
        with self._calling() as density:
            return self._within_support(density, shaped).to(events)

    @staticmethod
    def _within_support(density: Any, events: Any) -> Tensor:
        logs = torch.as_tensor(density.log_prob(events)).reshape(len(events), -1)
        with suppress(AttributeError, NotImplementedError):
            logs = logs.where(density.support.check(events).reshape(logs.shape), -math.inf)
        return logs.sum(1)  # a batch of distributions stands for independent columns

    def scores(self, events: Tensor) -> Tensor:
        return autograd.scores(self._log_prob, events, self._tensors, self._entries.tolist()).nan_to_num(0, 0, 0)

    def sample(self, n: int, seed: int) -> Tensor:
        starts = range(0, n, self._at_once)
        parts = (self._draw(min(self._at_once, n - each), derive_seed(seed, "batch", each)) for each in starts)
        events = torch.cat([as_numbers(each, f"a sample of {self.name}") for each in parts]).reshape(n, -1)
        is_lost = ~events.isfinite().all(1)
        if 0 < (n_lost := int(is_lost.sum())) <= 1 + RARELY * n:
            again = self._draw(n_lost + 1, derive_seed(seed, "again"))[:n_lost]
            events[is_lost] = as_numbers(again, f"a sample of {self.name}").reshape(n_lost, -1)
        return events

    def _draw(self, n: int, seed: int) -> Any:
        with seeded(seed, self._device), torch.no_grad(), self._calling() as density:
            for index, generator in enumerate(self._generators, 1):
                generator.manual_seed(seed ^ (index << 24))
            events = density.sample(torch.Size([n]) if self._takes_shape else n)
        events = events[0] if isinstance(events, tuple) else events  # some add their log-densities or labels
        if len(events) != n:
            raise InputError(f"{self.name} gave {len(events):,} events when asked for {n:,}")
        return events

    @contextmanager
    def _calling(self) -> Iterator[Any]:
        dtype, validates = torch.get_default_dtype(), Distribution._validate_args
        torch.set_default_dtype(self._dtype)
        Distribution.set_default_validate_args(False)
        try:
            with full_precision():
                yield self._bound()
        finally:
            torch.set_default_dtype(dtype)
            Distribution.set_default_validate_args(validates)

    def _bound(self) -> Any:
        return self._density() if _is_lazy(self._density) else self._density


class _DetachedCopies(TorchFunctionMode):
    """`deepcopy` refuses a tensor that is part of a graph, as those of a distribution built in training are."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return args[0].detach().clone() if func is Tensor.__deepcopy__ else func(*args, **kwargs or {})


@torch.inference_mode(False)
def _private_copy(trained: Any, dtype: torch.dtype | None) -> tuple[Any, list[Any]]:
    """The copy, ready for evaluation, and all the objects that it is made of."""
    copies: dict[int, Any] = {}
    with _DetachedCopies():
        density = copy.deepcopy(trained, copies)
    parts = [*{id(each): each for each in copies.values()}.values()]
    for part in parts:
        if isinstance(part, nn.Module):
            part.eval()  # dropout would make it random
        elif isinstance(part, Distribution):
            part._validate_args = False
        elif isinstance(part, Tensor) and part.is_floating_point() and dtype:
            part.data = part.data.to(dtype)
    for part in parts:
        if isinstance(part, Tensor) and part.is_floating_point():
            part.requires_grad_()
    return density, parts
