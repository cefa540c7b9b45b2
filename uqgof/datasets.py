"""Events to try the library on."""

from importlib import import_module
from typing import Any

from uqgof.data.jets import jets
from uqgof.data.targets import bump, normal, toy2d

__all__ = ["bump", "jets", "normal", "tension_example", "toy2d"]  # noqa: F822


def __getattr__(name: str) -> Any:
    if name == "tension_example":  # it belongs to a job above this layer, which is loaded only on request
        return import_module("uqgof.global_fit.examples").tension_example
    raise AttributeError(f"module 'uqgof.datasets' has no attribute {name!r}")
