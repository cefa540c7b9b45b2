import math

import numpy as np
from scipy import stats

from uqgof.engine.tails import evidence


def test_the_fitted_tail_is_calibrated_for_an_exponential_null_and_never_zero():
    draws = np.random.default_rng(0).exponential(size=(8000, 20))
    beyond = draws[draws.argmax(1) == 0]
    pvalues = np.array([evidence(each[0], each[1:], 1 / 20).pvalue for each in beyond])
    assert stats.binomtest(int((pvalues <= 0.01).sum()), 8000, 0.01).pvalue > 0.01
    wild = evidence(1e300, draws[0], 1 / 21)
    assert wild.pvalue > 0
    assert math.isfinite(wild.significance)
    assert not evidence(1.0, draws[0], 0.4).is_extrapolated
