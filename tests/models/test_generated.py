import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from examples import normal
from scipy import stats

import uqgof
from uqgof import GeneratedSample, InputError, Kernels
from uqgof.datasets import toy2d

pytestmark = pytest.mark.usefixtures("coarse")

FEW = {"kernels": Kernels(20), "reference_size": 2048, "n_jobs": 1}


def memorised(target, n_seen, n_generated, seed):
    """A generator that resamples its training events, with slight smoothing."""
    rng, train = np.random.default_rng([seed, 1]), target(n_seen, [seed, 2])
    events = train[rng.integers(n_seen, size=n_generated)]
    return events + 0.02 * train.std(0) * rng.normal(size=events.shape)


@pytest.mark.parametrize(("n_train", "n_generated"), [(400, 4000), (4000, 400)])
def test_toys_have_the_variance_that_the_sizes_allow(n_train, n_generated):
    """For a standard normal, E k = 1 / √2 and E k² = 1 / √3 at unit width."""
    model = GeneratedSample(normal(n_generated, 0), n_train, device="cpu")
    center, width = torch.zeros(1, 1).double(), torch.ones(1).double()
    means = [float(model.cold_refit(seed).kernel_means(center, width)) for seed in range(400)]
    assert np.var(means) == pytest.approx((3**-0.5 - 0.5) * (1 / n_train + 1 / n_generated), rel=0.25)


def test_pseudo_data_are_new_events_and_samples_are_not():
    events = normal(500, 0)
    model = GeneratedSample(events, 500, device="cpu")
    assert np.isin(model.sample(2000, seed=0), events).all()
    assert len(np.unique(model.pseudo_data(2000, seed=0))) == 2000
    assert stats.ks_1samp(model.pseudo_data(2000, seed=0)[:, 0], stats.norm.cdf).statistic < 0.1


def test_an_honest_generator_is_ranked_like_its_toys():
    """Both of its sizes count, and the data outnumber them."""
    (n_train, n_generated, n_test), observed, toys = (600, 600, 2000), [], []
    for seed in range(40):
        model = GeneratedSample(memorised(toy2d, n_train, n_generated, seed), n_train)
        result = uqgof.goodness_of_fit(model, toy2d(n_test, [seed, 3]), n_toys=1, seed=seed, **FEW)
        observed.append(result.statistic)
        toys.extend(result.null_distribution)
    assert stats.ks_2samp(observed, toys).pvalue > 0.005
    assert np.median(observed) == pytest.approx(np.median(toys), rel=0.3)


def test_a_tenth_of_the_claimed_events_is_rejected_and_found():
    model, data = GeneratedSample(memorised(toy2d, 400, 8000, 0), 4000), toy2d(8000, 1)
    assert uqgof.goodness_of_fit(model, data, n_toys=19, **FEW).pvalue == 0.05
    worth = model.worth(data, n_toys=15, **FEW)
    assert not worth.is_lower_bound
    assert 300 < worth.events < 1600


def test_the_asymptotic_null_grows_with_the_inflation():
    events, data = toy2d(2000, 0), toy2d(4000, 1)
    results = [
        uqgof.goodness_of_fit(GeneratedSample(events, n), data, calibration="asymptotic", **FEW) for n in (1000, 4000)
    ]
    assert results[0].null_distribution.mean() / results[1].null_distribution.mean() == pytest.approx(7 / 4, rel=1e-3)


def test_the_worth_is_where_the_verdict_turns():
    model, data = GeneratedSample(memorised(toy2d, 1000, 10_000, 0), 1000), toy2d(5000, 1)
    options = {"calibration": "asymptotic", **FEW}
    worth = model.worth(data, **options)
    below, above = (
        uqgof.goodness_of_fit(model.with_n_train(round(f * worth.events)), data, **options) for f in (0.8, 1.25)
    )
    assert below.pvalue > 0.05 > above.pvalue


def test_a_smooth_fit_is_worth_more_than_its_training_set():
    fit = uqgof.GaussianMixture(1).fit(normal(500, 0))
    assert GeneratedSample(fit.sample(10_000, seed=1), 500).worth(normal(5000, 2), n_toys=15, **FEW).events > 500


def test_data_that_cannot_tell_give_a_lower_bound():
    model, data = GeneratedSample(normal(5000, 0), 5000), stats.norm.ppf((np.arange(300) + 0.5) / 300)
    worth = model.worth(data, n_toys=15, **FEW)
    assert worth.is_lower_bound
    assert 10 < worth.events < 300
    assert f"at least {worth.events}" in str(uqgof.validate(None, data, model, n_toys=15, **FEW))


def test_a_mode_that_the_generator_lacks_is_seen():
    data = np.vstack([toy2d(1970, 1), toy2d(30, 2) + 20])
    result = uqgof.goodness_of_fit(GeneratedSample(toy2d(4000, 0), 2000), data, n_toys=19, **FEW)
    assert result.n_strays >= 30
    assert result.is_upper_limit


def test_units_and_column_order_do_not_matter_and_no_global_state_moves():
    events, data, state = toy2d(1000, 0), toy2d(500, 1), torch.get_rng_state()
    plain = uqgof.goodness_of_fit(GeneratedSample(events, 800), data, n_toys=3, **FEW)
    events, data = (pd.DataFrame(each * [1e3, 1e-6] + [1e6, 0], columns=["a", "b"]) for each in (events, data))
    other = uqgof.goodness_of_fit(GeneratedSample(events, 800), data[["b", "a"]], n_toys=3, **FEW)
    assert other.statistic == pytest.approx(plain.statistic, rel=1e-3)
    assert np.median(other.null_distribution) == pytest.approx(np.median(plain.null_distribution), rel=0.05)
    assert torch.equal(state, torch.get_rng_state())


def test_validate_gives_a_verdict_and_the_worth():
    model = GeneratedSample(memorised(toy2d, 200, 2000, 0), 2000)
    report = uqgof.validate(toy2d(2000, 5), toy2d(2000, 1), model, alpha=0.2, **FEW, n_toys=10)
    assert report.verdict == "model_rejected"
    assert report.sample_pvalue is not None
    assert 100 <= report.to_dict()["worth"]["events"] < 800
    assert "worth up to" in str(report)


def test_the_page_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/generators.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uqgof.generators.page.write", lambda *_: None)
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)).replace("quick = {", 'quick = {"n_jobs": 1, ')
    exec(code.replace("train, data)", "train, data, n_events=500, min_pvalue=0.01)"), names := {})
    assert [*names["ranking"].table.index] == ["true", "fit", "copy"]
    assert uqgof.load("generated.safetensors").n_generated == 2000


def test_a_loaded_sample_gives_the_same_test(tmp_path):
    model = GeneratedSample(pd.DataFrame(toy2d(500, 0), columns=["a", "b"]), 1e3)
    model.save(tmp_path / "g.safetensors")
    loaded = uqgof.load(tmp_path / "g.safetensors")
    assert (loaded.describe(), loaded.digest()) == (model.describe(), model.digest())
    assert loaded.digest() != model.with_n_train(999).digest()
    before, after = (uqgof.goodness_of_fit(each, toy2d(300, 1), n_toys=2, **FEW) for each in (model, loaded))
    assert before.to_dict() == after.to_dict()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: GeneratedSample(x, 0), "n_train"),
        (lambda x: GeneratedSample(x[:5], 1000), "at least 100 events"),
        (lambda x: GeneratedSample(x * [1, 0], 1000), "column 1 of the generated sample is constant"),
        (lambda x: GeneratedSample(x * np.nan, 1000), "generated sample is nan"),
        (lambda x: uqgof.goodness_of_fit(GeneratedSample(x, 10**6), x), "events of the generated sample"),
        (lambda x: uqgof.goodness_of_fit(GeneratedSample(x, 1000), x[:, 0]), "2 column"),
        (lambda x: uqgof.goodness_of_fit(GeneratedSample(x, 1000), x + 1, calibration="point"), "needs a density"),
        (lambda x: GeneratedSample(x, 1000).worth(x + 1, alpha=2), "alpha"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(toy2d(500, 0))


def test_a_generator_that_misses_its_training_sample_is_blamed():
    train, data, generated = np.random.default_rng(0).normal(size=(3, 600))
    model = uqgof.GeneratedSample(generated + 0.6, n_train=600)
    assert uqgof.validate(train, data, model, n_toys=9, **FEW).blames_model
