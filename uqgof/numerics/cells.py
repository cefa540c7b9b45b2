"""Boxes that hold about equally many points, by halving again and again. Tied points are never parted."""

import numpy as np

from uqgof.numerics.arrays import Array, Indices


class Cells:
    """Each cut is at the median of the coordinate that varies most, until a cell holds at most `most` points.

    A cell of over `least` points is cut further while a standard deviation exceeds `widest`. Neighbours get close
    numbers.
    """

    def __init__(self, points: Array, most: float, widest: float = np.inf, least: int = 1) -> None:
        self._cuts: list[tuple[Indices, Array]] = []  # for each round: every cell's axis, and its last value below
        self.of_points = np.zeros(len(points), np.intp)
        while True:
            cells, counts = self.of_points, np.bincount(self.of_points)
            deviations = (column - (np.bincount(cells, column) / counts)[cells] for column in points.T)
            variances = np.stack([np.bincount(cells, each**2) / counts for each in deviations])
            axes, ends = variances.argmax(0), counts.cumsum() - 1
            along = points[np.arange(len(points)), axes[cells]]
            ranked = along[np.lexsort((along, cells))]
            first, median, last = (ranked[ends - back] for back in (counts - 1, counts // 2, 0))
            is_cut = ((counts > most) | (variances.max(0) > widest**2)) & (counts > least) & (first < last)
            self.count = len(counts)
            if not is_cut.any():
                return
            self._cuts.append((axes, np.where(is_cut, np.minimum(median, np.nextafter(last, -np.inf)), np.inf)))
            self.of_points = _halved(points, cells, *self._cuts[-1])

    def __call__(self, points: Array) -> Indices:
        """The cell of any point."""
        cells = np.zeros(len(points), np.intp)
        for axes, limits in self._cuts:
            cells = _halved(points, cells, axes, limits)
        return cells


def _halved(points: Array, cells: Indices, axes: Indices, limits: Array) -> Indices:
    is_cut = np.isfinite(limits)
    return cells + (is_cut.cumsum() - is_cut)[cells] + (points[np.arange(len(points)), axes[cells]] > limits[cells])
