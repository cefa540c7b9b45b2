from pathlib import Path

import numpy as np
import pandas as pd

import uqgof

from .commands import FILES, result


def test_weights_are_fitted_applied_and_recognised_from_their_files(run):
    train, data = map(uqgof.read_events, ["a.csv", "b.csv"])
    data.assign(x=data["x"] + 0.5).to_csv("b.csv", index=False)
    train["w"] = 1.0 + np.arange(len(train)) % 3
    train.loc[3, "x"] = np.nan
    train.to_csv("a.csv", index=False, na_rep="nan")
    given = ("train_weight=w", "drop_invalid=true")

    code, out, _ = run("reweight", *FILES, *given, "output=out", draws=True)
    assert (code, "Closure" in out, result("out")["closure"]["n_test"]) == (0, True, 160)
    assert "[red]" in Path("out/report.html").read_text()
    weights = uqgof.read_events("out/weights.csv", drop_invalid=True)["weight"]
    assert pd.read_csv("out/weights.csv")["weight"].isna().tolist() == train["x"].isna().tolist()
    assert np.array_equal(weights, uqgof.load("out")(train.dropna(), train.dropna()["w"]))

    assert run("reweight", "reweighter_file=out/model.safetensors", "train=a.csv", *given, "output=again")[0] == 0
    assert Path("again/weights.csv").read_text() == Path("out/weights.csv").read_text()

    train.assign(w=pd.read_csv("out/weights.csv")["weight"]).to_csv("a.csv", index=False, na_rep="nan")
    assert "proves nothing" in run("compare", *FILES, *given, "min_pvalue=0.1", "n_permutations=19", "output=same")[1]
    assert "holds a reweighter" in run("sample", "model_file=out/model.safetensors")[2]


def test_missing_data_are_refused(run):
    code, _, error = run("reweight", "train=a.csv")
    assert (code != 0, "give both" in error) == (True, True)


def test_processes_are_weighted_with_their_scales_in_the_order_of_their_files(run):
    train, data = map(uqgof.read_events, ["a.csv", "b.csv"])
    uqgof.reweight(train, data.assign(x=data["x"] + 0.5)).save("saved.safetensors")
    processes = ("+processes.one.files=b.csv", "+processes.two.files=a.csv", "+processes.two.scale=3")
    assert run("reweight", "reweighter_file=saved.safetensors", *processes, "select=x > -1", "output=out")[0] == 0
    reweighter = uqgof.load("saved.safetensors")
    expected = [np.where(each["x"] > -1, scale * reweighter(each), np.nan) for each, scale in ((data, 1), (train, 3))]
    assert np.allclose(pd.read_csv("out/weights.csv")["weight"], np.concatenate(expected), equal_nan=True)
