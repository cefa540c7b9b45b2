"""The mixture as a density over counts, flags, categories, spikes, rounded values and angles."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from sample_test.cases import ntuple
from scipy import stats

import uqgof
from uqgof import GaussianMixture
from uqgof.testing import ModelFault, check_density_model

TRAIN, FRESH = (ntuple(np.random.default_rng(seed), 4000) for seed in (0, 1))


@pytest.fixture(scope="module")
def model():
    return GaussianMixture(4, n_starts=2, tol=1e-5).fit(TRAIN)


def true_log_prob(events):
    n, tag_rate = events.n_jets, 0.1 + 0.05 * events.n_jets
    return (
        stats.poisson.logpmf(n - 1, 1.2)
        + np.log(np.where(events.is_tagged, tag_rate, 1 - tag_rate))
        + stats.vonmises.logpdf(events.phi, 0.5, loc=3)
        + stats.expon.logpdf(events.pt1, 30, 20 + 10 * n)
        + np.where(n > 1, stats.expon.logpdf(events.pt2, 20, 15), 0)
        + np.where(events.isolation == 0, np.log(0.6), np.log(0.4) + stats.expon.logpdf(events.isolation, scale=2))
    )


def test_the_density_is_close_to_the_true_one(model):
    divergence = (true_log_prob(FRESH) - model.log_prob(FRESH).cpu().numpy()).clip(max=10).mean()
    assert 0 < divergence < 0.06


def test_it_samples_valid_values_with_their_dependence(model):
    drawn = model.sample_frame(40_000, seed=0)
    assert set(drawn.n_jets) <= set(TRAIN.n_jets)
    assert set(drawn.is_tagged) == {0, 1}
    assert drawn.phi.abs().max() <= np.pi
    assert drawn.isolation.min() == 0
    assert drawn.pt2[drawn.pt2 != -999].min() > 19.5
    assert ((drawn.pt2 == -999) != (drawn.n_jets == 1)).mean() < 1e-3
    assert drawn.groupby("n_jets").pt1.mean()[:4].tolist() == pytest.approx([60, 70, 80, 90], rel=0.06)


def test_tables_add_up_to_one_and_one_component_counts_frequencies():
    rng = np.random.default_rng(0)
    count = rng.poisson(1, 2000)
    events = pd.DataFrame({"n": count, "t": np.where(rng.random(2000) < 0.2 + 0.1 * count, "mu", "e")})
    every = pd.DataFrame(itertools.product(sorted(set(count)), ["e", "mu"]), columns=["n", "t"])
    assert float(GaussianMixture(3, n_starts=1, tol=1e-5).fit(events).log_prob(every).exp().sum()) == pytest.approx(1)
    alone = GaussianMixture(1).fit(events[["t"]])
    assert float(alone.log_prob(pd.DataFrame({"t": ["mu"]})).exp()) == pytest.approx((events.t == "mu").mean(), 1e-4)
    assert set(alone.sample_frame(100, seed=0).t) == {"e", "mu"}


def test_rounding_does_not_widen_the_density_behind_it():
    """An even smear would make the variance of a sample 2.7% too large."""
    events = 0.4 * (np.random.default_rng(0).normal(size=100_000) / 0.4).round()
    fit = GaussianMixture(1).fit(events, kinds={0: {"step": 0.4}})
    assert fit.training_sample.kinds[0].levels == ()
    assert float(fit.covariances) == pytest.approx(events.var() - 0.4**2 / 12, rel=0.003)
    cells = 0.4 * np.arange(-20, 21)
    exact = np.diff(stats.norm.cdf(np.r_[cells - 0.2, 8.2], float(fit.means), float(fit.covariances) ** 0.5))
    assert 0.4 * fit.log_prob(cells).exp().cpu().numpy() == pytest.approx(exact, abs=1e-4)
    assert set(fit.sample(1000, seed=0)[:, 0].tolist()) <= set(cells.round(1))


def test_columns_that_are_missing_together_stay_so():
    rng = np.random.default_rng(0)
    x, pt, eta = rng.normal(size=(3, 3000))
    events = np.c_[x, np.where(x[:, None] + rng.normal(size=(3000, 1)) > 0, np.c_[pt, pt + 0.5 * eta], -999)]
    drawn = GaussianMixture(1).fit(events).sample(20_000, seed=0).cpu().numpy()  # two could learn it without the tie
    assert ((drawn[:, 1] == -999) == (drawn[:, 2] == -999)).all()
    assert np.corrcoef(drawn[drawn[:, 1] != -999, 1:].T)[0, 1] == pytest.approx(1.25**-0.5, abs=0.02)


def test_it_saves_and_loads_with_its_text(tmp_path):
    events = TRAIN[["pt2", "n_jets"]].assign(lepton=np.where(TRAIN.is_tagged, "mu", "e"), pt1=TRAIN.pt1.round())
    fit = GaussianMixture(2, n_starts=1, tol=1e-3).fit(events)
    fit.save(tmp_path / "model.safetensors")
    loaded = uqgof.load(tmp_path / "model.safetensors")
    assert loaded.digest() == fit.digest()
    assert torch.equal(loaded.log_prob(events[events.lepton == "mu"]), fit.log_prob(events[events.lepton == "mu"]))
    assert loaded.sample_frame(50, seed=1).equals(fit.sample_frame(50, seed=1))
    assert loaded.cold_refit(0).training_sample.kinds == fit.training_sample.kinds


def test_the_fit_does_not_depend_on_the_units(model):
    scaled = TRAIN.assign(pt1=1000 * TRAIN.pt1, isolation=TRAIN.isolation / 1024)
    other = GaussianMixture(4, n_starts=2, tol=1e-5).fit(scaled)
    assert torch.allclose(
        other.plausibility(other.training_sample.align(scaled)), plausibility(model, TRAIN), atol=0.05
    )


def plausibility(model, events):
    return model.plausibility(model.training_sample.align(events))


class WithoutTheSpikesShare(GaussianMixture):
    def _log_prob(self, events):
        return super()._log_prob(events) - 0.3 * (events[:, 0] == -999)


@pytest.mark.usefixtures("coarse")
@pytest.mark.usefixtures("small_probes")
def test_the_contract_holds_and_a_fault_in_an_atom_is_found(monkeypatch):
    monkeypatch.setattr("uqgof.testing.contract.CALIBRATIONS", ["computed"])
    monkeypatch.setattr("uqgof.testing.bridge.MOST_ROUNDS", 1)
    events = pd.DataFrame({"pt2": TRAIN.pt2, "tag": TRAIN.is_tagged, "pt1": 5 * (TRAIN.pt1 / 5).round()})[:1500]
    checked = check_density_model(GaussianMixture(2, n_starts=1, tol=1e-4), events, n_draws=8000)
    assert checked.integral == pytest.approx(1, abs=4 * checked.integral_error)
    with pytest.raises(ModelFault, match=r"disagrees with its density|normalisation"):
        check_density_model(WithoutTheSpikesShare(2, n_starts=1, tol=1e-4), events, n_draws=8000)


def test_a_spike_amid_rounded_values_keeps_its_share():
    rng = np.random.default_rng(0)
    events = np.where(rng.random(20_000) < 0.3, 0, rng.normal(0.5, 1, 20_000).round(1))
    fit = GaussianMixture(1).fit(events)
    assert float((fit.sample(200_000, seed=0) == 0).double().mean()) == pytest.approx((events == 0).mean(), abs=0.004)
    cells = np.arange(-70, 71) / 10
    assert fit.log_prob(cells).exp().cpu().numpy() @ np.where(cells == 0, 1, 0.1) == pytest.approx(1, abs=1e-3)


def test_a_sum_over_a_column_with_a_spike_is_refused():
    events = TRAIN[["pt1", "isolation"]].assign(total=TRAIN.pt1 + TRAIN.isolation)
    with pytest.raises(uqgof.InputError, match="'pt1', 'isolation', 'total' are identical or linearly dependent"):
        GaussianMixture(1).fit(events)
