import numpy as np
from examples import normal
from scipy import stats

from uqgof import GaussianMixture, GoodnessOfFit, Kernels


def test_the_horizon_is_where_the_median_pvalue_has_fallen_by_one_spread():
    def source(n, seed):
        return stats.skewnorm.rvs(1.5, size=n, random_state=seed)

    train = source(50_000, 0)
    test = GoodnessOfFit(GaussianMixture(1).fit(train), calibration="asymptotic", kernels=Kernels(30))
    horizon = test.bias(train).horizon
    before, after = (np.median([test(source(int(f * horizon), 1 + s)).pvalue for s in range(15)]) for f in (1 / 3, 3))
    assert before > 0.16 > after


def test_a_right_model_seldom_shows_a_bias():
    samples = [normal(1000, seed) for seed in range(40)]
    options = {"kernels": Kernels(30), "reference_size": 4096}
    pvalues = [GoodnessOfFit(GaussianMixture(1).fit(each), **options).bias(each).pvalue for each in samples]
    assert stats.kstest([p for p in pvalues if p < 1], "uniform").pvalue > 0.01
    assert stats.binomtest(pvalues.count(1), 40, 0.5).pvalue > 0.01  # two looks share the p-value
