"""From a statistic and its null distribution to a p-value, for the model test, the sample test and the studies."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri_exp

from uqgof.engine import chi2
from uqgof.engine.null_distribution import NullDistribution
from uqgof.numerics.seeds import derive_seed

ASYMPTOTIC_DRAWS = 1000
ENOUGH_EXCEEDANCES = 10  # at which a sequential run of toys stops
FEWEST_TO_EXTRAPOLATE = 9


class Tail(NamedTuple):
    pvalue: float
    pvalue_error: float
    significance: float
    null_distribution: NDArray[np.float64]


class Evidence(NamedTuple):
    pvalue: float
    significance: float
    is_extrapolated: bool


def reaches(toy: float, t: float) -> bool:
    """A failed toy, whose statistic is NaN, counts as reaching t, so that failures can only raise a p-value."""
    return not toy < t


def counted_pvalue(t: ArrayLike, toys: ArrayLike, sequential: bool = False) -> Any:
    """p = (1 + #{t_b ≥ t}) / (B + 1) for B toys, and for one t or an array of them.

    A `sequential` run that has stopped at h exceedances has p = h / B (Besag and Clifford).
    """
    ranked = np.sort(toys, axis=None)  # NaN comes last, and so counts as reaching t
    count = len(ranked) - ranked.searchsorted(t)
    return count / len(ranked) if sequential and count == ENOUGH_EXCEEDANCES else (count + 1) / (len(ranked) + 1)


def toy_tail(null: NullDistribution, t: float, sequential: bool) -> Tail:
    p, n = float(counted_pvalue(t, [toy.t for toy in null.toys.values()], sequential)), len(null)
    short_of_one = min(p, n / (n + 1))
    error = math.sqrt(short_of_one * (1 - short_of_one) / n)
    return Tail(p, error, _significance(math.log(short_of_one)), null.statistics)


def asymptotic_tail(weights: NDArray[np.float64], t: float, seed: int) -> Tail:
    """p = P(Σ wⱼ χ²₁ > t)."""
    log_p = chi2.log_tail(weights, t)
    draws = np.random.default_rng(derive_seed(seed, "asymptotic")).chisquare(1, (ASYMPTOTIC_DRAWS, len(weights)))
    return Tail(chi2.pvalue_from(log_p), 0.0, _significance(min(log_p, -1e-16)), draws @ weights)


def evidence(t: float, null: NDArray[np.float64], pvalue: float) -> Evidence:
    """The counted p-value, or beyond all B toys that of an exponential tail fitted to the k highest.

    With their summed excess S over the next one, u, the mean over the tail's uncertain slope is
    p = (k + 1) / (B + 1) · (1 + (t − u) / S)^−k. That is a power law, so Z errs low, and the more so the fewer toys.
    """
    n = len(null)
    threshold, *highest = np.sort(null)[-max(FEWEST_TO_EXTRAPOLATE // 2, n // 4) - 1 :]
    k, excess = len(highest), sum(highest) - len(highest) * threshold
    if n < FEWEST_TO_EXTRAPOLATE or pvalue != 1 / (n + 1) or excess <= 0:
        return Evidence(pvalue, _significance(math.log(min(pvalue, n / (n + 1)))), False)
    log_p = min(math.log((k + 1) / (n + 1)) - k * math.log1p((t - threshold) / excess), math.log(pvalue))
    return Evidence(chi2.pvalue_from(log_p), _significance(log_p), True)


def _significance(log_p: float) -> float:
    """Z = Φ⁻¹(1 − p)"""
    return -float(ndtri_exp(log_p))
