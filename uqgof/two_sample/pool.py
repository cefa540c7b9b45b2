"""Two samples thrown together. Only `by_cell` depends on which sample an event came from."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.special import ndtri

from uqgof.data.training import center_and_spread
from uqgof.engine.dictionary import Dictionary, n_halvings
from uqgof.numerics import kmeans
from uqgof.numerics.seeds import derive_seed, seeded

KNEE = 2.0  # spreads beyond which distances are compressed
COLUMN_WIDTHS = (1.0, 0.35, 0.12)
FEWEST_CENTERS, MOST_CENTERS = 128, 1024
CANDIDATES = 2**14  # cells among which the centres are chosen
CELLS_PER_WIDTH = 2.5
HASH_FACTOR = 0x1E3779B97F4A7C15


class Family(NamedTuple):
    """Kernels of one width in some of the columns."""

    kernels: Dictionary
    columns: slice

    def __call__(self, points: Tensor) -> Tensor:
        """Shape (J, N)."""
        return self.kernels(points[:, self.columns])


class Pool:
    """The events in cells much smaller than any kernel, on coordinates that have a spread of about 1.

    A coordinate is the mean of a column's normal score, which opens up edges and peaks, and its scaled value, which
    keeps gaps open.
    """

    def __init__(self, baseline: Tensor, data: Tensor, seed: int) -> None:
        events, dimension = torch.cat([baseline, data]), data.shape[1]
        self._seed = seed
        self._widths = [math.sqrt(dimension) / 2**step for step in range(1, 1 + n_halvings(dimension))]
        self._ranked, order = events.T.contiguous().sort()
        self._coordinates = _coordinates(self._ranked)

        points = torch.empty_like(self._coordinates).scatter_(1, order, self._coordinates)
        key = torch.zeros_like(order[0])
        for column in points:
            key = key * HASH_FACTOR + (column * CELLS_PER_WIDTH / min(*self._widths, *COLUMN_WIDTHS)).floor().long()
        _, cell, self.counts = key.unique(return_inverse=True, return_counts=True)
        self.points = events.new_zeros(len(self.counts), dimension).index_add_(0, cell, points.T) / self.counts[:, None]
        self._cells = cell.tensor_split([len(baseline)])

    def by_cell(self, sample: int, weights: Tensor | None) -> Tensor:
        """The number or the weight in each cell of the baseline's events (0), or of the data's (1)."""
        return self._cells[sample].bincount(weights, minlength=len(self.counts))

    def representatives(self, baseline: Tensor, data: Tensor) -> Tensor:
        """The mean event of each cell, in the data's units."""
        sums = torch.zeros_like(self.points).index_add_(0, torch.cat(self._cells), torch.cat([baseline, data]))
        return sums / self.counts[:, None]

    def families(self) -> Iterator[Family]:
        """Kernels in all columns at several widths, the narrower the more, and kernels along each single column."""
        with seeded(derive_seed(self._seed, "centers"), self.points.device):
            candidates = self.points[torch.randperm(len(self.points), device=self.points.device)[:CANDIDATES]]
            centers = kmeans.spread_out(candidates, min(MOST_CENTERS, len(candidates)), trials=1)
        for step, width in enumerate(self._widths):  # k-means++ spreads its first centres as well as all of them
            some = centers[: FEWEST_CENTERS * 2 ** (step * centers.shape[1])]
            yield Family(Dictionary(some, torch.full_like(centers[0], width)), slice(None))
        for index, column in enumerate(self._coordinates):
            for width in COLUMN_WIDTHS:
                steps = (column * 2 / width).round().unique_consecutive()[:, None]
                yield Family(Dictionary(steps * width / 2, column.new_tensor([width])), slice(index, index + 1))

    def extent(self, column: int, low: float, high: float) -> tuple[float, float]:
        """The least and the greatest value of a column among the events between these coordinates."""
        first, last = torch.searchsorted(self._coordinates[column], self.points.new_tensor([low, high])).tolist()
        return float(self._ranked[column, first]), float(self._ranked[column, max(first, last - 1)])


def _coordinates(ranked: Tensor) -> Tensor:
    """For sorted columns (D, N). Tied values share their middle rank."""
    ranks = torch.searchsorted(ranked, ranked) + torch.searchsorted(ranked, ranked, right=True)
    center, spread = (each.to(ranked)[:, None] for each in center_and_spread(ranked.T))
    scaled = KNEE * ((ranked - center) / (KNEE * spread.clamp(min=1e-300))).asinh()
    return (ndtri(ranks.double() / (2 * ranked.shape[1])) + scaled) / 2
