import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqgof
from uqgof.data.files import write_events

from .commands import ONE, QUICK, result, sizes

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorials/ntuple.md").read_text(encoding="utf-8")
FEW = ("min_pvalue=0.1", "n_permutations=19")


def test_the_tutorial_shows_its_cut_flow_and_its_command(run):
    exec(re.search(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)[1], {})
    _, _, *words = shlex.split(re.search(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)[1].replace("\\\n", " "))
    code, out, _ = run("compare", *words, *FEW)
    shown = re.search(r"^Processes .*?(?=^```)", TUTORIAL, re.DOTALL | re.MULTILINE)[0]
    assert (code, shown in out) == (0, True)
    assert [*result("out")["pulls"]] == ["top normalisation", "wjets normalisation"]
    assert shlex.split(result("out")["command"])[2:] == [each for each in (*words, *FEW) if each != "output=out"]


@pytest.mark.parametrize("source", [["train=a.csv", "data=part*.npz"], ["train=[part1.npz,part0.npz]"]])
def test_a_regions_events_have_the_rows_of_their_files(run, source):
    table = pd.read_csv("b.csv")
    table.loc[::50, "[red]"] = np.nan
    for number in range(2):
        write_events(f"part{number}.npz", table[400 * number : 400 * number + 400])
    given = ("select=x > -1 and `[red]` != 0", "+define.z=max(x, -5) * 2", "columns=[z,'[red]']", "drop_invalid=true")
    assert run("validate", *source, *given, *QUICK, "output=out")[0] == 0
    saved, regions = pd.read_csv("out/region_events.csv"), result("out")["regions"]
    assert saved.groupby("region").size().tolist() == [each["observed"] for each in regions if each["observed"]]
    assert saved.z.tolist() == pytest.approx(
        [2 * np.load(file)["x"][row] for file, row in saved[["file", "row"]].values]
    )
    assert len(np.load("out/anomaly_scores.npy")) == len(table)


def test_cuts_can_be_swept_and_have_weights_in_their_flow(run):
    table = pd.read_csv("a.csv").eval("w = 1 + x * x").assign(kind=["a b", "c"] * 500)
    table.to_csv("a.csv", index=False)
    cuts = "select=kind == 'a b' and min(x, 1) > 0,kind in ['c', \"d\"]"
    assert run("fit", "train=a.csv", "columns=[x]", "train_weight=w", cuts, ONE, "output=scan", "-m")[0] == 0
    kept = table.w[::2][table.x[::2] > 0]
    assert sizes("scan/0", "scan/1") == [len(kept), 500]
    last = {"cut": "min(x, 1) > 0", "events": len(kept), "weight": pytest.approx(kept.sum())}
    assert result("scan/0")["cut_flow"]["train"][-1] == last
    assert run(*shlex.split(result("scan/1")["command"])[1:], "output=again")[0] == 0
    assert sizes("again") == [500]


def test_the_data_can_have_their_own_cuts(run):
    assert run("compare", "train=a.csv", "data=b.csv", "select=x > 0", "data_select=true", *FEW, "output=out")[0] == 0
    assert (result("out")["n_train"], result("out")["n_test"]) == ((pd.read_csv("a.csv").x > 0).sum(), 800)


def test_a_model_is_fitted_to_scaled_processes(run):
    pd.read_csv("b.csv").eval("x = x + 10").to_csv("b.csv", index=False)
    given = ("+processes.a.files=a.csv", "+processes.b.files=b.csv", "+processes.b.scale=1.25", "columns=[x]")
    assert run("fit", *given, "model.n_components=2", "output=out")[0] == 0
    assert uqgof.load("out/model.safetensors").weights.tolist() == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train=a.csv", "select=X^2 > 1"], "x**2"),
        (["select=x1 > 0"], "built-in toy"),
        (["train=*.root"], "no such file"),
        (["train=a.csv", "+processes.b.files=b.csv"], "either"),
        (["+processes.b.file=b.csv"], "its keys are"),
        (["+processes.a.files=a.csv", "+processes.b.files=a*"], "both take events"),
    ],
)
def test_mistakes_take_one_line(run, words, cause):
    code, _, error = run("fit", *words)
    assert (code, cause in error, error.count("\n")) == (2, True, 1)


def test_a_stated_kind_and_text_go_through_fit_sample_and_compare(run):
    rng = np.random.default_rng(0)
    events = pd.DataFrame(
        {"id": rng.integers(4, size=400), "lepton": rng.choice(["e", "mu"], 400), "x": rng.random(400)}
    )
    events.to_csv("mixed.csv", index=False)
    code, out, _ = run("fit", "train=mixed.csv", "kinds={id:category}", ONE, "output=fit")
    assert (code, "id: category of 0, 1, 2 and 3" in out) == (0, True)
    assert run("sample", "model_file=fit/model.safetensors", "n=300", "format=csv", "output=drawn")[0] == 0
    assert set(pd.read_csv("drawn/events.csv").lepton) == {"e", "mu"}
    _, out, _ = run("compare", "train=mixed.csv", "data=drawn/events.csv", "kinds={id:category}", *FEW)
    assert "id: category of 0, 1, 2 and 3" in out


def test_processes_that_the_cut_empties_or_whose_weights_cancel_are_kept(run):
    table = pd.read_csv("a.csv").assign(w=1.0)
    table.to_csv("main.csv", index=False)
    table[:50].assign(x=-5 - table.x[:50].abs()).to_csv("gone.csv", index=False)
    table[:3].assign(x=[0.1, 0.2, 0.3], w=[1, -1, -1]).to_csv("minor.csv", index=False)
    words = [f"+processes.{name}.files={name}.csv" for name in ("gone", "main", "minor")]
    given = ("+processes.gone.error=0.1", "train_weight=w", "data=b.csv", "select=x > -4", "output=out")
    assert run("compare", *words, *given, *FEW, draws=True)[0] == 0
    assert [each["yield"] for each in result("out")["processes"]][::2] == [0, -1]


def test_categories_that_look_like_numbers_are_read_from_text(run):
    eras = np.random.default_rng(0).choice(["2016APV", "2016", "2+"], 200)
    pd.DataFrame({"era": eras, "x": np.linspace(0, 1, 200)}).to_csv("eras.csv", index=False)
    assert len(uqgof.read_events("eras.csv", select="era == '2016'")) == (eras == "2016").sum()
