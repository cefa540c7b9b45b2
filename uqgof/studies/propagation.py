"""Expectations under a fitted model, with the covariance that they inherit from the fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqgof import fisher
from uqgof.data.events import as_numbers
from uqgof.engine.calibrations import cold_refit
from uqgof.engine.options import MAX_REPEATS, Options
from uqgof.engine.tangent import whitening
from uqgof.engine.toys import refuse_mostly_failed
from uqgof.engine.workers import Progress, Workers, first_line, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.seeds import derive_seed

Array = NDArray[np.float64]

METHODS = ("gaussian", "bootstrap")
MAX_VALUES = 2000
CHUNK = 2**16
LEAST_CHUNKS = 4
MOST_EVENTS_PER_TRAINING_EVENT = 64
NOISE_SHARE = 0.02  # of the fit's variance, that the integration may add
BIN_RANGE = (0.0005, 0.9995)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`value` and `error` are floats for one quantity, and arrays of shape (M,) for several."""

    value: Any
    error: Any  # value ± error is the 68% interval
    covariance: Array = field(repr=False)  # (M, M)
    method: str
    edges: Array | None = field(default=None, repr=False)  # of a histogram's bins
    n_failed_toys: int = 0


@dataclass(frozen=True)
class Quantity:
    """A user's function of events, or with `edges` the bins into which its values fall."""

    function: Callable[[Any], ArrayLike]
    edges: Array | None = None

    def __call__(self, model: NullModel, events: Tensor) -> Tensor:
        """Shape (N,) or (N, M)."""
        array, columns = events.cpu().numpy().copy(), model.training_sample.columns
        output = self.function(pd.DataFrame(array, columns=columns) if columns else array)
        flags = isinstance(output, np.ndarray) and output.dtype == bool  # kept as they are: bins make many
        values = (torch.tensor(output) if flags else as_numbers(output, "the function's values")).to(events.device)
        if values.ndim not in (1, 2) or len(values) != len(events) or not 0 < values[0].numel() <= MAX_VALUES:
            raise InputError(
                f"the function must give one value, or a row of up to {MAX_VALUES:,}, for each event; "
                f"it gave shape {tuple(values.shape)} for {len(events):,} events"
            )
        if not (flags or values.sum().isfinite() or (self.edges is not None and not values.isnan().any())):
            raise InputError("the function is NaN or infinite for some of the events that the model can give")
        if self.edges is None:
            return values
        if values[0].numel() != 1:
            raise InputError("with bins, the function must give one value for each event")
        return torch.from_numpy(in_bins(values.cpu().numpy().ravel(), self.edges)).to(events.device)

    def mean(self, model: NullModel, seed: int, chunk: int) -> Tensor:
        events, weights = model.reference(CHUNK, derive_seed(seed, "integral", chunk))
        return _weighted_mean(self(model, events), weights)


def in_bins(values: Array, edges: Array) -> NDArray[np.bool_]:
    """Shape (N, bins). A bin holds its lower edge."""
    return edges.searchsorted(values, side="right")[:, None] == np.arange(1, len(edges))


def even_edges(values: Array, bins: object) -> Array:
    """Bins over all but the far tails."""
    low, high = np.quantile(values, BIN_RANGE)
    return np.linspace(low, high, whole_number("bins", bins, most=MAX_VALUES) + 1)


def propagate(
    model: NullModel,
    function: Callable[[Any], ArrayLike],
    bins: int | ArrayLike | None = None,
    *,
    method: str = "gaussian",
    n_toys: int = 100,
    seed: int = 0,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> Estimate:
    """The mean of `function` under the model, with its covariance from the fit's uncertainty.

    Args:
        function: Takes N events, as a data frame if the model's columns have names and else as an array (N, D).
            Gives a value or a row of values for each. True and False give an efficiency.
        bins: Edges, or a number of bins. The result is then the probability of each bin of the function's value.
        method: "gaussian", first order in the parameters, or "bootstrap", the scatter of `n_toys` refits.

    >>> import uqgof
    >>> model = uqgof.GaussianMixture(1).fit(uqgof.datasets.normal(10_000, seed=0))
    >>> round(propagate(model, lambda x: x[:, 0]).error, 3)
    0.01
    """
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if not isinstance(model, NullModel) or not callable(function):
        raise InputError("propagate takes a fitted uqgof.DensityModel, and then a function of events")
    n_toys, n_jobs = whole_number("n_toys", n_toys, 4, MAX_REPEATS), Options(n_jobs=n_jobs).n_jobs
    fisher.check_uncertainty(model)
    reference = model.reference(max(CHUNK, fisher.reference_size(model.n_parameters)), derive_seed(seed, "reference"))
    quantity = Quantity(function, None if bins is None else _edges(bins, model, Quantity(function), seed))
    values = quantity(model, reference.events)
    covariance = _first_order_covariance(model, reference, values)
    chunks = _integrate(model, quantity, covariance.diagonal(), seed)
    errors: list[str] = []
    if method == "bootstrap":
        refitted = Refitted(model, quantity, len(chunks), seed)
        covariance, errors = refitted.covariance(n_toys, Workers.suited_to(model, n_jobs, 0), progress)
    else:
        covariance = covariance + (chunks.var(0) / len(chunks)).diag()
    shaped = (each.reshape(values.shape[1:]).cpu().numpy() for each in (chunks.mean(0), covariance.diagonal().sqrt()))
    value, error = (each if each.ndim else float(each) for each in shaped)
    return Estimate(value, error, covariance.cpu().numpy(), method, quantity.edges, len(errors))


def _edges(bins: int | ArrayLike, model: NullModel, quantity: Quantity, seed: int) -> Array:
    if np.ndim(bins) == 0:
        bins = even_edges(quantity(model, model.sample(CHUNK, derive_seed(seed, "bins"))).double().cpu().numpy(), bins)
    edges = as_numbers(bins, "bins").cpu().numpy()
    if edges.ndim != 1 or not 2 <= len(edges) <= MAX_VALUES + 1 or not (np.diff(edges) > 0).all():
        raise InputError(f"bins must be a number of bins, or from 2 to {MAX_VALUES + 1:,} edges in rising order")
    return edges


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    table = values.reshape(len(values), -1)
    return torch.stack([weights[rows] @ table[rows].double() for rows in blocks(table, table.shape[1])]).sum(0)


def _first_order_covariance(model: NullModel, reference: Reference, values: Tensor) -> Tensor:
    """J Cov(θ̂) Jᵀ with J = Cov[f, ψ]. As J and F come from the same events, weak directions cannot inflate it."""
    (events, weights), p = reference, model.n_parameters
    table, columns = model.score_table(events), values.reshape(len(values), -1)
    units, mean = fisher.natural_units(model, table, weights), _weighted_mean(values, weights)

    def features(rows: slice) -> Tensor:
        return torch.cat([table.rows(rows) * units, columns[rows].double() - mean], 1)

    joint = weighted_covariance(features, weights)
    response = joint[p:, :p] @ whitening(model, joint[:p, :p], units)
    return response @ response.T


def _integrate(model: NullModel, quantity: Quantity, variance: Tensor, seed: int) -> Tensor:
    """The mean on independent reference sets, shape (chunks, M): as many as make their noise negligible."""
    most = math.ceil(MOST_EVENTS_PER_TRAINING_EVENT * model.training_sample.size / CHUNK)
    chunks = torch.stack([quantity.mean(model, seed, chunk) for chunk in range(LEAST_CHUNKS)])
    while len(chunks) < most and (chunks.var(0) / len(chunks) > NOISE_SHARE * variance).any():
        chunks = torch.cat([chunks, quantity.mean(model, seed, len(chunks))[None]])
    return chunks


@dataclass(frozen=True)
class Refitted:
    """The quantity under cold refits. Its scatter includes the noise of the integration."""

    model: NullModel
    quantity: Quantity
    n_chunks: int
    seed: int

    def attempt(self, number: int) -> Tensor | str:
        seed = derive_seed(self.seed, "toy", number)
        try:
            refit = cold_refit(self.model, seed)
            return torch.stack([self.quantity.mean(refit, seed, chunk) for chunk in range(self.n_chunks)]).mean(0)
        except Exception as error:  # a user's fit can fail in any way
            return first_line(error)

    def covariance(self, n_toys: int, workers: Workers, progress: Progress) -> tuple[Tensor, list[str]]:
        done: dict[int, Tensor | str] = {}
        for number, outcome in workers.as_completed(self.attempt, range(n_toys)):
            done[number] = outcome
            progress(len(done), n_toys)
        errors = [outcome for outcome in done.values() if isinstance(outcome, str)]
        refuse_mostly_failed(errors, n_toys, "refits")
        means = torch.stack([outcome for _, outcome in sorted(done.items()) if isinstance(outcome, Tensor)])
        return torch.atleast_2d(means.T.cov()), errors
