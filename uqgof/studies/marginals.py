"""Each column's distribution under a model, with its uncertainty, beside that of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from uqgof import fisher
from uqgof.data.events import EventsLike
from uqgof.data.sample import Sample, as_sample
from uqgof.density import DensityModel
from uqgof.engine.workers import Progress, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel
from uqgof.report.estimate import Estimate
from uqgof.studies.propagation import CHUNK, MAX_VALUES, METHODS, Array, estimates, even_edges, in_bins

Bands: TypeAlias = str | Sequence[str] | None

BINS = 40
QUICK_CHUNK = 2**14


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
    chunk: int | None = None,
) -> list[Marginal]:
    """All columns share the same refits."""
    if not isinstance(model, DensityModel):
        raise InputError(f"the model must be a fitted uqgof.DensityModel, not {type(model).__name__}")
    training = model.training_sample
    bins = whole_number("bins", bins, most=MAX_VALUES // training.dimension)
    sample = None if data is None else training.aligned(as_sample(data, "the data"))
    if sample is not None and len(sample) == 0:
        raise InputError("the data hold no events")
    edges = [even_edges(column, bins) for column in model.sample(CHUNK, seed=0).cpu().numpy().T]
    usual = METHODS if model.default_calibration == "bootstrap" else "gaussian"  # refits may be costly
    methods = np.ravel(usual if bands is None else bands).tolist()
    function = partial(_in_every_columns_bins, edges)
    found = estimates(model, function, None, methods, n_toys, seed, n_jobs, progress, chunk)
    return [*_by_column(training.names, edges, found[0].value.reshape(-1, bins), found, sample)]


def quick_marginals(model: NullModel, data: Sample, seed: int) -> list[Marginal]:
    """With first-order bands where the model has uncertain parameters, and else with none."""
    if isinstance(model, DensityModel) and fisher.has_uncertainty(model):
        bins = min(BINS, MAX_VALUES // model.training_sample.dimension)
        return marginals(model, data, bins, bands="gaussian", seed=seed, chunk=QUICK_CHUNK)
    columns = model.sample(4 * CHUNK, seed).cpu().numpy().T
    edges = [even_edges(column, BINS) for column in columns]
    counts = np.stack([np.histogram(*pair)[0] for pair in zip(columns, edges, strict=True)])
    return [*_by_column(model.training_sample.names, edges, counts / columns.shape[1], [], data)]


def _by_column(
    names: Sequence[str], edges: list[Array], probabilities: Array, bands: list[Estimate], data: Sample | None
) -> Iterator[Marginal]:
    n_data, n_failed = len(data or ()), sum(each.n_failed_toys for each in bands)
    for index, name in enumerate(names):
        errors = {each.method: each.error.reshape(probabilities.shape)[index] for each in bands}
        counts, variances = _histogram(data, index, edges[index]) if data else (None, None)
        yield Marginal(name, edges[index], probabilities[index], errors, counts, n_data, n_failed, variances)


def _histogram(data: Sample, index: int, edges: Array) -> tuple[NDArray[Any], Array | None]:
    """A column's counts; of weighted data with weights whose mean is 1, and with their variances."""
    count = partial(np.histogram, data.values[:, index].cpu(), edges)
    if data.shares is None:
        return count()[0], None
    weights = len(data) * data.shares
    return count(weights=weights.cpu())[0], count(weights=(weights * len(data) * data.variance_at(data.values)).cpu())[
        0
    ]


def _in_every_columns_bins(edges: list[Array], events: Any) -> NDArray[np.bool_]:
    return np.hstack([*map(in_bins, np.asarray(events).T, edges)])
