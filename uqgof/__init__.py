"""Does a fitted density agree with data, within the fit's own uncertainty?"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqgof import datasets, testing, theories
    from uqgof.data.files import read_events
    from uqgof.data.lhapdf import write_lhapdf
    from uqgof.data.measurement_files import read_measurements
    from uqgof.data.measurements import Measurements
    from uqgof.density import DensityModel
    from uqgof.embedding.model import Embedding
    from uqgof.engine.goodness_of_fit import GoodnessOfFit, goodness_of_fit
    from uqgof.engine.kernels import Kernels
    from uqgof.engine.null_distribution import NullDistribution
    from uqgof.errors import InputError
    from uqgof.models.flows.model import FlowEnsemble
    from uqgof.models.generated.model import GeneratedSample
    from uqgof.models.likelihood.model import LikelihoodMixture
    from uqgof.models.loading import load
    from uqgof.models.mixture.model import GaussianMixture
    from uqgof.models.tilted.model import Tilted
    from uqgof.report.embedding_plots import plot_classes
    from uqgof.report.marginal_plots import plot_marginals
    from uqgof.report.sweep import gather
    from uqgof.studies.propagation import propagate
    from uqgof.study import closure, power
    from uqgof.systematic import Systematic
    from uqgof.tension_analysis import tension
    from uqgof.two_sample.permutation import compare_samples
    from uqgof.validation import validate

__all__ = [
    "DensityModel",
    "Embedding",
    "FlowEnsemble",
    "GaussianMixture",
    "GeneratedSample",
    "GoodnessOfFit",
    "InputError",
    "Kernels",
    "LikelihoodMixture",
    "Measurements",
    "NullDistribution",
    "Systematic",
    "Tilted",
    "closure",
    "compare_samples",
    "datasets",
    "gather",
    "goodness_of_fit",
    "load",
    "plot_classes",
    "plot_marginals",
    "power",
    "propagate",
    "read_events",
    "read_measurements",
    "tension",
    "testing",
    "theories",
    "validate",
    "write_lhapdf",
]

# Imported on first use, so that `uqgof --help` does not wait for torch.
_HOMES = {
    "DensityModel": "density",
    "Embedding": "embedding.model",
    "FlowEnsemble": "models.flows.model",
    "GaussianMixture": "models.mixture.model",
    "GeneratedSample": "models.generated.model",
    "GoodnessOfFit": "engine.goodness_of_fit",
    "InputError": "errors",
    "Kernels": "engine.kernels",
    "LikelihoodMixture": "models.likelihood.model",
    "Measurements": "data.measurements",
    "NullDistribution": "engine.null_distribution",
    "Systematic": "systematic",
    "Tilted": "models.tilted.model",
    "closure": "study",
    "compare_samples": "two_sample.permutation",
    "gather": "report.sweep",
    "goodness_of_fit": "engine.goodness_of_fit",
    "load": "models.loading",
    "plot_classes": "report.embedding_plots",
    "plot_marginals": "report.marginal_plots",
    "power": "study",
    "propagate": "studies.propagation",
    "read_events": "data.files",
    "read_measurements": "data.measurement_files",
    "tension": "tension_analysis",
    "validate": "validation",
    "write_lhapdf": "data.lhapdf",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("uqgof")
    if name in _HOMES:
        return getattr(import_module(f"uqgof.{_HOMES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"uqgof.{name}"):
        return import_module(f"uqgof.{name}")
    raise AttributeError(f"module 'uqgof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
