"""Each column's distribution under a model, with its uncertainty, beside that of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from uqgof import fisher
from uqgof.data.events import EventsLike
from uqgof.data.sample import Sample
from uqgof.density import DensityModel
from uqgof.engine.workers import Progress, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel
from uqgof.report.estimate import Estimate
from uqgof.studies.propagation import CHUNK, MAX_VALUES, METHODS, Array, estimates, even_edges, in_bins

Bands: TypeAlias = str | Sequence[str] | None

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
) -> list[Marginal]:
    """All columns share the same refits."""
    if not isinstance(model, DensityModel):
        raise InputError(f"the model must be a fitted uqgof.DensityModel, not {type(model).__name__}")
    training = model.training_sample
    bins = whole_number("bins", bins, most=MAX_VALUES // training.dimension)
    events = None if data is None else training.align(data, "the data").cpu().numpy()
    if events is not None and len(events) == 0:
        raise InputError("the data hold no events")
    edges = [even_edges(column, bins) for column in model.sample(CHUNK, seed=0).cpu().numpy().T]
    usual = METHODS if model.default_calibration == "bootstrap" else "gaussian"  # refits may be costly
    methods = np.ravel(usual if bands is None else bands).tolist()
    found = estimates(model, partial(_in_every_columns_bins, edges), None, methods, n_toys, seed, n_jobs, progress)
    return _by_column(training.names, edges, found[0].value, found, events)


def quick_marginals(model: NullModel, data: Sample, seed: int) -> list[Marginal]:
    """With first-order bands where the model has uncertain parameters, and else with none."""
    if isinstance(model, DensityModel) and fisher.has_uncertainty(model):
        bins = min(BINS, MAX_VALUES // model.training_sample.dimension)
        found = marginals(model, data.values, bins, bands="gaussian", seed=seed)
    else:
        columns = model.sample(4 * CHUNK, seed).cpu().numpy().T
        edges = [even_edges(column, BINS) for column in columns]
        counts = np.concatenate([np.histogram(*pair)[0] for pair in zip(columns, edges, strict=True)])
        found = _by_column(model.training_sample.names, edges, counts / columns.shape[1], [], data.values.cpu().numpy())
    return (
        [_weighted(each, column, data) for each, column in zip(found, data.values.T, strict=True)]
        if data.weight_variance
        else found
    )


def _weighted(marginal: Marginal, column: Tensor, data: Sample) -> Marginal:
    """With weights whose mean is 1."""
    weights = marginal.n_data * data.shares_or_equal
    squares = weights * marginal.n_data * data.variance_at(data.values)
    counts, variances = (
        np.histogram(column.cpu(), marginal.edges, weights=each.cpu())[0] for each in (weights, squares)
    )
    return replace(marginal, counts=counts, variances=variances)


def _by_column(
    names: Sequence[str], edges: list[Array], probabilities: Any, found: list[Estimate], events: Array | None
) -> list[Marginal]:
    bins = len(edges[0]) - 1
    return [
        Marginal(
            name,
            edges[index],
            probabilities.reshape(-1, bins)[index],
            {each.method: each.error.reshape(-1, bins)[index] for each in found},
            None if events is None else np.histogram(events[:, index], edges[index])[0],
            0 if events is None else len(events),
            sum(each.n_failed_toys for each in found),
        )
        for index, name in enumerate(names)
    ]


def _in_every_columns_bins(edges: list[Array], events: Any) -> NDArray[np.bool_]:
    return np.hstack([*map(in_bins, np.asarray(events).T, edges)])
