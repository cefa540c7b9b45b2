"""What the training sample says of the model's bias, and the trust horizon that follows.

The training sample's means, less the predicted ones, are the bias plus the noise that the fit has not absorbed. The
horizon is the N at which a bias of that size lifts the statistic by one spread of its null.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize

from uqgof.data.sample import Sample
from uqgof.engine import chi2
from uqgof.engine.computed.allowance import Allowance
from uqgof.engine.computed.comparison import Comparison, Observed
from uqgof.engine.computed.statistic import ComputedStatistic
from uqgof.engine.nuisances import Nuisances

SHOWN = 0.05  # the p-value from which the training sample counts as showing a bias
NOTICED = 0.16  # the p-value of a statistic one spread above its null
LEAST_LEFT = 0.05  # of a feature's noise, since no fit absorbs all that it could
FEWEST_EVENTS = 10
FARTHEST = 100  # times N_train


class Bias(NamedTuple):
    pvalue: float  # of the training sample against its own fit
    horizon: float  # infinite if no bias is seen


def bias_of(statistic: ComputedStatistic, train: Sample, allowance: Allowance) -> Bias:
    prediction, observed = statistic.prediction, Observed.of(statistic.prediction, train)

    # Unequal weights carry the noise of heavy events to other places, as the fit's uncertainty says.
    share = 0 if prediction.model.given_spectrum else 1 - LEAST_LEFT  # a fit to all columns absorbs less than it spans
    absorbed = prediction.covariances.spanned.scaled(share * observed.weights)
    left = observed._replace(noise=observed.noise.plus(absorbed, -1))
    carried = Allowance(inflation=float(train.weight_variance is not None))
    found = Comparison.of(prediction, left, carried.covariance(prediction), Nuisances())
    null = statistic.null(found, carried)
    pvalue = chi2.pvalue_from(null.log_pvalue(statistic.combined(statistic.log_pvalues(found))))

    usual, noticed = np.exp(np.quantile(null.draws, [0.5, 1 - NOTICED]))
    uncertainty = allowance.covariance(prediction)

    def lift(log_n: float) -> float:
        """Positive beyond the horizon. Without noise, idle measures add about 1 to eᵀ, and not the usual amount."""
        sized = Observed.counted(prediction, observed.means, math.exp(log_n))
        parts = statistic.log_pvalues(Comparison.of(prediction, sized, uncertainty, Nuisances()), is_noiseless=True)
        return math.asinh(statistic.combined(parts) - math.log(1 + noticed - usual))

    low, high = math.log(FEWEST_EVENTS), math.log(FARTHEST * train.effective_size)
    if pvalue > SHOWN or lift(high) <= 0:
        return Bias(pvalue, math.inf)
    crossing = low if lift(low) > 0 else optimize.brentq(lift, low, high, xtol=0.05)
    return Bias(pvalue, float(f"{math.exp(crossing):.2g}"))
