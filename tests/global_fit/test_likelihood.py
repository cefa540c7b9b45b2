import math

import numpy as np
import pytest
import torch
from iminuit import Minuit
from scipy import linalg, stats

import uqgof
from uqgof import InputError, LikelihoodMixture, Measurements, theories
from uqgof.datasets import tension_example
from uqgof.global_fit.likelihood.newton import minimize

X = np.linspace(0, 1, 12)


def fitted(case, k, **options):
    sets, arguments = tension_example(case, **options)
    return LikelihoodMixture(n_components=k, **arguments).fit(sets)


def decay(x, theta):
    return theta[0] * torch.exp(-theta[1] * x)


def decay_sets(rates=(1.0, 1.0, 1.6), seed=0, scale=1.0):
    """Correlated sets of unequal errors."""
    rng, sets = np.random.default_rng(seed), []
    for number, rate in enumerate(rates, 1):
        covariance = np.diag(np.full(len(X), 0.02 * number) ** 2) + 0.03**2 * np.outer(1 + X, 1 + X)
        y = rng.multivariate_normal(3 * np.exp(-rate * X), covariance)
        sets.append(Measurements(X, scale * y, covariance=scale**2 * covariance, name=f"E{number}"))
    return sets


def test_the_noise_free_values():
    one, two = (fitted("case1", k, noise=False) for k in (1, 2))
    found = [one.nll, *one.components[0, 4:], two.nll, *two.components[:, 4:].flatten(), two.weights[0]]
    expected = [-100.5717, 2.5079, -2.8707, -154.7953, 2.3869, -3.0356, 2.6129, -2.7679, 0.5042]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(two.covariance.diagonal().sqrt(), [0, 0, 0, 0, 0.1203, 0.1645], atol=1e-3)


def test_components_that_coincide_merge_into_least_squares():
    one, three = fitted("case4", 1), fitted("case4", 3)
    assert three.nll == pytest.approx(-88.555, abs=1e-3)
    assert (three.n_components, three.n_merged) == (1, 2)
    torch.testing.assert_close(three.covariance, one.covariance)


@pytest.mark.parametrize("constraints", [{}, {"rate": (1.1, 0.02)}])
def test_one_component_equals_iminuit(constraints):
    sets = decay_sets()
    fit = LikelihoodMixture(decay, {"height": 1, "rate": 0}, 1, constraints=constraints).fit(sets)
    y, precision = (
        np.concatenate([each.y for each in sets]),
        linalg.inv(linalg.block_diag(*(each.covariance for each in sets))),
    )

    def chi2(height, rate):
        residuals = y - height * np.exp(-rate * np.tile(X, 3))
        return residuals @ precision @ residuals + sum(
            ((rate - mean) / error) ** 2 for mean, error in constraints.values()
        )

    minuit = Minuit(chi2, 3, 1)
    minuit.tol, minuit.strategy = 1e-6, 2
    minuit.migrad().hesse()
    np.testing.assert_allclose(fit.mean, minuit.values, rtol=1e-5)
    np.testing.assert_allclose(fit.covariance, np.array(minuit.covariance), rtol=2e-3)


@pytest.mark.parametrize("mixing", ["point", "set"])
def test_the_optimum_and_its_information_match_autograd(mixing):
    sets = decay_sets()
    if mixing == "point":
        sets = [Measurements(each.x, each.y, each.error) for each in sets]
    fit = LikelihoodMixture(decay, [3, 1], 2).fit(sets)

    def nll(flat):
        thetas, log_weights, total = flat[:4].view(2, 2), torch.cat([flat[4:], flat.new_zeros(1)]).log_softmax(0), 0
        for each in sets:
            means = torch.stack([decay(each.x, theta) for theta in thetas])
            if mixing == "point":
                joint = torch.distributions.Normal(means, each.error).log_prob(each.y) + log_weights[:, None]
            else:
                joint = torch.distributions.MultivariateNormal(means, each.covariance).log_prob(each.y) + log_weights
            total = total - joint.logsumexp(0).sum()
        return total

    best = torch.cat([fit.components.flatten(), fit.weights.log().diff().neg()])
    gradient, information = torch.autograd.functional.jacobian(nll, best), torch.autograd.functional.hessian(nll, best)
    assert fit.mixing == mixing
    assert fit.nll == pytest.approx(nll(best).item(), abs=1e-8)
    assert gradient @ information.inverse() @ gradient < 1e-8
    for k, block in enumerate((slice(0, 2), slice(2, 4))):
        np.testing.assert_allclose(
            fit.component_covariances[k], fit.weights[k] * information[block, block].inverse(), rtol=1e-4
        )
        np.testing.assert_allclose(fit.sampling_covariances[k], information.inverse()[block, block], rtol=1e-4)


def test_the_set_in_tension_is_named():
    fit = LikelihoodMixture(decay, [1, 1], n_toys=39).fit(decay_sets())
    assert fit.sides()[["set", "component"]].to_numpy().tolist() == [["E1", 1], ["E2", 1], ["E3", 2]]
    assert fit.ratio_test(1).pvalue == 1 / 40
    np.testing.assert_allclose(fit.components[:, 1], [1.0, 1.6], atol=0.2)


@pytest.mark.parametrize(("scale", "start"), [(1e-30, [1e-30, 0]), (1e12, [0, 0]), (1e-6, [1, 1]), (1, [100, -3])])
def test_units_and_poor_starts_do_not_matter(scale, start):
    plain, other = (
        LikelihoodMixture(decay, [3, 1], 2).fit(decay_sets()),
        LikelihoodMixture(decay, start, 2).fit(decay_sets(scale=scale)),
    )
    factors = torch.tensor([scale, 1], dtype=torch.float64)
    np.testing.assert_allclose(other.components / factors, plain.components, rtol=1e-5)
    np.testing.assert_allclose(other.covariance / factors / factors[:, None], plain.covariance, rtol=1e-3)


def test_very_precise_measurements_far_from_zero():
    fit = LikelihoodMixture(n_components=2).fit(Measurements(None, 1e6 + 1e-5 * np.array([0, 0.5, -0.5, 20]), 1e-5))
    np.testing.assert_allclose((fit.components[:, 0] - 1e6) / 1e-5, [0, 20], atol=1e-3)
    assert fit.band(lambda theta: theta[0]).error == pytest.approx(1e-5 * np.sqrt(0.25 + 400 * 3 / 16), rel=1e-3)


def test_numpy_and_branching_theories_and_fk_tables_give_the_same_fit():
    def branching(x, theta):
        return decay(x, theta) if theta[0] > 0 else 0 * x

    expected = LikelihoodMixture(decay, [3, 1], 2).fit(decay_sets()).covariance
    rows = [Measurements(np.eye(len(X)), each.y, covariance=each.covariance) for each in decay_sets()]
    for theory, sets in (
        (theories.from_numpy(lambda x, theta: theta[0] * np.exp(-theta[1] * x)), decay_sets()),
        (branching, decay_sets()),
        (theories.fk_table(decay, X), rows),
    ):
        np.testing.assert_allclose(LikelihoodMixture(theory, [3, 1], 2).fit(sets).covariance, expected, rtol=1e-5)


def test_a_polynomial_equals_polyfit():
    y = np.random.default_rng(0).normal(np.sin(3 * X), 0.1)
    fit = LikelihoodMixture(theories.polynomial, [0] * 6, 1).fit(Measurements(X, y, 0.1))
    values, covariance = np.polyfit(X, y, 5, w=np.full(len(X), 10), cov="unscaled")
    assert (abs(fit.mean.flip(0).numpy() - values) < 1e-5 * np.sqrt(covariance.diagonal())).all()
    np.testing.assert_allclose(fit.covariance.flip(0, 1), covariance, rtol=1e-5)


def test_asymmetric_errors_use_the_side_that_faces_the_theory():
    points = Measurements(None, [0.0, 3.0], error_up=[1, 50], error_down=[50, 2])
    assert LikelihoodMixture(n_components=1).fit(points).mean.item() == pytest.approx(3 / 4 / (1 + 1 / 4))


def test_replicas_keep_the_modes_and_give_the_bands():
    fit = fitted("case1", 2)
    replicas = fit.replicas(20_000, seed=0)
    assert (replicas["a0"] == 30).all()
    np.testing.assert_allclose(replicas[["a4", "a5"]].cov(), fit.covariance[4:, 4:], rtol=0.03)
    laws = [
        stats.multivariate_normal(mean[4:], each[4:, 4:])
        for mean, each in zip(fit.components, fit.component_covariances, strict=True)
    ]
    density = sum(
        weight * law.pdf(replicas[["a4", "a5"]]) for weight, law in zip(fit.weights.tolist(), laws, strict=True)
    )
    np.testing.assert_allclose(fit.log_prob(replicas).exp(), density)
    values = theories.toy_pdf(torch.tensor(0.03), torch.tensor(replicas.to_numpy().T))
    band = fit.predict([0.03])
    np.testing.assert_allclose([*band.value, *band.error], [values.mean(), values.std()], rtol=0.02)
    assert ((values - values.mean()).abs() < values.std() / 2).double().mean() < 0.01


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


def test_the_ratio_is_calibrated():
    rng, errors = np.random.default_rng(0), np.linspace(1, 3, 10)
    models = (LikelihoodMixture(n_components=1, n_toys=9, n_jobs=1, seed=seed) for seed in range(200))
    fits = (model.fit(Measurements(None, rng.normal(0, errors), errors)) for model in models)
    pvalues = np.array([fit.ratio_test().pvalue for fit in fits])
    assert stats.binomtest(int((pvalues <= 0.1).sum()), 200, 0.1).pvalue > 0.01


def test_a_component_that_its_points_do_not_pin_down_is_flagged():
    sets = [Measurements(X, X, 1), Measurements(X, -X, 1), Measurements(0, 50, 1)]
    fit = LikelihoodMixture(theories.polynomial, {"a": 0, "b": 0}, 2, "set").fit(sets)
    assert fit.solution.unconstrained == [(1, "b")]


def fresh_case1(seed):
    """Each point follows a truth drawn at random."""
    (a, b), _ = tension_example("case1", seed)
    is_a = torch.tensor(np.random.default_rng(seed).random(50) < 0.5)
    return Measurements(a.x, torch.where(is_a, a.y, b.y), torch.where(is_a, a.error, b.error))


@pytest.mark.parametrize("calibration", ["bootstrap", "gaussian"])
def test_new_data_reject_one_component_and_not_two(calibration):
    options = {"calibration": calibration, "kernels": uqgof.Kernels(30), "n_jobs": 1}
    one, two = (
        [uqgof.goodness_of_fit(fit, fresh_case1(seed), n_toys=n_toys, **options) for seed in (1, 2, 3)]
        for fit, n_toys in ((fitted("case1", 1), 19), (fitted("case1", 2), 9))
    )
    assert all(result.pvalue == 0.05 and not result.n_failed_toys for result in one)
    assert all(result.statistic < 1.5 * result.null_distribution.max() for result in two)


@pytest.mark.parametrize("error", [3.0, 0.05])
def test_one_new_measurement_is_judged_by_both_errors(error):
    fit = LikelihoodMixture(n_components=1).fit(Measurements(None, [-0.5, 0.5, 0.2, -0.2], 2.0))
    test = uqgof.GoodnessOfFit(fit.at(Measurements(None, 0, error)), kernels=uqgof.Kernels(40), n_toys=39, n_jobs=1)
    near, far, wild = (test(Measurements(None, z * np.hypot(1, error), error)).pvalue for z in (0.7, 3.5, -100))
    assert near > 0.2
    assert max(far, wild) <= 0.05


@pytest.mark.parametrize("calibration", ["bootstrap", "gaussian"])
@pytest.mark.parametrize("error", [0.1, 1e-4])
def test_a_new_set_of_any_precision_is_rejected_once_it_is_off(calibration, error):
    fit, scatter = (
        LikelihoodMixture(n_components=1).fit(Measurements(None, [10, 10.1, 9.9, 10], 0.1)),
        np.array([0.5, -1, 0.4]),
    )
    options = {"calibration": calibration, "kernels": uqgof.Kernels(40), "n_toys": 19, "n_jobs": 1}
    test, spread = (
        uqgof.GoodnessOfFit(fit.at(Measurements(None, scatter, error)), **options),
        np.hypot(0.05, error / 3**0.5),
    )
    near, far, wild = (test(Measurements(None, 10 + z * spread + error * scatter, error)) for z in (0.5, 6, 50))
    assert near.pvalue > far.pvalue == 0.05
    assert far.statistic < wild.statistic


def test_one_wild_point_among_many_is_seen():
    rng, fit = np.random.default_rng(0), LikelihoodMixture(n_components=1).fit(Measurements(None, [-1, 0, 1], 1))
    new = Measurements(None, np.r_[rng.normal(size=99), 10], 1)
    assert uqgof.goodness_of_fit(fit, new, kernels=uqgof.Kernels(40), n_toys=19, n_jobs=1).pvalue == 0.05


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


@pytest.mark.parametrize(
    ("error", "theory"),
    [
        (0.001, lambda x, theta: decay(x.float(), theta.float())),
        (0.05, theories.from_numpy(lambda x, t: [float(f"{each:.6g}") for each in t[0] * np.exp(-t[1] * x)])),
        (0.05, lambda x, theta: theta[0] * torch.exp(-(math.sqrt(theta[1].item()) ** 2) * x)),
    ],
)
def test_a_rounded_or_partial_theory_gives_the_same_errors(error, theory):
    points = Measurements(X, np.random.default_rng(0).normal(3 * np.exp(-X), error), error)
    exact, rough = (
        LikelihoodMixture(each, [1, 5], 1).fit(points).covariance.diagonal().sqrt() for each in (decay, theory)
    )
    np.testing.assert_allclose(rough, exact, rtol=0.05)


def test_a_new_correlated_set_is_tested_whole():
    fit = LikelihoodMixture(decay, [3, 1], 1).fit(decay_sets([1, 1, 1]))
    options = {"kernels": uqgof.Kernels(40), "n_toys": 19, "n_jobs": 1}
    same, other = (uqgof.goodness_of_fit(fit, decay_sets([rate], seed=5), **options) for rate in (1.0, 0.6))
    assert other.pvalue == 0.05 < same.pvalue
    with pytest.raises(InputError, match="'E2' was part of the fit"):
        uqgof.goodness_of_fit(fit, decay_sets()[1])
    with pytest.raises(InputError, match="fixed points"):
        uqgof.goodness_of_fit(fit, decay_sets(seed=5), calibration="asymptotic")
    with pytest.raises(InputError, match=r"fit\.at"):
        uqgof.GoodnessOfFit(fit)


@pytest.mark.parametrize(
    ("theory", "options", "message"),
    [
        (lambda x, theta: theta[0] / x + theta[1], {}, "inf at point 1 of data set 'E1'"),
        (lambda x, theta: theta, {}, r"shape \(2,\) for the 36 points of 'E1'"),
        (lambda x, theta: theta[2] * x, {}, "fails on x"),
        (lambda x, theta: theta[0] * x, {}, "constrains parameter 'b'"),
        (lambda x, theta: theta[0] * torch.exp(theta[1] - x), {}, "combination of the parameters 'a', 'b'"),
        (decay, {"mixing": "point"}, "'E1' are correlated"),
        (decay, {"n_components": 4}, "as many sets"),
        (decay, {"n_components": "best"}, "aic, bic"),
        (decay, {"fixed": ["c"]}, "no parameter 'c'"),
        (decay, {"constraints": {"a": (1, 0)}}, "positive error"),
        (decay, {"start": None}, "starting parameters"),
    ],
)
def test_mistakes_name_the_set_or_parameter(theory, options, message):
    with pytest.raises(InputError, match=message):
        LikelihoodMixture(theory, **{"start": {"a": 1, "b": 1}, "n_components": 2} | options).fit(decay_sets())
