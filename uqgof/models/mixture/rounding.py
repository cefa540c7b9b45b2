"""Rounded columns, and counts with many values: a smooth density lies behind them, and each value stands for a cell."""

from collections.abc import Callable

import torch
from torch import Tensor

from uqgof.data.training import TrainingSample

N_NODES = 8
FINE = 0.01  # a step, in spreads, over which a density hardly changes


class Rounding:
    def __init__(self, training: TrainingSample) -> None:
        self.kinds = {index: kind for index, kind in training.special.items() if kind.step and not kind.levels}
        self._spread = training.spread

    def __bool__(self) -> bool:
        return bool(self.kinds)

    @property
    def is_fine(self) -> bool:
        return all(kind.step < FINE * self._spread[index] for index, kind in self.kinds.items())

    def applied(self, events: Tensor) -> Tensor:
        """In place."""
        for index, kind in self.kinds.items():
            events[:, index] = kind.rounded(events[:, index])
        return events

    def nodes(self, events: Tensor) -> list[Tensor]:
        """Places spread over each event's cell, on which a density is averaged."""
        return [events] if self.is_fine else [self._moved(events, each[None]) for each in self._fractions(events)]

    def smeared(self, events: Tensor) -> Tensor:
        """Each event at a random place in its cell."""
        return self._moved(events, torch.rand_like(events[:, [*self.kinds]])) if self else events

    def placed(self, events: Tensor, log_density: Callable[[Tensor], Tensor]) -> Tensor:
        """The same, in proportion to a density. An even smear would add step² / 6 to the variance."""
        shifts = torch.rand_like(events[:, [*self.kinds]])
        best, placed = torch.full_like(shifts[:, 0], -torch.inf), events
        for fraction in self._fractions(events):
            node = self._moved(events, (fraction + shifts) % 1)
            merit = log_density(node) - torch.empty_like(best).exponential_().log()
            placed, best = node.where((merit > best)[:, None], placed), best.maximum(merit)
        return placed

    def _fractions(self, events: Tensor) -> Tensor:
        sobol = torch.quasirandom.SobolEngine(len(self.kinds))
        return sobol.draw(N_NODES, dtype=torch.float64).to(events.device) + 0.5 / N_NODES

    def _moved(self, events: Tensor, fractions: Tensor) -> Tensor:
        moved = events.clone()
        for (index, kind), fraction in zip(self.kinds.items(), fractions.T, strict=True):
            moved[:, index] += kind.step * (fraction - 0.5) * kind.beside_spikes(events[:, index])
        return moved
