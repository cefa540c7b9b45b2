import json
from pathlib import Path

import pandas as pd


def test_a_conditional_model_is_fitted_sampled_and_validated(run):
    assert run("fit", "train=a.csv", "given=x", "model.n_components=1", "output=fit")[0] == 0
    assert run("sample", "model_file=fit/model.safetensors", "given_file=b.csv", "output=drawn")[0] == 0
    assert pd.read_csv("drawn/events.csv").x.round(9).equals(pd.read_csv("b.csv").x.round(9))

    pd.read_csv("b.csv").query("x > 0").to_csv("cut.csv", index=False)
    quick = "model.n_components=1", "test.n_toys=2", "test.kernels.n=12"
    status, out, _ = run("validate", "train=a.csv", "data=cut.csv", "given=[x]", *quick, "output=out")
    result = json.loads(Path("out/result.json").read_text())
    assert (status, result["verdict"], result["model"]["given"]) == (0, "compatible", ["x"])
    assert "Given" in out
