"""Members that the user trained: nflows flows, torch distributions, or anything with `log_prob` and `sample`."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn

from uqgof.data.events import as_numbers
from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.density import DensityModel
from uqgof.errors import InputError, first_line
from uqgof.models.flows.members import Members
from uqgof.models.wrapped.adapter import descends_from, has_methods
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import full_precision
from uqgof.numerics.seeds import seeded

PROBE_EVENTS = 4


class ExternalDensity:
    """A frozen copy of one density. It is given events of the type, precision, device and shape that it samples.

    The adapters of `wrap` would change its precision and its draws, by which saved null distributions know it.
    """

    def __init__(self, density: Any, name: str) -> None:
        if not has_methods(density, "log_prob", "sample"):
            raise InputError(f"{name} must have the methods log_prob and sample, but is a {type(density).__name__}")
        if getattr(density, "given_spectrum", None):
            raise InputError(f"{name} is a conditional model, which your own members cannot be")
        self.name, self._default_dtype = name, torch.get_default_dtype()
        self._is_nflows = descends_from(density, "nflows", "Flow")
        with self._calling("could not be copied"):
            self._density = copy.deepcopy(density)
        if isinstance(self._density, nn.Module):
            self._density.eval()  # dropout would make it random
        if self._is_nflows:
            self._density.double()  # in single precision, nflows' inverse can fail next to a knot
        self._device = _device_of(self._density)
        self._like = self._draw(PROBE_EVENTS, seed=0)
        self.columns = density.columns if isinstance(density, DensityModel) else None
        self.probe = self.sample(PROBE_EVENTS, seed=0)

    def log_prob(self, events: Tensor) -> Tensor:
        shaped: Any = events.reshape(len(events), *self._like.shape[1:])
        shaped = shaped.to(self._like) if torch.is_tensor(self._like) else shaped.cpu().numpy()
        with self._calling("failed in log_prob"):
            logs = self._density.log_prob(shaped)
        logs = as_numbers(logs, f"the log_prob of {self.name}")
        if logs.numel() != len(events):
            raise InputError(f"the log_prob of {self.name} gave shape {tuple(logs.shape)} for {len(events)} events")
        if not (logs < torch.inf).all():
            raise InputError(f"the log_prob of {self.name} is NaN or +inf for some events")
        return logs.flatten().to(events)

    def sample(self, n: int, seed: int) -> Tensor:
        events = as_sample(self._draw(n, seed), f"a sample of {self.name}").values
        if len(events) != n:
            raise InputError(f"{self.name} gave {len(events):,} events when asked for {n:,}")
        return events

    def _draw(self, n: int, seed: int) -> Any:
        density = self._density
        with self._calling("failed in sample"), seeded(seed, self._device):
            if self._is_nflows:  # its own sampler fails in double precision
                return density._transform.inverse(density._distribution.sample(n).double())[0]
            if isinstance(density, DensityModel):
                return density.sample(n, seed)
            return density.sample(torch.Size([n]) if isinstance(density, torch.distributions.Distribution) else n)

    @contextmanager
    def _calling(self, failure: str) -> Iterator[None]:
        """The user's code runs under the default precision that it was made with, and not under the fit's."""
        before = torch.get_default_dtype()
        torch.set_default_dtype(self._default_dtype)
        try:
            with torch.no_grad(), full_precision():
                yield
        except Exception as error:  # it can fail in any way
            raise InputError(f"{self.name} {failure}: {first_line(error)}") from error
        finally:
            torch.set_default_dtype(before)


def _device_of(density: Any) -> torch.device:
    """The GPU that it may draw on, whose generator must then be seeded, or else the CPU."""
    held = density.state_dict() if isinstance(density, nn.Module) else getattr(density, "__dict__", {})
    devices = [
        _device_of(each) if isinstance(each, torch.distributions.Distribution) else each.device
        for each in held.values()
        if isinstance(each, Tensor | torch.distributions.Distribution)
    ]
    return next((each for each in devices if each.type == "cuda"), torch.device("cpu"))


class ExternalMembers(Members):
    def __init__(self, external: Sequence[ExternalDensity]) -> None:
        super().__init__()
        self.external = tuple(external)

    def __len__(self) -> int:
        return len(self.external)

    def select(self, chosen: Tensor) -> Self:
        return type(self)([self.external[number] for number in chosen.tolist()])

    def require_columns(self, training: TrainingSample) -> None:
        dimension = training.dimension
        if training.given:
            raise InputError("your own members cannot be conditional; test each with uqgof.wrap(..., given=...)")
        for each in self.external:
            if each.columns and training.columns not in (None, each.columns):
                raise InputError(f"{each.name} was fitted to the columns {list(each.columns)}, in that order")
            if each.probe.shape[1] != dimension:
                raise InputError(f"{each.name} has {each.probe.shape[1]} column(s), but the events have {dimension}")

    def log_prob(self, events: Tensor) -> Tensor:
        logs = events.new_empty(len(events), len(self))
        for rows in blocks(events, 64, least=8192):
            logs[rows] = torch.stack([each.log_prob(events[rows]) for each in self.external], 1)
        return logs

    def _sample_each(self, counts: Tensor, given: Tensor | None) -> Tensor:
        seeds = torch.randint(2**32, (len(self),), device="cpu").tolist()
        orders = zip(self.external, counts.tolist(), seeds, strict=True)
        return torch.cat([each.sample(count, seed).to(counts.device) for each, count, seed in orders if count])
