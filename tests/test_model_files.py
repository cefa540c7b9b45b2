import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from examples import Gauss, Student, blobs, normal
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import uqgof
from uqgof import GaussianMixture, InputError, Kernels

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("model", [GaussianMixture(max_iter=99, seed=3), Student(df=7), Gauss()])
def test_a_loaded_model_gives_the_same_test(model, tmp_path):
    model.fit(pd.DataFrame({"m": normal(500, 0)})).save(tmp_path / "m.safetensors")
    loaded = uqgof.load(tmp_path / "m.safetensors", model.device)
    assert loaded.describe() == model.describe()
    before, after = (uqgof.goodness_of_fit(m, normal(99, 1), n_toys=2, kernels=Kernels(20)) for m in (model, loaded))
    assert before.to_dict() == after.to_dict()


def test_format_1_opens():
    """The file holds a fit of K = 3 to blobs(3000, 0). It must never be written again."""
    model = uqgof.load(SAVED / "mixture-format-1.safetensors", "cpu")
    assert (model.n_train, model.columns, model.n_components, model.converged) == (3000, ("x", "y"), 3, True)
    assert model.training_sample.matches(blobs(3000, 0))
    fresh = GaussianMixture(3, device="cpu").fit(blobs(3000, 0))
    torch.testing.assert_close(model.log_prob(blobs(50, 1)), fresh.log_prob(blobs(50, 1)), atol=1e-3, rtol=0)


def test_a_model_that_would_lose_state_is_not_saved(tmp_path):
    class Forgetful(Gauss):
        offset = 0.0

        def _fit(self, events):
            self.offset = 1.0
            super()._fit(events)

        def _log_prob(self, events):
            return super()._log_prob(events - self.offset)

    with pytest.raises(InputError, match="parameter or a buffer"):
        Forgetful().fit(normal(50, 0)).save(tmp_path / "m.safetensors")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "newer"), ({"class": "os.system"}, "import that class"), ({"training": None}, "damaged")],
)
def test_a_header_that_cannot_be_honoured_is_refused(change, message, tmp_path):
    source = SAVED / "mixture-format-1.safetensors"
    with safe_open(source, "pt") as file:
        header = json.loads(file.metadata()["uqgof"]) | change
    save_file(load_file(source), tmp_path / "m", {"uqgof": json.dumps(header)})
    with pytest.raises(InputError, match=message):
        uqgof.load(tmp_path / "m")


def test_truncated_foreign_and_missing_files_are_refused(tmp_path):
    (tmp_path / "short").write_bytes((SAVED / "mixture-format-1.safetensors").read_bytes()[:-9])
    save_file({"x": torch.ones(1)}, tmp_path / "foreign")
    torch.save({}, tmp_path / "pickle")
    for name in ("short", "foreign", "pickle", "missing"):
        with pytest.raises(InputError, match=name):
            uqgof.load(tmp_path / name)
