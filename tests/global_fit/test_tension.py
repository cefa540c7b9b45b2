import json
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from scipy import stats

import uqgof
from uqgof import InputError, LikelihoodMixture, Measurements, read_measurements, theories
from uqgof.datasets import tension_example
from uqgof.global_fit.least_squares import LeastSquares
from uqgof.global_fit.pdg import pdg_average


@pytest.fixture(scope="module")
def two_sets():
    """Ten points of unit error around each of −0.3 and 0.3, so that each set's χ² is 10 + 10 (θ ∓ 0.3)²."""
    sets = [Measurements(None, center + np.resize([1, -1], 10), 1) for center in (-0.3, 0.3)]
    return LeastSquares(LikelihoodMixture(n_components=1).fit(sets))


def error(spread):
    return spread.band(lambda theta: theta[0]).error


def test_the_tolerances_match_their_closed_forms(two_sets):
    sigma, law = 20**-0.5, stats.chi2(10)
    assert error(two_sets.hessian()) == pytest.approx(sigma)
    assert error(two_sets.tolerance(37)) == pytest.approx(37**0.5 * sigma)
    assert error(two_sets.replicas(4000)) == pytest.approx(sigma, rel=0.04)
    assert error(two_sets.dynamic()) == pytest.approx(((10.9 * law.ppf(0.68) / law.median() - 10) / 10) ** 0.5 - 0.3)
    assert two_sets.scale_factor == pytest.approx((21.8 / 19) ** 0.5)


@pytest.mark.parametrize(("exponent", "rescale"), [(16, True), (4, False)])
def test_the_two_tier_scan_ends_where_its_condition_holds(two_sets, exponent, rescale):
    def penalty(theta):
        chi2 = (10 + 10 * (theta + np.array([-0.3, 0.3])) ** 2) * (10 / 10.9 if rescale else 1)
        return (stats.norm.ppf(stats.chi2.cdf(chi2, 10)).clip(min=0) ** exponent).sum()

    end = error(two_sets.two_tier(exponent=exponent, rescale=rescale))
    assert 20 * end**2 + penalty(end) - penalty(0) == pytest.approx(37, rel=1e-4)


def test_a_tolerance_of_one_is_the_hessian_and_constraints_scatter_in_replicas():
    sets, arguments = tension_example("case5")
    plain = LeastSquares(LikelihoodMixture(**arguments, n_components=1, constraints={"a4": (2.4, 0.03)}).fit(sets))
    np.testing.assert_allclose(plain.tolerance(1).covariance, plain.hessian().covariance, rtol=0.03)
    np.testing.assert_allclose(plain.replicas(3000).covariance, plain.hessian().covariance, rtol=0.1)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_the_inflation_is_where_the_criterion_turns(criterion):
    ((masses,), _) = tension_example("w_mass")
    factor = LeastSquares(LikelihoodMixture(n_components=criterion).fit(masses)).inflation(criterion)
    inflated = (Measurements(None, masses.y, each * factor * masses.error) for each in (0.99, 1.01))
    assert [LikelihoodMixture(n_components=criterion).fit(each).n_components for each in inflated] == [2, 1]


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
    assert LikelihoodMixture().fit([bottle, beam]).sides()["component"].is_unique


def test_e866_and_e906_with_their_covariances(public_data):
    folder, columns = public_data / "tension", {"x": "x2", "y": "ratio"}
    sets = read_measurements(folder / "e866_ratio.csv", **columns)
    sets += read_measurements(folder / "e906_ratio.csv", covariance=folder / "e906_stat_cov.csv", **columns)
    old, new = pd.read_csv(folder / "e866_ratio.csv"), pd.read_csv(folder / "e906_ratio.csv")
    statistical = [np.diag(old["stat"] ** 2), np.loadtxt(folder / "e906_stat_cov.csv", delimiter=",")]
    for each, table, matrix in zip(sets, (old, new), statistical, strict=True):
        np.testing.assert_allclose(each.covariance, matrix + np.outer(table["sys_corr"], table["sys_corr"]))
    fit = LikelihoodMixture(theories.polynomial, [1, 0, 0]).fit(sets)
    assert (fit.mixing, sorted(fit.sides()["component"])) == ("set", [1, 2])


def test_the_h1_table(public_data):
    (table,) = read_measurements(public_data / "tension/hepdata_ins1496981_data1.yaml")
    assert table.x.tolist() == [5.75, 9, 14, 21, 30, 42.5]
    assert table.y[:2].tolist() == [1500, 438]
    own = [1.97, 1.00, 1.26]
    first = np.array([-0.66, 1.14, 1.085, -3.41, 0.325, 0.38, 2.5, 0.5, 0.42])
    second = np.array([-2.98, 2.49, -8.615, 6.64, 0.48, 0.265, 2.5, 0.5, 0.8])
    expected = [15**2 * (np.sum(np.square(own)) + first @ first), 15 * 4.38 * first @ second]
    np.testing.assert_allclose(table.covariance[0, :2], expected)


def test_names_stay_text_in_every_output(tmp_path):
    names = ["<script>alert(1)</script>", r"$\frac$", "[red]", "=1+1"]
    report = uqgof.tension(
        Measurements(None, [0, 0.5, -0.5, 9], 1, name=names[0], labels=names), start={names[1]: 0}, n_toys=19
    )
    report.save(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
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


def test_a_fit_that_describes_nothing_says_so(tmp_path):
    x = np.linspace(-1, 1, 10)
    sets = [Measurements(x, x**2, 0.01, shifts=0.01) for _ in range(2)]
    report = uqgof.tension(sets, lambda x, theta: theta[0] * torch.ones(20), [0], "bic", constraints={0: (5, 0.1)})
    assert "The fit is poor" in str(report)
    assert "constraint on 'p0'" in str(report)
    assert "no tension" not in str(report)
    report.save(tmp_path)  # with a theory that exists only at the fitted points
    assert "max_components" in str(uqgof.tension(Measurements(None, 10 * np.arange(7), 0.5), n_components="bic"))


def xfx(flavour, x, q, theta):
    return theories.toy_pdf(x, theta) * (1 + 0.01 * flavour) * q.log()


GRID = {"flavours": [21, -1, 2], "x": np.geomspace(1e-4, 0.9, 60), "q": [2.0, 5.0, 10.0, 100.0]}


@pytest.fixture
def replicas():
    sets, arguments = tension_example("case1")
    return LikelihoodMixture(n_components=2, **arguments).fit(sets).sample(3, seed=0)


@pytest.fixture
def lhapdf(tmp_path):
    """Runs a script with the real library, and gives what it prints."""
    if "UQGOF_LHAPDF_PYTHON" not in os.environ:
        pytest.skip("UQGOF_LHAPDF_PYTHON does not name a Python that has LHAPDF")
    start = f"import lhapdf; lhapdf.setVerbosity(0); lhapdf.pathsPrepend({str(tmp_path)!r})\n"
    return lambda script: json.loads(subprocess.check_output([os.environ["UQGOF_LHAPDF_PYTHON"], "-c", start + script]))


def test_lhapdf_reads_our_values(replicas, lhapdf, tmp_path):
    uqgof.write_lhapdf(tmp_path / "Toy", xfx, replicas, **GRID, info={"SetDesc": "a: b\n--- #c"})
    points = [(GRID["x"][17].item(), 5.0), (0.0123, 7.7)]  # a knot, and a point between knots
    values = f"[[[pdf.xfxQ(f, x, q) for f in (21, -1, 2)] for x, q in {points}] for pdf in lhapdf.mkPDFs('Toy')]"
    found = np.array(lhapdf(f"print({values})"))
    x, q = torch.tensor(points, dtype=torch.float64).T
    ours = np.array([[xfx(flavour, x, q, theta) for flavour in GRID["flavours"]] for theta in replicas]).transpose(
        0, 2, 1
    )
    ours = np.concatenate([ours.mean(0, keepdims=True), ours])
    np.testing.assert_allclose(found[:, 0], ours[:, 0], rtol=1e-8)
    np.testing.assert_allclose(found[:, 1], ours[:, 1], rtol=1e-3)


def test_an_lhapdf_set_is_whole_or_absent(replicas, tmp_path):
    with pytest.raises(InputError, match="flavour 21 of replica 1"):
        uqgof.write_lhapdf(tmp_path / "Toy", lambda flavour, x, q, theta: (x - 0.5).log(), replicas, **GRID)
    assert not list(tmp_path.iterdir())
    uqgof.write_lhapdf(tmp_path / "Toy", xfx, replicas, **GRID)
    assert len(list((tmp_path / "Toy").iterdir())) == 5
    with pytest.raises(InputError, match="new folder"):
        uqgof.write_lhapdf(tmp_path / "Toy", xfx, replicas, **GRID)


def export(folder, **info):
    uqgof.write_lhapdf(folder, lambda flavour, x, q, theta: x, [[1.0]], **GRID, info=info)
    return yaml.safe_load((folder / f"{folder.name}.info").read_text())


def test_the_coupling_runs_at_every_order(lhapdf, tmp_path):
    # The order, and αs at 10 and 900 GeV from the ODE solver of LHAPDF 6.5.5, which takes seconds for each.
    cases = [
        ({"AlphaS_OrderQCD": 0}, [0, 0.17308, 0.08875]),
        ({"OrderQCD": 0}, [0, 0.17308, 0.08875]),
        ({}, [1, 0.17787, 0.08786]),
        ({"OrderQCD": 1, "AlphaS_OrderQCD": 1}, [1, 0.17787, 0.08786]),
        ({"OrderQCD": 2}, [2, 0.17815, 0.08783]),
        ({"OrderQCD": 3}, [3, 0.17823, 0.08782]),
        ({"FlavorScheme": "fixed", "NumFlavors": 4}, [1, 0.18757, 0.08576]),
        ({"NumFlavors": 6, "MBottom": 4.9, "AlphaS_MZ": 0.11}, [1, 0.15997, 0.08479]),
    ]
    for number, (info, _) in enumerate(cases):
        export(tmp_path / f"S{number}", **info)
    sets = f"(lhapdf.mkPDF('S' + str(n)) for n in range({len(cases)}))"
    found = np.array(lhapdf(f"print([[p.orderQCD, *map(p.alphasQ, (10, 900, 2))] for p in {sets}])"))
    np.testing.assert_allclose(found[:, :3], [expected for _, expected in cases], rtol=2e-4)
    below_bottom = 1 / 0.118 + (23 * np.log(4.19 / 91.1876) + 25 * np.log(2 / 4.19)) / (6 * np.pi)
    assert found[0, 3] == pytest.approx(1 / below_bottom, rel=1e-5)


def test_lhapdf_metadata_is_whole_and_keeps_what_is_given(tmp_path):
    assert {"OrderQCD", "NumFlavors", "FlavorScheme", "Authors"} <= export(tmp_path / "A").keys()
    given = {"DataVersion": 3, "ErrorType": "replicas+as", "XMin": 0.01, "Authors": "Us", "AlphaS_OrderQCD": 0}
    given |= {"AlphaS_Qs": [1, 10, 100, 1000], "AlphaS_Vals": [0.4, 0.2, 0.1, 0.08]}
    assert given.items() <= export(tmp_path / "B", **given).items()
    for info in ({"NumMembers": 7}, {"AlphaS_Type": "ode", "AlphaS_OrderQCD": 0}, {"AlphaS_MZ": 0.3}):
        with pytest.raises(InputError, match=list(info)[-1]):
            export(tmp_path / "C", **info)
