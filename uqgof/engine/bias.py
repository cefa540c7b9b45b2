"""What the training sample says of the model's bias, and the trust horizon that follows.

The training sample's sums, scaled to N events, hold the bias that a test on N events would see, and noise of a known
distribution. The horizon is the N at which the bias lifts the statistic by one spread of its null.
"""

import math
from typing import NamedTuple

from scipy import optimize

from uqgof.data.sample import Sample
from uqgof.engine import chi2, scan
from uqgof.engine.statistic import Statistic

SHOWN = 0.05  # the p-value from which the training sample counts as showing a bias
NOTICED = 0.16  # the p-value of a statistic one spread above its null
FEWEST_EVENTS = 10
FARTHEST = 100  # times N_train


class Bias(NamedTuple):
    pvalue: float  # of the training sample against its own fit
    horizon: float  # infinite if no bias is seen


def bias_of(statistic: Statistic, train: Sample) -> Bias:
    features, n_train = statistic.features, len(train)
    sums = features.sums(train)
    noise = statistic.chi2_weights(n_train, in_sample=True)
    broad = math.exp(chi2.log_tail(noise, statistic.likelihood_ratio(sums).t))
    narrow = math.exp(scan.log_pvalue(features, sums, in_sample=True))

    def lift(log_n: float) -> float:
        """Positive beyond the horizon."""
        n = math.exp(log_n)
        scaled, lifts = sums.scaled_to(n), []
        if 2 * broad <= SHOWN:
            shift = statistic.likelihood_ratio(scaled).t - float(statistic.chi2_weights(n, in_sample=True).sum())
            lifts.append(math.asinh(shift / math.sqrt(2 * (statistic.chi2_weights(n) ** 2).sum())) - math.asinh(1))
        if 2 * narrow <= SHOWN:
            lifts.append(math.asinh(math.log(NOTICED) - scan.log_pvalue(features, scaled)))
        return max(lifts, default=-1.0)

    pvalue = max(min(1.0, 2 * broad, 2 * narrow), chi2.SMALLEST_PVALUE)
    low, step = math.log(FEWEST_EVENTS), math.log(8)
    while low < math.log(FARTHEST * n_train):  # upwards: far beyond the horizon the solver has hard work
        if lift(low + step) > 0:
            crossing = low if lift(low) > 0 else optimize.brentq(lift, low, low + step, xtol=0.05)
            return Bias(pvalue, float(f"{math.exp(crossing):.2g}"))
        low += step
    return Bias(pvalue, math.inf)
