import json
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from examples import SMALLEST, Flaky, Gauss, blobs
from scipy import stats

import uqgof
from uqgof import GaussianMixture, InputError
from uqgof.data.sample import as_sample
from uqgof.datasets import normal
from uqgof.engine.tails import counted_pvalue
from uqgof.studies.rates import Outcomes
from uqgof.studies.sources import EventPool
from uqgof.studies.trials import Trials

pytestmark = pytest.mark.usefixtures("coarse")

QUICK = {
    "n_train": 500,
    "n_test": 200,
    "n_fits": 4,
    "n_datasets": 1,
    "calibrations": "asymptotic",
    "n_jobs": 1,
    **SMALLEST,
}


def spike(n, seed):
    return np.random.default_rng(seed).normal(1.5, 0.1, n)


def test_the_composite_tests_close_on_the_ladder_where_the_point_test_fails():
    names = ["point", "bootstrap", "asymptotic"]  # the calibrations' tests show that gaussian toys follow the last
    sizes = {"n_train": 270, "n_test": 8100, "n_fits": 40, "n_datasets": 1, "n_toys": 2, "n_jobs": 1}
    few = {"kernels": uqgof.Kernels(10), "reference_size": 2048}
    study = uqgof.closure(normal, GaussianMixture(1), calibrations=names, **sizes, **few)
    table = study.table.set_index(["calibration", "n_test"])
    failing, closing = table.loc[("point", 8100)], table.drop(("point", 8100))
    assert failing["median_p"] < 0.02 < 0.7 < failing["rejection_rate"]
    assert (abs(closing["median_p"] - 0.5) < 3 * np.hypot(0.5 / 40**0.5, 0.5 / 80**0.5)).all()
    assert (closing["rejection_rate"] < 0.2).all()


def test_power_rises_with_the_share_of_signal():
    options = QUICK | {"n_train": 2000, "n_test": 1000, "n_fits": 30}
    table = uqgof.power(normal, spike, GaussianMixture(1), shares=[0.15, 0.03], **options).table
    assert table["share"].tolist() == [0, 0.03, 0.15]
    none, some, much = table["rejection_rate"]
    assert none < 0.2 < some < much == 1


def test_one_refit_serves_every_size(monkeypatch):
    fits, fit = [], Gauss._fit
    monkeypatch.setattr(Gauss, "_fit", lambda model, events: fits.append(len(events)) or fit(model, events))
    options = QUICK | {"n_test": [100, 200, 3000], "calibrations": "bootstrap", "n_fits": 2, "alpha": 0.2}
    study = uqgof.closure(normal, Gauss(), n_refits=3, **options)
    assert fits == [500] * (1 + 2 * (1 + 3))  # the rehearsal, then each fit and its refits
    assert study.outcomes("bootstrap", 3000).toys.shape == (2, 3)


def test_a_pool_keeps_training_and_test_events_apart():
    train, rest = EventPool(as_sample(np.arange(100))).split(60, seed=0)
    assert sorted([*train.values[:, 0].tolist(), *rest.draw(40, seed=1).values[:, 0].tolist()]) == list(range(100))


def test_the_default_ladder_stays_within_the_pool():
    study = uqgof.closure(blobs(1001, 0), GaussianMixture(3), **QUICK | {"n_train": None, "n_test": None, "n_fits": 2})
    assert (study.table["n_train"][0], study.table["n_test"].max()) == (500, 501)


def test_pooled_and_own_nulls():
    observed, toys = np.array([[2.5], [2.5]]), np.array([[1.0, 2.0, 3.0], [4.0, 5.0, np.nan]])
    outcomes = Outcomes.of([{"observed": [a], "toys": [b]} for a, b in zip(observed, toys, strict=True)], 0)
    assert outcomes.pvalues(pooled=False).tolist() == [[2 / 4], [4 / 4]]
    assert outcomes.pvalues(pooled=True).tolist() == [[5 / 7], [5 / 7]]
    assert counted_pvalue(np.array([3.0]), toys[0]) == 2 / 4  # a tie counts as reaching t


def test_error_bars_count_fits_and_not_data_sets():
    pvalues = stats.uniform.ppf((np.arange(100) + 0.5) / 100)[:, None].repeat(50, axis=1)
    rates = Outcomes(pvalues, pvalues[:, :0], pvalues).rates(pooled=True, alpha=0.2)
    assert rates["rejection_rate"] == 0.2
    assert (rates["rejection_rate_high"] - rates["rejection_rate_low"]) / 2 == pytest.approx(0.04, rel=0.25)
    assert (rates["median_p_high"] - rates["median_p_low"]) / 2 == pytest.approx(0.05, rel=0.25)
    assert Outcomes(pvalues, pvalues[:, :0], pvalues).rates(True, 1e-6)["rejection_rate_high"] == 1 / 101


def test_a_study_resumes_and_extends(tmp_path, monkeypatch):
    uqgof.closure(normal, GaussianMixture(1), checkpoint=tmp_path, **QUICK | {"n_fits": 2})
    whole = uqgof.closure(normal, GaussianMixture(1), **QUICK)
    made, attempt = [], Trials.attempt
    monkeypatch.setattr(Trials, "attempt", lambda trials, number: made.append(number) or attempt(trials, number))
    assert uqgof.closure(normal, GaussianMixture(1), checkpoint=tmp_path, **QUICK).records == whole.records
    assert made == [2, 3]
    for source, model, seed in ((spike, GaussianMixture(1), 0), (normal, Gauss(), 0), (normal, GaussianMixture(1), 1)):
        made.clear()
        uqgof.closure(source, model, checkpoint=tmp_path, seed=seed, **QUICK | {"n_fits": 2})
        assert made == [0, 1]


@pytest.mark.usefixtures("no_plots")
def test_failed_fits_are_counted(tmp_path):
    class Unlucky(Flaky):
        fits = iter(range(100))

        def _fit(self, events):
            self.seed = next(self.fits)  # the rehearsal is 0
            super()._fit(events)

    study = uqgof.closure(normal, Unlucky(3), **QUICK)
    study.save(tmp_path)
    saved = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    assert (saved["n_fits"], saved["n_failed_fits"]) == (3, 1)
    assert "no luck" in str(study)
    with pytest.raises(InputError, match="already holds"):
        study.save(tmp_path)


def test_a_study_whose_toys_fail_is_refused_and_can_be_resumed(tmp_path, monkeypatch):
    options = QUICK | {"calibrations": "bootstrap", "alpha": 0.2, "n_toys": 1, "checkpoint": tmp_path}
    with monkeypatch.context() as broken:
        broken.setattr(Gauss, "cold_refit", lambda *_: 1 / 0)
        with pytest.raises(InputError, match="4 of 4 bootstrap"):
            uqgof.closure(normal, Gauss(), **options)
    assert uqgof.closure(normal, Gauss(), **options).to_dict()["n_failed_toys"] == 0


@pytest.mark.parametrize("wrap", [lambda n: SimpleNamespace(n=n), lambda n: lambda: n, lambda n: partial(abs, n)])
def test_models_that_differ_within_an_argument_have_different_digests(wrap):
    assert Flaky(wrap(1)).digest() == Flaky(wrap(1)).digest() != Flaky(wrap(2)).digest()


@pytest.mark.usefixtures("rough_plots")
def test_the_plot_shows_the_table():
    study = uqgof.closure(normal, GaussianMixture(1), **QUICK | {"n_test": [100, 200]})
    for axes, column in zip(study.plot().axes, ["median_p", "rejection_rate"], strict=True):
        np.testing.assert_array_equal(axes.containers[0][0].get_xydata(), study.table[["n_test", column]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": normal(699, 0)}, "699 events is too small for 500"),
        ({"events": lambda n, seed: normal(n, 0)}, "independent"),
        ({"events": lambda n, seed: normal(10, seed)}, "gave 10 events"),
        ({"signal": spike(5, 0)}, "needs 20 signal events"),
        ({"signal": blobs(100, 0)}, "1 column"),
        ({"events": pd.DataFrame({"a": spike(900, 0)}), "signal": pd.DataFrame({"b": spike(50, 1)})}, "columns"),
        ({"shares": [0.001]}, "less than one event"),
        ({"shares": [5]}, "fractions"),
        ({"model": GaussianMixture(1).fit(normal(100, 0))}, "unfitted"),
        ({"calibrations": ["boot"]}, "from bootstrap"),
        ({"calibrations": "point", "n_toys": 2}, "8 toys cannot reach"),
        ({"n_test": []}, "n_test"),
        ({"n_fits": 1}, "n_fits"),
    ],
)
def test_mistakes_are_named(options, message):
    arguments = {"events": normal, "signal": spike, "model": GaussianMixture(1), "shares": 0.1} | QUICK | options
    with pytest.raises(InputError, match=message):
        uqgof.power(**arguments)


@pytest.mark.parametrize("name", ["calibration", "n_fit"])
def test_an_unknown_option_is_named(name):
    with pytest.raises(TypeError, match=f"'{name}'"):
        uqgof.power(normal, spike, shares=0.1, **{name: 10})


def test_a_study_of_the_verdict_joins_both_tests():
    sizes = {"n_train": 400, "n_fits": 10, "n_datasets": 1, "n_toys": 4, "n_jobs": 1, **SMALLEST}
    study = uqgof.power(normal, lambda n, seed: normal(n, seed) / 10 + 2, shares=0.15, verdict=True, **sizes)
    rates = study.table.pivot(index="calibration", columns="share", values="rejection_rate")
    assert (rates[0.15] == 1).all()
    assert (rates[0.0] <= 0.3).all()
    parts = [study.outcomes(name, 400).pvalues(pooled=True) for name in ("computed", "permutation", "verdict")]
    assert np.array_equal(parts[2] <= 0.05, (parts[0] <= 0.025) | (parts[1] <= 0.025))
