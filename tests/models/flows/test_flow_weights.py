import flows_span as span
import numpy as np
import pytest
from flow_examples import QUICK_TEST, array, normal
from scipy import optimize, stats
from shortcuts import small_chunks  # noqa: F401
from torch.distributions import Uniform

import uqgof
from uqgof import FlowEnsemble


def test_the_weights_maximise_the_likelihood_and_the_scores_are_its_slopes():
    events = span.target(5000, seed=0)
    fit, densities = span.ensemble().fit(events), stats.norm.pdf(events[:, None], span.MEANS, span.WIDTHS[:, None])

    def log_g(free):
        return np.log(densities.prod(2) @ [*free, 1 - free.sum()])

    best = optimize.minimize(lambda free: -log_g(free).sum(), span.WEIGHTS[:-1], method="Nelder-Mead", tol=1e-7).x
    assert fit.converged
    assert fit.weights[-1] < 0
    assert array(fit.weights[:-1]) == pytest.approx(best, abs=1e-5)
    assert array(fit.log_prob(events)) == pytest.approx(log_g(best), abs=1e-4)
    assert array(fit.scores(events)) == pytest.approx(optimize.approx_fprime(best, log_g), abs=1e-3)


@pytest.mark.parametrize("weighted", [False, True])
def test_disjoint_members_give_the_binomial_covariance_and_band(weighted):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 400) + (rng.random(400) < 0.02)  # Newton's first step overshoots
    weights = 1 + x**2 * weighted
    fit = FlowEnsemble(members=[Uniform(low, low + 1.0, validate_args=False) for low in (0, 1)]).fit(x, weights)
    share = np.average(x < 1, weights=weights)
    variance = np.sum((weights * ((x < 1) - share)) ** 2) / weights.sum() ** 2
    assert fit.parameter_covariance().item() == pytest.approx(variance, rel=1e-3)
    density, error = map(array, fit.band([0.5, 1.5, 3]))
    assert density == pytest.approx([share, 1 - share, 0], abs=1e-5)
    assert error == pytest.approx([variance**0.5, variance**0.5, 0], rel=1e-3)


def test_the_covariance_matches_the_spread_of_fits():
    errors, covariances = span.weight_errors(60)
    distances = np.einsum("ni,nij,nj->n", errors, np.linalg.inv(covariances), errors)
    assert distances.mean() == pytest.approx(4, abs=3 * np.sqrt(8 / 60))


def test_identical_members_share_their_weight():
    fit = FlowEnsemble(members=[normal(0, 1), normal(0, 1), normal(2, 1)]).fit(uqgof.datasets.normal(1000, seed=0))
    assert fit.converged
    assert array(fit.weights) == pytest.approx([0.5, 0.5, 0], abs=0.03)


@pytest.mark.usefixtures("coarse")
def test_the_weights_uncertainty_closes_the_test_and_leaves_it_power():
    fit = span.ensemble().fit(span.target(500, seed=0))
    data, test = span.target(10_000, seed=1), uqgof.GoodnessOfFit(fit, calibration="gaussian", n_toys=39, **QUICK_TEST)
    assert test(data).pvalue > 0.025
    assert test(np.vstack([data[300:], span.bump(300, seed=0)])).is_upper_limit
    assert uqgof.goodness_of_fit(fit, data, calibration="point", n_toys=9, **QUICK_TEST).is_upper_limit
