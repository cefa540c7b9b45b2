import numpy as np
import pytest
from examples import normal
from scipy import stats

from uqgof import GaussianMixture, GoodnessOfFit, InputError, Kernels


def test_the_horizon_is_where_the_median_pvalue_has_fallen_by_one_spread():
    def source(n, seed):
        return stats.skewnorm.rvs(1.5, size=n, random_state=seed)

    train = source(50_000, 0)
    test = GoodnessOfFit(GaussianMixture(1).fit(train), calibration="asymptotic", kernels=Kernels(30))
    horizon = test.bias(train).horizon
    before, after = (np.median([test(source(int(f * horizon), 1 + s)).pvalue for s in range(15)]) for f in (1 / 3, 3))
    assert before > 0.16 > after


@pytest.mark.usefixtures("coarse")
def test_a_right_model_seldom_shows_a_bias():
    samples = [normal(1000, seed) for seed in range(40)]
    options = {"kernels": Kernels(30), "reference_size": 4096}
    pvalues = [GoodnessOfFit(GaussianMixture(1).fit(each), **options).bias(each).pvalue for each in samples]
    assert stats.kstest(pvalues, "uniform", alternative="greater").pvalue > 0.01
    assert np.median(pvalues) < 0.8


def test_weighted_events_get_the_horizon_of_their_density(monkeypatch):
    monkeypatch.setattr("uqgof.engine.computed.statistic.N_DRAWS", 2000)  # as outside the tests
    rng, options = np.random.default_rng(0), {"kernels": Kernels(30), "reference_size": 4096}
    broad, plain = rng.normal(0, 1.3, 20_000), stats.skewnorm.rvs(3, size=20_000, random_state=rng)

    def horizon(events, weights):
        return GoodnessOfFit(GaussianMixture(1).fit(events, weights), **options).bias(events, weights).horizon

    skewed, honest = (each.pdf(broad) / stats.norm.pdf(broad, 0, 1.3) for each in (stats.skewnorm(3), stats.norm))
    assert horizon(broad, skewed) == pytest.approx(horizon(plain, None), rel=0.3)
    assert horizon(broad, honest) == np.inf
    with pytest.raises(InputError, match="train_weight"):
        GoodnessOfFit(GaussianMixture(1).fit(broad, honest)).bias(broad)
