"""Where a study gets its events: a function that draws new ones, or a finite pool."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import torch

from uqgof.data.events import EventsLike
from uqgof.data.sample import Sample, as_sample
from uqgof.errors import InputError
from uqgof.numerics.seeds import seeded


@dataclass(frozen=True)
class Sampler:
    function: Callable[[int, int], EventsLike]
    role: str
    size: float = math.inf

    def draw(self, n: int, seed: int) -> Sample:
        with seeded(seed, torch.device("cpu")):  # in case it draws from the global generators
            events = as_sample(self.function(n, seed), self.role)
        if len(events.values) != n:
            raise InputError(f"{self.role} gave {len(events.values):,} events when asked for {n:,}")
        return events

    def split(self, n: int, seed: int) -> tuple[Sample, Self]:
        return self.draw(n, seed), self


@dataclass(frozen=True)
class EventPool:
    events: Sample

    @property
    def size(self) -> int:
        return len(self.events.values)

    def draw(self, n: int, seed: int) -> Sample:
        return self._rows(np.random.default_rng(seed).choice(self.size, n, replace=False))

    def split(self, n: int, seed: int) -> tuple[Sample, Self]:
        """n events, and the pool of the others."""
        order = np.random.default_rng(seed).permutation(self.size)
        return self._rows(order[:n]), type(self)(self._rows(order[n:]))

    def _rows(self, rows: np.ndarray) -> Sample:
        return self.events.rows(torch.from_numpy(rows))


Source: TypeAlias = Sampler | EventPool


def as_source(given: EventsLike, role: str) -> Source:
    if isinstance(given, torch.nn.Module):
        raise InputError(f"{role} must be events or a function of (n, seed), such as a fitted model's `sample`")
    return Sampler(given, role) if callable(given) else EventPool(as_sample(given, role))
