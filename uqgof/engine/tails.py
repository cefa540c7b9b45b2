"""From a statistic and its null distribution to a p-value."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri_exp

from uqgof.engine import chi2
from uqgof.engine.null_distribution import NullDistribution
from uqgof.engine.toys import ENOUGH_EXCEEDANCES, exceeds
from uqgof.numerics.seeds import derive_seed

ASYMPTOTIC_DRAWS = 1000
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


def evidence(statistic: float, null: NDArray[np.float64], pvalue: float) -> Evidence:
    """The counted p-value, or beyond the reach of all the toys that of an exponential tail fitted to the highest.

    Averaging over the uncertain slope of that tail gives a power law, so Z errs low, and the more so the fewer toys.
    """
    n, short_of_one = len(null), min(pvalue, len(null) / (len(null) + 1))
    threshold, *highest = np.sort(null)[-max(FEWEST_TO_EXTRAPOLATE // 2, n // 4) - 1 :]
    excess = sum(highest) - len(highest) * threshold
    if n < FEWEST_TO_EXTRAPOLATE or pvalue != 1 / (n + 1) or excess <= 0:
        return Evidence(pvalue, -float(ndtri_exp(math.log(short_of_one))), False)
    log_tail = math.log((len(highest) + 1) / (n + 1)) - len(highest) * math.log1p((statistic - threshold) / excess)
    log_p = min(log_tail, math.log(pvalue))
    return Evidence(max(math.exp(log_p), chi2.SMALLEST_PVALUE), -float(ndtri_exp(log_p)), True)


def counted_pvalue(count: int, n: int, sequential: bool) -> float:
    """Of `count` exceedances among n toys. A `sequential` run stops at enough of them (Besag and Clifford)."""
    return count / n if sequential and count == ENOUGH_EXCEEDANCES else (count + 1) / (n + 1)


def toy_tail(null: NullDistribution, t: float, sequential: bool) -> Tail:
    count, n = sum(exceeds(toy, t) for toy in null.toys.values()), len(null)
    p = counted_pvalue(count, n, sequential)
    short_of_one = min(p, n / (n + 1))
    error = math.sqrt(short_of_one * (1 - short_of_one) / n)
    return Tail(p, error, -float(ndtri_exp(math.log(short_of_one))), null.statistics)


def asymptotic_tail(weights: NDArray[np.float64], t: float, seed: int) -> Tail:
    log_p = chi2.log_tail(weights, t)
    rng = np.random.default_rng(derive_seed(seed, "asymptotic"))
    draws = rng.chisquare(1, (ASYMPTOTIC_DRAWS, len(weights))) @ weights
    return Tail(max(math.exp(log_p), chi2.SMALLEST_PVALUE), 0.0, -float(ndtri_exp(min(log_p, -1e-16))), draws)
