import json

import numpy as np
import pytest
from examples import SMALL, Flaky, Gauss, Student, blobs, normal, with_bump
from joblib import Parallel, delayed
from scipy import stats

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, InputError, Kernels
from uqgof.datasets import toy2d
from uqgof.engine import features, toys
from uqgof.engine.calibrations import Experiment

CALIBRATIONS = ["bootstrap", "gaussian", "asymptotic", "point"]


@pytest.mark.parametrize("calibration", CALIBRATIONS)
def test_a_users_model_runs_through_every_calibration(calibration):
    rng = np.random.default_rng(0)
    model = Student().fit(5 + 2 * rng.standard_t(4, 4000))
    test = GoodnessOfFit(model, calibration=calibration, n_toys=19, n_jobs=1, **SMALL)
    same, other = test(5 + 2 * rng.standard_t(4, 1000)), test(rng.uniform(1, 9, 1000))
    assert same.statistic < same.null_distribution.mean() + 4 * same.null_distribution.std()
    assert other.statistic > 3 * other.null_distribution.max()
    assert other.pvalue <= 0.05
    assert other.n_failed_toys == 0
    json.dumps(other.to_dict(), allow_nan=False)


@pytest.mark.parametrize(("model", "n_test"), [(GaussianMixture(1), 100_000), (Gauss(), 16_000)])
def test_the_composite_test_closes_where_the_point_test_fails(model, n_test):
    composite, point = [], []
    for index in range(60):
        fit, data = model.fit(normal(1000, index)), normal(n_test, 1000 + index)
        result = uqgof.goodness_of_fit(fit, data, calibration="asymptotic", seed=index, **SMALL)
        composite.append(result.pvalue)
        point.append(GoodnessOfFit(fit, calibration="point", seed=index, **SMALL).statistic(data))
    point_null = uqgof.goodness_of_fit(fit, data, calibration="point", n_toys=40, n_jobs=1, **SMALL).null_distribution
    assert stats.kstest(composite, "uniform").pvalue > 0.01
    assert np.median(point) > np.quantile(point_null, 0.95)


def test_three_nulls_agree_for_a_well_specified_mixture():
    model, data = GaussianMixture(3, n_starts=2).fit(blobs(2000, 0)), blobs(4000, 1)
    bootstrap, gaussian, asymptotic, point = (
        uqgof.goodness_of_fit(model, data, calibration=name, n_toys=150, **SMALL).null_distribution
        for name in CALIBRATIONS
    )
    assert stats.ks_2samp(bootstrap, asymptotic).pvalue > 0.01
    assert stats.ks_2samp(gaussian, asymptotic).pvalue > 0.01
    assert point.mean() > asymptotic.mean()  # profiling uses up degrees of freedom


@pytest.mark.parametrize(("k", "share"), [(4, 0.0), (32, 0.01)])
def test_the_bootstrap_finds_a_poor_model_and_a_bump(k, share):
    result = uqgof.goodness_of_fit(
        GaussianMixture(k).fit(toy2d(20_000, 0)), with_bump(toy2d(20_000, 1), share), n_toys=19, reference_size=8192
    )
    assert result.pvalue == 0.05
    assert result.is_upper_limit


@pytest.mark.parametrize("calibration", ["bootstrap", "gaussian"])
def test_the_result_does_not_depend_on_the_workers(toy_model, calibration):
    one, two = (
        uqgof.goodness_of_fit(toy_model, toy_model.sample(500, seed=3), calibration=calibration, n_jobs=n, **SMALL)
        for n in (1, 2)
    )
    assert one.to_dict() == two.to_dict()


def test_workers_do_not_start_workers(toy_model):
    experiment = Experiment(toy_model, GoodnessOfFit(toy_model).settings, (100,), 0)
    assert experiment.workers(2).count == 2
    assert [each.count for each in Parallel(2)(delayed(experiment.workers)(n) for n in (-1, 2))] == [1, 1]


def test_early_stopping_follows_besag_and_clifford():
    model = GaussianMixture(1).fit(normal(1000, 0))
    options = {"calibration": "point", "n_jobs": 1, **SMALL}
    test = GoodnessOfFit(model, **options)
    early, full = test(normal(200, 1)), uqgof.goodness_of_fit(model, normal(200, 1), n_toys=199, **options)
    stop = np.flatnonzero(full.null_distribution >= full.statistic)[9] + 1
    assert (early.n_toys, early.pvalue) == (stop, 10 / stop)
    assert np.array_equal(early.null_distribution, full.null_distribution[:stop])
    far = test(normal(200, 1) + 1)
    assert (far.n_toys, far.pvalue) == (199, 1 / 200)
    assert np.array_equal(far.null_distribution, full.null_distribution)


def test_a_test_built_once_reuses_its_toys(toy_model, monkeypatch):
    test = GoodnessOfFit(toy_model, n_toys=3, n_jobs=1, **SMALL)
    first = test(toy2d(500, 2))
    monkeypatch.setattr(toys, "run_toy", pytest.fail)
    second = test(toy2d(500, 3))
    assert first.statistic != second.statistic
    assert np.array_equal(first.null_distribution, second.null_distribution)


def test_failed_toys_are_counted_and_raise_the_pvalue():
    result = uqgof.goodness_of_fit(Flaky(5).fit(normal(500, 0)), normal(500, 1) ** 2, n_toys=30, n_jobs=1, **SMALL)
    assert result.n_failed_toys > 0
    assert len(result.null_distribution) == 30 - result.n_failed_toys
    assert result.pvalue == (result.n_failed_toys + 1) / 31
    summary = str(uqgof.validate(None, normal(500, 1) ** 2, Flaky(5).fit(normal(500, 0)), n_toys=30, n_jobs=1, **SMALL))
    assert "inconclusive" in summary
    assert "no luck" in summary
    with pytest.raises(InputError, match="no luck"):
        uqgof.goodness_of_fit(Flaky(1).fit(normal(500, 0)), normal(500, 1), n_jobs=1, **SMALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": "boot"}, "one of bootstrap"),
        ({"calibraton": "point"}, "no option calibraton"),
        ({"kernels": 100}, "uqgof.Kernels"),
        ({"n_toys": 0}, "n_toys"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": -1}, "seed"),
        ({"lambda_max": 1e-12}, "keep only 0"),
        ({"kernels": Kernels(width=400)}, "see nothing"),
        ({"kernels": Kernels(width=[1, 2, 3])}, "one for each of 2"),
    ],
)
def test_bad_options_are_named(toy_model, options, message):
    with pytest.raises(InputError, match=message):
        uqgof.goodness_of_fit(toy_model, toy2d(100, 2), **options)


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 10**6}, {"width": -1}, {"width": "wide"}, {"ridge": 0}])
def test_bad_kernels_are_refused(options):
    with pytest.raises(InputError):
        Kernels(**options)


def test_gaussian_toys_are_refused_when_nothing_could_move():
    with pytest.raises(InputError, match="use the bootstrap"):
        uqgof.goodness_of_fit(GaussianMixture(1).fit(normal(30, 0)), normal(100, 1), calibration="gaussian")


def test_large_data_sets_and_toys_come_in_parts(monkeypatch):
    model, data = GaussianMixture(1).fit(normal(1000, 0)), 1.1 * normal(1000, 1)
    whole = GoodnessOfFit(model, **SMALL).statistic(data)
    monkeypatch.setattr(features, "DATA_CHUNK", 300)
    assert GoodnessOfFit(model, **SMALL).statistic(data) == pytest.approx(whole)

    monkeypatch.setattr("uqgof.engine.calibrations.LARGEST_DRAW", 400)
    drawn = []
    pseudo_data = GaussianMixture.pseudo_data
    monkeypatch.setattr(GaussianMixture, "pseudo_data", lambda *given: drawn.append(pseudo_data(*given)) or drawn[-1])
    test = GoodnessOfFit(model, calibration="point", n_toys=1, n_jobs=1, **SMALL)
    (toy,), events = test.simulate(1000).statistics, np.concatenate(drawn)
    assert (len(drawn), len(np.unique(events))) == (3, 1000)
    assert toy == pytest.approx(test.statistic(events))
