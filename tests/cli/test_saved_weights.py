"""`weights_file`, by which the weights of `reweight` reach the other tasks."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqgof

from .commands import FILES, ONE, result

FEW = ("min_pvalue=0.5", "n_permutations=19")


@pytest.fixture
def train():
    table = pd.read_csv("a.csv").assign(w=1.0 + np.arange(1000) % 3).eval("up = w * exp(0.3 * x)")
    table.to_csv("a.csv", index=False)
    return table


def test_the_weights_of_a_run_are_tested_from_their_file(run, train, rough_plots):
    pd.read_csv("b.csv").eval("x = x + 0.5").to_csv("b.csv", index=False)
    given = (*FILES, "columns=[x]", "train_weight=w", "select=x > -1")
    assert run("reweight", *given, "output=out", draws=True)[0] == 0
    assert all(each in Path("out/report.html").read_text() for each in ("Cut flow", "uqgof reweight train=a.csv"))
    code, out, _ = run("compare", *given, "weights_file=out/weights.csv", *FEW, "output=same")
    assert (code, "proves nothing" in out) == (0, True)
    assert "weights_file=out/weights.csv" in shlex.split(result("same")["command"])


def test_they_replace_the_scales_of_processes_and_carry_varied_weights_along(run, train):
    train[:400].to_csv("one.csv", index=False)
    train[400:].to_csv("two.csv", index=False)
    new = train.w * np.exp(-train.x)
    pd.DataFrame({"weight": new}).to_csv("new.csv", index=False)
    processes = ("+processes.one.files=one.csv", "+processes.two.files=two.csv", "+processes.two.scale=3")
    given = ("weights_file=new.csv", "train_weight=w", "columns=[x]", "data=b.csv", "+systematics.s.up_weight=up")
    assert run("compare", *processes, *given, *FEW, "output=out")[0] == 0
    assert [each["yield"] for each in result("out")["processes"]] == pytest.approx([new[:400].sum(), new[400:].sum()])
    varied = {"s": uqgof.Systematic(up_weight=new * np.exp(0.3 * train.x))}
    options = {"train_weight": new, "systematics": varied, "n_permutations": 19, "min_pvalue": 0.5}
    direct = uqgof.compare_samples(train[["x"]], pd.read_csv("b.csv")[["x"]], **options)
    assert result("out")["pulls"] == pytest.approx(direct.pulls, abs=1e-3)


@pytest.mark.parametrize(("weights", "cause"), [([1.0] * 999, "999 rows"), ([1, np.nan] * 500, "row 2 of a.csv")])
def test_weights_of_other_rows_are_refused(run, weights, cause):
    pd.DataFrame({"weight": weights}).to_csv("new.csv", index=False, na_rep="nan")
    code, _, error = run("fit", "train=a.csv", "weights_file=new.csv", ONE)
    assert (code, cause in error) == (2, True)
