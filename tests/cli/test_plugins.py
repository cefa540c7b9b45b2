"""A plugin as an outsider meets it. Its files and commands are those of docs/tutorials/model.md."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hatchling.build import build_wheel
from joblib.externals.loky import get_reusable_executor

import uqgof
from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.storage.model_file import ModelFile

from .commands import SMALL_TEST, result

PAGE = (Path(__file__).parents[2] / "docs/tutorials/model.md").read_text(encoding="utf-8")
QUICK = (*SMALL_TEST, "test.n_toys=2")
MINE = ("--config-dir", "conf", "model=mine")


@pytest.fixture(autouse=True)
def _project(_folder):
    for name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    samples = np.random.default_rng(0).standard_t(4, (3, 1000, 2))
    for name, events in zip(("sim.csv", "obs.csv", "gen,1.csv"), samples, strict=True):
        pd.DataFrame(events, columns=["pt", "eta"]).to_csv(name, index=False)
    yield
    sys.modules.pop("my_density", None)


def test_an_installed_plugin_is_found_by_its_entry_point_and_runs_in_a_multirun(run):
    shutil.unpack_archive(Path("dist", build_wheel("dist")), "site", "zip")
    Path("my_density.py").unlink()
    sys.path.append(str(Path("site").resolve()))

    # Written by hand, since to fit one would import the class.
    training = TrainingSample.of(as_sample(pd.read_csv("sim.csv"))).stored()
    parameters = dict.fromkeys(("loc", "log_scale"), torch.zeros(2).double())
    ModelFile("Student", {"df": 7}, True, training, parameters, {}, "my_density").write(Path("saved"))
    assert uqgof.load("saved").df == 7
    assert Path(sys.modules["my_density"].__file__).parent.name == "site"

    assert run(*shlex.split(re.search(r"uqgof (validate .* -m .*)", PAGE)[1]), *QUICK)[0] == 0
    assert pd.read_csv("scan/sweep.csv")["model.df"].tolist() == [4, 30]
    assert result("scan/1")["statistic"] > result("scan/0")["statistic"]  # the events have 4 degrees of freedom


@pytest.mark.usefixtures("small_probes")
def test_the_pages_script_runs():
    sys.path.append(str(Path.cwd()))
    model = runpy.run_path("try_it.py")["model"]
    assert uqgof.load("student.safetensors").digest() == model.digest()


def test_a_module_in_the_working_folder_is_fitted_by_a_worker_and_opened_by_its_config(run):
    get_reusable_executor().shutdown()  # workers keep the folder in which they were started
    workers = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    assert run("fit", "train=sim.csv", *MINE, "output=fit", "-m", "model.df=5", *workers)[0] == 0
    get_reusable_executor().shutdown()
    saved = "model_file=fit/0/model.safetensors"
    assert run("sample", saved, *MINE, "n=10", "output=new")[0] == 0
    assert result("new")["model"]["arguments"]["df"] == 5
    assert "already fitted" in run("sample", saved, *MINE, "model.df=6")[2]
    run("fit", "train=sim.csv", "model.n_components=1", "output=mixture")
    assert "holds a GaussianMixture" in run("sample", "model_file=mixture/model.safetensors", *MINE)[2]


def test_a_config_with_a_built_ins_name_is_refused(run):
    shutil.copy("conf/model/mine.yaml", "conf/model/gaussian_mixture.yaml")
    assert "gaussian_mixture.yaml has the name of a built-in" in run("fit", "--config-dir=conf", "train=sim.csv")[2]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("_target_: my_densty.Student", "cannot import the model 'my_densty.Student'"),
        ("df: 4", "must name a class"),
        ("_target_: builtins.dict", "must build a uqgof.DensityModel"),
        ("_target_: my_density.Student\ndof: 4", "dof"),
    ],
)
def test_a_faulty_config_gets_one_line(run, config, message):
    Path("conf/model/mine.yaml").write_text(config)
    error = run("fit", *MINE, "train=sim.csv")[2]
    assert message in error
    assert error.count("\n") == 1


def test_a_generated_sample_in_the_command(run):
    generated = ("model=generated", "model.events=gen,1.csv", "model.n_train=2e3")
    assert run("validate", *generated, "data=obs.csv", "columns=[eta]", *QUICK, "output=out")[0] == 0
    assert result("out")["model"].items() >= {"columns": ["eta"], "n_train": 2000, "n_generated": 1000}.items()
    assert result("out")["worth"]["events"] > 100
    assert run("toys", "model_file=out/model.safetensors", "n_test=1000", *QUICK, "output=toys")[0] == 0
    saved = ("model_file=out/model.safetensors", "null_file=toys/null.jsonl", "data=obs.csv", "columns=[eta]")
    assert run("validate", *saved, *QUICK, "output=counted")[0] == 0
    assert (result("out")["calibration"], result("counted")["calibration"]) == ("computed", "bootstrap")
    assert "model.n_train=N" in run("validate", *generated[:2], "data=obs.csv")[2]
    assert "needs a density" in run("fit", *generated)[2]
