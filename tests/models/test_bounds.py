import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate, stats

import uqgof
from uqgof import GaussianMixture, InputError
from uqgof.numerics import autograd

LAWS = {
    "window": stats.uniform(9, 0.7),
    "threshold": stats.expon(20, 5),
    "ceiling": stats.weibull_max(1, 3),
    "spectrum": stats.pareto(2.5),
    "heavy": stats.t(2),
}


def drawn(name, n, seed):
    return LAWS[name].rvs(n, random_state=seed)


@pytest.mark.parametrize("name", LAWS)
def test_a_warped_mixture_is_a_density_that_its_sampler_follows(name):
    model, law = GaussianMixture(3, transform=True, n_starts=1, device="cpu").fit(drawn(name, 5000, 0)), LAWS[name]
    grid = law.ppf(stats.norm.cdf(np.linspace(-2.5, 2.5, 2001)))
    density, sample = model.log_prob(grid).exp().numpy(), model.sample(50_000, seed=1).numpy()
    share = np.mean((sample >= grid[0]) & (sample <= grid[-1]))
    assert integrate.simpson(density, x=grid) == pytest.approx(share, abs=0.002)
    assert stats.kstest(sample[:, 0], law.cdf).statistic < 0.025
    events = model.sample(20, seed=2)
    expected = autograd.scores(model._log_prob, events, model.uncertain_parameters())
    torch.testing.assert_close(model.scores(events), expected)


def test_given_bounds_hold_exactly_and_survive_refits_and_files(tmp_path):
    train = pd.DataFrame({"M": [9.0, *drawn("window", 2000, 0), 9.7], "pt": drawn("threshold", 2002, 1)})
    model = GaussianMixture(2, bounds={"M": (9, 9.7), "pt": (20, math.inf)}, device="cpu").fit(train)
    model.save(tmp_path / "model.safetensors")
    assert model.log_prob(train).isfinite().all()
    for each in (model, model.cold_refit(0), uqgof.load(tmp_path / "model.safetensors", "cpu")):
        sample = each.sample(20_000, seed=0)
        assert 9 <= sample[:, 0].min() < 9.001 < 9.699 < sample[:, 0].max() <= 9.7
        assert each.log_prob([[8.999, 25], [9.3, 19.999], [9.3, 25]]).isinf().tolist() == [True, True, False]
        assert torch.equal(each.warp_table, model.warp_table)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"mass": (0, 1)}, "no column 'mass'; the columns are M"),
        ({"M": (9.1, None)}, "'M' of the training sample is 9.0.* outside its bounds"),
        ({"M": (1, 0)}, "low < high"),
        ({"M": 3}, "pairs"),
        ("wide", "pairs"),
        ([(0, 10), (0, 10)], "one for each of 1"),
    ],
)
def test_bad_bounds_are_named(bounds, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(1, bounds=bounds).fit(pd.DataFrame({"M": drawn("window", 300, 0)}))


def test_the_warp_closes_where_a_plain_mixture_fails_and_ignores_units():
    def pvalues(transform, scale=1.0, offset=0.0, n=20):
        pairs = (np.split(scale * drawn("window", 4000, seed) + offset, 2) for seed in range(n))
        fits = ((GaussianMixture(1, transform=transform).fit(train), data) for train, data in pairs)
        options = {"calibration": "asymptotic", "kernels": uqgof.Kernels(30), "reference_size": 4096}
        return [uqgof.goodness_of_fit(*each, **options).pvalue for each in fits]

    warped = pvalues(True)
    assert stats.kstest(warped, "uniform").pvalue > 0.01
    assert max(pvalues(False, n=3)) < 1e-6
    assert pvalues(True, 1e3, 1e6, n=2) == pytest.approx(warped[:2], abs=0.01)
