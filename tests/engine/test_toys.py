import numpy as np
import pytest
from examples import SMALL, SMALLEST, Flaky, normal

import uqgof
from uqgof import GaussianMixture, GoodnessOfFit, InputError
from uqgof.datasets import toy2d
from uqgof.engine import toys

pytestmark = pytest.mark.usefixtures("coarse")


def test_early_stopping_follows_besag_and_clifford():
    model = GaussianMixture(1).fit(normal(1000, 0))
    options = {"calibration": "point", "n_jobs": 1, **SMALLEST}
    test = GoodnessOfFit(model, max_toys=59, **options)
    early, full = test(normal(200, 1)), uqgof.goodness_of_fit(model, normal(200, 1), n_toys=59, **options)
    stop = np.flatnonzero(full.null_distribution >= full.statistic)[9] + 1
    assert (early.n_toys, early.pvalue) == (stop, 10 / stop)
    assert np.array_equal(early.null_distribution, full.null_distribution[:stop])
    far = test(normal(200, 1) + 1)
    assert (far.n_toys, far.pvalue) == (59, 1 / 60)
    assert np.array_equal(far.null_distribution, full.null_distribution)


def test_a_test_built_once_reuses_its_toys(toy_model, monkeypatch):
    test = GoodnessOfFit(toy_model, n_toys=3, n_jobs=1, **SMALL)
    first = test(toy2d(500, 2))
    monkeypatch.setattr(toys, "run_toy", pytest.fail)
    second = test(toy2d(500, 3))
    assert first.statistic != second.statistic
    assert np.array_equal(first.null_distribution, second.null_distribution)


def test_failed_toys_are_counted_and_raise_the_pvalue():
    model, data = Flaky(5).fit(normal(500, 0)), normal(500, 1) ** 2
    report = uqgof.validate(None, data, model, calibration="bootstrap", n_toys=30, n_jobs=1, **SMALLEST)
    result, summary = report.result, str(report)
    assert result.n_failed_toys > 0
    assert len(result.null_distribution) == 30 - result.n_failed_toys
    assert result.pvalue == (result.n_failed_toys + 1) / 31
    assert "inconclusive" in summary
    assert "no luck" in summary
    with pytest.raises(InputError, match="no luck"):
        uqgof.goodness_of_fit(Flaky(1).fit(normal(500, 0)), normal(500, 1), n_jobs=1, **SMALLEST)
