"""The windows in the mass, and how their sidebands predict them.

A kernel's sums Sᵦ in the bins have the means Wᵦ·f(mᵦ), for the bins' yields W and a smooth share f. Every fit of f is
linear in those sums, so it is a row of factors, and the whole scan is a few matrix products.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from uqgof.numerics.arrays import Array, Indices
from uqgof.sidebands.spectrum import BinnedSpectrum

WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 72, 108)  # in bins
WIDEST = 1 / 8  # of all bins; or else of the range of the mass, for a peak that holds many of the events
STEPS_PER_WIDTH = 3
FALL = 0.8
SIDEBAND, SIDEBAND_LIMITS = 6, (1 / 7, 1 / 3)  # on either side: in widths of the window, and as a share of all bins
NEAR = 0.6  # the part of a sideband that the cautious predictions use
DEGREE = 3
FEWEST_BINS = 3  # in a sideband
THINNEST = 2.0  # the variance of a prediction, over that of the window's own events
FEWEST_EFFECTIVE_EVENTS = 30  # in a sideband


@dataclass(frozen=True, eq=False)
class Windows:
    """Runs of bins. The matrices have a row for each window, and a column for each bin."""

    spectrum: BinnedSpectrum
    first: Indices
    end: Indices

    @classmethod
    def of(cls, spectrum: BinnedSpectrum) -> Self:
        """All whose sidebands are thick enough."""
        n, centers = len(spectrum.counts), spectrum.centers
        runs = [
            (first, first + width)
            for width in WIDTHS
            for first in range(FEWEST_BINS, n - FEWEST_BINS - width + 1, max(1, round(width / STEPS_PER_WIDTH)))
            if width <= WIDEST * n or centers[first + width] - centers[first] <= WIDEST * (centers[-1] - centers[0])
        ]
        on_peaks = {each for peak in spectrum.peaks for each in peak.runs(centers)} - {*runs}
        runs += [(first, end) for first, end in sorted(on_peaks) if FEWEST_BINS <= first < end <= n - FEWEST_BINS]
        every = cls(spectrum, *np.array(runs, int).reshape(-1, 2).T)
        variances, yields = spectrum.variances, spectrum.yields
        if not len(every):
            return every
        own, around = (
            each @ spectrum.counts / (each @ np.gradient(centers)) for each in (every.inside, np.add(*every.sides()))
        )
        crowding = (own / around).clip(1)  # a peak in the spectrum does not make its sidebands thin
        is_thick = every.prediction() ** 2 @ variances <= THINNEST * crowding * (every.profile**2 @ variances)
        for side in every.sides():
            is_thick &= (side @ yields).clip(0) ** 2 >= FEWEST_EFFECTIVE_EVENTS * side**2 @ variances
        return every[is_thick & (every.inside @ yields > 0)]

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, chosen: NDArray[np.bool_] | list[int] | slice) -> Self:
        return type(self)(self.spectrum, self.first[chosen], self.end[chosen])

    @property
    def widths(self) -> Indices:
        return self.end - self.first

    @property
    def steps(self) -> Array:
        """The number of bins by which each slides."""
        return (self.widths / STEPS_PER_WIDTH).round().clip(1)

    @property
    def reach(self) -> Indices:
        """The number of bins in a sideband, if the spectrum does not end before."""
        least, most = (round(each * len(self.spectrum.counts)) for each in SIDEBAND_LIMITS)
        return (SIDEBAND * self.widths).clip(least, most)

    @property
    def inside(self) -> Array:
        bins = np.arange(len(self.spectrum.counts))
        return ((bins >= self.first[:, None]) & (bins < self.end[:, None])).astype(float)

    @property
    def profile(self) -> Array:
        """The weight of each bin in the window, which falls towards its ends as a peak does."""
        offsets = np.arange(len(self.spectrum.counts)) + 0.5 - (self.first + self.end)[:, None] / 2
        return self.inside * (1 - FALL * (2 * offsets / self.widths[:, None]) ** 2)

    def are_near(self, bins: list[int]) -> NDArray[np.bool_]:
        """Which windows hold one of these bins, or have it in a near sideband."""
        places, reach = np.array(bins)[:, None], NEAR * self.reach
        return np.asarray(((places >= self.first - reach) & (places < self.end + reach)).any(0))

    def sides(self, part: float = 1.0) -> tuple[Array, Array]:
        """The weight of each bin in the lower and in the upper sideband, which fades with the distance."""
        bins, reach = np.arange(len(self.spectrum.counts)) + 0.5, (part * self.reach[:, None]).clip(FEWEST_BINS)
        below, above = (self.first[:, None] - bins) / reach, (bins - self.end[:, None]) / reach
        return (below > 0) * (1 - below**2).clip(0), (above > 0) * (1 - above**2).clip(0)

    def prediction(self, targets: Array | None = None) -> Array:
        """The factors that give the sum under each profile, or in other `targets`, from a cubic in the sidebands."""
        return self._fit(_powers(self._offsets(), DEGREE), np.add(*self.sides()), targets)

    def stepped_predictions(self) -> list[Array]:
        """From a parabola with a step at the window's lower end, and at its upper end."""
        sides, offsets = self.sides(), self._offsets()
        return [self._fit([*_powers(offsets, 2), each > 0], np.add(*sides)) for each in sides]

    def cautious_predictions(self) -> list[Array]:
        """Straight lines: through both near sidebands, and from either alone.

        A convex share lies below the first, and a concave one below the others. Beside a step or a kink, one of
        the sidebands is still right. So only a peak exceeds them all.
        """
        below, above = self.sides(NEAR)
        return [self._fit(_powers(self._offsets(), 1), each) for each in (below + above, below, above)]

    def misfits(self) -> list[Array]:
        """What a quartic term, a kink and a step would add to the cubic, as the sidebands alone measure them.

        The first is scaled to what it would add to the prediction.
        """
        offsets, weights = self._offsets(), np.add(*self.sides())
        measure = weights * self.spectrum.yields
        cubic = [*_orthonormal(_powers(offsets, DEGREE), measure)]
        quartic, kink = (next(_orthonormal([each], measure, cubic)) for each in (np.square(offsets**2), abs(offsets)))
        near = np.add(*self.sides(NEAR))  # a cubic would mimic a step too well
        *_, step = _orthonormal([*_powers(offsets, 2), offsets > 0], near * self.spectrum.yields)
        in_window = (quartic * self.profile) @ self.spectrum.yields
        return [weights * quartic * in_window[:, None], weights * kink, near * step]

    def _offsets(self) -> Array:
        centers = self.spectrum.centers
        return centers - (centers[self.first] + centers[self.end - 1])[:, None] / 2

    def _fit(self, terms: Iterable[Array], weights: Array, targets: Array | None = None) -> Array:
        yields = self.spectrum.yields
        targets = self.profile if targets is None else targets
        terms = _orthonormal(terms, weights * yields)
        return weights * sum(term * ((term * targets) @ yields)[:, None] for term in terms)


def _powers(offsets: Array, degree: int) -> Iterator[Array]:
    power = np.ones_like(offsets)
    for _ in range(degree + 1):
        yield power
        power = power * offsets


def _orthonormal(terms: Iterable[Array], measure: Array, earlier: Iterable[Array] = ()) -> Iterator[Array]:
    """Gram and Schmidt's process, in each row. A term that adds nothing becomes 0."""
    found = [*earlier]
    for given in terms:
        term = given.astype(float)
        before = np.einsum("wb,wb,wb->w", term, term, abs(measure))[:, None]
        for other in found:
            term -= other * np.einsum("wb,wb,wb->w", term, other, measure)[:, None]
        norm = np.einsum("wb,wb,wb->w", term, term, measure)[:, None]
        found.append(term / np.sqrt(np.where(norm > 1e-14 * before, norm, np.inf)))
        yield found[-1]
