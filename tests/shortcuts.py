"""Ways to make a test quick without changing what it checks."""

import sys
from contextlib import contextmanager
from importlib import import_module

import pytest


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """The kernels' means keep their events per test event, but are not rounded up to a chunk made for large tests."""
    monkeypatch.setattr("uqgof.engine.features.MEAN_CHUNK", 2**13)


@contextmanager
def imported_afresh(without):
    """uqgof as a new process would import it, if these libraries were not installed."""

    def modules_of(*packages):
        return {name: module for name, module in sys.modules.items() if name.partition(".")[0] in packages}

    before = modules_of("uqgof", *without)
    for name in before:
        del sys.modules[name]
    sys.modules.update(dict.fromkeys(without))
    try:
        yield import_module("uqgof")
    finally:
        for name in modules_of("uqgof", *without):
            del sys.modules[name]
        sys.modules.update(before)
