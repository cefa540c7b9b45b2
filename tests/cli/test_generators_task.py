import json
import re
from pathlib import Path

import pytest

import uqgof

from .commands import FILES, result


@pytest.fixture(autouse=True)
def _no_page(monkeypatch):
    monkeypatch.setattr("uqgof.generators.page.write", lambda *_: None)


def test_files_and_saved_models_are_ranked_as_in_python_and_a_bad_file_costs_only_its_row(run):
    train, data = uqgof.read_events("a.csv")[:200], uqgof.read_events("b.csv")[:200]
    for name, events in (("a", train), ("b", data), ("bad", train[["x"]])):
        events.to_csv(f"{name}.csv", index=False)
    uqgof.GaussianMixture(1).fit(train).save("fit.safetensors")
    entries = {"1.10": "fit.safetensors", "bad": "bad.csv"}
    code, out, _ = run(
        "generators", *FILES, "generators={1.10:fit.safetensors,bad:bad.csv}", "n_events=200", "output=out"
    )
    ranking = uqgof.compare_generators(entries, train, data, n_events=200)
    assert (code, str(ranking) in out) == (0, True)
    assert result("out").items() >= json.loads(json.dumps(ranking.to_dict())).items()
    assert ranking.best == "1.10"
    assert "[red]" in ranking.table.problem["bad"]
    documented = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/outputs.md").read_text("utf-8")))
    assert set(result("out")) <= documented


def test_generators_are_needed_beside_the_two_samples(run):
    code, _, errors = run("generators", *FILES)
    assert (code != 0, "generators=[" in errors) == (True, True)
