"""The two samples of a comparison as its plots need them: in one row, scaled alike, and split into processes."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from uqgof.data.kinds import Kind
from uqgof.data.names import find_column
from uqgof.numerics.arrays import Array
from uqgof.report.bins import Bins
from uqgof.two_sample.comparison import SampleComparison

MOST_PROCESSES = 8  # in a stack; the smallest of more are drawn as one


class Events(NamedTuple):
    """Both samples in a row, with the training sample scaled to the data."""

    weights: Array
    is_data: Array
    size: float  # the smaller effective one
    processes: tuple[str, ...] = ()  # the largest first
    process_rows: tuple[Array, Array] | None = None  # for each row that was given, its process and its weight

    @classmethod
    def of(cls, comparison: SampleComparison) -> Self:
        train, data = (each.weights_or_ones.cpu().numpy() for each in (comparison.train, comparison.data))
        size = min(each.sum() ** 2 / (each @ each) for each in (train, data))
        is_data = np.repeat([False, True], [len(train), len(data)])
        events = cls(np.append(train * data.sum() / train.sum(), data), is_data, size)
        if not (mix := comparison.inputs.mix):
            return events
        order = np.argsort(-np.bincount(mix.places, mix.weights), kind="stable")
        names = [[*mix.processes][place] for place in order]
        names = names if len(names) <= MOST_PROCESSES else [*names[: MOST_PROCESSES - 1], "others"]
        ranks = order.argsort().clip(max=MOST_PROCESSES - 1)[mix.places]
        return events._replace(processes=tuple(names), process_rows=(ranks, mix.weights))

    def rows(self, chosen: Array) -> Self:
        return type(self)(self.weights[chosen], self.is_data[chosen], self.size)

    def sums(self, places: Array, n: int) -> Array:
        """Σw of the training sample and of the data in each of n bins, and then Σw² of both."""
        both = places + n * self.is_data
        return np.reshape([np.bincount(both, self.weights**power, 2 * n) for power in (1, 2)], (4, n))

    def stacked(self, places: Array, totals: Array) -> list[Array]:
        """The top of each process, when each bin's total is shared out as among the rows that were given."""
        if not self.process_rows:
            return []
        (ranks, weights), n = self.process_rows, len(totals)
        tops = np.bincount(ranks * n + places, weights, len(self.processes) * n).reshape(-1, n)[::-1].cumsum(0)[::-1]
        return [*(tops * totals / np.where(tops[0] != 0, tops[0], np.inf))]


class Shown(NamedTuple):
    """One column, in the rows of `Events`."""

    name: str
    values: Array
    kind: Kind | None  # None if it is yet to be found
    in_processes: Array = np.zeros(0)

    @classmethod
    def of(cls, comparison: SampleComparison, name: str) -> Self:
        index = comparison.names.index(name)
        values = np.concatenate([each.values[:, index].cpu().numpy() for each in (comparison.train, comparison.data)])
        kind = comparison.train.kinds[index]
        kind = replace(kind, labels=comparison.data.kinds[index].labels) if kind.labels else kind  # it may have more
        if not (mix := comparison.inputs.mix):
            return cls(name, values, kind)
        place = find_column(name, [str(each).strip() for each in mix.events.columns])
        given = mix.events.iloc[:, index if place is None else place]
        codes = pd.Index(kind.labels).get_indexer(given.astype(str).str.strip()) if kind.labels else given
        return cls(name, values, kind, np.asarray(codes, float))

    def bins(self, events: Events, n: int) -> Bins:
        return Bins([each for side in (False, True) if len(each := self.values[events.is_data == side])], self.kind, n)

    @property
    def is_spike(self) -> Array:
        return ~(self.kind or Kind()).beside_spikes(torch.from_numpy(self.values)).numpy()

    @property
    def is_category(self) -> bool:
        """Its values have no mean."""
        return bool(self.kind and (self.kind.labels or self.kind.name == "category"))

    @property
    def discreteness(self) -> int:
        """0 unless it has levels; more for a count than for a flag, whose mean is its rate, and most for a category."""
        return 3 if self.is_category else min(len(self.kind.levels), 3) - 1 if self.kind and self.kind.levels else 0
