"""The events of a search, sorted by their mass into fine bins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d

from uqgof.data.kinds import Kind
from uqgof.data.sample import Sample
from uqgof.data.training import NORMAL_90_PERCENT_RANGE
from uqgof.errors import InputError
from uqgof.numerics.arrays import Array, Indices
from uqgof.sidebands.copies import first_copies
from uqgof.sidebands.peaks import Peak, tall_peaks
from uqgof.two_sample.pool import compressed

MOST_BINS, FEWEST_BINS, EVENTS_PER_BIN = 320, 40, 40
FEWEST_EVENTS = 10  # in a bin
NEIGHBOURS = 21  # bins


@dataclass(frozen=True, eq=False)
class BinnedSpectrum:
    """The bins are even in the mean of the mass's rank and its value, so that peaks and tails are both resolved."""

    rows: Indices  # (N,): each event's place in the sample
    owners: Indices  # for each row of the sample, the place of its first copy; -1 if its weight is 0
    mass: Array  # (N,), rising
    values: Array  # (D, N), of the other columns
    given_weights: Array  # (N,)
    kinds: tuple[Kind, ...]  # of the other columns
    column_order: tuple[int, ...]  # their places, in an order that their values alone decide
    notes: tuple[str, ...]

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """The mass is the first column."""
        values, owners, notes = sample.values.numpy(), first_copies(sample), []
        given = sample.weights_or_ones.numpy()
        weights = np.bincount(owners, given, len(owners))
        if n_copies := np.count_nonzero(given) - np.count_nonzero(np.bincount(owners, given != 0)):
            notes.append(f"{n_copies:,} rows repeat another in all searched columns, and count with it as one event.")
        kind, masses = sample.kinds[0], values[:, 0]
        regular = masses[kind.beside_spikes(sample.values[:, 0]).numpy()]
        is_marked = (masses < regular.min()) | (masses > regular.max())
        if is_marked.any():
            markers = kind.listed(tuple(np.unique(masses[is_marked]).tolist()), "or")
            notes.append(f"The {is_marked.sum():,} events whose mass is {markers} are left out.")
        rows = np.flatnonzero((weights != 0) & ~is_marked)
        if len(rows) < 2:
            raise InputError(f"a search takes at least 2 events that have a mass and a weight, not {len(rows)}")
        order = _by_correlation(values[rows])
        rows = rows[Sample(sample.values[rows][:, [0, *(1 + order)]]).random_order().numpy()]  # for equal masses
        rows = rows[np.argsort(masses[rows], kind="stable")]
        columns = np.stack([column[rows] for column in values.T[1:]])
        owners[given == 0] = -1
        return cls(rows, owners, masses[rows], columns, weights[rows], sample.kinds[1:], (*order.tolist(),), (*notes,))

    def rows_of(self, events: Indices) -> Indices:
        """Their places in the sample, each followed by those of its copies."""
        places = pd.Index(self.rows[events]).get_indexer(pd.Index(self.owners))
        rows = np.flatnonzero(places >= 0)
        return rows[places[rows].argsort(kind="stable")]

    def __len__(self) -> int:
        return len(self.mass)

    @cached_property
    def position(self) -> Array:
        """The mass in spreads, with its tails compressed: the variable in which the background is smooth."""
        low, center, high = np.quantile(self.mass, [0.05, 0.5, 0.95])
        return compressed((self.mass - center) / ((high - low) / NORMAL_90_PERCENT_RANGE or np.ptp(self.mass) or 1))

    @cached_property
    def starts(self) -> Indices:
        """The first event of each bin, and then N. Equal masses share a bin, in whichever precision they came."""
        n, position = len(self), self.position
        inner = position.clip(*position[[min(FEWEST_EVENTS, n - 1), max(n - 1 - FEWEST_EVENTS, 0)]])
        even = (np.arange(n) / n + (inner - inner[0]) / (np.ptp(inner) or 1)) / 2
        count = int(np.clip(n // EVENTS_PER_BIN, FEWEST_BINS, MOST_BINS))
        cuts = position[even.searchsorted(np.arange(1, count) / count).clip(max=n - 1)]
        starts = [0]
        for start in position.searchsorted(cuts - 1e-6).tolist():
            if start - starts[-1] >= FEWEST_EVENTS <= n - start:
                starts.append(start)
        return np.array([*starts, n])

    @cached_property
    def counts(self) -> Indices:
        return np.diff(self.starts)

    @cached_property
    def centers(self) -> Array:
        """The mean position in each bin."""
        return self.means(self.position)

    @cached_property
    def peaks(self) -> list[Peak]:
        return tall_peaks(self.centers, self.counts)

    @cached_property
    def weights(self) -> Array:
        """Of size 1 at every mass. A factor that depends on the mass alone changes no share."""
        sizes = uniform_filter1d(np.log(self.sums(abs(self.given_weights)) / self.counts), NEIGHBOURS)
        return self.given_weights / np.repeat(np.exp(sizes), self.counts)

    @cached_property
    def edges(self) -> Array:
        """Of the bins, in the user's units. They lie between the masses of two events."""
        inner = self.starts[1:-1]
        return np.r_[self.mass[0], (self.mass[inner - 1] + self.mass[inner]) / 2, self.mass[-1]]

    @cached_property
    def yields(self) -> Array:
        return self.sums(self.weights)

    @cached_property
    def variances(self) -> Array:
        return self.sums(self.weights**2)

    def sums(self, values: Array) -> Array:
        """In each bin."""
        return np.add.reduceat(values, self.starts[:-1])

    def means(self, values: Array) -> Array:
        return self.sums(values * np.abs(self.weights)) / self.sums(np.abs(self.weights))


def _by_correlation(values: Array) -> Indices:
    """The other columns in the order of their correlation with the mass, which no unit or name affects."""
    mass, *others = (each - each.mean() for each in values.T)
    return np.argsort([each @ mass / (np.linalg.norm(each) or 1) for each in others], kind="stable")
