"""Does a fitted density agree with data, within the fit's own uncertainty?"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqgof import datasets, testing
    from uqgof.cli.sweep import gather
    from uqgof.data.files import read_events
    from uqgof.data.systematic import Systematic
    from uqgof.density import DensityModel
    from uqgof.embedding.model import Embedding
    from uqgof.embedding.plots import plot_classes
    from uqgof.engine.goodness_of_fit import GoodnessOfFit, goodness_of_fit
    from uqgof.engine.kernels import Kernels
    from uqgof.engine.null_distribution import NullDistribution
    from uqgof.errors import InputError
    from uqgof.global_fit import theories
    from uqgof.global_fit.formats.lhapdf import write_lhapdf
    from uqgof.global_fit.formats.tables import read_measurements
    from uqgof.global_fit.likelihood.model import LikelihoodMixture
    from uqgof.global_fit.measurements import Measurements
    from uqgof.global_fit.tension import tension
    from uqgof.models.flows.model import FlowEnsemble
    from uqgof.models.generated.model import GeneratedSample
    from uqgof.models.loading import load
    from uqgof.models.mixture.model import GaussianMixture
    from uqgof.models.tilted.model import Tilted
    from uqgof.studies.closure import closure, power
    from uqgof.studies.marginal_plots import plot_marginals
    from uqgof.studies.propagation import propagate
    from uqgof.two_sample.permutation import compare_samples
    from uqgof.validation.validate import validate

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
    "LikelihoodMixture": "global_fit.likelihood.model",
    "Measurements": "global_fit.measurements",
    "NullDistribution": "engine.null_distribution",
    "Systematic": "data.systematic",
    "Tilted": "models.tilted.model",
    "closure": "studies.closure",
    "compare_samples": "two_sample.permutation",
    "gather": "cli.sweep",
    "goodness_of_fit": "engine.goodness_of_fit",
    "load": "models.loading",
    "plot_classes": "embedding.plots",
    "plot_marginals": "studies.marginal_plots",
    "power": "studies.closure",
    "propagate": "studies.propagation",
    "read_events": "data.files",
    "read_measurements": "global_fit.formats.tables",
    "tension": "global_fit.tension",
    "validate": "validation.validate",
    "write_lhapdf": "global_fit.formats.lhapdf",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("uqgof")
    if name == "theories":
        return import_module("uqgof.global_fit.theories")
    if name in _HOMES:
        return getattr(import_module(f"uqgof.{_HOMES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"uqgof.{name}"):
        return import_module(f"uqgof.{name}")
    raise AttributeError(f"module 'uqgof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
