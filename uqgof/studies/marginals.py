"""Each column's distribution under a model, with its uncertainty, beside that of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from uqgof import fisher
from uqgof.data.events import EventsLike
from uqgof.data.sample import Sample, as_sample
from uqgof.data.training import TrainingSample
from uqgof.density import DensityModel
from uqgof.engine.workers import Progress, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel
from uqgof.numerics.arrays import Array
from uqgof.report.bins import Bins
from uqgof.report.estimate import Estimate
from uqgof.studies.bands import METHODS, Propagation
from uqgof.studies.propagation import CHUNK, MAX_VALUES, estimates, even_edges, in_bins

Bands: TypeAlias = str | Sequence[str] | None
Binning: TypeAlias = Array | Bins  # a plain column has even edges

BINS = 40


@dataclass(frozen=True)
class Marginal:
    name: str
    edges: Array
    probability: Array  # of each bin
    errors: dict[str, Array]  # of the probability, by method
    counts: NDArray[Any] | None  # of the data
    n_data: int  # in the bins or not
    n_failed_toys: int
    variances: Array | None = None  # of the counts, if those are weighted
    bins: Bins | None = None  # unless the column is plain; `edges` are then those of its continuum

    def describe(self) -> dict[str, Any]:
        return vars(self) | {"bins": self.bins.contents() if self.bins else None}


def marginals(
    model: DensityModel,
    data: EventsLike | None = None,
    bins: int = BINS,
    bands: Bands = None,
    *,
    n_toys: int = 100,
    seed: int = 0,
    n_jobs: int = -1,
    progress: Progress = silent,
    is_quick: bool = False,
) -> list[Marginal]:
    """All columns share the same refits."""
    if not isinstance(model, DensityModel):
        raise InputError(f"the model must be a fitted uqgof.DensityModel, not {type(model).__name__}")
    training = model.training_sample
    bins = whole_number("bins", bins, most=MAX_VALUES // training.dimension)
    sample = None if data is None else training.aligned(as_sample(data, "the data"))
    if sample is not None and len(sample) == 0:
        raise InputError("the data hold no events")
    model = model if sample is None else model.at_given(sample)
    binnings = _binnings(training, model.sample(CHUNK, seed=0), sample, bins)
    usual = METHODS if model.default_calibration == "bootstrap" else "gaussian"  # refits may be costly
    if not (methods := np.ravel(usual if bands is None else bands).tolist()):
        raise InputError(f"bands must name a method from {', '.join(METHODS)}")
    ways = [Propagation(method, n_toys, seed, n_jobs, progress) for method in methods]
    function = partial(_in_every_columns_bins, training, binnings)
    by_draws = any(kind.atoms for kind in training.kinds)
    found = estimates(model, function, ways, is_quick=is_quick, by_draws=by_draws)
    return [*_by_column(training.names, binnings, found[0].value, found, sample)]


def quick_marginals(model: NullModel, data: Sample, seed: int) -> list[Marginal]:
    """With first-order bands where the model has uncertain parameters, and else with none."""
    if isinstance(model, DensityModel) and fisher.has_uncertainty(model):
        bins = min(BINS, MAX_VALUES // model.training_sample.dimension)
        return marginals(model, data, bins, bands="gaussian", seed=seed, is_quick=True)
    events = model.sample(4 * CHUNK, seed)
    binnings = _binnings(model.training_sample, events, data, BINS)
    counts = np.concatenate([*map(_counts, events.cpu().numpy().T, binnings)])
    return [*_by_column(model.training_sample.names, binnings, counts / len(events), [], data)]


def _binnings(training: TrainingSample, simulated: Tensor, data: Sample | None, n: int) -> list[Binning]:
    samples = [each.cpu().numpy() for each in (simulated, *([data.values] if data else []))]
    return [
        even_edges(samples[0][:, index], n) if kind.is_plain else Bins([each[:, index] for each in samples], kind, n)
        for index, kind in enumerate((data or training).kinds)
    ]


def _by_column(
    names: Sequence[str], binnings: list[Binning], probabilities: Array, bands: list[Estimate], data: Sample | None
) -> Iterator[Marginal]:
    n_data, n_failed, stop = len(data or ()), sum(each.n_failed_toys for each in bands), 0
    for index, (name, binning) in enumerate(zip(names, binnings, strict=True)):
        bins, edges = (binning, binning.edges) if isinstance(binning, Bins) else (None, binning)
        own = slice(stop, stop := stop + (bins.n if bins else len(edges) - 1))
        errors = {each.method: each.error[own] for each in bands}
        counts, variances = _histogram(data, index, binning) if data else (None, None)
        yield Marginal(name, edges, probabilities[own], errors, counts, n_data, n_failed, variances, bins)


def _histogram(data: Sample, index: int, binning: Binning) -> tuple[NDArray[Any], Array | None]:
    """A column's counts; of weighted data with weights whose mean is 1, and with their variances."""
    count = partial(_counts, data.values[:, index].cpu().numpy(), binning)
    if data.shares is None:
        return count(), None
    weights = len(data) * data.shares
    return count(weights.cpu().numpy()), count((weights * len(data) * data.variance_at(data.values)).cpu().numpy())


def _counts(values: Array, binning: Binning, weights: Array | None = None) -> NDArray[Any]:
    if isinstance(binning, Bins):
        return np.bincount(binning.places(values), weights, binning.n)
    return np.histogram(values, binning, weights=weights)[0]


def _in_every_columns_bins(training: TrainingSample, binnings: list[Binning], events: Any) -> NDArray[np.bool_]:
    has_text = any(kind.labels for kind in training.kinds)
    columns = zip(np.asarray(training.align(events) if has_text else events).T, binnings, strict=True)
    return np.hstack(
        [b.places(x)[:, None] == np.arange(b.n) if isinstance(b, Bins) else in_bins(x, b) for x, b in columns]
    )
