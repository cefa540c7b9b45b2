"""Systematics, weights and expected yields."""

import numpy as np
import pytest
import torch
from examples import SMALL, Gauss, normal, with_bump
from scipy import optimize, stats

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, InputError, Kernels, Systematic, compare_samples
from uqgof.data.sample import as_sample
from uqgof.data.weights import draw_like
from uqgof.engine.nuisances import Yield

SHIFT = 0.1
QUICK = {"n_toys": 19, "n_jobs": 1, **SMALL}
ONE_TOY = QUICK | {"n_toys": 1}


@pytest.fixture(scope="module")
def train():
    return normal(4000, 0)


@pytest.fixture(scope="module")
def model(train):
    return GaussianMixture(1).fit(train)


def shifted_by(step):
    """As `Systematic(shift=step)`, from fewer events."""
    events = normal(10_000, 7)
    return Systematic(events + step, events - step)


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
    test = GoodnessOfFit(model, systematics=given, **QUICK)
    result, sample = test(data), compare_samples(train, data, systematics=given, n_permutations=99)
    assert result.systematics["shift"]["constraint"] == pytest.approx(constraint, rel=0.12)
    assert [result.systematics["shift"]["pull"], sample.pulls["shift"]] == pytest.approx([pull] * 2, abs=constraint)
    assert not result.is_upper_limit
    assert not sample.is_exact
    assert sample.pvalue > 0.02 > compare_samples(train, data).pvalue
    assert test(with_bump(data[:, None], 0.04, 1.0, 0.1)).is_upper_limit


def test_a_shift_far_beyond_its_prior_is_not_absorbed(train, model):
    data, given = normal(4000, 1) + 6 * SHIFT, {"shift": shifted_by(SHIFT)}
    assert uqgof.goodness_of_fit(model, data, systematics=given, **QUICK).is_upper_limit
    assert compare_samples(train, data, systematics=given, n_permutations=99).pvalue == 0.01


def test_the_noise_of_varied_samples_frees_nothing(model):
    noise = {f"noise {seed}": Systematic(normal(300, seed), normal(300, 50 + seed)) for seed in range(10, 20)}
    data = normal(4000, 1) + SHIFT
    plain, varied = (uqgof.goodness_of_fit(model, data, systematics=each, **ONE_TOY) for each in ({}, noise))
    assert varied.statistic == pytest.approx(plain.statistic, abs=0.01)
    assert not any(each["resolved"] for each in varied.systematics.values())


def test_toys_vary_the_systematic(model):
    """Unvaried toys would lack the degree of freedom that the profile only partly removes."""
    options = {
        "systematics": {"shift": shifted_by(0.05)},
        "kernels": Kernels(centers=[2.0], width=2.0, ridge=200.0),
    }
    data, toys = normal(1000, 1), {"calibration": "gaussian", "n_toys": 200, "n_jobs": 1, "reference_size": 2048}
    law = uqgof.goodness_of_fit(model, data, calibration="asymptotic", **options).null_distribution
    assert stats.ks_2samp(uqgof.goodness_of_fit(model, data, **options, **toys).null_distribution, law).pvalue > 0.01


def broad(n, seed):
    events = 2.5 * normal(n, seed)
    return events, stats.norm.pdf(events) / stats.norm.pdf(events, scale=2.5)


def signed(n, seed):
    extra = np.abs(normal(n // 5, 1000 + seed))
    return np.r_[normal(n - n // 5, seed), extra], np.repeat([1.0, -1.0], [n - n // 10, n // 10])


@pytest.mark.parametrize("source", [broad, signed])
def test_the_covariance_and_the_refits_match_the_scatter_of_weighted_fits(source, tmp_path):
    def parameters(fit):
        return [fit.means.item(), fit.covariances.log().item() / 2]

    fits = [GaussianMixture(1).fit(*source(2000, seed)) for seed in range(150)]
    scatter = np.std([*map(parameters, fits)], axis=0)
    fits[0].save(tmp_path / "model.safetensors")
    loaded = uqgof.load(tmp_path / "model.safetensors")
    assert np.abs(np.mean([*map(parameters, fits)], axis=0)).max() < 4 * scatter.max() / 150**0.5
    assert loaded.parameter_covariance().diagonal().sqrt().tolist() == pytest.approx(scatter, rel=0.2)
    assert np.std([parameters(loaded.cold_refit(seed)) for seed in range(150)], axis=0) == pytest.approx(
        scatter, rel=0.25
    )


@pytest.mark.parametrize("source", [broad, signed])
def test_the_sample_comparison_closes_with_weights_on_both_sides(source):
    def pvalue(seed, shift=0.0):
        (train, ours), (data, theirs) = source(1500, seed), broad(1000, 500 + seed)
        return compare_samples(
            train, data + shift, train_weight=ours, data_weight=theirs, n_permutations=39, seed=seed
        ).pvalue

    assert stats.kstest([pvalue(seed) - 1 / 80 for seed in range(50)], "uniform").pvalue > 0.01
    assert pvalue(0, shift=0.4) == 1 / 40


def test_weighted_data_count_as_their_effective_number(model):
    test, (data, weights) = GoodnessOfFit(model, calibration="gaussian", **QUICK | {"n_toys": 60}), broad(3000, 1)
    result = test(data, data_weight=weights)
    others = [test.statistic(*broad(3000, seed)) for seed in range(2, 62)]
    assert result.n_effective_test == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert stats.ks_2samp(others, result.null_distribution).pvalue > 0.01
    assert test(data + 0.3, data_weight=weights).is_upper_limit


def test_toy_events_have_the_density_and_the_noise_of_the_weighted_ones():
    events, weights = broad(50_000, 0)
    sample = as_sample(events, weights=weights)
    drawn, theirs = draw_like(
        lambda n, seed: torch.tensor(normal(n, 1))[:, None], 50_000, sample.weight_variance, seed=0
    )
    for power in (1, 2):
        ours, toys = (
            np.histogram(x, [-2, -1, 0, 1, 2], weights=(w / w.sum()) ** power)[0]
            for x, w in ((events, weights), (drawn[:, 0].numpy(), theirs.numpy()))
        )
        assert toys == pytest.approx(ours, rel=0.08)


def test_weights_of_one_change_nothing_and_one_of_zero_drops_its_event(train):
    data, ones = normal(500, 1), {"train_weight": np.ones(4000), "data_weight": np.ones(500)}
    options = ONE_TOY | {"kernels": Kernels(8)}
    plain, weighted = (uqgof.validate(train, data, Gauss(), **options, **each) for each in ({}, ones))
    assert weighted.to_dict() == plain.to_dict()
    masked = uqgof.validate(train, np.r_[99, data], Gauss(), data_weight=np.r_[0, np.ones(500)], **options)
    assert masked.to_dict() == plain.to_dict()
    assert np.array_equal(masked.anomaly_scores, np.r_[np.nan, plain.anomaly_scores], equal_nan=True)


@pytest.mark.parametrize("error", [0, 40])
def test_a_rate_excess_is_the_counting_experiment_and_is_invisible_without_the_yield(train, model, error):
    def deviance(mean):
        return -2 * stats.poisson.logpmf(2200, mean) + (((mean - 2000) / error) ** 2 if error else 0)

    best = optimize.minimize_scalar(deviance, (2000, 2200)).x if error else 2000
    z = (deviance(best) + 2 * stats.poisson.logpmf(2200, 2200)) ** 0.5
    data, stiff = normal(2200, 1), {"kernels": Kernels(5, ridge=1e12), "calibration": "asymptotic"}
    result = uqgof.goodness_of_fit(model, data, expected=(2000, error), **stiff)
    assert result.rate_significance == pytest.approx(z)
    assert result.pvalue == pytest.approx(2 * stats.norm.sf(z), rel=1e-3)
    with_yield, without = (uqgof.validate(train, data, model, expected=each, **QUICK) for each in ((2000, error), None))
    assert (with_yield.verdict, without.verdict) == ("data_differ", "compatible")
    assert with_yield.result.is_upper_limit
    assert f"Z = +{z:.2f}" in str(with_yield)


def test_simulated_counts_are_standard_normal():
    assert stats.kstest(Yield(5000, 100).simulated(2000, weight=2.5, seed=0), "norm").pvalue > 0.01


def test_a_systematic_that_changes_the_rate_widens_the_yield(train, model):
    given = {"luminosity": Systematic(up_weight=np.full(4000, 1.1), down_weight=np.full(4000, 1 / 1.1))}
    report = uqgof.validate(train, normal(2200, 1), model, expected=2000, systematics=given, **ONE_TOY)
    assert report.result.rate_significance == pytest.approx(Yield(2000, 2000 * np.log(1.1)).significance(2200))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_weight": np.where(normal(1000, 0) > 1.5, -1, 1)}, "density negative near"),
        ({"train_weight": np.ones(3)}, "train_weight must hold one value"),
        ({"data_weight": np.arange(500), "calibration": "asymptotic"}, "calibration with toys"),
        ({"data_weight": 10.0 ** np.arange(-499, 1)}, "worth only"),
        ({"expected": (100, -1)}, "error of the expected"),
        ({"systematics": [Systematic(scale=0.1)]}, "map names"),
        ({"systematics": {"a": Systematic(up_weight=[1, 2])}}, "'a': up_weight must hold one value"),
        ({"systematics": {"a": Systematic(transform=lambda x, nu: x * np.nan)}}, "'a': .*nan"),
    ],
)
def test_what_cannot_be_used_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        uqgof.validate(normal(1000, 0), normal(500, 1), GaussianMixture(1), **SMALL, **options)


def test_other_refusals(train, model):
    window = np.random.default_rng(0).uniform(9, 9.7, (2, 2000))
    with pytest.raises(InputError, match="hard edge"):
        uqgof.validate(*window, systematics={"scale": Systematic(scale=0.01)})
    with pytest.raises(InputError, match="other weights"):
        uqgof.validate(train, normal(500, 1), model, train_weight=np.exp(train))
    with pytest.raises(InputError, match="must sum to the yield"):
        GoodnessOfFit(model, systematics={"a": Systematic(up=train, up_weight=np.ones(4000))}, expected=1000)
    with pytest.raises(InputError, match="has down, scale"):
        Systematic(down=train, scale=0.1)
    with pytest.raises(InputError, match="no systematics"):
        uqgof.closure(normal, expected=100)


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
