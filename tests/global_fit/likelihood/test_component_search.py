import numpy as np
import pytest
import torch
from fit_examples import decay, decay_sets, fitted

from uqgof import LikelihoodMixture, Measurements, theories
from uqgof.global_fit.likelihood.newton import minimize


def test_components_that_coincide_merge_into_least_squares():
    one, three = fitted("case4", 1), fitted("case4", 3)
    assert three.nll == pytest.approx(-88.555, abs=1e-3)
    assert (three.n_components, three.n_merged) == (1, 2)
    np.testing.assert_allclose(three.covariance, one.covariance, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(("scale", "start"), [(1e-30, [1e-30, 0]), (1e12, [0, 0]), (1e-6, [1, 1]), (1, [100, -3])])
def test_units_and_poor_starts_do_not_matter(scale, start):
    plain, other = (
        LikelihoodMixture(decay, [3, 1], 2).fit(decay_sets()),
        LikelihoodMixture(decay, start, 2).fit(decay_sets(scale=scale)),
    )
    factors = torch.tensor([scale, 1], dtype=torch.float64)
    np.testing.assert_allclose(other.components / factors, plain.components, rtol=1e-5)
    np.testing.assert_allclose(other.covariance / factors / factors[:, None], plain.covariance, rtol=1e-3)


def test_the_search_does_as_well_as_many_random_starts():
    for seed in range(8):
        fit = fitted("case3", 2, seed=seed)
        likelihood, noise = fit.fits.likelihood, torch.tensor(np.random.default_rng(seed).normal(size=(60, 2, 3)))
        starts = likelihood.moved(fit.fits[1].mixture.expand(60, 2, 3), noise * torch.tensor([6, 6, 1]))
        brute = minimize(likelihood, starts, likelihood.observed.pick(torch.zeros(60, dtype=torch.long)), 1e-8)
        assert fit.nll < brute.nll.min() + 1e-3
        assert fit.criteria(4)["nll"].is_monotonic_decreasing


def test_crossing_lines_report_the_swapped_optimum():
    x = np.array([-1.1, -1.0, 1.0, 1.1])
    sets = [Measurements(x, sign * x, 0.3) for sign in (1, -1)]
    fit = LikelihoodMixture(theories.polynomial, [0, 0], 2).fit(sets)
    np.testing.assert_allclose(fit.components.abs(), [[0, 1]] * 2, atol=1e-3)
    np.testing.assert_allclose(fit.competing_optima[0]["components"].abs(), [[1.05, 0]] * 2, atol=1e-2)


@pytest.mark.parametrize("mixing", ["point", "set"])
@pytest.mark.parametrize(
    ("theory", "truths"),
    [
        (lambda x, t: t[0] * torch.exp(-(((x - t[1]) / t[2]) ** 2) / 2), [[5, 3, 0.5], [5, 7, 0.5]]),
        (lambda x, t: t[0] * torch.sin(t[1] * x), [[2, 2], [2, 3]]),
    ],
)
def test_truths_far_beyond_first_order_are_found(theory, truths, mixing):
    x, rng = torch.linspace(0, 10, 40, dtype=torch.float64), np.random.default_rng(0)
    sets = [Measurements(x, rng.normal(theory(x, truth), 0.2), 0.2) for truth in truths]
    sides = LikelihoodMixture(theory, truths[0], 2, mixing).fit(sets).sides()
    assert (sides[["chi2_1", "chi2_2"]].min(axis=1) < 80).all()
