import shutil
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch

import uqgof

from .commands import FEW_TOYS, FILES, ONE, QUICK, result, sizes, write_config


@pytest.mark.parametrize("files", ["a.csv,é.csv", "choice(a.csv,é.csv)"])
def test_a_sweep_by_its_mode_into_nested_folders(run, files):
    Path("b.csv").rename("é.csv")
    nested = "hydra.sweep.subdir=seed${seed}/${hydra.job.num}"
    assert run("fit", f"train={files}", ONE, "output=scan", "hydra.mode=MULTIRUN", nested, rehearses=True)[0] == 0
    assert sizes("scan/seed0/0", "scan/seed0/1") == [1000, 800]
    assert pd.read_csv("scan/sweep.csv")["job"].tolist() == ["seed0/0", "seed0/1"]


def test_an_experiment_names_its_sweep_and_launcher(run):
    hydra = "hydra: {mode: MULTIRUN, launcher: {n_jobs: 1}, sweeper: {params: {train: 'a.csv,b.csv'}}}"
    write_config("experiment/mine.yaml", f"# @package _global_\ndefaults:\n- override /hydra/launcher: joblib\n{hydra}")
    assert "Joblib" in run("fit", "--config-dir=conf", "experiment=mine", ONE, "output=scan", rehearses=True)[1]
    assert sizes("scan/0", "scan/1") == [1000, 800]


def test_a_sweep_names_every_failed_job(run):
    arguments = ("fit", ONE, "output=scan", "-m", "train=c.csv,a.csv,d.csv")
    code, _, error = run(*arguments)
    first, second = error.splitlines()
    assert (code, sizes("scan/1")) == (2, [1000])
    assert all(part in first for part in ("job 0", "c.csv: no such file"))
    assert all(part in second for part in ("job 2", "d.csv: no such file"))
    for name in ("c.csv", "d.csv"):
        shutil.copy("b.csv", name)
    assert run(*arguments)[0] == 0


def test_a_sweep_takes_the_gpus_in_turn(run, monkeypatch):
    current, used = [0], []

    @contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr("uqgof.cli.tasks.models.fit", lambda *_: used.append(current[-1]) or [])
    run("fit", "-m", "seed=1,2,3")
    assert used == [0, 1, 0]


def test_a_sweep_gives_each_job_its_folder(run):
    sweep = ["-m", "model.n_components=1,2"]
    assert run("validate", *FILES, *QUICK[1:], *sweep)[0] == 0
    (root,) = Path("outputs/validate").iterdir()
    assert [result(root / job)["model"]["n_components"] for job in "01"] == [1, 2]
    assert pd.read_csv(root / "sweep.csv")[["model.n_components", "statistic"]].to_numpy().tolist() == [
        [k, pytest.approx(result(root / job)["statistic"])] for k, job in zip((1, 2), "01", strict=True)
    ]
    assert (root / "sweep.pdf").exists()
    assert "already holds a sweep" in run("validate", *sweep, f"output={root}")[2]


def test_a_sweep_through_submitit(run):
    assert run("fit", "train=a.csv", ONE, "-m", "hydra/launcher=submitit_local")[0] == 0
    (root,) = Path("outputs/fit").iterdir()
    (likelihood,) = pd.read_csv(root / "sweep.csv")["mean_log_likelihood"]
    assert likelihood == pytest.approx(result(root / "0")["mean_log_likelihood"])


def test_a_sweep_resumes_with_its_unfinished_jobs(run):
    sweep = ("fit", "train=b.csv", ONE, "output=scan", "-m", "seed=1,2")
    run(*sweep)
    lost, kept = result("scan/1"), Path("scan/0/result.json").stat().st_mtime_ns
    shutil.rmtree("scan/1")
    Path("scan/1").mkdir()
    assert "1 have not finished" in run("gather", "sweep=scan")[1]
    assert len(pd.read_csv("scan/sweep.csv")) == 1
    assert run(*sweep)[0] == 0
    assert (result("scan/1"), Path("scan/0/result.json").stat().st_mtime_ns) == (lost, kept)
    assert list(uqgof.gather("scan").columns[:3]) == ["job", "seed", "mean_log_likelihood"]
    Path("b.csv").write_text(Path("b.csv").read_text() + "1,1\n")
    assert "b.csv has changed" in run(*sweep)[2]


def test_names_stay_text_in_a_sweeps_table_and_plot(run):
    names = ["=1+1.csv", r"$\frac$.csv"]
    for name in names:
        shutil.copy("a.csv", name)
    assert run("fit", "model.n_components=1", "output=scan", "-m", "train=" + ",".join(names), draws=True)[0] == 0
    assert pd.read_csv("scan/sweep.csv")["train"].tolist() == ["'=1+1.csv", names[1]]
    assert Path("scan/sweep.png").exists()


def test_shards_of_a_sweep_merge_into_the_toys_of_one_run(run):
    run("validate", *FILES, *FEW_TOYS, ONE, "output=whole")
    saved = ("model_file=whole/model.safetensors", *FEW_TOYS)
    run("toys", *saved, "n_test=800", "n_shards=2", "output=shards", "-m", "shard=0,1")
    assert Path("shards/null.jsonl").read_text() == Path("whole/null.jsonl").read_text()
    run("validate", *saved, "data=b.csv", "null_file=[shards/1/null.jsonl,shards/0/null.jsonl]", "output=out")
    assert result("out")["pvalue"] == result("whole")["pvalue"]
    assert (
        "ridge=1.0" in run("validate", *saved, "data=b.csv", "null_file=shards/null.jsonl", "test.kernels.ridge=2")[2]
    )
