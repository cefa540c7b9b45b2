"""The frozen members of an ensemble: what all kinds offer, and the batched spline flows."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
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
    def _sample_each(self, counts: Tensor, given: Tensor | None) -> Tensor:
        """As many events of each member as `counts` says, one member after another, at any given values."""

    def densities(self, events: Tensor) -> MemberDensities:
        return MemberDensities.from_logs(events, self.log_prob(events))

    def sample(self, owners: Tensor, given: Tensor | None = None) -> Tensor:
        """For each entry of `owners`, an event of the member that it names, at that row of any given values."""
        order = owners.argsort(stable=True)
        grouped = self._sample_each(owners.bincount(minlength=len(self)), None if given is None else given[order])
        return torch.empty_like(grouped).index_copy_(0, order, grouped)


class SplineMembers(Members):
    """Flows that were trained here. Each is known by the seed that it was trained with."""

    seeds: Tensor
    given: Tensor | None  # the places of the given columns

    def __init__(
        self, *parts: BatchedMAF | Preprocessing, seeds: Tensor | None = None, given: Tensor | None = None
    ) -> None:
        """Without arguments it is empty, to be filled from a model file."""
        super().__init__()
        self.register_buffer("seeds", seeds)
        self.register_buffer("given", given)
        for part in parts:
            for name, value in part._asdict().items():
                self.register_buffer(name, value)

    @property
    def network(self) -> BatchedMAF:
        return BatchedMAF(*map(self.get_buffer, BatchedMAF._fields))

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(*map(self.get_buffer, Preprocessing._fields))

    @property
    def _order(self) -> tuple[list[int], int]:
        """The columns as the flows take them, with the given ones first, and the number of those."""
        given = [] if self.given is None else self.given.tolist()
        return given + [index for index in range(len(self.preprocessing.center)) if index not in given], len(given)

    def __len__(self) -> int:
        return len(self.seeds)

    def select(self, chosen: Tensor) -> Self:
        return type(self)(self.network.select(chosen), self.preprocessing, seeds=self.seeds[chosen], given=self.given)

    @full_precision()
    def log_prob(self, events: Tensor) -> Tensor:
        order, n_given = self._order
        inner, log_slopes = (each[:, order] for each in self.preprocessing.forward(events))
        network = BatchedMAF(*(each.float() for each in self.network))  # as trained, and twice as fast as double
        logs = events.new_empty(len(events), len(self))
        for rows in _blocks(events, network):
            logs[rows] = network.log_prob(inner[rows].T.float().contiguous().expand(len(self), -1, -1), n_given).T
        return logs.add_(log_slopes[:, n_given:].sum(1, keepdim=True))

    def _sample_each(self, counts: Tensor, given: Tensor | None) -> Tensor:
        """All invert as much noise as the busiest needs: one batch, and still far less work than the densities."""
        busy = counts.nonzero()[:, 0]
        network, counts, center = self.network.select(busy), counts[busy], self.preprocessing.center
        noise = center.new_empty(len(counts), len(center), int(counts.max())).normal_()
        needed, (order, n_given) = torch.arange(noise.shape[2], device=noise.device) < counts[:, None], self._order
        preprocessing = Preprocessing(*(each[..., order] for each in self.preprocessing))
        if given is not None:
            context = Preprocessing(*(each[..., :n_given] for each in preprocessing)).forward(given)[0]
            noise[:, :n_given].mT[needed] = context
        inner = torch.cat([network.invert(noise[..., rows], n_given) for rows in _blocks(noise[0, 0], network)], 2)
        events = preprocessing.inverse(inner.mT[needed])
        if given is not None:
            events[:, :n_given] = given  # to the last digit
        return events[:, np.argsort(order).tolist()]


def _blocks(events: Tensor, network: BatchedMAF) -> list[slice]:
    """A flow takes many small steps, so its blocks are larger than the usual ones."""
    return [*blocks(events, len(network.leading) * network.numbers_per_event // 4, least=256)]
