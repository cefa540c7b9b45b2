import json
import shutil
from pathlib import Path

import numpy as np

import uqgof
from uqgof.engine import toys

from .commands import FEW_TOYS, FILES, ONE, QUICK, result

SMALL = {"kernels": uqgof.Kernels(30), "reference_size": 2048, "n_jobs": 1}  # as SMALL_TEST


def test_the_command_gives_what_python_gives(run):
    code, out, _ = run("validate", *FILES, *QUICK, "seed=4", "output=out", draws=True)
    model = uqgof.GaussianMixture(1, seed=4)
    options = {"calibration": "asymptotic", **SMALL}
    report = uqgof.validate(*map(uqgof.read_events, ["a.csv", "b.csv"]), model, seed=4, **options)
    assert code == 0
    assert str(report) in out
    assert "[red]" in out
    assert result("out").items() >= json.loads(json.dumps(report.to_dict())).items()
    assert "b.csv" in Path("out/report.html").read_text(encoding="utf-8")
    assert not model.is_fitted


def test_weights_systematics_and_a_yield_come_from_files_as_from_python(run):
    train, data = map(uqgof.read_events, ["a.csv", "b.csv"])
    weights = {"w": 1 + train["x"] ** 2 / 99, "w up": np.exp(train["x"] / 50)}
    train.assign(**weights).to_csv("a.csv", index=False)
    (train + 0.3).assign(w=weights["w"]).to_csv("up é.csv", index=False)
    given = ("+systematics.gen.up=up é.csv", "+systematics.pdf.up_weight='w up'", "+systematics.jes.scale.x=0.01")
    options = ("train_weight=w", "expected=[750,20]", ONE, "model.bounds={x:[-99,null]}", *FEW_TOYS)
    assert run("validate", *FILES, *given, *options, "output=out")[0] == 0
    systematics = {
        "gen": uqgof.Systematic(up=train + 0.3, up_weight=weights["w"]),
        "pdf": uqgof.Systematic(up_weight=weights["w up"]),
        "jes": uqgof.Systematic(scale={"x": 0.01}),
    }
    same = {"train_weight": weights["w"], "expected": (750, 20), "n_toys": 5, **SMALL}
    model = uqgof.GaussianMixture(1, bounds={"x": (-99, None)})
    report = uqgof.validate(train, data, model, systematics=systematics, **same)
    assert result("out").items() >= json.loads(json.dumps(report.to_dict())).items()


def test_the_paper_preset_on_the_built_in_toy(run):
    run("validate", "preset=paper", *QUICK[:2], "test.reference_size=2048", "n_demo=1000", "output=out")
    settings = result("out")["settings"]
    assert settings["kernels"] == {"n": 500, "width": [0.4, 0.4], "centers": None, "ridge": 1, "box": 10}
    assert settings["lambda_max"] == 0.008
    assert result("out")["model"]["arguments"].items() >= {"tol": 1e-6, "covariance_floor": 1e-8, "n_starts": 1}.items()


def test_a_killed_run_resumes_with_the_same_toys(run, monkeypatch):
    """A copy of the folder in mid-run holds just what a kill would leave: nothing that is still in a buffer."""

    def copying_toy(*arguments, run_toy=toys.run_toy):
        made.append(arguments)
        if len(made) == 4:
            shutil.copytree("out", "killed")
        return run_toy(*arguments)

    made, arguments = [], ["validate", *FILES, *FEW_TOYS, "test.n_toys=6", ONE, "output=out"]
    monkeypatch.setattr(toys, "run_toy", copying_toy)
    run(*arguments)
    Path("out").rename("whole")
    Path("killed").rename("out")
    assert (len(recorded("out")), Path("out/result.json").exists()) == (3, False)
    run(*arguments)
    assert len(made) == 6 + 3
    assert Path("out/null.jsonl").read_text() == Path("whole/null.jsonl").read_text()
    assert recorded("out") == recorded("whole")


def recorded(folder):
    return [line for path in Path(folder).glob("checkpoint/*.jsonl") for line in path.read_text().split("\n")[1:-1]]
