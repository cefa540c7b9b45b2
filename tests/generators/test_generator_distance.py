import numpy as np
import pytest
import torch

from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.generators.distance import Distance, Means
from uqgof.generators.features import FeatureMap, squared_covariance


def means_after(train):
    features = FeatureMap(torch.from_numpy(train), TrainingSample.of(as_sample(train)))
    return lambda events: Means.of(features.bundle_means(torch.from_numpy(events)))


def normal_means(rng, center, noise):
    """Means of 20 features, each off by `noise`, as 64 bundles give them."""
    return Means.of(torch.from_numpy(center + 8 * noise * rng.normal(size=(64, 20))))


def test_the_squared_covariance_has_no_bias_with_few_skewed_rows():
    rng = np.random.default_rng(0)
    estimates = [squared_covariance(torch.from_numpy(rng.gamma(4, 0.5, size=(8, 30)))) for _ in range(1000)]
    assert np.mean(estimates) == pytest.approx(30, abs=3 * np.std(estimates) / 1000**0.5)


@pytest.mark.parametrize(("offset", "generated", "data"), [(0, 1, 1), (0, 3, 0.5), (2, 0.3, 2), (2, 2, 0.3)])
def test_the_distance_has_no_bias_and_its_error_is_its_scatter(offset, generated, data):
    rng = np.random.default_rng(1)
    found = [Distance.between(normal_means(rng, offset, generated), normal_means(rng, 0, data)) for _ in range(300)]
    values, errors = np.array([each[:2] for each in found]).T
    assert values.mean() == pytest.approx(20 * offset**2, abs=3 * values.std() / 300**0.5)
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)


@pytest.mark.parametrize("other", [3, -3])
def test_the_data_s_noise_cancels_only_between_generators_that_err_alike(other):
    rng, gaps = np.random.default_rng(2), []
    for _ in range(300):
        data = normal_means(rng, 0, 1)
        first, second = (Distance.between(normal_means(rng, each, 0.2), data) for each in (3, other))
        gaps.append([first.value - second.value, first.error_of_difference(second), first.error])
    differences, errors, single = np.array(gaps).T
    assert errors.mean() == pytest.approx(differences.std(), rel=0.15)
    assert (errors.mean() < single.mean() / 2) == (other == 3)


def test_a_generator_that_resamples_n_real_events_is_worth_n_at_any_size():
    rng = np.random.default_rng(3)
    means = means_after(rng.lognormal(size=(2000, 4)))
    for n_data, n_generated in ((300, 2000), (2000, 300)):
        values = [
            Distance.between(
                means(rng.lognormal(size=(50, 4))[rng.integers(50, size=n_generated)]),
                means(rng.lognormal(size=(n_data, 4))),
            ).value
            for _ in range(30)
        ]
        assert np.mean(values) == pytest.approx(1 / 50, abs=3 * np.std(values) / 30**0.5)


def test_each_fault_shows_in_100_columns():
    rng = np.random.default_rng(4)
    train, data, true, events = rng.normal(size=(4, 4000, 100)) @ (np.eye(100) + 0.7 * np.eye(100, k=1))
    means = means_after(train[:2000])
    real = means(data)
    reference = Distance.between(means(true), real)
    assert reference.worth.is_lower_bound
    uncorrelated = np.c_[events[:, :-1], rng.permutation(events[:, -1])]
    for faulty in (1.02 * events, uncorrelated, events[events[:, 7] < np.quantile(train[:, 7], 0.85)]):
        distance = Distance.between(means(faulty), real)
        assert distance.value > reference.value
        assert not distance.is_tied_with(reference)
        assert not distance.worth.is_lower_bound
