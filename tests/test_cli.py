import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import blobs

import uqgof
from uqgof import cli

FILES = ("train=a.csv", "data=b.csv")
QUICK = ("model.n_components=3", "test.calibration=asymptotic")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # so that the command's own setting is undone
    pd.DataFrame(blobs(1000, 0), columns=["x", "[red]"]).to_csv("a.csv", index=False)
    pd.DataFrame(blobs(800, 1), columns=["x", "[red]"]).iloc[:, ::-1].to_csv("b.csv", index=False)


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["uqgof", *arguments])
        try:
            cli.main()
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return run


def result(folder):
    return json.loads(Path(folder, "result.json").read_text(), parse_constant=pytest.fail)


def test_the_command_gives_what_python_gives(run):
    code, out, _ = run("validate", *FILES, *QUICK, "seed=4", "output=out")
    model = uqgof.GaussianMixture(3, seed=4)
    report = uqgof.validate(*map(uqgof.read_events, ["a.csv", "b.csv"]), model, seed=4, calibration="asymptotic")
    assert code == 0
    assert str(report) in out
    assert "[red]" in out
    assert result("out").items() >= report.result.to_dict().items()
    assert not model.is_fitted


def test_fit_then_sample_then_validate(run):
    assert run("fit", "train=a.csv", "output=fit")[0] == 0
    saved = "model_file=fit/model.safetensors"
    assert run("sample", saved, "n=1e3", "format=parquet", "output=new")[0] == 0
    expected = uqgof.load("fit/model.safetensors").sample(1000, seed=0).cpu()
    np.testing.assert_array_equal(uqgof.read_events("new/events.parquet", ["x", "[red]"]), expected)
    assert run("validate", saved, "data=new/events.parquet", "test.n_toys=2", "output=out")[0] == 0
    assert (result("out")["n_train"], result("out")["n_toys"]) == (1000, 2)
    assert "already fitted" in run("validate", saved, "data=b.csv", "model.n_components=2")[2]
    assert "other events" in run("validate", saved, "train=b.csv", "data=new/events.parquet")[2]


def test_the_paper_preset_on_the_built_in_toy(run):
    run("validate", "preset=paper", *QUICK, "output=out")
    settings = result("out")["settings"]
    assert settings["kernels"] == {"n": 500, "width": [0.4, 0.4], "centers": None, "ridge": 1, "box": 10}
    assert settings["lambda_max"] == 0.008
    assert result("out")["model"]["arguments"].items() >= {"tol": 1e-6, "covariance_floor": 1e-8, "n_starts": 1}.items()


def test_odd_paths_work(run):
    Path("a.csv").rename("été 1,x=[2].csv")
    assert run("fit", "train=été 1,x=[2].csv", "output=l'été")[0] == 0
    assert result("l'été")["model"]["n_train"] == 1000


def test_dropped_rows_are_counted(run):
    Path("b.csv").write_text(Path("b.csv").read_text() + "nan,1\n")
    assert "row 801" in run("validate", *FILES, *QUICK)[2]
    assert "1 invalid row" in run("validate", *FILES, *QUICK, "drop_invalid=true", "output=out")[1]
    assert result("out")["dropped_rows"] == {"train": 0, "data": 1}


def test_no_run_overwrites_another(run):
    for _ in range(2):
        run("sample", "n=3", "model.n_components=1")
    assert len(list(Path("outputs/sample").glob("*/events.csv"))) == 2
    run("fit", "train=a.csv", "output=out")
    before = result("out")
    assert "already holds" in run("fit", "train=b.csv", "output=out")[2]
    assert result("out") == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["valid"], "not a task"),
        (["validate", "a.csv"], "key=value"),
        (["validate", "colums=[x]"], "no such option"),
        (["validate", "+test.toys=3"], "no option toys"),
        (["validate", "test.kernels=100"], "only the keys"),
        (["validate", "columns=x,y"], "key=[a,b]"),
        (["validate", "preset=pape"], "choose from paper"),
        (["validate", "train=a.csv"], "data=FILE"),
        (["validate", "train=a.csv", "data=c.csv"], "c.csv"),
        (["validate", "train=a.csv", "data=a.csv"], "independent"),
        (["validate", *FILES, "columns=[xx]"], "xx"),
        (["validate", *FILES, "model.n_components=0"], "n_components"),
        (["validate", *FILES, "device=tpu"], "not available"),
        (["validate", *FILES, "output=a.csv"], "a.csv"),
        (["sample", "format=xls"], "xls"),
        (["sample", "model_file=a.csv"], "not a uqgof model"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, message):
    code, _, error = run(*arguments)
    assert code == 2
    assert message in error
    assert error.count("\n") == 1


@pytest.mark.parametrize("task", cli.TASKS)
def test_help(run, task):
    assert task in run("--help")[1]
    assert f"uqgof {task} " in run(task, "--help")[1]


@pytest.mark.parametrize("launcher", ["basic", "joblib"])
def test_a_sweep_gives_each_job_its_folder(launcher, run):
    sweep = ["-m", "model.n_components=1,3", "test.n_toys=2", f"hydra/launcher={launcher}"]
    subprocess.run([sys.executable, "-m", "uqgof", "validate", *FILES, *sweep], check=True, capture_output=True)
    (root,) = Path("outputs/validate").iterdir()
    assert [result(root / job)["model"]["n_components"] for job in "01"] == [1, 3]
    assert "already holds a sweep" in run("validate", *sweep, f"output={root}")[2]


def test_the_wheel_runs_outside_the_checkout():
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "build", "-n", "-o", ".", root], check=True, capture_output=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall()
    script = "from uqgof import cli; print(cli.CONF); cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "validate", *QUICK], check=True, capture_output=True, text=True
    )
    assert done.stdout.startswith(str(Path("uqgof/conf").resolve()))
    assert "p-value" in done.stdout
