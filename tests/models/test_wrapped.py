import copy
import json

import numpy as np
import pandas as pd
import pytest
import torch
from nflows.flows import MaskedAutoregressiveFlow
from optional_zuko import zuko
from scipy import stats
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.neighbors import KernelDensity
from torch import distributions, nn

import uqgof
from uqgof import InputError, wrap

EVENTS = uqgof.datasets.toy2d(600, seed=0)
QUICK = {"kernels": uqgof.Kernels(20), "n_jobs": 1}


@pytest.fixture(autouse=True)
def _small(small_constants, monkeypatch):
    monkeypatch.setattr("uqgof.engine.computed.prediction.LEAST_REFERENCE_SIZE", 2**10)
    monkeypatch.setattr("uqgof.models.wrapped.model.PROBE_EVENTS", 2**10)


class Rate(nn.Module):
    """An exponential, which builds its distribution where it is used."""

    def __init__(self, checks=None):
        super().__init__()
        self.log_rate, self.dropout, self.checks = nn.Parameter(torch.zeros(())), nn.Dropout(), checks

    def log_prob(self, x):
        return distributions.Exponential(self.log_rate.exp(), validate_args=self.checks).log_prob(x)

    def sample(self, n):
        return distributions.Exponential(self.log_rate.exp()).sample((n,)).sort().values


def seeded(make, *arguments, **options):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return make(*arguments, **options)


def mixture(covariance_type):
    return GaussianMixture(2, covariance_type=covariance_type, random_state=0).fit(EVENTS)


def in_a_graph():
    free = torch.tensor([0.0, 1.0], requires_grad=True)
    return distributions.MixtureSameFamily(distributions.Categorical(logits=free), distributions.Normal(4 * free, 1.0))


def of_torch(density, events):
    return (
        density.log_prob(torch.tensor(events, dtype=torch.float32).squeeze(1)).detach().reshape(len(events), -1).sum(1)
    )


def of_scipy(density, events):
    return density.logpdf(events.squeeze())


CASES = {  # the density, its number of profiled parameters, and its own log-density
    "full": (lambda: mixture("full"), 11, GaussianMixture.score_samples),
    "tied": (lambda: mixture("tied"), 8, GaussianMixture.score_samples),
    "diag": (lambda: mixture("diag"), 9, GaussianMixture.score_samples),
    "spherical": (lambda: mixture("spherical"), 7, GaussianMixture.score_samples),
    "KernelDensity": (lambda: KernelDensity(bandwidth=0.1).fit(EVENTS), 0, KernelDensity.score_samples),
    "gaussian_kde": (lambda: stats.gaussian_kde(EVENTS.T), 0, lambda density, x: density.logpdf(x.T)),
    "gamma": (lambda: stats.gamma(3, scale=1e-6), 3, of_scipy),
    "multivariate_normal": (lambda: stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 2]]), 5, of_scipy),
    "multivariate_t": (lambda: stats.multivariate_t([0, 1], df=6), 6, of_scipy),
    "Normal class": (lambda: stats.Normal(mu=1, sigma=2), 2, of_scipy),
    "Mixture class": (lambda: stats.Mixture([stats.Normal(mu=mu, sigma=2) for mu in (1, 5)]), 0, of_scipy),
    "histogram": (lambda: stats.rv_histogram(np.histogram(EVENTS[:, 1]), density=False)(), 0, of_scipy),
    "torch Gamma": (lambda: distributions.Gamma(2.0, 1.0), 2, of_torch),
    "torch batch": (lambda: distributions.Normal(torch.zeros(2), torch.ones(2)), 4, of_torch),
    "torch vector": (lambda: distributions.MultivariateNormal(torch.zeros(2), torch.eye(2)), 5, of_torch),
    "torch in a graph": (in_a_graph, 6, of_torch),
    "module": (Rate, 1, of_torch),
    "zuko": (lambda: zuko.flows.MAF(2, transforms=1, hidden_features=[128, 96]), 0, lambda f, x: of_torch(f(), x)),
    "zuko in context": (lambda: zuko.flows.MAF(2, 1, transforms=1)(torch.ones(1)), 0, of_torch),
    "nflows": (lambda: MaskedAutoregressiveFlow(2, 8, 1, 1).eval(), 0, of_torch),
}


@pytest.mark.parametrize("name", CASES)
def test_a_density_passes_on_its_own_events_and_fails_on_shifted_ones(name):
    make, n_parameters, log_density = CASES[name]
    model = wrap(trained := seeded(make), 2000)
    events = model.sample(1000, seed=1).numpy()
    assert np.allclose(model.log_prob(events[:50]), log_density(trained, events[:50]), atol=1e-4)
    assert np.array_equal(model.sample(9, seed=2), model.sample(9, seed=2))
    assert not np.array_equal(model.sample(9), model.sample(9))
    assert stats.ks_2samp(events[:500, 0], events[500:, 0]).pvalue > 1e-3  # not sorted

    test = uqgof.GoodnessOfFit(model, n_toys=2, **QUICK)
    result = test(events)
    assert (model.n_parameters, result.allowance) == (n_parameters, "scores" if n_parameters else "ceiling")
    assert result.pvalue > 1e-3
    assert test(events + 0.5 * events.std(0)).pvalue < 1e-6


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_a_mixtures_events_and_scores_are_those_of_scikit_learn(covariance_type):
    trained = mixture(covariance_type)
    model = wrap(trained, EVENTS)
    assert stats.ks_2samp(*map(trained.score_samples, (model.sample(4000, 0), trained.sample(4000)[0]))).pvalue > 1e-3
    moved = copy.deepcopy(trained)
    moved.means_ = trained.means_ + 1e-6 * np.arange(4).reshape(2, 2)
    moved.precisions_cholesky_ = trained.precisions_cholesky_ * (1 + 1e-6)
    moved.weights_ = trained.weights_ + np.array([1e-6, -1e-6])
    slope = (moved.score_samples(EVENTS) - trained.score_samples(EVENTS)) / 1e-6
    assert np.linalg.lstsq(model.scores(EVENTS), slope)[1] < 1e-6 * slope @ slope


def test_a_bayesian_mixture_is_normalised_and_can_be_refitted():
    model = wrap(BayesianGaussianMixture(n_components=3, tol=1, random_state=0).fit(EVENTS[:, 1:]), EVENTS[:, 1:])
    grid = np.linspace(-4, 8, 2000)
    assert np.trapezoid(model.log_prob(grid).exp(), grid) == pytest.approx(1, abs=1e-4)
    assert model.cold_refit(0).log_prob(grid[1000:1001]) != model.cold_refit(1).log_prob(grid[1000:1001])


def test_the_allowance_for_a_mean_is_its_standard_error():
    """A shift of 2 errors of the fit passes among many data, and one of 7 does not. A bump needs the scores."""
    data, options = np.random.default_rng(0).normal(size=4000), {"kernels": uqgof.Kernels(60)}
    test = uqgof.GoodnessOfFit(wrap(distributions.Normal(0.0, 1.0), 400), **options)
    assert test(data + 2 / 20).pvalue > 0.01
    assert test(data + 7 / 20).pvalue < 1e-4
    data[:170] = np.random.default_rng(1).normal(1, 0.05, 170)
    ceiling = uqgof.goodness_of_fit(wrap(stats.norm(), 400, allowance="ceiling"), data, **options)
    assert test(data).significance > 4 > 2 > ceiling.significance


@pytest.mark.parametrize("trained", [stats.expon(), distributions.Exponential(1.0), Rate(), Rate(checks=True)])
def test_data_outside_the_support_are_evidence(trained):
    data = np.append(np.random.default_rng(0).exponential(size=500), -50 - np.arange(5))
    result = uqgof.goodness_of_fit(wrap(trained, 1000), data, **QUICK)
    assert result.n_strays >= 5
    assert result.pvalue < 1e-3


def test_events_just_beyond_a_fitted_edge_are_no_strays():
    data = np.random.default_rng(0).uniform(size=3000)
    result = uqgof.goodness_of_fit(wrap(stats.uniform(0.02, 0.96), 100), data, **QUICK)
    assert (result.n_strays, result.pvalue > 0.05) == (0, True)


def test_the_users_objects_and_generators_stay_as_they_are():
    module, fitted = Rate().train(), GaussianMixture(2, random_state=np.random.RandomState(0)).fit(EVENTS)
    module.log_rate.requires_grad_(False)
    states = torch.get_rng_state(), fitted.random_state.get_state()[1].copy(), np.random.get_state()[1]  # noqa: NPY002
    models = wrap(module, 600), wrap(fitted, EVENTS)
    for model in models:
        uqgof.goodness_of_fit(model, model.sample(100, seed=0), n_toys=2, **QUICK)
    assert (module.dropout.training, module.log_rate.dtype) == (True, torch.float32)
    assert (module.log_rate.requires_grad, module.log_rate.grad) == (False, None)
    after = torch.get_rng_state(), fitted.random_state.get_state()[1], np.random.get_state()[1]  # noqa: NPY002
    assert all(map(np.array_equal, states, after))
    assert distributions.Distribution._validate_args
    module.log_rate += 1  # training goes on
    assert (models[0].n_parameters, models[0].log_prob([1.0])) == (1, -1)


def test_a_verdict_matches_columns_by_name_and_says_which_allowance_it_used(tmp_path, no_plots):
    train, data = (pd.DataFrame(each, columns=["a", "b"]) for each in (EVENTS, uqgof.datasets.toy2d(300, seed=1)))
    model = wrap(KernelDensity(bandwidth=0.03).fit(train), train[["b", "a"]])
    report = uqgof.validate(train, data[["b", "a"]], model, **QUICK)
    assert (report.verdict, model.columns) == ("compatible", ("a", "b"))
    assert "Allowance    ceiling" in str(report)
    with pytest.warns(UserWarning, match="saved by its own library"):
        report.save(tmp_path / "out")
    assert json.loads((tmp_path / "out/result.json").read_text())["allowance"] == "ceiling"
    with pytest.raises(InputError, match="events of the training sample"):
        uqgof.goodness_of_fit(model, train)


class Repeating(Rate):
    def sample(self, n):
        return torch.linspace(0, 1, n)


@pytest.mark.parametrize(
    ("trained", "options", "message"),
    [
        (object(), {}, r"log_prob\(events\) and sample\(n\)"),
        ("flow.pkl", {}, "opens no file"),
        (stats.gamma, {}, "is a family"),
        (stats.gamma(-1), {}, "does not allow"),
        (stats.gamma(2), {"known_params": ["shape"]}, "it has a, loc, scale"),
        (GaussianMixture(), {}, "not fitted"),
        (KernelDensity(kernel="cosine").fit(EVENTS), {}, "cannot sample the kernel"),
        (zuko.flows.MAF(2, 1, transforms=1), {}, r"wrap flow\(context\)"),
        (Repeating(), {}, "the same events each time"),
        (stats.norm(), {"train": EVENTS}, "has 1 column"),
        (stats.norm(), {"train": 2.5}, "whole number"),
        (stats.norm(), {"allowance": "none"}, "'auto' or 'ceiling'"),
    ],
)
def test_a_mistake_is_named(trained, options, message):
    with pytest.raises(InputError, match=message):
        wrap(trained, **{"train": 1000} | options)


@pytest.mark.parametrize("calibration", ["bootstrap", "gaussian", "asymptotic"])
def test_a_calibration_that_it_cannot_serve_is_refused(calibration):
    with pytest.raises(InputError, match=f"the {calibration} calibration needs .* use 'computed'"):
        uqgof.goodness_of_fit(wrap(stats.norm(), 100, allowance="ceiling"), EVENTS[:, 0], calibration=calibration)


def test_angles_are_drawn_in_the_range_of_the_training_events():
    angles = np.random.default_rng(0).vonmises(3, 4, 500) % (2 * np.pi)
    drawn = uqgof.wrap(stats.vonmises(4, loc=3), angles).sample(2000, seed=0)[:, 0].cpu()
    assert stats.ks_2samp(drawn, angles).pvalue > 0.01
