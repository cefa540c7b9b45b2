import numpy as np
import pandas as pd
import pytest
import torch
from fit_examples import X, decay
from iminuit import Minuit
from scipy import linalg, stats

import uqgof
from uqgof import InputError, LikelihoodMixture, Measurements, theories
from uqgof.global_fit.influence import of_sources
from uqgof.global_fit.least_squares import LeastSquares

OWN = 0.03**2 * (np.eye(len(X)) + 0.5 * np.outer(X, X))
TILT = 0.05 * (1 - 2 * X)


def decays(rates):
    """Correlated sets, with an additive source for all, and a normalisation for every other one."""
    rng, sets = np.random.default_rng(0), []
    for number, rate in enumerate(rates):
        y = rng.multivariate_normal(3 * np.exp(-rate * X) * (1.08, 0.97)[number % 2] + TILT, OWN)
        sets.append(Measurements(X, y, covariance=OWN, shifts={"tilt": TILT}, relative={f"norm {number % 2}": 0.05}))
    return sets


def log_likelihoods(sets, theta, pulls):
    means = [
        theta[0] * np.exp(-theta[1] * X) * (1 + 0.05 * pulls[1 + n % 2]) + pulls[0] * TILT for n in range(len(sets))
    ]
    residuals = np.array([each.y.numpy() for each in sets]) - means
    return -(residuals * np.linalg.solve(OWN, residuals.T).T).sum(1) / 2 - np.linalg.slogdet(2 * np.pi * OWN)[1] / 2


def minuit(nll, start):
    fitter = Minuit(nll, start)
    fitter.errordef, fitter.tol, fitter.strategy = Minuit.LIKELIHOOD, 1e-5, 2
    return fitter.migrad()


def covariance_at(nll, best, step=1e-4):
    """From central differences. With parameters so correlated, iminuit's own covariance is too coarse."""
    steps = step * np.eye(len(best))
    second = [
        [nll(best + a + b) - nll(best + a - b) - nll(best - a + b) + nll(best - a - b) for a in steps] for b in steps
    ]
    return np.linalg.inv(second) * 4 * step**2


def test_least_squares_is_the_direct_solution_on_the_full_covariance():
    rng, n = np.random.default_rng(1), len(X)
    moves, y = rng.normal(0, 0.2, (4, 3, n)), rng.normal(5, 0.2, (3, n))
    moves[0, 1] = moves[3, 0] = 0  # not every set names every source
    named = [{f"s{s}": moves[s, k] for s in rng.permutation(4) if moves[s, k].any()} for k in range(3)]
    sets = [Measurements(X, y[k], covariance=OWN, shifts=named[k]) for k in range(3)]
    fit = LikelihoodMixture(theories.polynomial, [0, 0, 0], 1).fit(sets)

    moves, y, design = moves.reshape(4, -1), y.ravel(), np.vander(np.tile(X, 3), 3, increasing=True)
    precision = np.linalg.inv(linalg.block_diag(OWN, OWN, OWN) + moves.T @ moves)
    covariance = np.linalg.inv(design.T @ precision @ design)
    estimator = covariance @ design.T @ precision
    residuals = y - design @ estimator @ y
    np.testing.assert_allclose(fit.mean, estimator @ y, rtol=1e-8)
    np.testing.assert_allclose(fit.covariance, covariance, rtol=1e-8)
    np.testing.assert_allclose([fit.pulls[f"s{s}"] for s in range(4)], moves @ precision @ residuals, rtol=1e-8)
    least_squares = LeastSquares(fit)
    assert (least_squares.chi2, least_squares.degrees_of_freedom) == pytest.approx(
        (residuals @ precision @ residuals, 33)
    )
    shares = of_sources(fit.solution).set_index("source").sort_index().filter(like="share")
    np.testing.assert_allclose(shares, (moves @ estimator.T) ** 2 / covariance.diagonal(), rtol=1e-6)
    np.testing.assert_allclose(least_squares.tolerance(4).covariance, 4 * covariance, rtol=1e-4)
    np.testing.assert_allclose(least_squares.replicas(400).covariance.diagonal(), covariance.diagonal(), rtol=0.22)
    assert fit.log_prob(fit.mean[None]) == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf([0, 0, 0]))


def test_least_squares_matches_iminuit_on_a_non_linear_theory():
    sets = decays([1, 1, 1.1])
    fit = LikelihoodMixture(decay, [1, 1], 1).fit(sets)

    def nll(p):
        return p[2:] @ p[2:] / 2 - log_likelihoods(sets, p[:2], p[2:]).sum()

    other = minuit(nll, [3, 1, 0, 0, 0])
    covariance = covariance_at(nll, np.array(other.values))
    np.testing.assert_allclose([*fit.mean, *fit.pulls.values()], other.values, atol=1e-4)
    np.testing.assert_allclose(fit.covariance, covariance[:2, :2], rtol=1e-4)
    np.testing.assert_allclose(of_sources(fit.solution)["error"] ** 2, covariance.diagonal()[2:], rtol=1e-4)


def test_the_components_of_a_mixture_share_each_source():
    sets = decays([1, 1, 1, 1.5, 1.5])
    fit = LikelihoodMixture(decay, [1, 1], 2).fit(sets)

    def nll(p):
        joint = [np.log(w) + log_likelihoods(sets, theta, p[5:]) for w, theta in ((p[4], p[:2]), (1 - p[4], p[2:4]))]
        return p[5:] @ p[5:] / 2 - np.logaddexp(*joint).sum()

    other = minuit(nll, [3, 1, 3, 1.5, 0.6, 0, 0, 0])
    assert fit.nll == pytest.approx(other.fval, abs=1e-6)
    np.testing.assert_allclose([*fit.components.ravel(), fit.weights[0], *fit.pulls.values()], other.values, atol=1e-3)
    np.testing.assert_allclose(
        fit.sampling_covariances[1], covariance_at(nll, np.array(other.values))[2:4, 2:4], rtol=1e-3
    )
    assert fit.criteria(2)["aic"][1] == pytest.approx(2 * other.fval + 2 * 5)


def test_a_common_source_adds_to_the_spread_of_the_mixture_and_moves_its_toys():
    y = [0.1, -0.1, 0, 10, 10.1]
    plain, shifted = (
        LikelihoodMixture(n_components=2).fit(Measurements(None, y, 0.1, shifts=shifts))
        for shifts in (None, {"all": 3})
    )
    assert shifted.covariance.item() == pytest.approx(plain.covariance.item() + 9)
    torch.manual_seed(0)
    toys = shifted.fits.likelihood.simulate(shifted.fits[1].mixture, 2000)
    assert toys.centers[:, 1].std() == pytest.approx(1, abs=0.05)


def test_the_toys_allow_for_a_source_and_still_see_tension():
    """Half of the points are 8 errors off: by one standard deviation of their source, or by eight."""
    y, half = np.random.default_rng(0).normal(size=8) + np.arange(8) % 2 * 8, np.arange(8) % 2
    model = LikelihoodMixture(max_components=2, n_toys=19, n_jobs=1)
    found = [model.fit(Measurements(None, y, 1, shifts={"half": size * half})).n_components for size in (8, 1)]
    assert found == [1, 2]


def test_the_search_finds_a_set_whose_disagreement_a_pull_has_absorbed():
    sets = [Measurements(None, np.full(20, y), 0.01, shifts={f"own {k}": 1}) for k, y in enumerate([0, 0.1, -0.1, 9])]
    fit = LikelihoodMixture(n_components=2, mixing="set").fit(sets)
    np.testing.assert_allclose(fit.components.ravel(), [0, 9], atol=1e-3)


def test_a_common_normalisation_does_not_pull_the_fit_low():
    y = np.array([8.0, 8.5])
    relative = uqgof.average(y, 0.02 * y, relative={"norm": 0.1})
    assert relative.weighted_mean.value == pytest.approx(np.average(y, weights=y**-2))
    assert relative.weighted_mean.error == pytest.approx(np.hypot(0.8235, ((0.02 * y) ** -2).sum() ** -0.5), rel=1e-3)
    assert 8 < relative.value < 8.5
    assert uqgof.average(y, 0.02 * y, shifts={"norm": 0.1 * y}).weighted_mean.value == pytest.approx(7.87, abs=0.005)


def test_a_new_set_shares_the_sources_of_the_fit():
    fit = LikelihoodMixture(n_components=1).fit(Measurements(None, [0.1, -0.1], 1, shifts={"scale": 5}))

    def residual(**shifts):
        new = Measurements(None, 8, 1, shifts=shifts)
        test = fit.at(new)
        events, cost = test.residuals(test.events_to_test(new), profiled=True)
        return events[0, 1].item() ** 2 + cost

    assert residual() == pytest.approx(64 / 26.5, rel=1e-2)
    assert residual(scale=5) > 64 / 1.5 - 0.1
    with pytest.raises(InputError, match="no source 'other'"):
        residual(other=1)


def test_sources_are_paired_by_index_and_checked():
    y = pd.Series([5.0, 6.0], ["a", "b"])
    assert Measurements(None, y, 1, shifts={"s": y[::-1]}).shifts["s"].tolist() == [5, 6]
    for arguments, message in (
        ({"error": 1, "relative": 0.02}, "must be a dictionary"),
        ({"error": 1, "relative": {"lumi": 2}}, "0.02 for 2%"),
        ({"error": 1, "shifts": {"s": [1, 2, 3]}}, r"shifts\['s'\] has shape"),
        ({"error": 1, "shifts": {"s": [1, np.nan]}}, "NaN or infinite at point 2"),
        ({"error": 1, "shifts": dict.fromkeys(range(1001), 1)}, "at most 1,000 sources"),
        ({"shifts": {"s": 1}}, "no error of their own"),
    ):
        with pytest.raises(InputError, match=message):
            Measurements(None, y, **arguments)
