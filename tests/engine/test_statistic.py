import math
from functools import cache

import numpy as np
import paper_recipe
import pytest
import torch
from examples import Gauss, blobs, normal, with_bump
from scipy import optimize, special, stats

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, Kernels
from uqgof.datasets import toy2d
from uqgof.numerics.blocks import weighted_covariance


def null_spread(model, data, **options):
    return uqgof.goodness_of_fit(model, data, calibration="asymptotic", **options).null_distribution.std()


def evenly_sampled(mixture, n):
    """Sobol points, which integrate better than many times as many random ones."""
    points = stats.qmc.Sobol(1 + mixture.means.shape[1], seed=0).random(n)
    k, noise = mixture.weights.cumsum()[:-1].searchsorted(points[:, 0]), special.ndtri(points[:, 1:])
    return mixture.means[k] + np.einsum("nij,nj->ni", np.linalg.cholesky(mixture.covariances)[k], noise)


@pytest.mark.parametrize(
    ("target", "k", "width", "lambda_max"), [(blobs, 3, 1.5, 1e3), (toy2d, 6, 0.4, 0.008), (toy2d, 2, 0.4, 0.008)]
)
def test_both_statistics_agree_with_the_recipe_of_the_sigma_paper(target, k, width, lambda_max):
    model, data = GaussianMixture(k, device="cpu").fit(target(2000, 1)), target(1000, 2)
    centers = model.sample(25, seed=3).numpy()
    mixture = paper_recipe.Mixture(model.weights.numpy(), model.means.numpy(), model.covariances.numpy())
    reference = evenly_sampled(mixture, 2**17)
    steps = paper_recipe.whitening(mixture, reference, 2000, lambda_max)
    features = paper_recipe.Features(mixture, steps, centers, width, reference)
    expected = paper_recipe.statistics(features, features.matrix(reference), data)
    assert expected["share_of_box_used"] < 1

    options = {"kernels": Kernels(width=width, centers=centers), "lambda_max": lambda_max}
    tolerance = 0.1 * null_spread(model, data, **options)
    for calibration, name in [("bootstrap", "t_comp"), ("point", "t_point")]:
        statistic = GoodnessOfFit(model, calibration=calibration, **options).statistic(data)
        assert statistic == pytest.approx(expected[name], abs=tolerance)


@pytest.mark.parametrize("box", [0.05, 0.3, 1e4])
def test_the_box_against_quadrature(box):
    model = GaussianMixture(1).fit(normal(2000, 0))
    data = with_bump(normal(2000, 1)[:, None], 0.05, center=2.0, width=0.2)
    centers, mean, std = np.linspace(-2.5, 2.5, 9), model.means.item(), model.covariances.sqrt().item()
    grid = np.linspace(-9, 9, 4001)
    weights = special.softmax(stats.norm.logpdf(grid, mean, std))

    def raw(x):
        z = (x[:, None] - mean) / std
        return np.hstack([z, z**2 - 1, np.exp(-((x[:, None] - centers) ** 2) / (2 * 0.5**2))])

    shift = weights @ raw(grid)
    scale = np.sqrt(weights @ (raw(grid) - shift) ** 2) * np.r_[[2000**0.5] * 2, np.ones(9)]
    bank, total = (raw(grid) - shift) / scale, ((raw(data[:, 0]) - shift) / scale).sum(0)

    def best(limits):
        def loss(b):
            log_z = special.logsumexp(bank @ b, b=weights)
            return 2000 * log_z - total @ b + b[:2] @ b[:2] / 2 + b[2:] @ b[2:]

        bounds = [(None, None)] * 2 + [(-limit, limit) for limit in limits]
        return -optimize.minimize(loss, np.zeros(11), bounds=bounds, method="SLSQP", tol=1e-10).fun

    expected = 2 * (best(box / np.abs(bank[:, 2:]).max(0)) - best(np.zeros(9)))
    kernels = Kernels(width=0.5, centers=centers, box=box)
    result = uqgof.goodness_of_fit(model, data, calibration="asymptotic", kernels=kernels)
    assert result.statistic == pytest.approx(expected, abs=0.1)
    assert (result.n_at_box > 0) == (box < 100)


def test_the_reference_seed_hardly_matters_at_ten_times_the_training_size():
    model, data = GaussianMixture(16).fit(toy2d(5000, 0)), toy2d(50_000, 1)
    first = uqgof.goodness_of_fit(model, data, calibration="asymptotic", kernels=Kernels(100), seed=1)
    second = GoodnessOfFit(model, kernels=Kernels(100), seed=2).statistic(data)
    assert 0 < abs(first.statistic - second) < first.null_distribution.std() / 4


def test_a_generic_model_gets_the_statistic_of_its_analytic_twin():
    train, data = normal(1000, 0), normal(4000, 1)
    kernels = Kernels(width=0.7, centers=np.linspace(-2, 2, 9))
    generic, analytic = (GoodnessOfFit(m.fit(train), kernels=kernels) for m in (Gauss(), GaussianMixture(1)))
    assert generic.statistic(data) == pytest.approx(analytic.statistic(data), abs=1.5)


@cache
def fit_in_units(scale, offset):
    return GaussianMixture(6).fit(toy2d(3000, 0) * scale + offset)


@cache
def result_in_units(scale, offset, calibration):
    options = {"calibration": calibration, "n_toys": 2, "reference_size": 4096, "kernels": Kernels(100)}
    return uqgof.goodness_of_fit(fit_in_units(scale, offset), toy2d(3000, 1) * scale + offset, **options)


@pytest.mark.parametrize(("scale", "offset"), [(1000.0, 0.0), (1.0, 1e6), (1e-6, 0.0), ((1e3, 1e-3), (-5e3, 1.0))])
@pytest.mark.parametrize("calibration", ["asymptotic", "gaussian"])
def test_units_do_not_matter(scale, offset, calibration):
    plain, converted = result_in_units(1, 0, calibration), result_in_units(scale, offset, calibration)
    assert converted.statistic == pytest.approx(plain.statistic, abs=0.05)
    assert converted.pvalue == pytest.approx(plain.pvalue, abs=0.005)
    assert converted.n_directions == plain.n_directions


def test_one_wild_event_changes_little_but_many_are_found(toy_model):
    data, test = toy2d(5000, 2), GoodnessOfFit(toy_model, calibration="asymptotic")
    clean, one, many = (test(with_bump(data, n / 5000, center=(300, 2))) for n in (0, 1, 15))
    assert one.statistic == pytest.approx(clean.statistic, abs=3)
    assert many.n_strays - clean.n_strays == 15
    assert many.pvalue < 1e-5


@pytest.mark.parametrize("shift", [0.5, 3.0, 1000.0])
def test_a_gross_mismatch_is_solved_and_rejected(toy_model, shift):
    result = uqgof.goodness_of_fit(toy_model, toy2d(5000, 2) + shift, calibration="asymptotic", reference_size=8192)
    assert result.solver_converged
    assert 0 < result.pvalue < 1e-100
    assert math.isfinite(result.significance)


def test_a_covariance_stays_positive_when_a_tilt_puts_all_weight_on_one_event():
    features = torch.from_numpy(np.random.default_rng(0).normal(size=(100, 50))).float()
    weights = (-40 * torch.arange(100.0).double()).softmax(0)
    assert torch.linalg.eigvalsh(weighted_covariance(features.__getitem__, weights))[0] > 0


def test_the_reference_set_and_kernel_means_match_the_mixture(toy_model):
    events, weights = toy_model.reference(2**15, seed=0)
    centers, widths = toy_model.sample(10, seed=1), torch.tensor([0.2, 0.4], dtype=torch.float64)
    kernels = torch.exp(-(((events[:, None] - centers) / widths) ** 2).sum(2) / 2)
    torch.testing.assert_close(weights @ kernels, toy_model.kernel_means(centers, widths), atol=1e-3, rtol=0)
    torch.testing.assert_close(weights @ events, toy_model.weights @ toy_model.means, atol=2e-3, rtol=0)
