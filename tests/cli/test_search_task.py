from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from .commands import result


@pytest.fixture(autouse=True)
def _events(_folder, monkeypatch):
    monkeypatch.setattr("uqgof.sidebands.kernels.N_KERNELS", 64)
    monkeypatch.setattr("uqgof.sidebands.tail.N_FIELDS", 16)
    monkeypatch.setattr("uqgof.sidebands.page.write", lambda *_: None)
    rng = np.random.default_rng(0)
    pd.DataFrame({"m": rng.random(1500), "x": rng.normal(size=1500), "w": 2.0}).to_csv("flat.csv", index=False)
    pd.DataFrame({"m": rng.normal(0.6, 0.01, 60), "x": rng.normal(3, 0.3, 60), "w": 2.0}).to_csv(
        "peak.csv", index=False
    )


@pytest.mark.parametrize(
    "files", [["data=[flat.csv,peak.csv]"], ["+processes.a.files=flat.csv", "+processes.b.files=peak.csv"]]
)
def test_the_candidates_have_their_files_and_rows(run, files):
    code, out, _ = run("search", *files, "mass=m", "columns=[x]", "data_weight=w", "select=x > -1", "output=out")
    assert (code, out.count("Cut flow"), result("out")["verdict"]) == (0, 1, "excess")
    candidates = pd.read_csv("out/candidates.csv")
    assert result("out")["regions"][0]["observed"] == 2 * len(candidates)
    assert (candidates.file == "peak.csv").mean() > 0.7
    for file, rows in candidates.groupby("file"):
        assert [*pd.read_csv(file).m[rows.row]] == pytest.approx([*rows.m])


def test_a_sweep_over_the_built_in_jets_is_gathered(run):
    assert run("search", "n_demo=500,1000", "output=scan", "-m")[0] == 0
    assert [*pd.read_csv("scan/sweep.csv").pvalue] == pytest.approx([result(f"scan/{job}")["pvalue"] for job in (0, 1)])


def test_the_mass_must_be_named(run):
    code, _, error = run("search", "data=flat.csv", "output=out")
    assert (code != 0, "mass=NAME" in error, Path("out/result.json").exists()) == (True, True, False)
