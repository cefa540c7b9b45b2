"""How a column moves with the mass. With that taken out, the sidebands have little left to predict."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import legendre
from scipy.ndimage import median_filter, uniform_filter1d

from uqgof.numerics.arrays import Array
from uqgof.sidebands.spectrum import BinnedSpectrum
from uqgof.sidebands.windows import WIDEST

DEGREES = (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20)
BINS_PER_DEGREE = 3
TERM_COST, SHAPE_COST = 4.0, 45.0  # in χ²
STIFF_DEGREE, FURTHER_COST = 10, 8.0  # beyond which a polynomial could follow a wide peak
MOST_SHAPES = 3
TURN_WIDTHS, SHARP_TURN = (1.2, 2.0, 3.2, 4.8, 7.0, 10.0, 15.0, 22.0), 10.0  # in bins
PEAK_WIDTHS = (0.5, 1.2, 2.2, 3.5, 5.5, 9.0, 14.0, 22.0, 35.0)
FARTHEST = 6.0  # median deviations, beyond which an outlier does not sway a trend
NEIGHBOURS = 9  # bins


class Curve(NamedTuple):
    values: Array  # in each bin
    with_peaks: Array  # and with steps
    breaks: list[int]  # the bins in which it has a step, a kink or a sharp turn


class Smoother:
    """Fits a polynomial whose degree the data choose.

    A peak or a break would drive that degree up, and the polynomial would then ripple everywhere. So a few such shapes
    are fitted beside it. Kinks and turns become part of the curve, whereas peaks and steps are left for the scan.
    """

    def __init__(self, spectrum: BinnedSpectrum) -> None:
        centers, n = spectrum.centers, len(spectrum.centers)
        places = np.arange(n)
        distances = places - places[:, None]
        shapes = [("kink", 0.0, places, (centers - centers[:, None]).clip(0)), ("step", 0.0, places, distances >= 0)]
        for width in TURN_WIDTHS:
            some = places[:: math.ceil(width / 8)]
            shapes.append(("turn", width, some, np.tanh(distances[some] / width)))
        for width in PEAK_WIDTHS:
            extents = np.interp(places + width, places, centers) - np.interp(places - width, places, centers)
            some = places[(extents <= WIDEST * np.ptp(centers)) & (places % math.ceil(width / 4) == 0)]
            for power in (2, 8):
                shapes.append(("peak", width, some, np.exp(-((distances[some] / width) ** power).clip(max=40) / 2)))
        for peak in spectrum.peaks:
            purity = peak.purity(centers)  # a mixture's mean follows that, and its variance also the square
            shapes.append(("peak", 0.0, np.full(2, purity.argmax()), np.stack([purity, purity**2])))
        self._labels = [(kind, width, place) for kind, width, some, _ in shapes for place in some.tolist()]
        self._shapes = np.concatenate([each for *_, each in shapes]).T
        self._degrees = [each for each in DEGREES if each <= max(1, n / BINS_PER_DEGREE)]
        self._powers = legendre.legvander(2 * (centers - centers[0]) / np.ptp(centers) - 1, self._degrees[-1])

    def __call__(self, values: Array, errors: Array) -> Curve:
        powers, shapes, scaled = self._powers / errors[:, None], self._shapes / errors[:, None], values / errors
        basis = np.linalg.qr(powers)[0]
        overlaps, norms = basis.T @ shapes, np.einsum("bs,bs->s", shapes, shapes)

        def fit(degree: int) -> tuple[float, int, list[int]]:
            own, chosen = basis[:, : degree + 1], list[int]()
            left = norms - np.square(overlaps[: degree + 1]).sum(0)
            while len(chosen) < MOST_SHAPES:
                gains = ((scaled - own @ (scaled @ own)) @ shapes) ** 2 / np.where(left > 1e-9 * norms, left, np.inf)
                if gains.max() < SHAPE_COST:
                    break
                chosen.append(best := int(gains.argmax()))
                new = (shapes[:, best] - own @ (shapes[:, best] @ own)) / np.sqrt(left[best])
                own, left = np.c_[own, new], left - (new @ shapes) ** 2
            chi2 = np.square(scaled - own @ (scaled @ own)).sum()
            cost = TERM_COST * degree + FURTHER_COST * max(0, degree - STIFF_DEGREE) + SHAPE_COST * len(chosen)
            return chi2 + cost, degree, chosen

        _, degree, chosen = min(map(fit, self._degrees))
        design = np.c_[powers[:, : degree + 1], shapes[:, chosen]]
        sizes = np.linalg.lstsq(design, scaled)[0]
        polynomial, parts = (
            self._powers[:, : degree + 1] @ sizes[: degree + 1],
            self._shapes[:, chosen] * sizes[degree + 1 :],
        )
        return _assembled(polynomial, parts.T, [self._labels[each] for each in chosen])


def _assembled(polynomial: Array, parts: Array, labels: list[tuple[str, float, int]]) -> Curve:
    """Shapes that lie close together may mend one another. They are a peak if their sum comes back to its start."""
    n, curve, breaks = len(polynomial), polynomial.copy(), list[int]()
    places = np.array([place for *_, place in labels])
    for part, (kind, width, place) in zip(parts, labels, strict=True):
        together = parts[abs(places - place) <= n / 3].sum(0)[max(place - n // 3, 0) : place + n // 3 + 1]
        if kind != "peak" and abs(together[-1] - together[0]) > np.ptp(together) / 2:
            curve += part * (kind != "step")
            breaks += [each for each in range(n) if abs(each - place) <= 2 * width <= 2 * SHARP_TURN]
    return Curve(curve, polynomial + parts.sum(0), breaks)


class Trend(NamedTuple):
    """A column's location and scale in each bin."""

    centers: Array
    location: Array
    scale: Array
    breaks: list[int]

    @classmethod
    def of(cls, spectrum: BinnedSpectrum, column: Array, smoother: Smoother) -> Self:
        """The column is NaN where it has no meaning."""
        sizes = np.where(np.isnan(column), 0, abs(spectrum.weights))
        totals, squares = spectrum.sums(sizes), spectrum.sums(sizes**2)
        is_filled = totals > 0
        n = np.where(is_filled, totals**2 / squares.clip(1e-300), 1e-6)

        def means(values: Array) -> Array:
            return filled(spectrum.sums(np.nan_to_num(values) * sizes) / totals.clip(1e-300))

        def medians(values: Array) -> Array:
            parts = (each[each == each] for each in np.split(values, spectrum.starts[1:-1]))
            return filled(
                np.array([np.partition(each, len(each) // 2)[len(each) // 2] if len(each) else 0 for each in parts])
            )

        def filled(values: Array) -> Array:
            return np.interp(spectrum.centers, spectrum.centers[is_filled], values[is_filled])

        def at_events(values: Array) -> Array:
            return _interpolated(spectrum.position, spectrum.centers, values)

        rough = at_events(medians(column))
        least = 1e-6 * float(np.nanmean(abs(column - np.nanmean(column))))
        limit = at_events(FARTHEST * median_filter(medians(abs(column - rough)), NEIGHBOURS, mode="mirror")).clip(least)
        offsets = (column - rough).clip(-limit, limit)
        spread = np.sqrt(uniform_filter1d(means(offsets**2), NEIGHBOURS).clip(least**2))
        location = smoother(means(rough + offsets), spread / np.sqrt(n))
        deviations = abs(rough + offsets - at_events(location.with_peaks))
        scale = smoother(np.log(means(deviations).clip(spread / 20)), 1 / np.sqrt(n))
        return cls(spectrum.centers, location.values, np.exp(scale.values), location.breaks + scale.breaks)

    def residuals(self, column: Array, positions: Array) -> Array:
        location, scale = self._at(positions)
        return (column - location) / scale

    def values(self, residuals: Array, positions: Array) -> Array:
        location, scale = self._at(positions)
        return location + scale * residuals

    def _at(self, positions: Array) -> tuple[Array, Array]:
        return _interpolated(positions, self.centers, self.location), np.interp(positions, self.centers, self.scale)


def _interpolated(positions: Array, centers: Array, values: Array) -> Array:
    """It goes on straight for one more bin at either end."""
    centers, values = (np.pad(each, 1, "reflect", reflect_type="odd") for each in (centers, values))
    return np.interp(positions, centers, values)
