import gc
import os
from pathlib import Path

import pytest
import torch
import yaml

import uqgof


def pytest_addoption(parser):
    parser.addoption("--device", help="the GPU that test_devices.py compares with the CPU; by default a simulated one")


def pytest_configure():
    torch.set_num_threads(1)  # the cases are small, and threads only compete with the workers


@pytest.fixture(scope="session", autouse=True)
def short_tails():
    """`validate` still follows a p-value to a tenth of its level."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqgof.validation.validate.MIN_PVALUE", 1e-3)
        yield


@pytest.fixture(scope="session", autouse=True)
def few_draws():
    """The computed test needs fewer for the little that a test resolves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqgof.engine.computed.statistic.N_DRAWS", 800)
        yield


@pytest.fixture(scope="session")
def public_data():
    if "UQGOF_TEST_DATA" not in os.environ:
        pytest.skip("UQGOF_TEST_DATA does not name the folder of public event files")
    return Path(os.environ["UQGOF_TEST_DATA"])


@pytest.fixture(scope="session")
def toy_model():
    return uqgof.GaussianMixture(8, device="cpu").fit(uqgof.datasets.toy2d(5000, seed=1))


@pytest.fixture
def small_constants(monkeypatch):
    """Lower the floors on sizes, which are set for real jobs and would be nearly all the work of a small one."""
    monkeypatch.setattr("uqgof.engine.features.MEAN_CHUNK", 2**13)
    monkeypatch.setattr("uqgof.engine.computed.prediction.MEAN_CHUNK", 2**13)
    monkeypatch.setattr("uqgof.engine.computed.prediction.LEAST_REFERENCE_SIZE", 2**12)
    monkeypatch.setattr("uqgof.engine.nuisances.SIMULATED_EVENTS", 2**13)
    monkeypatch.setattr("uqgof.validation.localization.MODEL_EVENTS", (2**12, 2**21))
    monkeypatch.setattr("uqgof.validation.localization.N_KERNELS", 50)


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("uqgof.validation.page.write", lambda *_: None)
    monkeypatch.setattr("uqgof.studies.study.Study.plot", lambda _: None)
    monkeypatch.setattr("uqgof.report.figures.save_figure", lambda *_: None)


@pytest.fixture
def quick_hydra(monkeypatch):
    """Composing a config is mostly parsing YAML, and copying a store that it only reads."""
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # so that the command's own setting is undone
    monkeypatch.setattr(yaml, "SafeLoader", getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    monkeypatch.setattr("hydra.core.config_store.ConfigStore.__deepcopy__", lambda store, _: store, raising=False)
    gc.freeze()  # the many other copies would have the collector go through all of torch again and again
    yield
    gc.unfreeze()
