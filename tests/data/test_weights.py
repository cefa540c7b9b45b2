import numpy as np
import pytest
import torch
from examples import SMALL, SMALLEST, Gauss, normal
from scipy import stats

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, Kernels, compare_samples
from uqgof.data.sample import as_sample
from uqgof.data.weights import draw_like

pytestmark = pytest.mark.usefixtures("coarse")


QUICK = {"n_toys": 19, "n_jobs": 1, **SMALL}


ONE_TOY = QUICK | {"n_toys": 1}


@pytest.fixture(scope="module")
def train():
    return normal(4000, 0)


@pytest.fixture(scope="module")
def model(train):
    return GaussianMixture(1).fit(train)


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

    def by_hand(events, weights):
        mean = np.average(events, weights=weights)
        return [mean, np.log(np.average((events - mean) ** 2, weights=weights)) / 2]

    moments = np.array([by_hand(*source(2000, seed)) for seed in range(1000)])
    fits, scatter = [GaussianMixture(1).fit(*source(2000, seed)) for seed in range(5)], moments.std(0)
    assert (np.abs([*map(parameters, fits)] - moments[:5]) < 4 * scatter / 150**0.5).all()
    fits[0].save(tmp_path / "model.safetensors")
    loaded = uqgof.load(tmp_path / "model.safetensors")
    assert loaded.parameter_covariance().diagonal().sqrt().tolist() == pytest.approx(scatter, rel=0.15)
    refits = [parameters(loaded.cold_refit(seed)) for seed in range(70)]
    assert np.std(refits, axis=0) == pytest.approx(scatter, rel=0.25)


def test_the_sample_comparison_closes_with_weights_on_both_sides():
    def pvalue(seed, shift=0.0):
        (train, train_weight), (data, data_weight) = signed(1500, seed), broad(1000, 500 + seed)
        return compare_samples(
            train,
            data + shift,
            train_weight=train_weight,
            data_weight=data_weight,
            n_permutations=39,
            min_pvalue=0.1,
            seed=seed,
        ).pvalue

    assert stats.kstest([pvalue(seed) - 1 / 80 for seed in range(30)], "uniform").pvalue > 0.01
    assert pvalue(0, shift=0.4) == 1 / 40


def test_weighted_data_count_as_their_effective_number(model):
    test, (data, weights) = (
        GoodnessOfFit(model, calibration="gaussian", **QUICK | SMALLEST | {"n_toys": 40}),
        broad(3000, 1),
    )
    result = test(data, data_weight=weights)
    others = [test.statistic(*broad(3000, seed)) for seed in range(2, 42)]
    assert result.n_effective_test == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert stats.ks_2samp(others, result.null_distribution).pvalue > 0.01
    assert test(data + 0.3, data_weight=weights).is_upper_limit


def test_toy_events_have_the_density_and_the_noise_of_the_weighted_ones():
    events, weights = broad(50_000, 0)
    sample = as_sample(events, weights=weights)
    drawn, toy_weights = draw_like(
        lambda n, seed: torch.tensor(normal(n, 1))[:, None], 50_000, sample.weight_variance, seed=0
    )
    for power in (1, 2):
        observed, toys = (
            np.histogram(x, [-2, -1, 0, 1, 2], weights=(w / w.sum()) ** power)[0]
            for x, w in ((events, weights), (drawn[:, 0].numpy(), toy_weights.numpy()))
        )
        assert toys == pytest.approx(observed, rel=0.08)


def test_weights_of_one_change_nothing_and_one_of_zero_drops_its_event(train):
    data, ones = normal(500, 1), {"train_weight": np.ones(4000), "data_weight": np.ones(500)}
    options = ONE_TOY | {"kernels": Kernels(8)}
    plain, weighted = (uqgof.validate(train, data, Gauss(), **options, **each) for each in ({}, ones))
    assert weighted.to_dict() == plain.to_dict()
    masked = uqgof.validate(train, np.r_[99, data], Gauss(), data_weight=np.r_[0, np.ones(500)], **options)
    assert masked.to_dict() == plain.to_dict()
    assert np.array_equal(masked.anomaly_scores, np.r_[np.nan, plain.anomaly_scores], equal_nan=True)
