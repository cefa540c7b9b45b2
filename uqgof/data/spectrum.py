"""The values of the given columns, which a conditional test takes as they are."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.data.training import TrainingSample, typical_rows
from uqgof.errors import InputError
from uqgof.numerics.arrays import Array
from uqgof.numerics.cells import Cells

APART = 1e4  # the distance between two levels or spikes, in spreads, so that cells part them first
FINE_CELLS, TYPICAL_VALUES = 256, 2**13
KERNEL_REACH = 0.08  # spreads: the standard deviation within a cell that is as wide as the narrowest kernels
FEWEST_TRAINING_EVENTS = 12  # in a cell that is cut
GAPS_BRIDGED, LEAST_REACH = 2.0, 0.1  # times the training sample's third widest gap; and in spreads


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

        typical = given_points(typical_rows(values, shares, min(len(values), TYPICAL_VALUES)), training)
        self._fine, points = Cells(typical, len(typical) / FINE_CELLS), given_points(values, training)
        self.n_cells = self._fine.count

        # The training sample's own cells, in which the two spectra are compared
        least = round(FEWEST_TRAINING_EVENTS * len(own) / min(len(own), training.effective_size))
        self._coarse = Cells(given_points(own, training), math.inf, KERNEL_REACH, least)
        self._of_training = np.bincount(self._coarse.of_points) / len(own)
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

    def density_ratio(self, events: Tensor) -> Tensor:
        """Of these given values to those of the training sample, at whole events."""
        cells = self._coarse(self._points(events))
        return torch.from_numpy((self._of_data / self._of_training)[cells]).to(events.device)

    def matched(self, train: Sample) -> Sample:
        """The training sample, weighted to these given values."""
        return replace(train, weights=train.weights_or_ones * self.density_ratio(train.values))

    def _points(self, events: Tensor) -> Array:
        return given_points(events[:, self._training.given], self._training)


def covered_rows(training: TrainingSample, data: Sample) -> Tensor:
    """The data whose given values lie about as near to a training event's as those lie to one another."""
    from scipy.spatial import KDTree  # late: it is slow to import

    tree = KDTree(own := np.unique(given_points(training.given_values, training), axis=0))
    gaps = np.sort(tree.query(own, [2])[0][:, 0])
    reach = max(LEAST_REACH, GAPS_BRIDGED * min(gaps[gaps < APART / 16][-3:], default=0))
    covered = tree.query(given_points(data.values[:, training.given], training))[0] <= reach
    if covered.sum() < 2:
        raise InputError(
            "the data and the training sample have no given values in common; to test how a fitted model "
            "extrapolates, leave the training sample out"
        )
    return torch.from_numpy(covered).to(data.values.device)
