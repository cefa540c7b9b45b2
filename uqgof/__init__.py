"""Does a fitted density agree with data, within the fit's own uncertainty?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqgof import datasets
    from uqgof.data.files import read_events
    from uqgof.density import DensityModel
    from uqgof.engine.goodness_of_fit import GoodnessOfFit, goodness_of_fit
    from uqgof.engine.null_distribution import NullDistribution
    from uqgof.engine.settings import Kernels
    from uqgof.errors import InputError
    from uqgof.models.loading import load
    from uqgof.models.mixture.model import GaussianMixture
    from uqgof.report.marginal_plots import plot_marginals
    from uqgof.report.sweep import gather
    from uqgof.studies.propagation import propagate
    from uqgof.study import closure, power
    from uqgof.validation import validate

__all__ = [
    "DensityModel",
    "GaussianMixture",
    "GoodnessOfFit",
    "InputError",
    "Kernels",
    "NullDistribution",
    "closure",
    "datasets",
    "gather",
    "goodness_of_fit",
    "load",
    "plot_marginals",
    "power",
    "propagate",
    "read_events",
    "validate",
]

# Imported on first use, so that `uqgof --help` does not wait for torch.
_HOMES = {
    "DensityModel": "density",
    "GaussianMixture": "models.mixture.model",
    "GoodnessOfFit": "engine.goodness_of_fit",
    "InputError": "errors",
    "Kernels": "engine.settings",
    "NullDistribution": "engine.null_distribution",
    "closure": "study",
    "gather": "report.sweep",
    "goodness_of_fit": "engine.goodness_of_fit",
    "load": "models.loading",
    "plot_marginals": "report.marginal_plots",
    "power": "study",
    "propagate": "studies.propagation",
    "read_events": "data.files",
    "validate": "validation",
}


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("uqgof.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'uqgof' has no attribute {name!r}")
    return getattr(import_module(f"uqgof.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
