"""Two samples thrown together. Only `by_cell` depends on which sample an event came from."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.special import ndtri

from uqgof.data.sample import Sample
from uqgof.data.training import center_and_spread
from uqgof.engine.kernel_basis import KernelBasis, n_halvings
from uqgof.numerics import kmeans
from uqgof.numerics.seeds import derive_seed, seeded

KNEE = 2.0  # spreads beyond which distances are compressed
COLUMN_WIDTHS = (1.0, 0.35, 0.12)
FEWEST_CENTERS, MOST_CENTERS = 128, 1024
CANDIDATES = 2**14  # cells among which the centres are chosen
CELLS_PER_WIDTH = 2.5
AXIS_STEP = 1e-4
ALWAYS_KEPT = 2**18  # events
HASH_FACTOR = 0x1E3779B97F4A7C15


class Family(NamedTuple):
    """Kernels of one width."""

    kernels: KernelBasis
    width: float
    column: int | None  # the only one that they see; None for all


class Axis(NamedTuple):
    """A column's sorted values with their coordinates: the first and the last in each fine step of those."""

    values: NDArray[np.float64]
    coordinates: NDArray[np.float64]

    @classmethod
    def of(cls, ranked: Tensor, coordinates: Tensor) -> Self:
        counts = (coordinates / AXIS_STEP).floor_().unique_consecutive(return_counts=True)[1]
        kept = torch.stack([counts.cumsum(0) - counts, counts.cumsum(0) - 1], 1).flatten()
        return cls(ranked[kept].cpu().numpy(), coordinates[kept].cpu().numpy())


class Grid:
    """The events in cells much smaller than any kernel, on coordinates that have a spread of about 1.

    A coordinate is the mean of a column's normal score, which opens up edges and peaks, and its scaled value, which
    keeps gaps open.
    """

    def __init__(self, baseline: Tensor, data: Tensor, seed: int) -> None:
        dimension, self._seed = data.shape[1], seed
        self._widths = [math.sqrt(dimension) / 2**step for step in range(1, 1 + n_halvings(dimension))]
        self.cell_size = min(*self._widths, *COLUMN_WIDTHS) / CELLS_PER_WIDTH
        points, self._axes = data.new_empty(dimension, len(baseline) + len(data)), []
        key = torch.zeros_like(points[0], dtype=torch.int64)
        for first, second, column in zip(baseline.T, data.T, points, strict=True):  # one at a time, to spare memory
            ranked, order = torch.cat([first, second]).sort()
            coordinates = _coordinates(ranked)
            column.scatter_(0, order, coordinates)
            self._axes.append(Axis.of(ranked, coordinates))
            key = key * HASH_FACTOR + (column / self.cell_size).floor().long()
        _, cell, self.counts = key.unique(return_inverse=True, return_counts=True)
        self.points = (
            data.new_zeros(len(self.counts), dimension).index_add_(0, cell, points.T).div_(self.counts[:, None])
        )
        self._cells = cell.tensor_split([len(baseline)])

    def by_cell(self, sample: int, weights: Tensor | None) -> Tensor:
        """The number or the weight in each cell of the baseline's events (0), or of the data's (1)."""
        return self._cells[sample].bincount(weights, minlength=len(self.counts))

    def representatives(self, baseline: Tensor, data: Tensor) -> Tensor:
        """The mean event of each cell, in the data's units."""
        sums = torch.zeros_like(self.points).index_add_(0, self._cells[0], baseline)
        return sums.index_add_(0, self._cells[1], data).div_(self.counts[:, None])

    def families(self) -> Iterator[Family]:
        """Kernels in all columns at several widths, the narrower the more, and kernels along each single column."""
        with seeded(derive_seed(self._seed, "centers"), self.points.device):
            candidates = self.points[kmeans.shuffled(len(self.points), self.points.device)[:CANDIDATES]]
            centers = kmeans.spread_out(candidates, min(MOST_CENTERS, len(candidates)), trials=1)
        for step, width in enumerate(self._widths):  # k-means++ spreads its first centres as well as all of them
            some = centers[: FEWEST_CENTERS * 2 ** (step * centers.shape[1])]
            yield Family(KernelBasis(some, torch.full_like(centers[0], width)), width, None)
        for index, axis in enumerate(self._axes):
            for width in COLUMN_WIDTHS:
                steps = centers.new_tensor(np.unique((axis.coordinates * 2 / width).round()))[:, None]
                yield Family(KernelBasis(steps * width / 2, centers.new_tensor([width])), width, index)

    def extent(self, column: int, low: float, high: float) -> tuple[float, float]:
        """The least and the greatest value of a column among the events between these coordinates."""
        values, coordinates = self._axes[column]
        first, last = coordinates.searchsorted([low, high])
        return float(values[first]), float(values[max(first, last - 1)])


def thinned(sample: Sample, enough: float, seed: int) -> Sample:
    """A random part of an unweighted sample that dwarfs the other, whose noise is then nearly all that counts."""
    size = max(ALWAYS_KEPT, math.ceil(enough))
    if sample.weight_variance or len(sample) <= size:
        return sample
    rows = np.random.default_rng(derive_seed(seed, "thinning")).choice(len(sample), size, replace=False)
    return Sample(sample.values[torch.from_numpy(np.sort(rows))])


def _coordinates(ranked: Tensor) -> Tensor:
    """For a sorted column. Tied values share their middle rank."""
    _, place, ties = ranked.unique_consecutive(return_inverse=True, return_counts=True)
    scores = ndtri((2 * ties.cumsum(0) - ties).double() / (2 * len(ranked)))[place]
    center, spread = (each.to(ranked) for each in center_and_spread(ranked[:, None]))
    return (scores + KNEE * ((ranked - center) / (KNEE * spread.clamp(min=1e-300))).asinh()) / 2
