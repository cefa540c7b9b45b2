import uqgof
from uqgof import LikelihoodMixture, Measurements
from uqgof.global_fit.likelihood import search


def test_a_toy_of_the_likelihood_ratio_may_fail(monkeypatch):
    points, fit_batch = Measurements(None, [0, 0.5, -0.5, 9], 1), search.fit_batch

    def flaky(likelihood, start, data, k):
        if (data.y[:, 0] > data.y[:, 1:].amax(1)).any():  # in one toy of four
            raise RuntimeError("no luck")
        return fit_batch(likelihood, start, data, k)

    options = {"n_toys": 9, "alpha": 0.9, "max_components": 2, "n_jobs": 1}
    assert LikelihoodMixture(**options).fit(points).ratio_test().pvalue == 0.1
    monkeypatch.setattr(search, "fit_batch", flaky)
    report = uqgof.tension(points, **options)
    assert 0 < (failed := report.fit.n_failed_toys) < 9
    assert report.fit.ratio_test().pvalue == (failed + 1) / 10
    assert f"{failed} toy(s)" in str(report)
