import gc
import os
import pickle
from functools import cache
from pathlib import Path

import pytest
import torch
import yaml
from hydra import version
from hydra._internal.config_repository import ConfigRepository
from hydra.core.object_type import ObjectType
from omegaconf import grammar_parser

import uqgof
from uqgof.cli.config import CONF

parse_once, version_once = cache(grammar_parser.parse), cache(version._get_version)
BUILT_IN_CONFIGS = {}


def load_built_ins_once(repository, config_path, load=ConfigRepository.load_config):
    """A test's own files are read every time."""
    source = repository._find_object_source(config_path, ObjectType.CONFIG)
    if source is None or (source.scheme() == "file" and Path(source.path).resolve() != CONF.resolve()):
        return load(repository, config_path)
    if (key := (source.provider, source.full_path(), config_path)) not in BUILT_IN_CONFIGS:
        BUILT_IN_CONFIGS[key] = pickle.dumps(load(repository, config_path))
    return pickle.loads(BUILT_IN_CONFIGS[key])  # Hydra changes what it gets, and this is the quickest copy


def pytest_addoption(parser):
    parser.addoption("--device", help="the GPU that test_devices.py compares with the CPU; by default a simulated one")


def pytest_configure():
    torch.set_num_threads(1)  # the cases are small, and threads only compete with the workers
    gc.set_threshold(100_000)  # at the usual 700, the collector goes through all of torch again and again
    for name in ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"):  # the workers then reuse their large arrays
        os.environ.setdefault(name, str(2**30))
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT"):  # unless a test names its `n_jobs`
        os.environ.setdefault(name, "1")


def pytest_collection_finish():
    gc.freeze()  # no later collection goes through the imported libraries, and pytest ends with several


@pytest.fixture(scope="session", autouse=True)
def short_tails():
    """`validate` still follows a p-value to a tenth of its level."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqgof.validation.validate.MIN_PVALUE", 1e-3)
        patch.setattr("uqgof.two_sample.reweighting.result.MIN_PVALUE", 3e-3)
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
def coarse(monkeypatch, small_constants):
    """Also give up digits and fine detail, in tests that look at neither."""
    monkeypatch.setattr("uqgof.engine.solver.TOLERANCE", 0.02)
    monkeypatch.setattr("uqgof.engine.response.N_KERNELS", 60)
    monkeypatch.setattr("uqgof.models.mixture.ascent.START_PASSES", 8)
    monkeypatch.setattr("uqgof.two_sample.features.JOINT_KERNELS", [(0.2, 32, 0.02), (0.02, 128, 0.12)])
    monkeypatch.setattr("uqgof.two_sample.tail.POPULATION", (48, 48))


@pytest.fixture
def small_probes(monkeypatch):
    """For `check_density_model`, whose tolerances follow from these sizes."""
    monkeypatch.setattr("uqgof.testing.parameters.MEAN_EVENTS", 2**11)
    monkeypatch.setattr("uqgof.testing.shortcuts.REFERENCE_EVENTS", 2**11)
    monkeypatch.setattr("uqgof.engine.features.MEAN_CHUNK", 2**11)
    monkeypatch.setattr("uqgof.engine.computed.prediction.MEAN_CHUNK", 2**11)


@pytest.fixture
def rough_plots(monkeypatch):
    """Figures are drawn, but small and with their panels not arranged."""
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
    monkeypatch.setattr("uqgof.report.page.DPI", 20)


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
    monkeypatch.setattr(ConfigRepository, "load_config", load_built_ins_once)
    monkeypatch.setattr(version, "_get_version", version_once)
    monkeypatch.setattr("omegaconf._utils.parse", parse_once)
    monkeypatch.setattr("omegaconf.base.parse", parse_once)
    monkeypatch.setattr("omegaconf._utils.attr", None)  # or it asks of every value whether it is a class of attrs
