"""The values of the given columns, which a conditional test takes as they are."""

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.data.training import TrainingSample, typical_rows
from uqgof.errors import InputError
from uqgof.numerics.arrays import Array
from uqgof.numerics.cells import Cells

APART = 1e4  # the distance between two levels or spikes, in spreads, so that cells part them first
FINE_CELLS = 256
COMPARED_EVENTS = 48  # of both samples in a cell, so that chance never leaves it without training events
GAPS_BRIDGED, LEAST_REACH = 2.0, 0.1  # times the training sample's third widest gap; and in spreads
DENSEST = 4.0  # no more is credited to a training sample where the data are sparse


def given_points(values: Tensor, training: TrainingSample) -> Array:
    """Coordinates in which close values (N, G) of the given columns lie close."""
    points = []
    for index, column in zip(training.given, values.cpu().T, strict=True):
        kind, scaled = training.kinds[index], ((column - training.center[index]) / training.spread[index]).asinh()
        if kind.levels:
            places, is_known = kind.nearest_level(column)
            scaled = APART * (places.double() + 0.5 * ~is_known)
        points.append(scaled.where(kind.beside_spikes(column), 0))
        if kind.spikes:
            points.append(APART * kind.spike_of(column).double())
    return torch.stack(points, 1).numpy()


class Spectrum:
    """Those of one data set, and how well the training sample covers them. Without data, the training sample's own."""

    def __init__(self, training: TrainingSample, data: Sample | None = None) -> None:
        self._training, own = training, training.given_values
        values = own if data is None else data.values[:, training.given].cpu()
        shares = torch.full_like(values[:, 0], 1 / len(values)) if data is None else data.shares_or_equal.cpu()

        size = round(min(len(own), training.effective_size, len(own) if data is None else data.effective_size))
        pooled = given_points(torch.cat([typical_rows(own, None, size), typical_rows(values, shares, size)]), training)
        self._fine = Cells(pooled, len(pooled) / FINE_CELLS)
        self._coarse = Cells(pooled, max(len(pooled) / FINE_CELLS, COMPARED_EVENTS))
        self.n_cells = self._fine.count

        points = given_points(values, training)
        self._of_training = np.bincount(self._coarse(given_points(own, training)), None, self._coarse.count) / len(own)
        self._of_data = np.bincount(self._coarse(points), shares.numpy(), self._coarse.count)
        order = torch.from_numpy(np.lexsort((*points.T, self._fine(points))))
        self.values, self._ends = values[order], shares[order].cumsum(0)

    def __deepcopy__(self, memo: object) -> "Spectrum":
        return self  # it never changes, and can be large

    def draw(self, n: int) -> Tensor:
        """(n, G) in random order. Each value, and each cell, comes as often as its share says, to within one."""
        places = torch.randperm(n, dtype=torch.float64, device="cpu") + torch.rand((), device="cpu")
        return self.values[torch.searchsorted(self._ends[:-1], places / n)]

    def cells(self, events: Tensor) -> Tensor:
        """For whole events. Within one, the given columns hardly vary."""
        return torch.from_numpy(self._fine(self._points(events))).to(events.device)

    def centered(self, change: Tensor, events: Tensor, weights: Tensor) -> Tensor:
        """A relative change of the events' weights, less the part that would move the given values."""
        cells, zeros = self.cells(events), weights.new_zeros(self.n_cells)
        return change - (zeros.index_add(0, cells, weights * change) / zeros.index_add(0, cells, weights))[cells]

    def coverage(self, events: Tensor) -> Tensor:
        """The density of the training sample's given values over that of these. An empty cell gets half an event."""
        seen = self._of_training.clip(min=0.5 / self._training.effective_size)
        return self._at(events, (seen / self._of_data.clip(min=1e-300)).clip(max=DENSEST))

    def matching_weights(self, events: Tensor) -> Tensor:
        """For training events: those that give them this spectrum."""
        return self._at(events, self._of_data / self._of_training.clip(min=1 / len(self._training.given_values)))

    def is_covered(self, events: Tensor) -> Tensor:
        """Whether the training sample has events in each one's cell, and one about as near as its own are to others."""
        from scipy.spatial import KDTree  # late: it is slow to import

        tree = KDTree(own := np.unique(given_points(self._training.given_values, self._training), axis=0))
        gaps = np.sort(tree.query(own, [2])[0][:, 0])
        reach = GAPS_BRIDGED * gaps[gaps < APART / 4][-3:].min(initial=APART / 4 / GAPS_BRIDGED)
        is_near = torch.from_numpy(tree.query(self._points(events))[0] <= max(reach, LEAST_REACH))
        return is_near.to(events.device) & (self._at(events, self._of_training) > 0)

    def _at(self, events: Tensor, by_cell: Array) -> Tensor:
        return torch.from_numpy(by_cell[self._coarse(self._points(events))]).to(events.device)

    def _points(self, events: Tensor) -> Array:
        return given_points(events[:, self._training.given], self._training)


def covered_rows(training: TrainingSample, data: Sample) -> Tensor:
    """The data that can be compared with the training sample."""
    if (covered := Spectrum(training, data).is_covered(data.values)).sum() < 2:
        raise InputError(
            "the data and the training sample have no given values in common; to test how a fitted model "
            "extrapolates, leave the training sample out"
        )
    return covered
