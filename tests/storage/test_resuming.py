"""A resumed run takes up only what the same code and settings made."""

import sys

import pytest
from examples import SMALLEST, Gauss, normal

import uqgof
from uqgof import GaussianMixture
from uqgof.storage.provenance import code_digest

pytestmark = pytest.mark.usefixtures("coarse")

STUDY = SMALLEST | {
    "n_train": 100,
    "n_test": 100,
    "n_fits": 2,
    "n_datasets": 1,
    "calibrations": "asymptotic",
    "n_jobs": 1,
}


class Scaled(Gauss):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def _fit(self, events):
        super()._fit(self.scale(events))


class Shifted(GaussianMixture):
    def __init__(self, shift):
        super().__init__(1)
        self._shift = shift

    def _fit(self, events):
        super()._fit(events + self._shift)


def defined(text):
    names = {"Gauss": Gauss, "__name__": "notebook"}
    exec(text, names)
    return names["made"]


def with_body(body):
    return defined(f"class Mine(Gauss):\n  def _fit(self, events): super()._fit({body})\nmade = Mine()")


PAIRS = [
    (Scaled(lambda s: s.abs()), Scaled(lambda s: s.exp())),
    (Shifted(0), Shifted(1)),
    (with_body("events + 1"), with_body("events * 1")),
]


@pytest.mark.parametrize(("before", "after"), PAIRS)
def test_a_study_of_a_changed_model_is_recomputed(before, after, tmp_path):
    uqgof.closure(normal, before, checkpoint=tmp_path, **STUDY)
    resumed = uqgof.closure(normal, after, checkpoint=tmp_path, **STUDY)
    assert resumed.records == uqgof.closure(normal, after, **STUDY).records


def test_toys_of_a_changed_sampler_are_recomputed(tmp_path):
    def toys(factor, **options):
        text = f"class Mine(Gauss):\n  def pseudo_data(self, n, seed): return {factor} * self.sample(n, seed)"
        model = defined(text + "\nmade = Mine()").fit(normal(100, 0))
        return uqgof.GoodnessOfFit(model, calibration="point", n_toys=1, n_jobs=1, **SMALLEST, **options).simulate(100)

    assert toys(1, checkpoint=tmp_path) != toys(2, checkpoint=tmp_path) == toys(2)


@pytest.mark.parametrize(
    "text",
    [
        "made = lambda x: x + {}",
        "SIZE = {}\ndef made(): return [SIZE for _ in 'a']",
        "def helper(): return {}\ndef made(): return helper()",
        "import functools\n@functools.cache\ndef helper(*, by={}): return by\ndef made(): return helper()",
        "import torch\n@torch.no_grad()\ndef made(): return {}",
        "class Base:\n  @property\n  def size(self): return {}\nclass Mine(Base): ...\nmade = Mine()",
        "import pandas\nTABLE = pandas.DataFrame([[{}]])\nmade = lambda: TABLE",
        "from scipy.stats import norm\nnorm.rvs()\nmade = lambda: norm.rvs({})",
        "import torch\nmade = torch.ones(1, requires_grad={} > 1)",
        "import torch\nmade = torch.jit.CompilationUnit('def f(x):\\n  return x + {}\\n').f",
        "import threading\nmade = [threading.Lock(), {{'a', {}}}]",
    ],
)
def test_the_digest_follows_all_that_code_can_reach(text):
    first, again, other = (code_digest(defined(text.format(value))) for value in (1, 1, 2))
    assert first == again != other


def test_the_digest_follows_an_import_within_a_function(tmp_path, monkeypatch):
    def digest(value):
        folder = tmp_path / str(value) / "my_package"
        folder.mkdir(parents=True)
        (folder / "__init__.py").touch()
        (folder / "helper.py").write_text(f"def size(): return {value}")
        monkeypatch.syspath_prepend(folder.parent)
        found = code_digest(defined("def made():\n  from my_package import helper\n  return helper.size()"))
        del sys.modules["my_package"], sys.modules["my_package.helper"]
        return found

    assert digest(1) != digest(2)
