"""Tail probabilities of a weighted sum of χ²₁ variables, accurate in relative terms however small."""

import cmath
import math

import numpy as np
import scipy  # it loads each of its slow parts on first use
from numpy.typing import NDArray

RAY = cmath.exp(1j * math.pi / 3)
SMALLEST_PVALUE = 1e-300


def log_tail(weights: NDArray[np.float64], t: float) -> float:
    """log P(Σ wⱼ χ²₁ > t), for positive weights.

    The inversion integral of exp(K(s) − st) / s, with K the cumulant generating function, runs from its saddle
    point along a ray on which it falls off exponentially, so that nothing cancels. Left of the pole at 0 the same
    integral gives the lower tail.

    >>> round(log_tail(np.ones(2), 100.0), 8)
    -50.0
    """
    if len(weights) == 0 or t < 1e-100 * weights.max():
        return 0.0
    w, t = weights / weights.max(), t / weights.max()

    def exponent(s: complex) -> complex:
        return complex(-np.log(1 - 2 * w * s).sum() / 2) - s * t - cmath.log(s)

    def slope(s: float) -> float:
        return float((w / (1 - 2 * w * s)).sum()) - t - 1 / s

    upper = t > w.sum()
    bracket = (0.25 / (1 + w.sum()), 0.5 - 0.25 / (t + 4)) if upper else (-(len(w) + 2) / t, -0.5 / t)
    saddle = scipy.optimize.brentq(slope, *bracket, xtol=1e-15)
    width = 1 / math.sqrt(2 * ((w / (1 - 2 * w * saddle)) ** 2).sum() + saddle**-2)
    peak = exponent(saddle).real

    def integrand(u: float) -> float:
        return (RAY * cmath.exp(exponent(saddle + u * width * RAY) - peak)).imag

    area = scipy.integrate.quad(integrand, 0, math.inf, epsabs=0, epsrel=1e-8, full_output=True)[0]
    log_area = peak + math.log(abs(area) * width / math.pi)
    return log_area if upper else math.log1p(-math.exp(log_area))


def pvalue_from(log_p: float) -> float:
    """Never 0."""
    return max(math.exp(log_p), SMALLEST_PVALUE)
