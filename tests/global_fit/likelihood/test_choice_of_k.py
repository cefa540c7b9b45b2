import numpy as np
import torch
from fit_examples import decay, decay_sets
from scipy import stats

from uqgof import LikelihoodMixture, Measurements
from uqgof.global_fit.likelihood.search import fit_batch


def test_the_set_in_tension_is_named():
    fit = LikelihoodMixture(decay, [1, 1], n_toys=39, n_jobs=1).fit(decay_sets())
    assert fit.sides()[["set", "component"]].to_numpy().tolist() == [["E1", 1], ["E2", 1], ["E3", 2]]
    assert fit.ratio_test(1).pvalue == 1 / 40
    np.testing.assert_allclose(fit.components[:, 1], [1.0, 1.6], atol=0.2)


def test_the_ratio_is_calibrated():
    """For an average, the ratio's null distribution is the same whatever the mean, so one set of toys serves all."""
    errors = np.linspace(1, 3, 10)
    honest = np.random.default_rng(0).normal(0, errors, (1000, 10))

    def fit(y, n_toys=9):
        return LikelihoodMixture(n_components=1, n_toys=n_toys, n_jobs=1).fit(Measurements(None, y, errors))

    wild = fit(100 * np.eye(10)[0], n_toys=999)
    likelihood, toys = wild.fits.likelihood, np.array(wild.ratio_test().null_distribution)
    data = likelihood.observed.pick(torch.zeros(1000, dtype=torch.long))._replace(y=torch.tensor(honest))
    ratios = -2 * fit_batch(likelihood, wild.fits[1].mixture, data, 2)[1].diff().flatten().numpy()
    assert len(toys) == 999
    assert stats.ks_2samp(ratios.round(2), toys.round(2)).pvalue > 0.01
    alarms = int((ratios > np.quantile(toys, 0.9)).sum())
    assert stats.fisher_exact([[alarms, 1000 - alarms], [100, 899]]).pvalue > 0.01

    tests = [fit(y).ratio_test() for y in honest[:20]]
    np.testing.assert_allclose([test.ratio for test in tests], ratios[:20], atol=1e-3)  # toys are searched as data are
    for test in tests:
        exceeding = sum(toy >= test.ratio for toy in test.null_distribution)
        assert test.pvalue == (exceeding + 1) / (len(test.null_distribution) + 1)
