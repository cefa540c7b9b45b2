import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from shortcuts import imported_afresh

import uqgof

from .commands import FILES, result

QUICK = ("min_pvalue=0.01", "n_permutations=99")
SAME = {"min_pvalue": 0.01, "n_permutations": 99}


def as_saved(comparison):
    return json.loads(json.dumps(comparison.to_dict())).items()


def test_a_difference_is_found_as_in_python_and_is_no_failure(run):
    train, data = map(uqgof.read_events, ["a.csv", "b.csv"])
    data.assign(x=data["x"] + 0.5).to_csv("b.csv", index=False)
    code, out, _ = run("compare", *FILES, *QUICK, "seed=4", "output=out", draws=True)
    comparison = uqgof.compare_samples(train, uqgof.read_events("b.csv"), seed=4, **SAME)
    assert (code, comparison.pvalue < 0.02) == (0, True)
    assert str(comparison) in out
    assert result("out").items() >= as_saved(comparison)
    assert {path.name for path in Path("out").iterdir()} == {"report.html", "plots.pdf", "ranking.csv", "result.json"}
    assert "already holds" in run("compare", *FILES, "output=out")[2]


def test_weights_systematics_and_a_yield_come_from_files_as_from_python(run):
    train, data = map(uqgof.read_events, ["a.csv", "b.csv"])
    weights = 1.0 + np.arange(len(train)) % 3
    train.assign(w=weights).to_csv("a.csv", index=False)
    pd.concat([data, data[:1] * np.nan]).to_csv("b.csv", index=False, na_rep="nan")
    given = ("columns=[x]", "train_weight=w", "drop_invalid=true", "expected=[750,20]", "+systematics.jes.shift.x=0.1")
    assert run("compare", *FILES, *QUICK, *given, "output=out")[0] == 0
    same = {"train_weight": weights, "expected": (750, 20), "systematics": {"jes": uqgof.Systematic(shift={"x": 0.1})}}
    assert result("out").items() >= as_saved(uqgof.compare_samples(train[["x"]], data[["x"]], **same, **SAME))
    assert result("out")["dropped_rows"] == {"train": 0, "data": 1}


def test_a_sweep_over_the_built_in_toy_is_gathered(run):
    code, out, _ = run("compare", *QUICK, "n_demo=200,300", "output=scan", "-m")
    assert (code, "built-in toy2d" in out) == (0, True)
    table = pd.read_csv("scan/sweep.csv")
    assert [*table.n_demo] == [200, 300]
    assert [*table.pvalue] == [result(f"scan/{job}")["pvalue"] for job in (0, 1)]
    assert run("gather", "sweep=scan")[0] == 0


def test_it_imports_no_model():
    with imported_afresh(without=()):
        import_module("uqgof.cli.tasks.comparison")
        modules = [*sys.modules]
    assert not {f"uqgof.{name}" for name in ("models", "embedding", "validation", "global_fit")} & {*modules}
