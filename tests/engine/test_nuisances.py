"""Systematics and expected yields."""

import numpy as np
import pytest
from examples import SMALL, SMALLEST, normal, with_bump
from scipy import optimize, stats

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, Kernels, Systematic, compare_samples
from uqgof.engine.nuisances import Yield

pytestmark = pytest.mark.usefixtures("coarse")

SHIFT = 0.1
QUICK = {"n_toys": 19, "n_jobs": 1, **SMALL}
ONE_TOY = QUICK | {"n_toys": 1}


@pytest.fixture(scope="module")
def train():
    return normal(4000, 0)


@pytest.fixture(scope="module")
def model(train):
    return GaussianMixture(1).fit(train)


def three_ways(train):
    ratios = (np.exp(nu * SHIFT * train - SHIFT**2 / 2) for nu in (1, -1))
    return {
        "shift": Systematic(shift=SHIFT),
        "weights": Systematic(train, train, *ratios),
        "samples": Systematic(normal(40_000, 5) + SHIFT, normal(30_000, 6) - SHIFT),
    }


@pytest.mark.parametrize("way", ["shift", "weights", "samples"])
def test_a_shift_has_the_pull_and_constraint_of_two_normal_means(train, model, way):
    data, given = normal(4000, 1) + 1.5 * SHIFT, {"shift": three_ways(train)[way]}
    constraint = (1 + SHIFT**2 / (2 / 4000)) ** -0.5
    pull = (data.mean() - train.mean()) / SHIFT * (1 - constraint**2)
    test = GoodnessOfFit(model, systematics=given, **QUICK | {"n_toys": 9})
    result, sample = test(data), compare_samples(train, data, systematics=given, n_permutations=99)
    assert result.systematics["shift"]["constraint"] == pytest.approx(constraint, rel=0.12)
    assert [result.systematics["shift"]["pull"], sample.pulls["shift"]] == pytest.approx([pull] * 2, abs=constraint)
    assert not result.is_upper_limit
    assert not sample.is_exact
    assert sample.pvalue > 0.02 > compare_samples(train, data, min_pvalue=0.5).pvalue
    assert test(with_bump(data[:, None], 0.04, 1.0, 0.1)).is_upper_limit


def test_a_shift_far_beyond_its_prior_is_not_absorbed(train, model):
    data, given = normal(4000, 1) + 6 * SHIFT, {"shift": Systematic(shift=SHIFT)}
    assert uqgof.goodness_of_fit(model, data, systematics=given, **QUICK).is_upper_limit
    assert compare_samples(train, data, systematics=given, min_pvalue=1e-4).pvalue < 1e-3


def test_the_noise_of_varied_samples_frees_nothing(model):
    noise = {f"noise {seed}": Systematic(normal(300, seed), normal(300, 50 + seed)) for seed in range(10, 20)}
    data = normal(4000, 1) + SHIFT
    plain, varied = (uqgof.goodness_of_fit(model, data, systematics=each, **ONE_TOY) for each in ({}, noise))
    assert varied.statistic == pytest.approx(plain.statistic, abs=0.01)
    assert not any(each["resolved"] for each in varied.systematics.values())


def test_toys_vary_the_systematic(model):
    """Unvaried toys would lack the degree of freedom that the profile only partly removes."""
    options = {
        "systematics": {"shift": Systematic(shift=0.05)},
        "kernels": Kernels(centers=[2.0], width=2.0, ridge=200.0),
    }
    data, toys = normal(1000, 1), {"calibration": "gaussian", "n_toys": 200, "n_jobs": 1, "reference_size": 2048}
    law = uqgof.goodness_of_fit(model, data, calibration="asymptotic", **options).null_distribution
    assert stats.ks_2samp(uqgof.goodness_of_fit(model, data, **options, **toys).null_distribution, law).pvalue > 0.01


@pytest.mark.parametrize("error", [0, 40])
def test_a_rate_excess_is_the_counting_experiment(train, model, error):
    def deviance(mean):
        return -2 * stats.poisson.logpmf(2200, mean) + (((mean - 2000) / error) ** 2 if error else 0)

    best = optimize.minimize_scalar(deviance, (2000, 2200)).x if error else 2000
    z = (deviance(best) + 2 * stats.poisson.logpmf(2200, 2200)) ** 0.5
    data, stiff = normal(2200, 1), {"kernels": Kernels(5, ridge=1e12), "calibration": "asymptotic"}
    result = uqgof.goodness_of_fit(model, data, expected=(2000, error), **stiff)
    assert result.rate_significance == pytest.approx(z)
    assert result.pvalue == pytest.approx(2 * stats.norm.sf(z), rel=1e-3)
    with_yield = uqgof.validate(train, data, model, expected=(2000, error), **QUICK | SMALLEST)
    assert with_yield.verdict == "data_differ"
    assert z - 1 < with_yield.significance < z
    assert f"Z = +{z:.2f}" in str(with_yield)


def test_a_rate_excess_is_invisible_without_the_yield(train, model):
    assert uqgof.validate(train, normal(2200, 1), model, **QUICK | SMALLEST).verdict == "compatible"


def test_simulated_counts_are_standard_normal():
    assert stats.kstest(Yield(5000, 100).simulated(2000, weight=2.5, seed=0), "norm").pvalue > 0.01


def test_a_systematic_that_changes_the_rate_widens_the_yield(train, model):
    given = {"luminosity": Systematic(up_weight=np.full(4000, 1.1), down_weight=np.full(4000, 1 / 1.1))}
    report = uqgof.validate(train, normal(2200, 1), model, expected=2000, systematics=given, **ONE_TOY)
    assert report.result.rate_significance == pytest.approx(Yield(2000, 2000 * np.log(1.1)).significance(2200))


def test_two_sides_that_go_the_same_way_do_not_cancel():
    train, data = np.random.default_rng(0).normal(size=(2, 5000))
    tilt = np.exp(0.2 * train)
    found = uqgof.compare_samples(train, data + 0.2, systematics={"s": Systematic(up_weight=tilt, down_weight=tilt)})
    assert found.pvalue > 0.05
    assert sum(found.pulls[f"s {side}"] for side in ("up", "down")) == pytest.approx(1, abs=0.3)
    usual = uqgof.compare_samples(
        train, data + 0.2, systematics={"s": Systematic(up_weight=tilt, down_weight=1 / tilt)}
    )
    assert usual.pulls == {"s": pytest.approx(1, abs=0.3)}


def test_the_sample_test_closes_under_a_shift_far_above_the_noise(monkeypatch):
    monkeypatch.setattr("uqgof.engine.response.N_KERNELS", 40)

    def pvalue(seed, nu):
        train, data, given = normal(3000, seed), normal(3000, 50 + seed) + 0.2 * nu, {"s": Systematic(shift=0.2)}
        return compare_samples(train, data, systematics=given, n_permutations=99, min_pvalue=0.5).pvalue

    assert sum(pvalue(seed, 1.5) <= 0.05 for seed in range(10)) <= 3
    assert pvalue(0, 5) <= 0.05
