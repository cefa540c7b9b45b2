import numpy as np
import pytest
import torch
from fit_examples import decay, decay_sets, fitted

import uqgof
from uqgof import InputError, LikelihoodMixture, Measurements
from uqgof.datasets import tension_example

pytestmark = pytest.mark.usefixtures("coarse")


def fresh_case1(seed):
    """Each point follows a truth drawn at random, once for all seeds, so that one set of toys serves them."""
    (a, b), _ = tension_example("case1", seed)
    is_a = torch.tensor(np.random.default_rng(1).random(50) < 0.5)
    return Measurements(a.x, torch.where(is_a, a.y, b.y), torch.where(is_a, a.error, b.error))


@pytest.mark.parametrize("calibration", ["bootstrap", "gaussian"])
def test_new_data_reject_one_component_and_not_two(calibration):
    options = {"calibration": calibration, "kernels": uqgof.Kernels(30), "n_jobs": 1}
    new = [fresh_case1(seed) for seed in (1, 2, 3)]
    one = uqgof.GoodnessOfFit(fitted("case1", 1).at(new[0]), n_toys=19, **options)
    two = uqgof.GoodnessOfFit(fitted("case1", 2).at(new[0]), n_toys=9, **options)
    assert all(result.pvalue == 0.05 and not result.n_failed_toys for result in map(one, new))
    assert all(result.statistic < 1.5 * result.null_distribution.max() for result in map(two, new))


@pytest.mark.parametrize("error", [3.0, 0.05])
def test_one_new_measurement_is_judged_by_both_errors(error):
    fit = LikelihoodMixture(n_components=1).fit(Measurements(None, [-0.5, 0.5, 0.2, -0.2], 2.0))
    test = uqgof.GoodnessOfFit(fit.at(Measurements(None, 0, error)), kernels=uqgof.Kernels(40), n_toys=39, n_jobs=1)
    near, far, wild = (test(Measurements(None, z * np.hypot(1, error), error)).pvalue for z in (0.7, 3.5, -100))
    assert near > 0.2
    assert max(far, wild) <= 0.05


@pytest.mark.parametrize("calibration", ["bootstrap", "gaussian"])
@pytest.mark.parametrize("error", [0.1, 1e-4])
def test_a_new_set_of_any_precision_is_rejected_once_it_is_off(calibration, error):
    fit, scatter = (
        LikelihoodMixture(n_components=1).fit(Measurements(None, [10, 10.1, 9.9, 10], 0.1)),
        np.array([0.5, -1, 0.4]),
    )
    options = {"calibration": calibration, "kernels": uqgof.Kernels(40), "n_toys": 19, "n_jobs": 1}
    test, spread = (
        uqgof.GoodnessOfFit(fit.at(Measurements(None, scatter, error)), **options),
        np.hypot(0.05, error / 3**0.5),
    )
    near, far, wild = (test(Measurements(None, 10 + z * spread + error * scatter, error)) for z in (0.5, 6, 50))
    assert near.pvalue > far.pvalue == 0.05
    assert far.statistic < wild.statistic


def test_one_wild_point_among_many_is_seen():
    rng, fit = np.random.default_rng(0), LikelihoodMixture(n_components=1).fit(Measurements(None, [-1, 0, 1], 1))
    new = Measurements(None, np.r_[rng.normal(size=99), 10], 1)
    assert uqgof.goodness_of_fit(fit, new, kernels=uqgof.Kernels(40), n_toys=19, n_jobs=1).pvalue == 0.05


def test_a_new_correlated_set_is_tested_whole():
    fit = LikelihoodMixture(decay, [3, 1], 1).fit(decay_sets([1, 1, 1]))
    options = {"kernels": uqgof.Kernels(40), "n_toys": 19, "n_jobs": 1}
    same, other = (uqgof.goodness_of_fit(fit, decay_sets([rate], seed=5), **options) for rate in (1.0, 0.6))
    assert other.pvalue == 0.05 < same.pvalue
    with pytest.raises(InputError, match="'E2' was part of the fit"):
        uqgof.goodness_of_fit(fit, decay_sets()[1])
    with pytest.raises(InputError, match="fixed points"):
        uqgof.goodness_of_fit(fit, decay_sets(seed=5), calibration="asymptotic")
    with pytest.raises(InputError, match=r"fit\.at"):
        uqgof.GoodnessOfFit(fit)
