import inspect
import json

import numpy as np
import pandas as pd
import pytest
import torch

import uqgof
from uqgof import LikelihoodMixture, Measurements, read_measurements, theories
from uqgof.datasets import tension_example
from uqgof.global_fit.pdg import pdg_average


def test_the_w_mass_with_and_without_cdf(public_data):
    (masses,) = read_measurements(public_data / "tension/w_mass_GeV.csv")
    fit = LikelihoodMixture().fit(masses)
    np.testing.assert_allclose(1000 * fit.components[:, 0], [80363.1, 80433.2], atol=0.05)
    np.testing.assert_allclose(fit.weights, [0.76, 0.24], atol=0.005)
    assert fit.sides("point").query("component == 2")["point"].tolist() == ["AALTONEN 2022"]
    assert LikelihoodMixture().fit(Measurements(None, masses.y[:-1], masses.error[:-1])).n_components == 1
    ((embedded,), _) = tension_example("w_mass")
    np.testing.assert_allclose([embedded.y, embedded.error], [1000 * masses.y, 1000 * masses.error], atol=0.05, rtol=0)


def test_the_pdg_average_of_the_neutron_lifetime(public_data):
    bottle, beam = read_measurements(public_data / "tension/neutron_lifetime_s.csv", sets="method")
    np.testing.assert_allclose(pdg_average(bottle), [878.347, 0.436, 0.413, 1.8115], atol=6e-4, rtol=0)
    assert LikelihoodMixture(n_toys=39).fit([bottle, beam]).sides()["component"].is_unique


def test_e866_and_e906_with_their_covariances(public_data):
    folder, columns = public_data / "tension", {"x": "x2", "y": "ratio"}
    sets = read_measurements(folder / "e866_ratio.csv", **columns)
    sets += read_measurements(folder / "e906_ratio.csv", covariance=folder / "e906_stat_cov.csv", **columns)
    old, new = pd.read_csv(folder / "e866_ratio.csv"), pd.read_csv(folder / "e906_ratio.csv")
    statistical = [np.diag(old["stat"] ** 2), np.loadtxt(folder / "e906_stat_cov.csv", delimiter=",")]
    for each, table, matrix in zip(sets, (old, new), statistical, strict=True):
        np.testing.assert_allclose(each.covariance, matrix + np.outer(table["sys_corr"], table["sys_corr"]))
    fit = LikelihoodMixture(theories.polynomial, [1, 0, 0], n_toys=39).fit(sets)
    assert (fit.mixing, sorted(fit.sides()["component"])) == ("set", [1, 2])


def test_tension_takes_the_arguments_of_the_model():
    _, *shown, _ = inspect.signature(uqgof.tension).parameters.values()
    _, *of_model = inspect.signature(LikelihoodMixture.__init__).parameters.values()
    assert shown == of_model


def test_names_stay_text_in_every_output(tmp_path, monkeypatch):
    names = ["<script>alert(1)</script>", r"$\frac$", "[red]", "=1+1"]
    points = Measurements(None, [0, 0.5, -0.5, 9], 1, shifts={names[0]: 1}, name=names[0], labels=names)
    monkeypatch.setattr("uqgof.report.page.DPI", 20)
    report = uqgof.tension(points, start={names[1]: 0}, max_components=2, n_toys=19)
    report.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert page.index("95%") < page.index("least squares")
    assert page.count("data:image/png") == 2
    assert all(name in str(report) for name in names)
    assert pd.read_csv(tmp_path / "points.csv")["point"].tolist() == [*names[:3], "'=1+1"]
    assert json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)["weights"] == pytest.approx(
        [0.75, 0.25], abs=1e-4
    )


def test_what_was_assumed_is_in_every_output(tmp_path):
    (tmp_path / "t.csv").write_text("y,stat,sys\n1,3,4\n2,3,4\n")
    report = uqgof.tension(read_measurements(tmp_path / "t.csv"), n_components=1)
    assert "assumed uncorrelated" in " ".join(str(report).split())
    assert "assumed uncorrelated: 'sys'" in report.to_dict()["sources"][0]


@pytest.mark.usefixtures("rough_plots")
def test_a_fit_that_describes_nothing_says_so():
    x = np.linspace(-1, 1, 10)
    sets = [Measurements(x, x**2, 0.01, shifts=0.01) for _ in range(2)]
    options = {"constraints": {0: (5, 0.1)}, "max_components": 2}
    report = uqgof.tension(sets, lambda x, theta: theta[0] * torch.ones(20), [0], "bic", **options)
    assert "The fit is poor" in str(report)
    assert "constraint on 'p0'" in str(report)
    assert "no tension" not in str(report)
    report.plot_bands()  # with a theory that exists only at the fitted points
    apart = Measurements(None, [0, 10, 20], 0.5)
    assert "max_components=2" in str(uqgof.tension(apart, n_components="bic", max_components=2))
