"""Quick sums over what a fit leaves unexplained. They say roughly, in standard deviations, what a term promises."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.numerics.arrays import Array
from uqgof.two_sample.reweighting.terms import Factor, Product, Shape, features
from uqgof.two_sample.reweighting.views import REACH

CELLS = 1024  # along a coordinate
MIDDLES = (np.arange(CELLS) + 0.5) * (2 * REACH / CELLS) - REACH
WIDTHS: dict[Shape, tuple[float, ...]] = {
    "bump": (0.03, 0.06, 0.12, 0.25, 0.5, 1.0),
    "step": (0.06, 0.15, 0.4),
    "kink": (1.0,),
}
SHARP = 1e-4  # the width of a cut
SCAN_LUCK = 1.0  # standard deviations that the best of a scan owes to chance
MOST_PAIR_EVENTS = 2**18


class Residuals(NamedTuple):
    """The first two derivatives of each event's log-likelihood."""

    views: Tensor
    slopes: Tensor
    curvatures: Tensor

    def within(self, factor: Factor) -> "Residuals":
        inside = factor(self.views)[0]
        return Residuals(self.views, self.slopes * inside, self.curvatures * inside)

    def in_levels(self, levels: Factor) -> Iterator[tuple[float, Factor]]:
        """All of them, and the best one."""
        sums, sizes = self._histograms(self.views[levels.view].long() + 1, len(levels.centers) + 1)[:, 1:]
        squares = sums**2 / (sizes + 1)
        yield _excess(squares.sum(), len(squares)), levels
        yield math.sqrt(squares.max()), levels._replace(centers=(float(squares.argmax()),))

    def along(self, view: int, held: Sequence[Factor], curves: Sequence[Factor]) -> Iterator[tuple[float, Factor]]:
        """The best single function of each kind, and the curves; all beyond a parabola and the functions `held`."""
        cells = ((self.views[view] + REACH) * (CELLS / 2 / REACH)).clamp_(0, CELLS - 1).nan_to_num_(CELLS)
        sums, sizes = self._histograms(cells.long(), CELLS + 1)[:, :CELLS]
        known = np.vstack([MIDDLES ** np.arange(3)[:, None], *map(_in_cells, held)])
        spectrum, axes = np.linalg.eigh(known * sizes @ known.T)
        known = (axes / np.sqrt(spectrum.clip(0) + 0.01)).T @ known  # orthonormal
        probes = np.vstack([sums - sizes * (known @ sums @ known), sizes * known]).T

        def pulls(products: Array, norms: Array) -> tuple[Array, Array]:
            variances = (norms * (1 + 1e-5) - (products[:, 1:] ** 2).sum(1)).clip(0)
            return products[:, 0] ** 2 / (variances + 1), variances / (variances + 1)

        squares = pulls(probes[::-1].cumsum(0)[::-1], sizes[::-1].cumsum()[::-1])[0]
        edge = float(MIDDLES[squares.argmax()] - REACH / CELLS)
        yield math.sqrt(squares.max()) - SCAN_LUCK, Factor(view, "step", (edge,), SHARP)
        for singles, table, squared in _singles():
            squares = pulls(table @ probes.astype(np.float32), squared @ sizes.astype(np.float32))[0]
            yield math.sqrt(squares.max()) - SCAN_LUCK, singles[squares.argmax()]._replace(view=view)
        for curve in curves:
            squares, counts = pulls((table := _in_cells(curve)) @ probes, table**2 @ sizes)
            yield _excess(squares.sum(), counts.sum()), curve

    def in_pairs(self, factors: Sequence[Factor], probe: Tensor) -> Array:
        """For the product of each two factors. Each is made uncorrelated on `probe`, so that squared pulls add up."""
        tables = [factor(probe) for factor in factors]
        transform = torch.block_diag(*map(whitening, tables)).to(self.views)
        means = torch.cat(tables).mean(1, keepdim=True).to(self.views)
        views, slopes, curvatures = (each[..., :MOST_PAIR_EVENTS] for each in self)
        sums = views.new_zeros(2, len(means), len(means))
        for rows, table in features([Product((), (each,)) for each in factors], views):
            table = transform @ table.sub_(means)
            sums[0].addmm_(table * slopes[rows], table.T)
            sums[1].addmm_(table.square_() * curvatures[rows], table.T)
        (scores, variances), starts = sums.cpu().numpy(), np.cumsum([0, *map(len, tables[:-1])])
        parts = (each / (variances + 1) for each in (scores**2, variances))
        squares, counts = (np.add.reduceat(np.add.reduceat(each, starts), starts, 1) for each in parts)
        return np.sqrt(2 * squares) - np.sqrt(2 * counts)

    def _histograms(self, cells: Tensor, n: int) -> Array:
        return np.stack([np.bincount(cells.cpu(), each.cpu(), n) for each in (self.slopes, self.curvatures)])


def whitening(table: Tensor, ridge: float = 1e-4) -> Tensor:
    """The matrix that makes the rows uncorrelated."""
    spectrum, axes = torch.linalg.eigh(table.cov(correction=0).reshape(len(table), -1))
    return (axes * (spectrum.clamp(min=0) + ridge).rsqrt()).T


def _excess(squares: float, count: float) -> float:
    """A χ² of `count` degrees of freedom, in standard deviations."""
    return math.sqrt(2 * squares) - math.sqrt(2 * count)


def _in_cells(factor: Factor) -> Array:
    return factor._replace(view=0)(torch.from_numpy(MIDDLES[None])).numpy()


@cache
def _singles() -> list[tuple[list[Factor], np.ndarray, np.ndarray]]:
    """For each shape, the functions that are scanned, with their values in the cells and those squared."""
    kinds = [
        [Factor(0, shape, tuple(np.arange(-REACH, REACH, min(width / 2, 0.1)).tolist()), width) for width in widths]
        for shape, widths in WIDTHS.items()
    ]
    singles = [[each._replace(centers=(center,)) for each in kind for center in each.centers] for kind in kinds]
    tables = [np.vstack([*map(_in_cells, kind)]).astype(np.float32) for kind in kinds]
    return [(each, table, table**2) for each, table in zip(singles, tables, strict=True)]
