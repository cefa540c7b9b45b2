"""From a statistic and its null distribution to a p-value, for the model test, the sample test and the studies."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from uqgof.engine import chi2
from uqgof.engine.null_distribution import NullDistribution
from uqgof.numerics.seeds import derive_seed

ASYMPTOTIC_DRAWS = 1000
ENOUGH_EXCEEDANCES = 10  # at which a sequential run of toys stops


class Tail(NamedTuple):
    pvalue: float
    pvalue_error: float
    significance: float
    significance_error: float
    null_distribution: NDArray[np.float64]


class Evidence(NamedTuple):
    pvalue: float
    significance: float
    is_extrapolated: bool = False  # no test guesses its tail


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
    z = significance_of(math.log(short_of_one))
    return Tail(p, error, z, error / normal_density(z), null.statistics)


def asymptotic_tail(weights: NDArray[np.float64], t: float, seed: int) -> Tail:
    """p = P(Σ wⱼ χ²₁ > t)."""
    log_p = chi2.log_tail(weights, t)
    draws = np.random.default_rng(derive_seed(seed, "asymptotic")).chisquare(1, (ASYMPTOTIC_DRAWS, len(weights)))
    return Tail(chi2.pvalue_from(log_p), 0.0, significance_of(min(log_p, -1e-16)), 0.0, draws @ weights)


def significance_of(log_p: float) -> float:
    """Z = Φ⁻¹(1 − p)"""
    return -float(scipy.special.ndtri_exp(log_p))


def normal_density(z: float) -> float:
    """δp / δZ"""
    return math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
