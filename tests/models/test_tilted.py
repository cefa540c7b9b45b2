from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from examples import Gauss
from scipy import integrate, special, stats

import uqgof
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.testing import check_density_model

TRUTH = stats.skewnorm(2)
GRID = np.linspace(-7, 8, 3001)
QUICK = {"kernels": uqgof.Kernels(12), "reference_size": 2048, "n_jobs": 1}


def skewed(n, seed):
    return TRUTH.rvs(n, random_state=seed)


def tilted(base=None, **options):
    return uqgof.Tilted(base or uqgof.GaussianMixture(1, device="cpu"), **{"n_kernels": 30} | options)


@pytest.fixture(scope="module")
def fit():
    return tilted().fit(skewed(20_000, 0))


def density(model):
    return model.log_prob(GRID).exp().numpy()


def deviance(model):
    """From the truth, where there are events to fit. Without bias it is at most a χ² of the parameters."""
    x = np.linspace(*TRUTH.interval(0.999), 1000)
    losses = special.kl_div(TRUTH.pdf(x), model.log_prob(x).exp().numpy())
    return 2 * model.training_sample.effective_size * integrate.trapezoid(losses, x)


def test_it_is_normalised_and_finds_the_true_density(fit):
    assert integrate.trapezoid(density(fit), GRID) == pytest.approx(1, abs=1e-4)
    ours, base = (deviance(each) for each in (fit, fit.base))
    assert ours < stats.chi2(fit.n_parameters).isf(0.001) < base / 4


def test_samples_and_kernel_means_follow_the_density_also_under_the_ceiling():
    train = np.r_[np.random.default_rng(0).normal(size=4000), np.random.default_rng(1).normal(3.5, 0.3, 300)]
    model = tilted(ceiling=2).fit(train)
    assert float(model.log_tilt(GRID).max()) == pytest.approx(float(model.log_tilt([3.6])))  # a plateau
    cdf = integrate.cumulative_trapezoid(density(model), GRID, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-3)
    assert stats.kstest(model.sample(50_000, seed=0)[:, 0], lambda x: np.interp(x, GRID, cdf)).pvalue > 0.001
    centers, width = torch.linspace(-2, 4, 7).double()[:, None], torch.tensor([0.4]).double()
    exact = integrate.trapezoid(KernelBasis(centers, width)(torch.tensor(GRID)[:, None]).numpy() * density(model), GRID)
    assert model.kernel_means(centers, width).numpy() == pytest.approx(exact, rel=2e-3)


def test_it_keeps_the_contract_of_a_density_model():
    check_density_model(tilted(n_kernels=8), skewed(1000, 1))


def test_its_errors_are_the_scatter_of_its_fits():
    fits = [tilted(n_kernels=12).fit(skewed(2000, seed)) for seed in range(20)]
    at = [0.0, 0.7, 1.5]
    scatter = np.std([each.log_prob(at).numpy() for each in fits], axis=0, ddof=1)
    scores = fits[0].scores(at)
    stated = (scores @ fits[0].parameter_covariance() * scores).sum(1).sqrt().numpy()
    assert np.mean(scatter / stated) == pytest.approx(1, abs=0.3)


def test_it_passes_where_its_base_is_rejected_and_still_sees_a_bump(fit):
    data = skewed(40_000, 2)
    with_bump = np.r_[data[400:], np.random.default_rng(3).normal(2.5, 0.1, 400)]
    test = uqgof.GoodnessOfFit(fit, calibration="asymptotic", **QUICK)
    assert test(data).pvalue > 0.001 > test(with_bump).pvalue
    assert uqgof.goodness_of_fit(fit.base, data, calibration="asymptotic", **QUICK).pvalue < 1e-20


def test_a_refit_is_cold_in_both_parts_and_keeps_the_choices():
    model = tilted(uqgof.GaussianMixture(device="cpu"), n_kernels=8).fit(skewed(300, 0))
    refit = model.cold_refit(0)
    assert refit.base.n_components == model.base.n_components
    assert torch.equal(refit.widths, model.widths)
    assert not torch.equal(refit.base.means, model.base.means)


def test_a_base_that_is_fitted_to_the_same_events_is_kept():
    train = skewed(500, 0)
    base = uqgof.GaussianMixture(2, device="cpu", seed=3).fit(train)
    assert torch.equal(tilted(base, seed=4).fit(train).base.means, base.means)


def test_units_and_weights():
    wide = np.random.default_rng(0).normal(0.7, 1.2, 20_000)
    weights = TRUTH.pdf(wide) / stats.norm(0.7, 1.2).pdf(wide)
    model, scaled = tilted().fit(wide, weights), tilted().fit(1e6 + 1e3 * wide, 1000 * weights)
    assert deviance(model) < stats.chi2(model.n_parameters).isf(0.001)
    assert 1e3 * scaled.log_prob(1e6 + 1e3 * GRID).exp().numpy() == pytest.approx(density(model), abs=1e-3)


@pytest.mark.parametrize("base", [uqgof.GaussianMixture(2, bounds={"x": (-3, None)}, device="cpu"), Gauss()])
def test_it_is_saved_with_its_base(base, tmp_path):
    model = tilted(base, n_kernels=8).fit(pd.DataFrame({"x": skewed(500, 0)}))
    model.save(tmp_path / "model.safetensors")
    loaded = uqgof.load(tmp_path / "model.safetensors", "cpu")
    assert (loaded.digest(), loaded.label, loaded.columns) == (model.digest(), model.label, ("x",))
    assert torch.equal(loaded.sample(50, seed=1), model.sample(50, seed=1))
    assert torch.equal(loaded.cold_refit(0).theta, model.cold_refit(0).theta)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"base": "mixture"}, "DensityModel"), ({"ceiling": 1}, "ceiling"), ({"n_kernels": 10**6}, "kernels")],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(uqgof.InputError, match=message):
        uqgof.Tilted(**options)


def test_a_tilt_saved_earlier_gives_what_it_gave():
    opened = uqgof.load(Path(__file__).parents[1] / "saved/tilted-format-1.safetensors", "cpu")
    assert opened.log_prob([[-0.5, 1.5], [-0.3, 2.0]]).tolist() == pytest.approx([0.010138228, -0.759690349])
    assert opened.digest() == "bc898cc6e7058175"


def test_a_base_that_is_fitted_to_other_events_stays_as_it_is(tmp_path):
    base = uqgof.GaussianMixture(1, device="cpu").fit(skewed(500, 0) + 0.3)
    model = tilted(base).fit(skewed(1000, 1))
    model.save(tmp_path / "model")
    loaded = uqgof.load(tmp_path / "model", "cpu")
    assert model.base.digest() == loaded.base.digest() == loaded.cold_refit(0).base.digest() == base.digest()
    assert torch.equal(loaded.log_prob(GRID), model.log_prob(GRID))
    with pytest.raises(uqgof.InputError, match="independent events"):
        uqgof.goodness_of_fit(loaded, skewed(500, 0) + 0.3, **QUICK)


def test_a_fitted_base_finds_its_columns_by_name():
    events = pd.DataFrame({"a": skewed(300, 0), "b": 5 + skewed(300, 1)})
    model = tilted(uqgof.GaussianMixture(1).fit(events))
    assert model.fit(events[["b", "a"]]).digest() == model.fit(events).digest()
