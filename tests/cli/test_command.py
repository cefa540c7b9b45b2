import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir
from pathlib import Path

import pytest
import torch
from hatchling.build import build_sdist, build_wheel

import uqgof

from .commands import FILES, ONE, result, sizes, write_config


def test_a_job_may_change_its_working_folder(run):
    given = ("fit", "train=a.csv", ONE, "hydra.job.chdir=true")
    assert run(*given, "output=one")[0] == run(*given, "output=scan", "-m")[0] == 0
    assert sizes("one", "scan/0") == [1000, 1000]
    assert Path("scan/sweep.csv").exists()


@pytest.mark.parametrize(
    ("start", "arguments"),
    [
        ("defaults: [fit, _self_]", "fit output=out -cn mine -cd conf seed=0"),
        ("defaults: [fit, _self_]", "--config-path conf --config-name=mine.yaml output=out"),
        ("", "fit --config-dir conf --config-name mine output=out"),
    ],
)
def test_a_primary_config_of_the_users(run, start, arguments):
    write_config("mine.yaml", f"{start}\ntrain: b.csv\nmodel:\n  n_components: 1")
    assert run(*arguments.split())[0] == 0
    assert sizes("out") == [800]


def test_a_file_in_the_config_path_replaces_a_task_and_one_in_the_config_dir_is_refused(run):
    write_config("sample.yaml", "defaults: [common, _self_]\ntask: sample\nmodel_file: null\nn: 7\nformat: csv")
    assert run("sample", "--config-path=conf", ONE, "output=out")[0] == 0
    assert result("out")["n"] == 7
    assert "sample.yaml has the name of a built-in" in run("sample", "--config-dir=conf")[2]


def test_a_full_gpu_gets_one_line(run, monkeypatch):
    def fit(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2.00 GiB")

    monkeypatch.setattr(uqgof.GaussianMixture, "fit", fit)
    code, _, error = run("fit")
    assert (code, error.count("\n")) == (2, 1)
    assert "device=cpu" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["validate", "a.csv"], "key=value"),
        (["validate", "+test.toys=3"], "test.toys: no such option; did you mean test.n_toys?"),
        (["validate", "+test.systematics=1"], "test.systematics: no such option; did you mean systematics?"),
        (["validate", "+test.null=a.csv"], "test.null: no such option"),
        (["toys", "+test.seed=1"], "test.seed: no such option; did you mean seed?"),
        (["closure", "+test.expected=1"], "test.expected: no such option"),
        (["closure", "test.calibration=point"], "calibrations=[...] in place of test.calibration"),
        (["validate", "test.kernels=100"], "only the keys"),
        (["validate", "columns=x,y"], "key=[a,b]"),
        (["validate", "preset=pape"], "choose from paper"),
        (["validate", "data=a.csv"], "train=FILE"),
        (["validate", *FILES, "train_weight=w"], "no weight column 'w'"),
        (["validate", *FILES, "+systematics.jes=0.01"], "write a systematic as"),
        (["validate", *FILES, "+systematics.jes.scale.y=0.01"], "there is no column 'y'"),
        (["validate", "train=a.csv", "data=a.csv"], "independent"),
        (["validate", *FILES, "columns=[xx]"], "xx"),
        (["validate", *FILES, "model.n_components=0"], "n_components"),
        (["validate", *FILES, "device=tpu"], "not available"),
        (["validate", *FILES, "output=a.csv"], "a.csv"),
        (["validate", *FILES, "null_file=a.csv"], "damaged"),
        (["validate", *FILES, "scheduler=nowhere:x"], "tcp://HOST:PORT"),
        (["compare", "train=a.csv"], "both train=FILE and data=FILE"),
        (["compare", "data=a.csv"], "both train=FILE and data=FILE"),
        (["compare", "data_weight=w"], "needs data=FILE"),
        (["compare", *FILES, "min_pvalue=2"], "min_pvalue"),
        (["compare", *FILES, "n_permutations=many"], "n_permutations"),
        (["compare", *FILES, "+embedding_file=a.csv"], "embed both files first"),
        (["compare", *FILES, ONE], "no such option"),
        (["closure", "train=a.csv", "n_train=900", "n_test=200"], "too small"),
        (["validate", "train=a.csv", "data=[a.csv,a.csv]"], "given twice"),
        (["validate", *FILES, "train_weight=[x]"], "one name"),
        (["validate", "--config-name=fit"], "defaults: [validate"),
        (["closure", "+train_weight=w", "n_fits=0"], "train_weight: no such option"),
        (["fit", "-m", "--cfg", "job"], "Only one of"),
        (["closure", "target=toy"], "toy2d, normal"),
        (["power", "train=a.csv"], "signal=FILE"),
        (["toys", "model.n_components=1", "shard=2", "n_shards=2"], "shard"),
        (["gather"], "finished job"),
        (["sample", "format=xls"], "xls"),
        (["fit", "n_demo=1e12"], "at most"),
        (["sample", "model_file=a.csv"], "not a uqgof model"),
    ],
)
def test_a_mistake_gets_one_line(run, arguments, message):
    code, _, error = run(*arguments)
    assert code == 2
    assert message in error
    assert error.count("\n") == 1


def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path):
    root = Path(__file__).parents[2]
    with chdir(root):
        sdist = build_sdist(str(tmp_path))
    shutil.unpack_archive(sdist, filter="data")
    with chdir(sdist.removesuffix(".tar.gz")), zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        wheel.extractall(tmp_path)
    assert files_in(Path("uqgof")) == files_in(root / "uqgof") | {"conf" / each for each in files_in(root / "conf")}
    script = "import runpy, uqgof.cli; print(uqgof.cli.config.CONF); runpy.run_module('uqgof', run_name='__main__')"
    arguments = ["validate", "preset=paper", "--cfg", "job"]
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert printed.startswith(str(Path("uqgof/conf").resolve()))
    assert "lambda_max: 0.008" in printed


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_a_test_config_of_the_users_may_leave_out_keys(run):
    write_config("test/mine.yaml", "n_toys: 5")
    code, _, error = run("closure", "-cd", "conf", "test=mine", "train=a.csv", "n_train=900", "n_test=200")
    assert (code, "too small" in error) == (2, True)
