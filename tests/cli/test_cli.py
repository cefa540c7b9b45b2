import inspect
import json
import pkgutil
import shutil
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import uproot
import yaml
from examples import SMALL, blobs
from joblib.externals.loky import get_reusable_executor

import uqgof
from uqgof import cli
from uqgof.cli import tasks
from uqgof.cli.command import TASKS
from uqgof.cli.preflight import CONF
from uqgof.cli.sweep import save_figure
from uqgof.data.files import write_events
from uqgof.report import figures

FILES = ("train=a.csv", "data=b.csv")
QUICK = ("model.n_components=3", "test.calibration=asymptotic", "test.reference_size=4096")
ONE = "model.n_components=1"
FEW_TOYS = ("test.kernels.n=30", "test.reference_size=4096", "test.n_toys=5", "test.n_jobs=1")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # so that the command's own setting is undone
    pd.DataFrame(blobs(1000, 0), columns=["x", "[red]"]).to_csv("a.csv", index=False)
    pd.DataFrame(blobs(800, 1), columns=["x", "[red]"]).iloc[:, ::-1].to_csv("b.csv", index=False)


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(
        "uqgof.validation.page.write", lambda *_: None
    )  # its plots take seconds; the wheel's test draws one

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


@pytest.fixture
def sweep(run, monkeypatch):
    monkeypatch.setattr("uqgof.cli.sweep.save_figure", lambda *_: None)
    return run


def write_config(name, text):
    Path("conf", name).parent.mkdir(parents=True, exist_ok=True)
    Path("conf", name).write_text(text)


def sizes(*folders):
    return [result(folder)["model"]["n_train"] for folder in folders]


def test_the_command_gives_what_python_gives(run):
    code, out, _ = run("validate", *FILES, *QUICK, "seed=4", "output=out")
    model = uqgof.GaussianMixture(3, seed=4)
    options = {"calibration": "asymptotic", "reference_size": 4096}
    report = uqgof.validate(*map(uqgof.read_events, ["a.csv", "b.csv"]), model, seed=4, **options)
    assert code == 0
    assert str(report) in out
    assert "[red]" in out
    assert result("out").items() >= json.loads(json.dumps(report.to_dict())).items()
    assert not model.is_fitted


def test_weights_systematics_and_a_yield_come_from_files_as_from_python(run):
    train, data = map(uqgof.read_events, ["a.csv", "b.csv"])
    weights = {"w": 1 + train["x"] ** 2 / 99, "w up": np.exp(train["x"] / 50)}
    train.assign(**weights).to_csv("a.csv", index=False)
    (train + 0.3).assign(w=weights["w"]).to_csv("up é.csv", index=False)
    given = ("+systematics.gen.up=up é.csv", "+systematics.pdf.up_weight='w up'", "+systematics.jes.scale.x=0.01")
    options = ("train_weight=w", "expected=[750,20]", "model.n_components=3", "model.bounds={x:[-99,null]}", *FEW_TOYS)
    assert run("validate", *FILES, *given, *options, "output=out")[0] == 0
    systematics = {
        "gen": uqgof.Systematic(up=train + 0.3, up_weight=weights["w"]),
        "pdf": uqgof.Systematic(up_weight=weights["w up"]),
        "jes": uqgof.Systematic(scale={"x": 0.01}),
    }
    same = {"train_weight": weights["w"], "expected": (750, 20), "n_toys": 5, "n_jobs": 1, **SMALL}
    model = uqgof.GaussianMixture(3, bounds={"x": (-99, None)})
    report = uqgof.validate(train, data, model, systematics=systematics, **same)
    assert result("out").items() >= json.loads(json.dumps(report.to_dict())).items()


def test_fit_then_sample_then_validate(run):
    assert run("fit", "train=a.csv", "output=fit")[0] == 0
    saved = "model_file=fit/model.safetensors"
    assert run("sample", saved, "n=1e3", "format=parquet", "output=new")[0] == 0
    expected = uqgof.load("fit/model.safetensors").sample(1000, seed=0).cpu()
    np.testing.assert_array_equal(uqgof.read_events("new/events.parquet", ["x", "[red]"]), expected)
    assert run("validate", saved, "data=new/events.parquet", *FEW_TOYS, "output=out")[0] == 0
    assert (result("out")["n_train"], result("out")["n_toys"]) == (1000, 5)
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


def write_arrays(*names):
    """Of 100, 101, ... events."""
    np.savez("arrays.npz", **{name: blobs(100 + i, i) for i, name in enumerate(names)})


def test_a_data_key_of_zero_is_read(run):
    write_arrays("0", "train")
    run("validate", "train=arrays.npz", "data=arrays.npz", "key=train", "data_key=0", *QUICK, *FEW_TOYS[:1], "output=o")
    assert (result("o")["n_train"], result("o")["n_test"]) == (101, 100)


@pytest.mark.parametrize("keys", ["1.10,2016_1,TRUE", "choice(1.10, '2016_1', TRUE)"])
def test_keys_and_folders_keep_their_spelling(sweep, keys):
    write_arrays("1.10", "2016_1", "TRUE", "1.1", "20161", "True")
    assert sweep("fit", "train=arrays.npz", ONE, "hydra.sweep.dir=1e5", "-m", f"key={keys}")[0] == 0
    assert sizes("1e5/0", "1e5/1", "1e5/2") == [100, 101, 102]


def test_columns_keep_their_spelling(sweep):
    names = ["2018_01", "1.10", "1e3", "201801", "1.1", "1000.0"]
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (200, 6)), columns=names)
    Path("2018_1").mkdir()
    write_events("2018_1/part.npz", table)
    given = (
        "++train=2018_1",
        "columns=[2018_01, 1.10]",
        "train_weight=1e3",
        "model.bounds={2018_01:[0,3], 1.10:[0,4]}",
    )
    assert sweep("fit", *given, ONE, "output=out", "-m")[0] == 0
    expected = uqgof.GaussianMixture(1, bounds={"2018_01": (0, 3), "1.10": (0, 4)}).fit(table[names[:2]], table["1e3"])
    torch.testing.assert_close(uqgof.load("out/0/model.safetensors").sample(5, 0), expected.sample(5, 0))


@pytest.mark.parametrize(("spelling", "size"), [("0", 100), ("'1.10'", 101), ("1.10", None), ("2016_1", None)])
def test_a_number_in_a_config_file_selects_what_was_written_or_nothing(run, spelling, size):
    write_arrays("0", "1.10", "1.1", "20161")
    write_config("experiment/mine.yaml", f"# @package _global_\nkey: {spelling}\ncolumns: [1, 0]")
    error = run("fit", "-cd", "conf", "+experiment=mine", "train=arrays.npz", ONE, "output=out")[2]
    assert sizes("out") == [size] if size else "put it in quotes" in error


def test_a_model_remembers_the_positions_of_its_columns(run):
    for name, seed in (("a.npy", 0), ("b.npy", 1)):
        np.save(name, np.random.default_rng(seed).normal([0, 50, 9], 1, (500, 3)))
    run("fit", "train=a.npy", "columns=[1,0]", "train_weight=2", ONE, "output=fit")
    saved = "model_file=fit/model.safetensors"
    run("validate", saved, "data=b.npy", *QUICK[1:], *FEW_TOYS[:1], "output=out")
    assert result("out")["pvalue"] > 1e-3
    run("sample", saved, "n=100", "format=npy", "output=new")
    assert np.load("new/events.npy").mean(0) == pytest.approx([0, 50], abs=0.5)


def test_parameters_are_held_by_name_or_position(run):
    pd.DataFrame({"x": [1, 2, 3], "y": [3, 5, 7], "error": 0.1}).to_csv("line.csv", index=False)
    given = ("tension", "data=line.csv", "theory=polynomial", "n_components=1", "n_replicas=1", "fixed=[0]")
    for folder, start in (("position", "[1,0]"), ("name", "{1:0,0:2}")):
        run(*given, f"start={start}", f"output={folder}")
        np.testing.assert_allclose(result(folder)["components"], [[1, 2]], atol=1e-6)


def test_text_in_another_encoding(run):
    Path("a.csv").write_text(Path("a.csv").read_text().replace("x", "é"), "utf-16")
    assert "encoding=utf-16" in run("fit", "train=a.csv")[2]
    run("fit", "train=a.csv", "encoding=utf-16", "columns=[é]", ONE, "output=out")
    assert result("out")["model"]["columns"] == ["é"]
    Path("masses.csv").write_text("name,mass,error\nZoë,10.0,0.1\nB,10.2,0.1\n", "cp1252")
    assert run("tension", "data=masses.csv", "encoding=cp1252", "n_components=1", "n_replicas=1")[0] == 0


def test_a_tree_is_named_after_its_file(run):
    with uproot.recreate("two.root") as file:
        file["one"], file["two"] = ({"x": blobs(n, 0)[:, 0]} for n in (100, 200))
    run("fit", "train=two.root:two", ONE, "output=out")
    assert sizes("out") == [200]


def test_a_job_may_change_its_working_folder(sweep):
    given = ("fit", "train=a.csv", ONE, "hydra.job.chdir=true")
    assert sweep(*given, "output=one")[0] == sweep(*given, "output=scan", "-m")[0] == 0
    assert sizes("one", "scan/0") == [1000, 1000]
    assert Path("scan/sweep.csv").exists()


@pytest.mark.parametrize("files", ["a.csv,é.csv", "choice(a.csv,é.csv)"])
def test_a_sweep_by_its_mode_into_nested_folders(sweep, files):
    Path("b.csv").rename("é.csv")
    nested = "hydra.sweep.subdir=seed${seed}/${hydra.job.num}"
    assert sweep("fit", f"train={files}", ONE, "output=scan", "hydra.mode=MULTIRUN", nested)[0] == 0
    assert sizes("scan/seed0/0", "scan/seed0/1") == [1000, 800]
    assert pd.read_csv("scan/sweep.csv")["job"].tolist() == ["seed0/0", "seed0/1"]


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


def test_an_experiment_names_its_sweep_and_launcher(sweep):
    hydra = "hydra: {mode: MULTIRUN, launcher: {n_jobs: 1}, sweeper: {params: {train: 'a.csv,b.csv'}}}"
    write_config("experiment/mine.yaml", f"# @package _global_\ndefaults:\n- override /hydra/launcher: joblib\n{hydra}")
    assert "Joblib" in sweep("fit", "--config-dir=conf", "experiment=mine", ONE, "output=scan")[1]
    assert sizes("scan/0", "scan/1") == [1000, 800]


def test_a_sweep_names_every_failed_job(sweep):
    arguments = ("fit", ONE, "output=scan", "-m", "train=c.csv,a.csv,d.csv")
    code, _, error = sweep(*arguments)
    first, second = error.splitlines()
    assert (code, sizes("scan/1")) == (2, [1000])
    assert all(part in first for part in ("job 0", "c.csv: no such file"))
    assert all(part in second for part in ("job 2", "d.csv: no such file"))
    for name in ("c.csv", "d.csv"):
        shutil.copy("b.csv", name)
    assert sweep(*arguments)[0] == 0


def test_a_sweep_takes_the_gpus_in_turn(sweep, monkeypatch):
    current, used = [0], []

    @contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setitem(tasks.TASKS, "fit", lambda *_: used.append(current[-1]) or [])
    sweep("fit", "-m", "seed=1,2,3")
    assert used == [0, 1, 0]


def test_a_full_gpu_gets_one_line(run, monkeypatch):
    def fit(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2.00 GiB")

    monkeypatch.setattr(uqgof.GaussianMixture, "fit", fit)
    code, _, error = run("fit")
    assert (code, error.count("\n")) == (2, 1)
    assert "device=cpu" in error


@pytest.mark.parametrize("change", ["code", "version", "link"])
def test_a_repeated_sweep_refuses_results_of_another_origin(sweep, monkeypatch, change):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = "import uqgof\ndef build():\n    return uqgof.GaussianMixture(min(1, 2))\n"
    Path("my_builder.py").write_text(source)
    write_config("model/mine.yaml", "_target_: my_builder.build")
    for folder, names in (("old", ["a.csv"]), ("new", ["a.csv", "b.csv"])):
        Path(folder).mkdir()
        for name in names:
            shutil.copy(name, folder)
    Path("parts").symlink_to("new")

    def repeat():
        outcome = sweep("fit", "-cd", "conf", "model=mine", "train=parts", "output=scan", "-m")
        sys.modules.pop("my_builder", None)
        return outcome

    assert repeat()[0] == 0
    if change == "code":
        assert "Already finished" in repeat()[1]
        Path("my_builder.py").write_text(source.replace("min", "max"))
    elif change == "version":
        monkeypatch.setattr("importlib.metadata.Distribution.version", "99")
    else:
        Path("parts").unlink()
        Path("parts").symlink_to("old")
    code, out, error = repeat()
    assert (code, "Sweep" in out) == (2, False)
    assert "has changed" in error


def test_dropped_rows_are_counted(run):
    Path("b.csv").write_text(Path("b.csv").read_text() + "nan,1\n")
    assert "row 801" in run("validate", *FILES, *QUICK)[2]
    assert "1 invalid row" in run("validate", *FILES, *QUICK, "test.kernels.n=30", "drop_invalid=true", "output=out")[1]
    assert result("out")["dropped_rows"] == {"train": 0, "data": 1}
    assert np.isnan(np.load("out/anomaly_scores.npy")).nonzero()[0].tolist() == [800]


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
        (["validate", "a.csv"], "key=value"),
        (["validate", "+test.toys=3"], "no option toys"),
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
        (["closure", "train=a.csv", "n_train=900", "n_test=200"], "too small"),
        (["validate", "train=a.csv", "data=[a.csv,b.csv]"], "one file"),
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


def test_what_is_mistyped_is_answered_without_torch():
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/tabs.yaml").write_text("a:\n\tb: 1")
    Path("conf/model/latin.yaml").write_bytes("# é".encode("latin-1"))
    cases = {f"{task} sead=1": "did you mean seed?" for task in TASKS} | {
        "valid": "not a task",
        "validate model.n_component=3": "did you mean model.n_components?",
        "validate +colums=[x]": "did you mean columns?",
        "fit +model.tols=1": "did you mean model.tol?",
        "fit model=tilted model.n_components=3": "did you mean model.base.n_components?",
        "fit --train a.csv": "without dashes",
        "validate train=a.csv data=c.csv": "c.csv: no such file",
        "validate model=flow_ensemble preset=paper": "preset=paper is for another model",
        "fit --config-dir conf model=tabs": "line 2",
        "fit --config-dir conf model=latin": "UTF-8",
    }
    script = """if True:
        import contextlib, sys, uqgof.cli
        for line in sys.argv[1:]:
            sys.argv[1:] = line.split()
            with contextlib.suppress(SystemExit):
                uqgof.cli.main()
        assert not {"numpy", "torch"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script, *cases], check=True, capture_output=True, text=True)
    for message, line in zip(cases.values(), done.stderr.splitlines(), strict=True):
        assert message in line


@pytest.mark.parametrize("path", sorted(CONF.glob("model/*.yaml")), ids=lambda path: path.stem)
def test_a_built_in_config_lists_all_of_its_models_options(path):
    """Any other is refused unseen."""
    config = yaml.safe_load(path.read_bytes())
    assert set(config) >= set(inspect.signature(pkgutil.resolve_name(config["_target_"]).__init__).parameters) - {
        "self"
    }


def test_a_folder_and_a_variable_of_the_users(run):
    for name in ("1", "2"):
        write_events(f"parts/{name}.npz", pd.DataFrame(blobs(100, int(name))))
    assert run("fit", "train=parts", "key=events", "+k=2", "model.n_components=${k}", "output=out")[0] == 0
    assert result("out")["model"].items() >= {"n_train": 200, "n_components": 2}.items()


@pytest.mark.parametrize("task", TASKS)
def test_help(run, task):
    assert task in run("--help")[1]
    assert f"uqgof {task} " in run(task, "--help")[1]


@pytest.mark.parametrize(
    ("launcher", "task", "options", "figure"),
    [
        ("joblib", "validate", (*FILES, *FEW_TOYS), "statistic"),
        ("submitit_local", "fit", FILES[:1], "mean_log_likelihood"),
    ],
)
def test_a_sweep_gives_each_job_its_folder(launcher, task, options, figure, run):
    sweep = ["-m", "model.n_components=1,3", f"hydra/launcher={launcher}"]
    get_reusable_executor().shutdown()  # workers keep the folder in which they were started
    assert run(task, *options, *sweep)[0] == 0
    get_reusable_executor().shutdown()
    (root,) = Path("outputs", task).iterdir()
    assert [result(root / job)["model"]["n_components"] for job in "01"] == [1, 3]
    table = pd.read_csv(root / "sweep.csv")
    assert table[["model.n_components", figure]].to_numpy().tolist() == [
        [k, pytest.approx(result(root / job)[figure])] for k, job in zip((1, 3), "01", strict=True)
    ]
    assert (root / "sweep.pdf").exists()
    assert "already holds a sweep" in run(task, *sweep, f"output={root}")[2]


def test_a_sweep_resumes_with_its_unfinished_jobs(run, monkeypatch):
    monkeypatch.setattr("uqgof.cli.sweep.save_figure", lambda *_: None)
    sweep = ("validate", *FILES, *QUICK, "test.kernels.n=30", "output=scan", "-m", "seed=1,2")
    run(*sweep)
    lost, kept = result("scan/1"), Path("scan/0/result.json").stat().st_mtime_ns
    shutil.rmtree("scan/1")
    Path("scan/1").mkdir()
    assert "1 have not finished" in run("gather", "sweep=scan")[1]
    assert len(pd.read_csv("scan/sweep.csv")) == 1
    assert run(*sweep)[0] == 0
    assert (result("scan/1"), Path("scan/0/result.json").stat().st_mtime_ns) == (lost, kept)
    assert list(uqgof.gather("scan").columns[:3]) == ["job", "seed", "statistic"]
    Path("b.csv").write_text(Path("b.csv").read_text() + "1,1\n")
    assert "b.csv has changed" in run(*sweep)[2]


def test_names_stay_text_in_a_sweeps_table_and_plot(run):
    names = ["=1+1.csv", r"$\frac$.csv"]
    for name in names:
        shutil.copy("a.csv", name)
    assert run("fit", "model.n_components=1", "output=scan", "-m", "train=" + ",".join(names))[0] == 0
    assert pd.read_csv("scan/sweep.csv")["train"].tolist() == ["'=1+1.csv", names[1]]
    assert Path("scan/sweep.png").exists()


def test_shards_of_a_sweep_merge_into_the_toys_of_one_run(run):
    run("validate", *FILES, *FEW_TOYS, "model.n_components=3", "output=whole")
    saved = ("model_file=whole/model.safetensors", *FEW_TOYS)
    run("toys", *saved, "n_test=800", "n_shards=2", "output=shards", "-m", "shard=0,1")
    assert Path("shards/null.jsonl").read_text() == Path("whole/null.jsonl").read_text()
    run("validate", *saved, "data=b.csv", "null_file=[shards/1/null.jsonl,shards/0/null.jsonl]", "seed=1", "output=out")
    assert result("out")["null_distribution"] == result("whole")["null_distribution"]
    assert (
        "ridge=1.0" in run("validate", *saved, "data=b.csv", "null_file=shards/null.jsonl", "test.kernels.ridge=2")[2]
    )


def test_a_killed_run_resumes_with_the_same_toys(run):
    arguments = ["validate", *FILES, *FEW_TOYS, "test.n_toys=40", "model.n_components=3"]
    with subprocess.Popen([sys.executable, "-m", "uqgof", *arguments, "output=killed"]) as process:
        while process.poll() is None and len(recorded("killed")) < 20:
            time.sleep(0.01)
        process.kill()
    assert not Path("killed/result.json").exists()
    before = recorded("killed")
    run(*arguments, "output=killed")
    run(*arguments, "output=whole")
    assert Path("killed/null.jsonl").read_text() == Path("whole/null.jsonl").read_text()
    assert recorded("killed")[: len(before)] == before
    assert len(recorded("killed")) == 40


def recorded(folder):
    return [line for path in Path(folder).glob("checkpoint/*.jsonl") for line in path.read_text().split("\n")[1:-1]]


def test_closure_and_power_on_files(run, monkeypatch):
    monkeypatch.setattr(figures, "save_figure", lambda *_: None)  # of a job; those of `power` are drawn below
    study = ("train=a.csv", *FEW_TOYS, "model.n_components=3", "n_fits=4", "calibrations=[asymptotic,point]")
    code, out, _ = run("closure", *study, "n_test=[100,500]", "output=closure")
    options = {"kernels": uqgof.Kernels(30), "reference_size": 4096, "n_toys": 5, "n_fits": 4, "n_test": [100, 500]}
    pool, model = uqgof.read_events("a.csv"), uqgof.GaussianMixture(3)
    expected = uqgof.closure(pool, model, calibrations=["asymptotic", "point"], n_jobs=1, **options)
    assert code == 0
    assert str(expected) in out
    pd.testing.assert_frame_equal(pd.read_csv("closure/table.csv"), expected.table)

    assert run("closure", *study, "n_test=100", "output=scan", "-m", "n_train=400,500")[0] == 0
    assert Path("scan/sweep.pdf").exists()

    monkeypatch.setattr(figures, "save_figure", save_figure)
    pd.DataFrame(blobs(100, 2) / 20, columns=["[red]", "x"]).assign(other=1).to_csv("signal.csv", index=False)
    run("power", *study, "signal=signal.csv", "shares=[0.1]", "output=power", "-m", "n_train=400,500")
    table = pd.read_csv("power/sweep.csv")
    assert (table["rejection_rate"][table["share"] == 0.1] == 1).all()
    assert all(Path("power", name).exists() for name in ("sweep.pdf", "0/rates.pdf", "1/nulls.png"))


def test_marginals_of_a_saved_model(run):
    run("fit", "train=a.csv", "model.n_components=3", "output=fit")
    assert run("marginals", "model_file=fit/model.safetensors", "data=b.csv", "bands=[gaussian]", "output=out")[0] == 0
    first = result("out")["marginals"][0]
    assert first["counts"] == np.histogram(pd.read_csv("b.csv")["x"], first["edges"])[0].tolist()
    assert Path("out/marginals.pdf").exists()


def test_the_wheel_runs_outside_the_checkout():
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "build", "-n", "-o", ".", root], check=True, capture_output=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall()
    script = "from uqgof import cli; print(CONF); cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "validate", *QUICK], check=True, capture_output=True, text=True
    )
    assert done.stdout.startswith(str(Path("uqgof/conf").resolve()))
    assert "Verdict" in done.stdout
    assert next(Path("outputs").glob("validate/*/report.html")).stat().st_size > 10_000


def test_tension_averages_a_plain_table(run):
    Path("masses.csv").write_text("name,mass,error\nA,10.0,0.1\nB,10.1,0.1\nC,9.9,0.1\nOdd one,12,0.1\n")
    code, out, _ = run("tension", "data=masses.csv", "output=out")
    assert code == 0
    assert str(uqgof.tension(uqgof.read_measurements("masses.csv"))) in out
    assert "0.25: Odd one" in out
    assert "HYDRA" not in out
    assert uqgof.read_events("out/replicas.csv")["mean"].std() == pytest.approx(0.75**0.5, rel=0.1)


def test_tension_with_a_users_theory_and_an_example(run, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("my_line.py").write_text("def line(x, theta):\n    return theta[0] + theta[1] * x\n")
    for name, slope in (("up.csv", 1), ("down.csv", -1)):
        pd.DataFrame({"x": [1, 2, 3], "y": slope * np.arange(1, 4), "error": 0.1}).to_csv(name, index=False)
    options = ("data=[up.csv,down.csv]", "n_components=bic", "mixing=set")
    assert "give theory=" in run("tension", *options)[2]
    run("tension", *options, "theory=my_line.line", "start={a:0,b:0}", "fixed=[a]", "output=out")
    np.testing.assert_allclose(sorted(result("out")["components"]), [[0, -1], [0, 1]], atol=1e-6)
    run("tension", "example=case1", "n_components=2", "output=case1")
    assert result("case1")["weights"] == pytest.approx([0.5, 0.5], abs=0.1)
