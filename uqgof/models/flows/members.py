"""The frozen members of an ensemble: what all kinds offer, and the batched spline flows."""

from abc import ABC, abstractmethod
from typing import Self

import torch
from torch import Tensor, nn

from uqgof.models.flows.densities import MemberDensities
from uqgof.models.flows.maf import BatchedMAF
from uqgof.models.flows.preprocessing import Preprocessing
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import full_precision


class Members(nn.Module, ABC):
    """M normalised densities, in the user's units."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def select(self, chosen: Tensor) -> Self:
        """The members with these numbers."""

    @abstractmethod
    def log_prob(self, events: Tensor) -> Tensor:
        """log fᵢ(x), shape (N, M)."""

    @abstractmethod
    def _sample_each(self, counts: Tensor) -> Tensor:
        """As many events of each member as `counts` says, one member after another."""

    def densities(self, events: Tensor) -> MemberDensities:
        return MemberDensities.from_logs(events, self.log_prob(events))

    def sample(self, owners: Tensor) -> Tensor:
        """For each entry of `owners`, an event of the member that it names."""
        grouped = self._sample_each(owners.bincount(minlength=len(self)))
        return torch.empty_like(grouped).index_copy_(0, owners.argsort(stable=True), grouped)


class SplineMembers(Members):
    """Flows that were trained here. Each is known by the seed that it was trained with."""

    seeds: Tensor

    def __init__(self, *parts: BatchedMAF | Preprocessing, seeds: Tensor | None = None) -> None:
        """Without arguments it is empty, to be filled from a model file."""
        super().__init__()
        self.register_buffer("seeds", seeds)
        for part in parts:
            for name, value in part._asdict().items():
                self.register_buffer(name, value)

    @property
    def network(self) -> BatchedMAF:
        return BatchedMAF(*map(self.get_buffer, BatchedMAF._fields))

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(*map(self.get_buffer, Preprocessing._fields))

    def __len__(self) -> int:
        return len(self.seeds)

    def select(self, chosen: Tensor) -> Self:
        return type(self)(self.network.select(chosen), self.preprocessing, seeds=self.seeds[chosen])

    @full_precision()
    def log_prob(self, events: Tensor) -> Tensor:
        inner, log_jacobian = self.preprocessing.forward(events)
        network = BatchedMAF(*(each.float() for each in self.network))  # as trained, and twice as fast as double
        logs = events.new_empty(len(events), len(self))
        for rows in _blocks(events, network):
            logs[rows] = network.log_prob(inner[rows].T.float().contiguous().expand(len(self), -1, -1)).T
        return logs.add_(log_jacobian[:, None])

    def _sample_each(self, counts: Tensor) -> Tensor:
        """All invert as much noise as the busiest needs: one batch, and still far less work than the densities."""
        busy = counts.nonzero()[:, 0]
        network, counts, center = self.network.select(busy), counts[busy], self.preprocessing.center
        noise = center.new_empty(len(counts), len(center), int(counts.max())).normal_()
        inner = torch.cat([network.invert(noise[..., rows]) for rows in _blocks(noise[0, 0], network)], 2)
        needed = torch.arange(noise.shape[2], device=noise.device) < counts[:, None]
        return self.preprocessing.inverse(inner.mT[needed])


def _blocks(events: Tensor, network: BatchedMAF) -> list[slice]:
    """A flow takes many small steps, so its blocks are larger than the usual ones."""
    return [*blocks(events, len(network.leading) * network.numbers_per_event // 4, least=256)]
