import json
import os
import subprocess

import numpy as np
import pytest
import torch
import yaml

import uqgof
from uqgof import InputError, LikelihoodMixture, theories
from uqgof.datasets import tension_example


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
