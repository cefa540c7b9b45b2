from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqgof

from .commands import result


@pytest.fixture(autouse=True)
def _no_inflation(monkeypatch):
    """Its search refits the mixture a dozen times, and is tested with the other methods."""
    monkeypatch.setattr("uqgof.global_fit.least_squares.LeastSquares.inflation", lambda *_: 1.0)


def test_parameters_are_held_by_name_or_position(run):
    pd.DataFrame({"x": [1, 2, 3], "y": [3, 5, 7], "error": 0.1}).to_csv("line.csv", index=False)
    given = ("tension", "data=line.csv", "theory=polynomial", "n_components=1", "n_replicas=1", "fixed=[0]")
    for folder, start in (("position", "[1,0]"), ("name", "{1:0,0:2}")):
        run(*given, f"start={start}", f"output={folder}")
        np.testing.assert_allclose(result(folder)["components"], [[1, 2]], atol=1e-6)


def test_tension_averages_a_plain_table(run):
    Path("masses.csv").write_text("name,mass,error\nA,10.0,0.1\nB,10.1,0.1\nC,9.9,0.1\nOdd one,12,0.1\n")
    code, out, _ = run("tension", "data=masses.csv", "output=out")
    assert code == 0
    assert str(uqgof.tension(uqgof.read_measurements("masses.csv"))) in out
    assert out.startswith("Result       mean = ")
    assert result("out")["recommended"]["value"] == pytest.approx([10.5], abs=0.01)
    assert "0.25: Odd one" in out
    assert "HYDRA" not in out
    assert uqgof.read_events("out/replicas.csv")["mean"].std() == pytest.approx(0.75**0.5, rel=0.1)


def test_tension_with_a_users_theory_and_an_example(run):
    Path("my_line.py").write_text("def line(x, theta):\n    return theta[0] + theta[1] * x\n")
    for name, slope in (("up.csv", 1), ("down.csv", -1)):
        pd.DataFrame({"x": [1, 2, 3], "y": slope * np.arange(1, 4), "error": 0.1}).to_csv(name, index=False)
    options = ("data=[up.csv,down.csv]", "n_components=bic", "mixing=set")
    assert "give theory=" in run("tension", *options)[2]
    run("tension", *options, "theory=my_line.line", "start={a:0,b:0}", "fixed=[a]", "output=out")
    np.testing.assert_allclose(sorted(result("out")["components"]), [[0, -1], [0, 1]], atol=1e-6)
    run("tension", "example=case1", "n_components=2", "output=case1")
    assert result("case1")["weights"] == pytest.approx([0.5, 0.5], abs=0.1)
