"""How far the kernel sums of the data lie from those of the pooled events, as labelled and under the null's draws."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof.numerics.blocks import blocks
from uqgof.numerics.counting import excess_significance
from uqgof.numerics.devices import full_precision
from uqgof.two_sample.grid import Family, Grid
from uqgof.two_sample.labels import Labels

MOST_KERNELS_TOGETHER = 256
RIDGE_EVENTS = 5.0  # quiets the directions that only a few events span


class Cells(NamedTuple):
    points: Tensor
    counts: Tensor  # of both samples
    expected: Tensor  # of the data
    surplus: Tensor  # (cells, rows), in single precision


class Slabs:
    """The cells merged along all columns but one. Its kernels then cost nothing, however many cells there are."""

    def __init__(self, coordinates: Tensor, thickness: float, n_rows: int) -> None:
        self._thickness = thickness
        self._steps = (coordinates / thickness).floor_().unique()
        self._sums = coordinates.new_zeros(len(self._steps), 3)
        self._surplus = coordinates.new_zeros(len(self._steps), n_rows, dtype=torch.float32)

    def add(self, cells: Cells) -> None:
        slab = torch.searchsorted(self._steps, (cells.points / self._thickness).floor_().contiguous())
        self._sums.index_add_(0, slab, torch.stack([cells.counts * cells.points, cells.counts, cells.expected], 1))
        self._surplus.index_add_(0, slab, cells.surplus)

    def cells(self) -> Cells:
        moments, counts, expected = self._sums.T
        return Cells((moments / counts.clamp(min=1e-300))[:, None], counts, expected, self._surplus)


class Differences:
    """For one family of kernels. Row 0 is that of the true labels."""

    def __init__(self, family: Family, labels: Labels) -> None:
        self.family, self._total, size = family, labels.counts.sum(), len(family.kernels)
        self.excess = labels.counts.new_zeros(1 + labels.n_draws, size)
        self._sums, self._expected, self._squares = labels.counts.new_zeros(3, size)
        self._products = labels.counts.new_zeros(size, size) if size <= MOST_KERNELS_TOGETHER else None

    def add(self, cells: Cells) -> None:
        for part in blocks(cells.counts, len(self._sums)):
            values, counts = self.family.kernels(cells.points[part]), cells.counts[part]
            self.excess += (values.float() @ cells.surplus[part]).T
            self._sums += values @ counts
            self._expected += values @ cells.expected[part]
            if self._products is not None:
                self._products.addmm_(values * counts, values.T)
            self._squares += values.square_() @ counts

    def significances(self) -> Tensor:
        """Of each single kernel, shape (rows, J)."""
        sums, total = self._sums.clamp(min=1e-12), self._total
        per_count = (self._squares / sums - sums / total).clamp(min=1e-6)  # makes the sums binomial-like
        in_data = (self._expected + self.excess).clamp(min=0).minimum(sums)
        exposure = (sums / self._expected.clamp(min=1e-15) - 1).clamp(min=1e-9)
        return excess_significance(in_data / per_count, (sums - in_data) / per_count / exposure, exposure)

    def measures(self) -> Iterator[Tensor]:
        """The largest squared significance of a kernel, and for a small family Hotelling's T². Shape (rows,)."""
        yield self.significances().square().amax(1)
        if self._products is not None:
            scatter = self._products.addr(self._sums, self._sums / self._total, alpha=-1)
            scatter.diagonal().add_(RIDGE_EVENTS)
            factor = torch.linalg.cholesky(scatter)
            yield torch.linalg.solve_triangular(factor, self.excess.T, upper=False).square().sum(0)


@full_precision()
def differences(grid: Grid, labels: Labels) -> list[Differences]:
    """Of every family, in one pass over the pooled events."""
    found = [Differences(family, labels) for family in grid.families()]
    columns = [Slabs(column, grid.cell_size, 1 + labels.n_draws) for column in grid.points.T]
    for part, surplus in labels.surpluses():
        counts = labels.counts[part]
        cells = Cells(grid.points[part], counts, counts * labels.shares[part], surplus.float().T.contiguous())
        for each in found:
            if each.family.column is None:
                each.add(cells)
        for index, slabs in enumerate(columns):
            slabs.add(cells._replace(points=cells.points[:, index]))
    for each in found:
        if each.family.column is not None:
            each.add(columns[each.family.column].cells())
    return found
