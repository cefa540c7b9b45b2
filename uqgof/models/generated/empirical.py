"""The empirical distribution of a finite set of events."""

import torch
from torch import Tensor

from uqgof.data.training import TrainingSample
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.null_model import Reference
from uqgof.numerics.kmeans import nearest

MOST_LANDMARKS = 256
EVENTS_PER_LANDMARK = 16


class EmpiricalDistribution:
    """The events `values[rows]`, by default each once. Random choices come from torch's global generator."""

    def __init__(self, values: Tensor, scales: TrainingSample, rows: Tensor | None = None) -> None:
        self.values, self.scales = values, scales
        self._rows = torch.arange(len(values), device=values.device) if rows is None else rows
        self._landmarks = scales.standardize(self.draw(min(MOST_LANDMARKS, 1 + len(self) // EVENTS_PER_LANDMARK)))

    def __len__(self) -> int:
        return len(self._rows)

    def draw(self, n: int) -> Tensor:
        """With replacement, and the same on every device."""
        return self.values[self._rows[torch.randint(len(self), (n,), device="cpu").to(self._rows.device)]]

    def remoteness(self, events: Tensor) -> Tensor:
        """The squared distance, in spreads, to the nearest of a few typical events."""
        points = self.scales.standardize(events)
        return (points - self._landmarks[nearest(points, self._landmarks)]).square().sum(1)

    def thinned(self, n: int) -> Reference:
        """At most n weighted events. The most remote are all kept, since a tail has none to spare.

        Repeats take up places like other events: a real generator's near copies do, and the toys must fare alike.
        """
        rows, weights = self._rows, self.values.new_full((min(n, len(self)),), 1 / len(self))
        if len(self) > n:
            ranked = rows[self.remoteness(self.values)[rows].argsort(descending=True)]
            tail, bulk = ranked[: n // 4], ranked[n // 4 :]
            rows = torch.cat([tail, _some(bulk, n - len(tail))])
            weights[len(tail) :] *= len(bulk) / (n - len(tail))
        distinct, place = rows.unique(return_inverse=True)
        return Reference(self.values[distinct], torch.bincount(place, weights))

    def part(self, n: int) -> "EmpiricalDistribution":
        """At most n of the events, without replacement."""
        return EmpiricalDistribution(self.values, self.scales, _some(self._rows, n))

    def kernel_means(self, centers: Tensor, widths: Tensor) -> Tensor:
        counts = torch.bincount(self._rows, minlength=len(self.values)).double()
        return KernelBasis(centers, widths).sums(self.values, counts) / len(self)


def _some(rows: Tensor, n: int) -> Tensor:
    return rows[torch.randperm(len(rows), device=rows.device)[:n]]
