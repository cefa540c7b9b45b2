"""Which events are data: as observed, and as the null hypothesis would have it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.engine.nuisances import Nuisances
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.grid import Grid

BLOCK = 2**22  # drawn numbers; the same on every device, and so are the draws
MOST_KEPT = 2**24  # drawn numbers; more are drawn again for the second pass
NEWTON_STEPS = 12
LARGEST_TILT = 5.0


class Labels(ABC):
    counts: Tensor  # (cells,) events of both samples
    shares: Tensor  # (cells,) the chance that one of them is data
    pulls: Tensor  # (rows, S), of the systematics

    def __init__(self, n_draws: int, seed: int) -> None:
        self.n_draws, self._seed = n_draws, derive_seed(seed, "permutations")

    @abstractmethod
    def surpluses(self) -> Iterator[tuple[slice, Tensor]]:
        """For each block of cells, their data less what is expected: row 0 as observed, and a row for each draw."""

    def _blocks(self) -> Iterator[slice]:
        size = BLOCK // max(self.n_draws, 512)
        return (slice(start, start + size) for start in range(0, len(self.counts), size))


class Permutations(Labels):
    """Exact, for unweighted events."""

    def __init__(self, grid: Grid, n_draws: int, seed: int) -> None:
        super().__init__(n_draws, seed)
        self._in_data = grid.by_cell(1, None).cpu().numpy()
        self.counts, self.pulls = grid.counts.double(), grid.points.new_zeros(1 + n_draws, 0)
        self.shares = torch.full_like(self.counts, self._in_data.sum() / int(grid.counts.sum()))

    def surpluses(self) -> Iterator[tuple[slice, Tensor]]:
        rng = np.random.default_rng(self._seed)
        to_deal, n_left = np.full(self.n_draws, self._in_data.sum()), int(self.counts.sum())
        for cells in self._blocks():
            counts = self.counts[cells].long().cpu().numpy()
            n_left -= counts.sum()
            totals = rng.hypergeometric(counts.sum(), n_left, to_deal)
            to_deal -= totals
            quicker: Literal["count", "marginals"] = "count" if counts.mean() < 16 else "marginals"
            dealt = [rng.multivariate_hypergeometric(counts, total, method=quicker) for total in totals]
            yield (
                cells,
                torch.from_numpy(np.stack([self._in_data[cells], *dealt])).to(self.counts)
                - (self.shares * self.counts)[cells],
            )


class Multipliers(Labels):
    """A multiplier bootstrap, for weighted events and systematics. It is not exact.

    Each cell is turned into the unweighted counts that would be as noisy, and its labels are drawn binomially. Every
    draw gets its own shift of each systematic. Those, and the normalisation, are then profiled out of every row.
    """

    def __init__(
        self,
        grid: Grid,
        baseline: Sample,
        data: Sample,
        nuisances: Nuisances,
        n_draws: int,
        seed: int,
        worth: float = 0,
    ) -> None:
        """A simulated baseline can be `worth` fewer events than it holds."""
        super().__init__(n_draws, seed)
        self._nuisances, self._events = nuisances, grid.representatives(baseline.values, data.values)
        self._directions = torch.nn.functional.pad(nuisances.directions(self._events), (1, 0), value=1)
        self._prior = torch.ones_like(self._directions[0]).index_fill_(0, grid.counts.new_zeros(1), 0)
        in_baseline, in_data = grid.by_cell(0, baseline.shares_or_equal), grid.by_cell(1, data.shares_or_equal)
        baseline_variance = baseline.variance_at(self._events).clamp(min=1 / worth if worth else 0)
        data_variance = data.variance_at(self._events)

        best = torch.zeros_like(self._prior)
        for _ in range(NEWTON_STEPS):
            tilt = (self._directions @ best).clamp(-LARGEST_TILT, LARGEST_TILT).exp()
            both = tilt * baseline_variance + data_variance
            self.counts, self.shares = (
                in_baseline / baseline_variance + in_data / data_variance,
                tilt * baseline_variance / both,
            )
            self._observed = (in_data - tilt * in_baseline) / both
            self._information = self.counts * self.shares * (1 - self.shares)
            curvature = (self._directions.T * self._information) @ self._directions + self._prior.diag()
            best = best + torch.linalg.solve(curvature, self._observed @ self._directions - self._prior * best) * 0.8

        self._kept = list(self._draws()) if len(self.counts) * n_draws <= MOST_KEPT else []
        draws = self._kept or self._draws()
        slopes = sum((rows @ self._directions[cells] for cells, rows in draws), best.new_zeros(1))
        self._fitted = torch.linalg.solve(curvature, slopes.T).T
        self.pulls = torch.cat([best[None], self._fitted])[:, 1:]

    def surpluses(self) -> Iterator[tuple[slice, Tensor]]:
        for cells, rows in self._kept or self._draws():
            explained = self._fitted @ self._directions[cells].T * self._information[cells]
            yield cells, torch.cat([self._observed[None, cells], rows - explained])

    def _draws(self) -> Iterator[tuple[slice, Tensor]]:
        """The same at each call."""
        rng = np.random.default_rng(self._seed)
        for cells in self._blocks():
            counts, shares = self.counts[cells], self.shares[cells]
            whole = counts.round().clamp(min=1)
            drawn = rng.binomial(whole.long().cpu().numpy(), shares.cpu().numpy(), (self.n_draws, len(whole)))
            noise = (torch.from_numpy(drawn).to(whole) - whole * shares) * (counts / whole).sqrt()
            shifts = self._nuisances.drawn(self._events[cells], self.n_draws, self._seed)
            yield cells, noise + shifts.T * self._information[cells]
