"""Does a fitted density agree with data, within the fit's own uncertainty?"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqgof import datasets as datasets
    from uqgof import testing as testing
    from uqgof.cli.sweep import gather as gather
    from uqgof.data.files import read_events as read_events
    from uqgof.data.processes import Process as Process
    from uqgof.data.systematic import Systematic as Systematic
    from uqgof.density import DensityModel as DensityModel
    from uqgof.embedding.model import Embedding as Embedding
    from uqgof.embedding.plots import plot_classes as plot_classes
    from uqgof.engine.goodness_of_fit import GoodnessOfFit as GoodnessOfFit
    from uqgof.engine.goodness_of_fit import goodness_of_fit as goodness_of_fit
    from uqgof.engine.kernels import Kernels as Kernels
    from uqgof.engine.null_distribution import NullDistribution as NullDistribution
    from uqgof.errors import InputError as InputError
    from uqgof.generators.compare import compare_generators as compare_generators
    from uqgof.global_fit import theories as theories
    from uqgof.global_fit.average import average as average
    from uqgof.global_fit.formats.lhapdf import write_lhapdf as write_lhapdf
    from uqgof.global_fit.formats.tables import read_measurements as read_measurements
    from uqgof.global_fit.likelihood.model import LikelihoodMixture as LikelihoodMixture
    from uqgof.global_fit.measurements import Measurements as Measurements
    from uqgof.global_fit.tension import tension as tension
    from uqgof.models.flows.model import FlowEnsemble as FlowEnsemble
    from uqgof.models.generated.model import GeneratedSample as GeneratedSample
    from uqgof.models.loading import load as load
    from uqgof.models.mixture.model import GaussianMixture as GaussianMixture
    from uqgof.models.tilted.model import Tilted as Tilted
    from uqgof.models.wrapped.model import wrap as wrap
    from uqgof.sidebands.scanning import search as search
    from uqgof.studies.closure import closure as closure
    from uqgof.studies.closure import power as power
    from uqgof.studies.marginal_plots import plot_marginals as plot_marginals
    from uqgof.studies.propagation import propagate as propagate
    from uqgof.studies.workspace import to_pyhf as to_pyhf
    from uqgof.two_sample.compare import compare_samples as compare_samples
    from uqgof.two_sample.reweighting.reweight import reweight as reweight
    from uqgof.validation.validate import validate as validate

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
    "Process": "data.processes",
    "Systematic": "data.systematic",
    "Tilted": "models.tilted.model",
    "average": "global_fit.average",
    "closure": "studies.closure",
    "compare_generators": "generators.compare",
    "compare_samples": "two_sample.compare",
    "gather": "cli.sweep",
    "goodness_of_fit": "engine.goodness_of_fit",
    "load": "models.loading",
    "plot_classes": "embedding.plots",
    "plot_marginals": "studies.marginal_plots",
    "power": "studies.closure",
    "propagate": "studies.propagation",
    "read_events": "data.files",
    "read_measurements": "global_fit.formats.tables",
    "reweight": "two_sample.reweighting.reweight",
    "search": "sidebands.scanning",
    "tension": "global_fit.tension",
    "to_pyhf": "studies.workspace",
    "validate": "validation.validate",
    "wrap": "models.wrapped.model",
    "write_lhapdf": "global_fit.formats.lhapdf",
}
__all__ = sorted([*_HOMES, "datasets", "testing", "theories"])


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
