import math

import numpy as np
import pytest
import torch
from fit_examples import X, decay, decay_sets, fitted
from iminuit import Minuit
from scipy import linalg, stats

from uqgof import InputError, LikelihoodMixture, Measurements, theories


def test_the_noise_free_values():
    one, two = (fitted("case1", k, noise=False) for k in (1, 2))
    found = [one.nll, *one.components[0, 4:], two.nll, *two.components[:, 4:].flatten(), two.weights[0]]
    expected = [-100.5717, 2.5079, -2.8707, -154.7953, 2.3869, -3.0356, 2.6129, -2.7679, 0.5042]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    np.testing.assert_allclose(two.covariance.diagonal().sqrt(), [0, 0, 0, 0, 0.1203, 0.1645], atol=1e-3)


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


def test_a_component_that_its_points_do_not_pin_down_is_flagged():
    sets = [Measurements(X, X, 1), Measurements(X, -X, 1), Measurements(0, 50, 1)]
    fit = LikelihoodMixture(theories.polynomial, {"a": 0, "b": 0}, 2, "set").fit(sets)
    assert fit.solution.unconstrained == [(1, "b")]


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
