import os
from pathlib import Path

import pytest
import torch

import uqgof


def pytest_addoption(parser):
    parser.addoption("--device", help="the GPU that test_devices.py compares with the CPU; by default a simulated one")


def pytest_configure():
    torch.set_num_threads(1)  # the cases are small, and threads only compete with the workers


@pytest.fixture(scope="session")
def public_data():
    if "UQGOF_TEST_DATA" not in os.environ:
        pytest.skip("UQGOF_TEST_DATA does not name the folder of public event files")
    return Path(os.environ["UQGOF_TEST_DATA"])


@pytest.fixture(scope="session")
def toy_model():
    return uqgof.GaussianMixture(8, device="cpu").fit(uqgof.datasets.toy2d(5000, seed=1))
