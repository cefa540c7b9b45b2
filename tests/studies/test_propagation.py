import numpy as np
import pandas as pd
import pytest
from examples import Flaky, Gauss, blobs, normal
from scipy import stats

import uqgof
from uqgof import GaussianMixture, InputError, propagate

N = 2000


def first(events):
    return events[:, 0]


@pytest.fixture(scope="module")
def model():
    return GaussianMixture(1).fit(normal(N, 0))


@pytest.mark.parametrize(
    ("kind", "offset", "scale"), [(GaussianMixture(1), 1e6, 1), (GaussianMixture(1), 0, 1e-6), (Gauss(), 1, 1e-6)]
)
def test_a_mean_and_a_tail_match_the_closed_form(kind, offset, scale):
    train = offset + scale * normal(N, 0)
    mean, std = train.mean(), train.std()
    estimate = propagate(kind.fit(train), lambda x: np.column_stack([x, x > mean + 2 * std]), method="gaussian")
    slopes = np.array([[std, 0], [stats.norm.pdf(2), 2 * stats.norm.pdf(2)]])  # by μ / σ and by log σ
    expected = slopes @ np.diag([1 / N, 1 / (2 * N)]) @ slopes.T
    np.testing.assert_allclose(estimate.covariance, expected, rtol=0.03)
    assert (abs(estimate.value - [mean, stats.norm.sf(2)]) < 0.2 * estimate.error).all()


def test_a_mixtures_mean_is_as_uncertain_as_the_samples():
    train = uqgof.datasets.toy2d(5000, 0)
    estimate = propagate(GaussianMixture(16).fit(train), lambda x: x, method="gaussian")
    np.testing.assert_allclose(estimate.error, stats.sem(train), rtol=0.02)
    assert (abs(estimate.value - train.mean(0)) < 0.1 * estimate.error).all()


def test_a_histogram_keeps_its_total_fixed(model):
    edges = [-np.inf, -1, 0, 2, np.inf]
    estimate = propagate(model, first, edges, method="gaussian")
    law = stats.norm(model.means.item(), model.covariances.item() ** 0.5)
    np.testing.assert_allclose(estimate.value, np.diff(law.cdf(edges)), atol=1e-4)
    assert abs(estimate.covariance.sum()) < 1e-4 * estimate.covariance.trace()
    assert propagate(model, first, 7, n_toys=4).value.shape == (7,)


def test_the_last_bin_holds_its_upper_edge(model):
    assert propagate(model, lambda x: np.sign(x), 2, method="gaussian").value.sum() == pytest.approx(1)


def test_the_bootstrap_agrees(model):
    assert propagate(model, first, n_toys=50, n_jobs=1).error == pytest.approx(N**-0.5, rel=3 / np.sqrt(2 * 50))


def test_failed_refits_are_counted(monkeypatch):
    monkeypatch.setattr("uqgof.studies.propagation.CHUNK", 2**10)
    assert propagate(Flaky(4).fit(normal(200, 0)), first, method="bootstrap", n_toys=8, n_jobs=1).n_failed_toys > 0


def test_named_columns_arrive_by_name():
    model = GaussianMixture(3).fit(pd.DataFrame(blobs(N, 0), columns=["a", "b"]))
    estimate = propagate(model, lambda events: events["a"] < -2, method="gaussian")
    assert isinstance(estimate.value, float)
    assert estimate.value == pytest.approx(0.5 * stats.norm.cdf(2) + 0.2 * stats.norm.sf(2), abs=3 * estimate.error)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.mean,), {}, "for each event"),
        ((lambda x: np.where(x > 0, x, np.nan),), {}, "NaN"),
        ((lambda x: np.hstack([x, x]), 5), {}, "one value"),
        ((lambda x: np.tile(x, 10**5),), {}, "not 100,000"),
        ((first, [1, 0]), {}, "rising order"),
        ((first, 10**6), {}, "bins"),
        ((first,), {"method": "point"}, "gaussian, bootstrap"),
        (("x",), {}, "function"),
    ],
)
def test_mistakes_are_named(model, arguments, options, message):
    with pytest.raises(InputError, match=message):
        propagate(model, *arguments, **options)


def test_a_mixture_is_allowed_more_than_first_order_only_where_its_scores_span_little():
    model = GaussianMixture(3, n_starts=1).fit(np.random.default_rng(0).gamma(3, size=3000))
    exact = type("Exact", (GaussianMixture,), {"is_approximation": False})(3, n_starts=1)
    exact.fit(np.random.default_rng(0).gamma(3, size=3000))

    def errors(fit):
        return uqgof.propagate(fit, lambda x: np.c_[x, (x > 9) & (x < 10)], method="gaussian").error

    of_mean, of_tail = errors(model) / errors(exact)
    assert of_mean == pytest.approx(1, abs=0.01)
    assert 1.2 < of_tail < 2.3**0.5
    histogram = uqgof.propagate(model, lambda x: x[:, 0], [-99, 1, 3, 9, 99], method="gaussian")
    assert histogram.covariance.sum() == pytest.approx(0, abs=1e-3 * histogram.covariance.trace())
