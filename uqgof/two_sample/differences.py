"""How far the kernel sums of the data lie from those of the pool, as labelled and under the null's draws."""

from collections.abc import Iterator

import torch
from torch import Tensor

from uqgof.numerics.blocks import blocks
from uqgof.numerics.counting import excess_significance
from uqgof.two_sample.labels import Labels
from uqgof.two_sample.pool import Family, Pool

MOST_KERNELS_TOGETHER = 256
RIDGE_EVENTS = 5.0  # quiets the directions that only a few events span


class Differences:
    """For one family of kernels. Row 0 is that of the true labels."""

    def __init__(self, family: Family, labels: Labels) -> None:
        self.family, self._labels, size = family, labels, len(family.kernels)
        self.excess = labels.counts.new_zeros(1 + labels.n_draws, size)
        self._sums, self._expected, self._squares = labels.counts.new_zeros(3, size)
        self._products = labels.counts.new_zeros(size, size) if size <= MOST_KERNELS_TOGETHER else None

    def add(self, points: Tensor, cells: slice, surplus: Tensor) -> None:
        counts, shares = self._labels.counts[cells], self._labels.shares[cells]
        for part in blocks(counts, len(self._sums)):
            values = self.family(points[cells][part])
            self.excess += surplus[:, part] @ values.float().T
            self._sums += values @ counts[part]
            self._expected += values @ (counts[part] * shares[part])
            if self._products is not None:
                self._products.addmm_(values * counts[part], values.T)
            self._squares += values.square_() @ counts[part]

    def significances(self) -> Tensor:
        """Of each single kernel, shape (rows, J)."""
        sums, total = self._sums.clamp(min=1e-12), self._labels.counts.sum()
        per_count = (self._squares / sums - sums / total).clamp(min=1e-6)  # makes the sums binomial-like
        in_data = (self._expected + self.excess).clamp(min=0).minimum(sums)
        exposure = (sums / self._expected.clamp(min=1e-15) - 1).clamp(min=1e-9)
        return excess_significance(in_data / per_count, (sums - in_data) / per_count / exposure, exposure)

    def measures(self) -> Iterator[Tensor]:
        """The largest squared significance of a kernel, and for a small family Hotelling's T². Shape (rows,)."""
        yield self.significances().square().amax(1)
        if self._products is not None:
            scatter = self._products.addr(self._sums, self._sums / self._labels.counts.sum(), alpha=-1)
            scatter.diagonal().add_(RIDGE_EVENTS)
            factor = torch.linalg.cholesky(scatter)
            yield torch.linalg.solve_triangular(factor, self.excess.T, upper=False).square().sum(0)


def differences(pool: Pool, labels: Labels) -> list[Differences]:
    """Of every family, in one pass over the pool."""
    found = [Differences(family, labels) for family in pool.families()]
    for cells, surplus in labels.surpluses():
        for each in found:
            each.add(pool.points, cells, surplus.float())
    return found
