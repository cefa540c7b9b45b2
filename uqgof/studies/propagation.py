"""Expectations under a fitted model, with the covariance that they inherit from the fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqgof import fisher
from uqgof.data.events import as_numbers, by_row
from uqgof.density import DensityModel
from uqgof.engine.workers import Progress, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel
from uqgof.numerics.arrays import Array
from uqgof.numerics.seeds import derive_seed
from uqgof.report.estimate import Estimate
from uqgof.studies.bands import MeanErrors, Propagation, weighted_mean

MAX_VALUES = 2000
CHUNK = 2**16
PROBE_EVENTS = 16
LEAST_CHUNKS = 4
MOST_EVENTS_PER_TRAINING_EVENT = 32
QUICK_CHUNK, QUICK_EVENTS_PER_TRAINING_EVENT = 2**14, 12  # their noise widens a band by a few percent
NOISE_SHARE = 0.03  # of the fit's variance, that the integration may add
BIN_RANGE = (0.0005, 0.9995)


@dataclass(frozen=True)
class Quantity:
    """A user's function of events, or with `edges` the bins into which its values fall."""

    function: Callable[[Any], ArrayLike]
    edges: Array | None = None

    def __call__(self, model: NullModel, events: Tensor) -> Tensor:
        """Shape (N,) or (N, M)."""
        output = self._output(model, events)
        flags = isinstance(output, np.ndarray) and output.dtype == bool  # kept as they are: bins make many
        values = torch.tensor(output, device="cpu") if flags else as_numbers(output, "the function's values")
        values = values.to(events.device)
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

    def refuse_wide(self, model: NullModel) -> None:
        """Tried on a few events, since too long a row for each of many would fill the memory."""
        output = self._output(model, model.sample(PROBE_EVENTS, seed=0))
        if (size := math.prod(getattr(output, "shape", ()))) > PROBE_EVENTS * MAX_VALUES:
            raise InputError(
                f"the function may give up to {MAX_VALUES:,} values for each event, not {size // PROBE_EVENTS:,}"
            )

    def _output(self, model: NullModel, events: Tensor) -> Any:
        given = model.training_sample.for_function(events)
        output = self.function(given)
        is_reordered = isinstance(output, pd.Series | pd.DataFrame) and len(output) == len(given)
        return by_row(output, given, "the function's values") if is_reordered else output


def in_bins(values: Array, edges: Array) -> NDArray[np.bool_]:
    """Shape (N, bins)."""
    return bin_numbers(values, edges)[:, None] == np.arange(len(edges) - 1)


def bin_numbers(values: Array, edges: Array) -> NDArray[np.intp]:
    """As in NumPy, a bin holds its lower edge, and the last both. NaN and all outside get the number after the last."""
    return (edges.searchsorted(values, side="right") - (values == edges[-1]) - 1) % len(edges)


def checked_edges(bins: int | ArrayLike, typical: Callable[[], Array]) -> Array:
    """A number of bins is spread over the `typical` values."""
    edges = as_numbers(even_edges(typical(), bins) if np.ndim(bins) == 0 else bins, "bins").cpu().numpy()
    if edges.ndim != 1 or not 2 <= len(edges) <= MAX_VALUES + 1 or not (edges[1:] > edges[:-1]).all():
        raise InputError(f"bins must be a number of bins, or from 2 to {MAX_VALUES + 1:,} edges in rising order")
    return edges


def even_edges(values: Array, bins: object) -> Array:
    """Bins over all but the far tails."""
    low, high = np.quantile(values, BIN_RANGE)
    return np.linspace(low, high, whole_number("bins", bins, most=MAX_VALUES) + 1)


def propagate(
    model: DensityModel,
    function: Callable[[Any], ArrayLike],
    bins: int | ArrayLike | None = None,
    *,
    method: str | None = None,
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
        method: "bootstrap", the scatter of `n_toys` refits, or "gaussian", first order in the parameters.
            None: the bootstrap, unless the model's own default avoids refits. Either is widened for a model
            that `is_approximation`.

    >>> import uqgof
    >>> model = uqgof.GaussianMixture(1).fit(uqgof.datasets.normal(10_000, seed=0))
    >>> round(propagate(model, lambda x: x[:, 0], method="gaussian").error, 3)
    0.01
    """
    usual = "bootstrap" if getattr(model, "default_calibration", None) == "bootstrap" else "gaussian"
    return estimates(model, function, [Propagation(method or usual, n_toys, seed, n_jobs, progress)], bins)[0]


def estimates(
    model: DensityModel,
    function: Callable[[Any], ArrayLike],
    ways: Sequence[Propagation],
    bins: int | ArrayLike | None = None,
    is_quick: bool = False,
    by_draws: bool = False,
) -> list[Estimate]:
    """As `propagate`, in several ways that share one integration. A quick one is enough for a plot.

    `by_draws` integrates over plain draws, for a model whose reference sets are thinned from many times as many.
    """
    if not isinstance(model, DensityModel) or not callable(function):
        raise InputError("propagate takes a fitted uqgof.DensityModel, and then a function of events")
    fisher.check_uncertainty(model)
    quantity, seed, chunk = Quantity(function), ways[0].seed, QUICK_CHUNK if is_quick else CHUNK
    quantity.refuse_wide(model)
    if bins is not None:
        typical = partial(model.sample, CHUNK, derive_seed(seed, "bins"))
        edges = checked_edges(bins, lambda: Quantity(function)(model, typical()).double().cpu().numpy())
        quantity = Quantity(function, edges)
    reference = model.reference(fisher.reference_size(model.n_parameters, least=chunk), derive_seed(seed, "reference"))
    values = quantity(model, reference.events)
    errors = MeanErrors(model, reference, values)
    most = (QUICK_EVENTS_PER_TRAINING_EVENT if is_quick else MOST_EVENTS_PER_TRAINING_EVENT) * model.n_train
    chunks = _integrate(model, quantity, errors.first_order.diagonal(), seed, chunk, most, by_draws)
    value, noise = chunks.mean(0).reshape(values.shape[1:]), (chunks.var(0) / len(chunks)).diag()
    found = []
    for way in ways:
        covariance, failed = way.covariance(errors)
        found.append(Estimate.of(value, covariance + noise, way.method, edges=quantity.edges, n_failed_toys=failed))
    return found


def _integrate(
    model: NullModel, quantity: Quantity, variance: Tensor, seed: int, chunk: int, most: int, by_draws: bool
) -> Tensor:
    """The mean on independent reference sets, shape (chunks, M): as many as make their noise negligible."""
    size = min(max(chunk, 2 * model.training_sample.size), 4 * CHUNK)
    chunks = variance.new_empty(0, len(variance))
    for number in range(max(LEAST_CHUNKS, most // size)):
        own = derive_seed(seed, "integral", number)
        events, weights = (
            (model.sample(size, own), variance.new_full((size,), 1 / size)) if by_draws else model.reference(size, own)
        )
        chunks = torch.cat([chunks, weighted_mean(quantity(model, events), weights)[None]])
        if len(chunks) >= LEAST_CHUNKS:
            noise = chunks.var(0) / len(chunks)
            if not (noise / (noise + variance)).nanmean() > NOISE_SHARE:
                break
    return chunks
