import json
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from examples import SMALLEST, Gauss, Student, blobs, normal
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

import uqgof
from uqgof import GaussianMixture, InputError, Kernels

SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize("model", [GaussianMixture(max_iter=99, seed=3), Student(df=7), Gauss()])
@pytest.mark.usefixtures("coarse")
def test_a_loaded_model_gives_the_same_test(model, tmp_path):
    model.fit(pd.DataFrame({"m": normal(500, 0)})).save(tmp_path / "m.safetensors")
    loaded = uqgof.load(tmp_path / "m.safetensors", model.device)
    assert loaded.describe() == model.describe()
    before, after = (uqgof.goodness_of_fit(m, normal(99, 1), n_toys=2, **SMALLEST) for m in (model, loaded))
    assert before.to_dict() == after.to_dict()


def test_format_1_opens():
    """The file holds a fit of K = 3 to blobs(3000, 0). It must never be written again."""
    model = uqgof.load(SAVED / "mixture-format-1.safetensors", "cpu")
    assert (model.n_train, model.columns, model.n_components, model.converged) == (3000, ("x", "y"), 3, True)
    assert model.training_sample.matches(blobs(3000, 0))
    fresh = GaussianMixture(3, device="cpu").fit(blobs(3000, 0))
    torch.testing.assert_close(model.log_prob(blobs(50, 1)), fresh.log_prob(blobs(50, 1)), atol=1e-3, rtol=0)


RELEASED = json.loads((SAVED / "values-0.2.0.json").read_text())  # what that version computed from its own files


@pytest.mark.parametrize("name", ["mixture", "flow", "generated"])
def test_a_model_of_version_0_2_opens_whole(name):
    """The mixture is warped and weighted."""
    model, then = uqgof.load(SAVED / f"{name}-0.2.0.safetensors", "cpu"), RELEASED[name]
    now = json.loads(json.dumps(model.describe()))
    assert now.pop("arguments").items() >= then["describe"]["arguments"].items()
    assert now.items() >= {key: value for key, value in then["describe"].items() if key != "arguments"}.items()
    assert (model.digest(), model.training_sample.effective_size) == (then["digest"], then["effective_size"])
    assert model.sample(3).shape == (3, 2)
    if "log_prob" in then:
        assert model.log_prob(RELEASED["probe"]).tolist() == pytest.approx(then["log_prob"], abs=1e-5)
    if "covariance" in then:
        assert model.own_covariance().tolist() == then["covariance"]


def test_a_scanned_null_of_version_0_2_still_serves_its_model():
    model, then = uqgof.load(SAVED / "mixture-0.2.0.safetensors", "cpu"), RELEASED["test"]
    null = uqgof.NullDistribution.load(SAVED / "scanned-null-0.2.0.jsonl")
    result = uqgof.goodness_of_fit(model, then["data"], null=null, kernels=Kernels(10), reference_size=2000)
    assert result.null_distribution.tolist() == then["null_distribution"]
    assert result.statistic == pytest.approx(then["statistic"], rel=0.01)  # or the old toys would not suit it
    assert result.pvalue == then["pvalue"]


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
    [({"format": 3}, "newer"), ({"class": "os.system"}, "import that class"), ({"training": None}, "damaged")],
)
def test_a_header_that_cannot_be_honoured_is_refused(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        uqgof.load(with_header(change, tmp_path))


def with_header(change, folder):
    source = SAVED / "mixture-format-1.safetensors"
    with safe_open(source, "pt") as file:
        header = json.loads(file.metadata()["uqgof"]) | change
    save_file(load_file(source), folder / "m", {"uqgof": json.dumps(header)})
    return folder / "m"


def test_a_file_imports_nothing_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "bystander.py").write_text("class Bystander: ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="import that class"):
        uqgof.load(with_header({"class": "Bystander", "module": "bystander"}, tmp_path))
    assert "bystander" not in sys.modules


@pytest.mark.parametrize("name", ["Twin", "GaussianMixture"])
def test_namesakes_are_told_apart_by_their_module(name, tmp_path):
    twins = [type(name, (Gauss,), {"__module__": module}) for module in ("left", "right")]
    for twin in twins:
        twin().fit(normal(50, 0)).save(tmp_path / "twin")
        assert type(uqgof.load(tmp_path / "twin")) is twin
    with pytest.raises(InputError, match="each of left, right"):
        uqgof.load(with_header({"class": name, "module": "elsewhere"}, tmp_path))


def test_layers_that_depend_on_the_columns_are_saved(tmp_path):
    class Layered(uqgof.DensityModel):
        def _create_layers(self, dimension):
            self.layer = nn.Linear(1, dimension)

        def _fit(self, events):
            self.layer.bias.data = events.mean(0)

        def _log_prob(self, events):
            return torch.distributions.Normal(self.layer.bias, 1).log_prob(events).sum(1)

        def _sample(self, n):
            return torch.distributions.Normal(self.layer.bias, 1).sample((n,))

    model = Layered().fit(blobs(100, 0))
    model.save(tmp_path / "m")
    assert uqgof.load(tmp_path / "m", "cpu").digest() == model.digest()


def test_truncated_foreign_and_missing_files_are_refused(tmp_path):
    (tmp_path / "short").write_bytes((SAVED / "mixture-format-1.safetensors").read_bytes()[:-9])
    save_file({"x": torch.ones(1)}, tmp_path / "foreign")
    torch.save({}, tmp_path / "pickle")
    for name in ("short", "foreign", "pickle", "missing"):
        with pytest.raises(InputError, match=name):
            uqgof.load(tmp_path / name)


def test_a_model_and_its_null_of_version_0_3_give_the_same_values():
    then, model = json.loads((SAVED / "values-0.3.0.json").read_text()), uqgof.load(SAVED / "mixture-0.3.0.safetensors")
    options = {"kernels": Kernels(10), "reference_size": 2000, "expected": (200, 10)}
    null = uqgof.NullDistribution.load(SAVED / "null-0.3.0.jsonl")
    result = uqgof.goodness_of_fit(model, blobs(200, 1), null=null, **options)
    assert (model.digest(), result.pvalue) == (then["digest"], then["pvalue"])
    assert model.log_prob(blobs(3, 2)).tolist() == pytest.approx(then["log_prob"])
    assert result.statistic == pytest.approx(then["statistic"], rel=1e-4)


def test_a_conditional_mixture_of_all_kinds_from_0_4_0_opens():
    then, model = (
        json.loads((SAVED / "values-0.4.0.json").read_text()),
        uqgof.load(SAVED / "conditional-0.4.0.safetensors"),
    )
    assert model.log_prob(pd.DataFrame(then["events"])).tolist() == pytest.approx(then["log_prob"], rel=1e-9)
    assert (model.given, model.digest()) == (("group", "pt"), then["digest"])
