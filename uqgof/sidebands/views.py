"""The coordinates in which the kernels see the events."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from uqgof.errors import InputError
from uqgof.numerics.arrays import Array
from uqgof.sidebands.spectrum import BinnedSpectrum
from uqgof.sidebands.trends import Smoother, Trend
from uqgof.two_sample.quantities import Quantity

MOST_VIEWS, MOST_NUMBERS = 300, 5 * 10**8
FLAG_GAP = 3.0  # between the two values of a flag, in spreads
MASS_GROUPS, CELLS = 16, 16  # of the table that tells whether a trend helps
DETERMINED, DETERMINED_LEVELS = 0.9, 0.99  # the correlation of neighbours in the mass, if a column follows from it


class Views:
    """`points` (V, N) has one row for each column, and further ones for its spikes and categories.

    A continuous column becomes the normal score of what its trend with the mass leaves. A spike lies at 0 and has a
    flag of its own, as each category has. An angle gives its cosine and its sine.
    """

    def __init__(self, spectrum: BinnedSpectrum, smoother: Smoother, names: Sequence[str]) -> None:
        quantities = [each for place in spectrum.column_order for each in Quantity.all_of(place, spectrum.kinds[place])]
        if len(quantities) > (most := min(MOST_VIEWS, MOST_NUMBERS // len(spectrum))):
            raise InputError(
                f"a search of these events takes {most} columns, spikes and categories, not {len(quantities):,}"
            )
        self._spectrum, self._smoother = spectrum, smoother
        self.trends: dict[int, Trend] = {}  # by column
        self.columns: set[int] = set()  # those that are searched
        self.breaks: list[int] = []  # the bins in which a trend is not smooth
        views = []
        for quantity in quantities:
            if quantity.role == "share" and not quantity.kind.levels and quantity.column not in self.columns:
                continue  # the spikes go with their column
            view, trend = self._view(quantity)
            if view[1:] @ view[:-1] > (DETERMINED_LEVELS if quantity.kind.atoms else DETERMINED) * (view @ view):
                continue
            self.columns.add(quantity.column)
            views.append(view.astype(np.float32))
            self.breaks += trend.breaks if trend else []
            if trend and quantity.role == "value":
                self.trends[quantity.column] = trend
        determined = [name for place, name in enumerate(names) if place not in self.columns]
        if not views:
            raise InputError(f"column {', '.join(map(repr, determined))} follows from the mass; a search needs others")
        self.points = np.stack(views)
        self.notes = [f"The column {name} follows from the mass, and is left out." for name in determined]

    def _view(self, quantity: Quantity) -> tuple[Array, Trend | None]:
        """The trend stays in if its removal ties the column closer to the mass, as for clusters that do not move."""
        values = quantity(self._spectrum.values[quantity.column])
        if quantity.has_two_values:
            return FLAG_GAP * ((is_high := values > values.min()) - is_high.mean()), None
        if quantity.kind.levels or not np.nan_to_num(values - np.fmin.reduce(values)).any():
            return _normal_scores(values), None
        if quantity.role == "value" and quantity.kind.step:  # a comb that moves would ripple
            rng = np.random.default_rng(self._spectrum.column_order.index(quantity.column))
            values = values + quantity.kind.step * (rng.random(len(values)) - 0.5)
        trend = Trend.of(self._spectrum, values, self._smoother)
        plain, moved = _normal_scores(values), _normal_scores(trend.residuals(values, self._spectrum.position))
        return (plain, None) if _dependence(plain) <= _dependence(moved) else (moved, trend)


def _normal_scores(values: Array) -> Array:
    """Tied values share their middle rank, and NaN becomes 0."""
    is_valid, scores = ~np.isnan(values), np.zeros(len(values))
    _, place, ties = np.unique(values[is_valid], return_inverse=True, return_counts=True)
    scores[is_valid] = ndtri((ties.cumsum() - ties / 2) / ties.sum())[place]
    return scores


def _dependence(scores: Array) -> float:
    """Pearson's χ², up to a constant, in a table of the scores against the mass."""
    cells = ndtri(np.arange(1, CELLS) / CELLS).searchsorted(scores)
    groups = np.arange(len(scores)) * MASS_GROUPS // len(scores)
    table = np.bincount(cells * MASS_GROUPS + groups, minlength=CELLS * MASS_GROUPS).reshape(CELLS, -1)
    return float((table**2 / table.sum(1, keepdims=True).clip(1)).sum())
