"""How far the kernel sums of the data lie from those of the pool, as labelled and under relabellings."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from uqgof.numerics.blocks import blocks
from uqgof.numerics.counting import excess_significance
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.pool import Family, Pool

BLOCK = 2**13  # cells; fixed, so that the relabellings are the same on every device
MOST_KERNELS_TOGETHER = 256
RIDGE_EVENTS = 5.0  # quiets the directions that only a few events span


class Differences:
    """For one family of kernels. Row 0 is that of the true labels."""

    def __init__(self, family: Family, pool: Pool, n_rows: int) -> None:
        self.family, self._pool, size = family, pool, len(family.kernels)
        self._excess = pool.points.new_zeros(n_rows, size)
        self._sums, self._squares = pool.points.new_zeros(2, size)
        self._products = pool.points.new_zeros(size, size) if size <= MOST_KERNELS_TOGETHER else None

    def add(self, cells: slice, surplus: Tensor) -> None:
        """`surplus` (rows, cells) counts the events labelled as data, less their expected number."""
        points, counts = self._pool.points[cells], self._pool.counts[cells].double()
        for part in blocks(points, len(self._sums)):
            values = self.family(points[part])
            self._excess += surplus[:, part] @ values.float().T
            self._sums += values @ counts[part]
            if self._products is not None:
                self._products.addmm_(values * counts[part], values.T)
            self._squares += values.square_() @ counts[part]

    def significances(self, worth: float = math.inf) -> Tensor:
        """Of each single kernel, shape (rows, J), with the baseline as uncertain as `worth` events if that is fewer."""
        pool, sums = self._pool, self._sums.clamp(min=1e-12)
        per_count = (self._squares / sums - sums / pool.counts.sum()).clamp(min=1e-6)  # makes the sums binomial-like
        in_data = (pool.share * sums + self._excess).clamp(min=0).minimum(sums)
        expected = (sums - in_data) * (pool.n_data / pool.n_baseline)
        return excess_significance(in_data / per_count, expected / per_count, min(worth, pool.n_baseline) / pool.n_data)

    def measures(self) -> Iterator[Tensor]:
        """The largest squared significance of a kernel, and for a small family Hotelling's T². Shape (rows,)."""
        yield self.significances().square().amax(1)
        if self._products is not None:
            scatter = self._products.addr(self._sums, self._sums / self._pool.counts.sum(), alpha=-1)
            scatter.diagonal().add_(RIDGE_EVENTS)
            factor = torch.linalg.cholesky(scatter)
            yield torch.linalg.solve_triangular(factor, self._excess.T, upper=False).square().sum(0)


def differences(pool: Pool, n_permutations: int = 0, seed: int = 0) -> list[Differences]:
    """One pass over the pool, in which each relabelling is dealt out a block of cells at a time."""
    found = [Differences(family, pool, 1 + n_permutations) for family in pool.families()]
    rng = np.random.default_rng(derive_seed(seed, "permutations"))
    to_deal, n_left = np.full(n_permutations, pool.n_data), pool.n_data + pool.n_baseline
    for cells in (slice(start, start + BLOCK) for start in range(0, len(pool.counts), BLOCK)):
        counts = pool.counts[cells].cpu().numpy()
        n_left -= counts.sum()
        totals = rng.hypergeometric(counts.sum(), n_left, to_deal)
        to_deal -= totals
        quicker: Literal["count", "marginals"] = "count" if counts.mean() < 16 else "marginals"
        dealt = [rng.multivariate_hypergeometric(counts, total, method=quicker) for total in totals]
        surplus = np.stack([pool.in_data[cells].cpu().numpy(), *dealt]) - pool.share * counts
        on_device = torch.from_numpy(surplus).to(pool.points.device, torch.float32)
        for each in found:
            each.add(cells, on_device)
    return found
