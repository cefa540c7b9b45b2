import json

import numpy as np
import pytest
from examples import SMALL, Student, blobs, normal, with_bump
from scipy import stats

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, InputError, Kernels
from uqgof.datasets import toy2d
from uqgof.engine import features

pytestmark = pytest.mark.usefixtures("coarse")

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


def test_three_nulls_agree_for_a_well_specified_mixture():
    model, data = GaussianMixture(3, n_starts=1, tol=1e-5).fit(blobs(1000, 0)), blobs(2000, 1)
    options = {"kernels": Kernels(30), "reference_size": 2048, "n_jobs": 1}
    bootstrap, gaussian, asymptotic, point = (
        uqgof.goodness_of_fit(model, data, calibration=name, n_toys=n_toys, **options).null_distribution
        for name, n_toys in (("bootstrap", 40), ("gaussian", 40), ("asymptotic", None), ("point", 100))
    )
    assert stats.ks_2samp(bootstrap, asymptotic).pvalue > 0.01
    assert stats.ks_2samp(gaussian, asymptotic).pvalue > 0.01
    assert point.mean() > asymptotic.mean()  # profiling uses up degrees of freedom


@pytest.mark.parametrize(("k", "share"), [(4, 0.0), (32, 0.01)])
def test_the_bootstrap_finds_a_poor_model_and_a_bump(k, share):
    model, data = GaussianMixture(k).fit(toy2d(20_000, 0)), with_bump(toy2d(20_000, 1), share)
    result = uqgof.goodness_of_fit(model, data, n_toys=4, n_jobs=1, kernels=Kernels(100), reference_size=8192)
    null = result.null_distribution
    assert result.statistic > stats.t(3, null.mean(), null.std(ddof=1) * (5 / 4) ** 0.5).isf(0.01)  # of a fifth toy
    assert result.pvalue == 1 / 5
    assert result.is_upper_limit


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
