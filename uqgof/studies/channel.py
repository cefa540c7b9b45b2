"""A channel, as HistFactory calls it: a selection of events, and bins of one of their columns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqgof.data.formats.table import Column, position
from uqgof.data.sample import Sample
from uqgof.data.selection.formula import Formula, Source
from uqgof.data.selection.rows import Request, quoting
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError
from uqgof.numerics.arrays import Array
from uqgof.studies.propagation import bin_numbers, checked_edges


class Channel:
    """Its samples must be aligned with the training sample. A number of `bins` spans the `typical` events."""

    def __init__(
        self,
        training: TrainingSample,
        column: str | int,
        bins: int | ArrayLike,
        select: str | None,
        typical: Callable[[], Sample],
    ) -> None:
        self._kinds = training.kinds
        self._names = [*map(str, training.columns or training.positions or range(training.dimension))]
        cuts = Request(select=select).cuts()
        with quoting("select", select or ""):
            self._cuts = [Formula(each, self._find, is_cut=True) for each in cuts]
        with quoting("column", written := str(column).strip()):
            is_name = written in self._names or written.isdigit()
            self._quantity: Source = self._find(written) if is_name else Formula(written, self._find)
            if self._quantity.text:
                raise InputError("it holds text, which has no bins; use it in `select`")
        self.edges = checked_edges(bins, lambda: self._finite_values(typical()))
        self.n_bins = len(self.edges) - 1

    def bins_of(self, sample: Sample) -> Tensor:
        """Each event's bin, on the host. It is `n_bins` for one that fails the selection or lies outside."""
        return torch.from_numpy(bin_numbers(self._values(sample), self.edges))

    def histogram(self, sample: Sample, power: int = 1) -> Tensor:
        """The sum of that power of the weights in each bin."""
        return self.sums(self.bins_of(sample), sample.weights_or_ones**power)

    def sums(self, bins: Tensor, weights: Tensor) -> Tensor:
        return bins.bincount(weights.cpu(), self.n_bins + 1)[:-1].double()

    def _values(self, sample: Sample) -> Array:
        """NaN for an event that fails the selection."""
        table = sample.values.cpu().numpy()

        def read(source: Source) -> Array:
            if isinstance(source, Formula):
                return source(read, len(table))
            values = table[:, int(source.address)]
            labels = sample.kinds[int(source.address)].labels if source.text else ()
            return np.array(labels, object)[values.astype(int)] if labels else values

        values = read(self._quantity)
        for cut in self._cuts:
            values = np.where(read(cut), values, np.nan)
        return values

    def _finite_values(self, sample: Sample) -> Array:
        values = self._values(sample)
        if not np.isfinite(values).any():
            raise InputError("the model gives no event that passes the selection")
        return values[np.isfinite(values)]

    def _find(self, name: str) -> Column:
        place = position(name, self._names)
        column = Column(self._names[place], True, place)
        return replace(column, numeric=False, text=True) if self._kinds[place].labels else column
