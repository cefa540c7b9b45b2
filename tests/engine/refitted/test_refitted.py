import json
import pickle

import numpy as np
import pytest
import torch
from scipy import stats

import uqgof
from uqgof import InputError
from uqgof.data.sample import as_sample
from uqgof.engine.refitted.scipy_family import ScipyFamily
from uqgof.engine.refitted.scipy_fit import MaximumLikelihood

X = stats.gamma(4, 1, 3).rvs(150, random_state=0)
AT_ZERO = {"loc": 0}


def fit_and_test(family, x, n_toys=39, **options):
    return uqgof.goodness_of_fit(family, x, fit=True, n_toys=n_toys, n_jobs=1, **options)


@pytest.mark.parametrize(
    ("family", "known"), [(stats.gamma, {}), (stats.gamma, AT_ZERO), (stats.weibull_min, AT_ZERO), (stats.t, {"df": 5})]
)
def test_the_fit_and_the_first_measure_are_those_of_scipy(family, known):
    result, peer = (
        fit_and_test(family, X, known_params=known),
        stats.goodness_of_fit(family, X, known_params=known, n_mc_samples=1),
    )
    assert result.fit_result.params._fields == peer.fit_result.params._fields
    assert result.fit_result.params == pytest.approx(peer.fit_result.params, rel=1e-3)
    assert ScipyFamily(family, as_sample(X), known).observed()[0] == pytest.approx(peer.statistic, rel=1e-3)
    assert result.pvalue == (1 + (result.null_distribution >= result.statistic).sum()) / 40
    assert result.fit_result.success
    assert json.loads(json.dumps(result.to_dict()))["params"].items() >= known.items()


@pytest.mark.parametrize("family", [stats.gamma, stats.weibull_min, stats.t])
def test_the_toys_fits_are_as_good_as_scipys(family):
    with np.errstate(all="ignore"):
        fit = MaximumLikelihood(family, {}, X)
        samples = family.rvs(*fit.fitted, size=(4, len(X)), random_state=1)
        for x, parameters in zip(samples, fit.refits(samples)[0], strict=True):
            assert family.nnlf(parameters, x) < family.nnlf(family.fit(x), x) + 0.02


@pytest.mark.parametrize(
    ("truth", "known", "step"),
    [(stats.weibull_min(1.5), AT_ZERO, 0), (stats.uniform(), {}, 0), (stats.norm(), {}, 0.5), (stats.expon(), {}, 0.2)],
)
def test_honest_pvalues_are_uniform_even_for_rounded_values(truth, known, step):
    """Without the refits they would pile up near 1."""
    samples = truth.rvs((30, 60), random_state=0)
    samples = step * np.round(samples / step) if step else samples
    p = [fit_and_test(truth.dist, x, 19, known_params=known, seed=i).pvalue for i, x in enumerate(samples)]
    assert np.mean(p) == pytest.approx(0.525, abs=3 * (12 * len(p)) ** -0.5)


def test_a_narrow_bump_that_anderson_darling_misses_is_found():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=2000), rng.normal(1, 0.01, 35))
    result = fit_and_test(stats.norm, x, 199)
    assert result.pvalue == 1 / 200
    assert min(result.parts, key=result.parts.get) == "log_pvalue_of_narrow_kernels"
    assert stats.goodness_of_fit(stats.norm, x, n_mc_samples=199, rng=0).pvalue > 0.05


@pytest.mark.parametrize(
    ("family", "x", "known"),
    [
        (stats.norm, X, {}),
        (stats.gamma, np.append(X, -1), AT_ZERO),  # outside the support
        (stats.gamma, np.append(X, [X[0]] * 20), {}),  # a stuck value is no rounding
        (stats.gamma, X, {"a": 4, "loc": 1, "scale": 2}),
    ],
)
def test_a_wrong_family_is_rejected(family, x, known):
    assert fit_and_test(family, x, 99, known_params=known).pvalue <= 0.02


@pytest.mark.parametrize(("offset", "unit"), [(1e6, 1), (0, 1e-6)])
def test_the_units_do_not_matter(offset, unit):
    plain, other = (fit_and_test(stats.gamma, x) for x in (X, offset + unit * X))
    assert other.fit_result.params.a == pytest.approx(plain.fit_result.params.a, rel=1e-3)
    assert other.pvalue == pytest.approx(plain.pvalue, abs=0.06)


def test_a_density_model_is_refitted_in_every_toy():
    events = np.random.default_rng(0).normal(size=(300, 2)) @ [[1, 3], [0, 0.1]]
    model = uqgof.GaussianMixture(1)
    result = fit_and_test(model, events, 19)
    assert result.pvalue > 0.05
    assert not model.is_fitted
    assert np.allclose(result.fit_result.params["locations"], events.mean(0))
    events[:20] = events[0] + np.random.default_rng(1).normal(size=(20, 2)) @ [[0.05, 0.15], [0, 0.005]]
    assert fit_and_test(result.fit_result.model, events, 19).pvalue == 0.05


def test_a_density_models_other_parameters_are_fitted_beside_the_known_ones():
    x = np.random.default_rng(0).normal(1, 2, 200)
    result = fit_and_test(uqgof.GaussianMixture(1), x, 9, known_params={"locations": 0})
    assert float(result.fit_result.model.covariances) == pytest.approx(np.mean(x**2), rel=1e-3)
    assert (result.n_directions, result.pvalue) == (1, 0.1)


def test_counts_that_a_model_describes_are_not_taken_for_rounding():
    rng = np.random.default_rng(0)
    result = fit_and_test(uqgof.GaussianMixture(1), np.column_stack([rng.normal(size=200), rng.random(200) < 0.3]), 9)
    assert (result.settings["ties_spread"], result.n_failed_toys, result.pvalue > 0.1) == (False, 0, True)


def test_a_toy_that_fails_can_only_raise_the_pvalue():
    class Fragile(uqgof.GaussianMixture):
        def _fit(self, events):
            if self.seed and torch.rand(()) < 0.3:
                raise ArithmeticError("no luck")
            super()._fit(events)

    result = fit_and_test(Fragile(1), X**3, 19)
    assert result.first_toy_error == "ArithmeticError: no luck"
    assert result.pvalue == (1 + result.n_failed_toys) / 20


@pytest.mark.parametrize(
    ("family", "x", "options", "message"),
    [
        (stats.gamma(2), X, {}, "the family gamma itself"),
        (stats.poisson, X, {}, "a continuous family"),
        (stats.gamma, X.reshape(-1, 2), {}, "one column, not 2"),
        (stats.gamma, X[:4], {}, "at least 5 distinct values"),
        (stats.gamma, X, {"known_params": {"mu": 0}}, "it has a, loc, scale"),
        (stats.gamma, X, {"known_params": {"scale": -1}}, "a scale positive"),
        (stats.gamma, X, {"known_params": {"a": -1}}, "cannot be fitted with known_params"),
        (stats.gamma, X, {"data_weight": X}, "data_weight"),
        (stats.gamma, X, {"calibration": "computed"}, "is the bootstrap"),
        (uqgof.GaussianMixture(1), X, {"known_params": {"mu": 0}}, "it has logits, locations, shapes"),
    ],
)
def test_a_mistake_is_named(family, x, options, message):
    with pytest.raises(InputError, match=message):
        fit_and_test(family, x, **options)


def test_a_family_without_fit_is_told_the_two_ways():
    with pytest.raises(InputError, match=r"uqgof.wrap .* fit=True"):
        uqgof.goodness_of_fit(stats.gamma, X)


def in_three_digits(x):
    return np.array([float(f"{each:.3g}") for each in x])


@pytest.mark.parametrize(
    ("family", "draw", "known"),
    [
        (stats.expon, lambda rng: np.round(1.45 + rng.exponential(0.43, 1500), 1), {}),  # the first cell is whole
        (stats.expon, lambda rng: np.round(1.5 + rng.exponential(0.43, 1500), 1), {}),  # it is half full
        (stats.uniform, lambda rng: np.round(rng.uniform(0.5, 20.5, 1000)), {}),
        (stats.norm, lambda rng: in_three_digits(rng.normal(100, 5, 1000)), {}),
        (stats.lognorm, lambda rng: np.round(rng.lognormal(1.5, 0.8, 1000)), AT_ZERO),
        (stats.norm, lambda rng: np.round(rng.normal(0, 1, 300)), {"loc": 0, "scale": 1}),
        (stats.lognorm, lambda rng: 1e-6 * rng.lognormal(0, 0.5, 300), {}),
        (stats.pareto, lambda rng: 1e-6 * (1 + rng.pareto(3, 300)), {}),
        (stats.vonmises, lambda rng: rng.vonmises(3, 4, 200) % (2 * np.pi), {"scale": 1}),
    ],
)
def test_the_true_family_passes_however_its_values_are_written(family, draw, known):
    results = [fit_and_test(family, draw(np.random.default_rng(seed)), 19, known_params=known) for seed in range(3)]
    assert np.mean([each.pvalue for each in results]) > 0.1  # a fault leaves all three at 0.05


def test_a_wrong_family_is_rejected_on_rounded_values_too():
    x = np.round(np.random.default_rng(0).gamma(2, 2, 1000))
    assert fit_and_test(stats.expon, x, 39).pvalue == fit_and_test(stats.norm, x, 39).pvalue == 1 / 40


def test_a_result_can_be_pickled():
    result = fit_and_test(stats.norm, X, 9)
    assert pickle.loads(pickle.dumps(result)).fit_result.params.loc == result.fit_result.params.loc
