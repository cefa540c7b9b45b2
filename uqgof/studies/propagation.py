"""Expectations under a fitted model, with the covariance that they inherit from the fit."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from uqgof import fisher
from uqgof.data.events import as_numbers, by_row
from uqgof.density import DensityModel
from uqgof.engine.options import MAX_REPEATS
from uqgof.engine.toys import refuse_mostly_failed, repeat
from uqgof.engine.workers import Progress, Workers, checked_jobs, first_line, silent
from uqgof.errors import InputError, whole_number
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.arrays import Array
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed
from uqgof.report.estimate import Estimate
from uqgof.studies.bands import MeanErrors

METHODS = ("gaussian", "bootstrap")
MAX_VALUES = 2000
CHUNK = 2**16
PROBE_EVENTS = 16
LEAST_CHUNKS = 4
MOST_EVENTS_PER_TRAINING_EVENT = 32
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
        values = (torch.tensor(output, device="cpu") if flags else as_numbers(output, "the function's values")).to(
            events.device
        )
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
    """Shape (N, bins). As in NumPy, a bin holds its lower edge, and the last both."""
    return (edges.searchsorted(values, side="right") - (values == edges[-1]))[:, None] == np.arange(1, len(edges))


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
    return estimates(model, function, bins, [method or usual], n_toys, seed, n_jobs, progress)[0]


def estimates(
    model: DensityModel,
    function: Callable[[Any], ArrayLike],
    bins: int | ArrayLike | None,
    methods: Sequence[str],
    n_toys: int = 100,
    seed: int = 0,
    n_jobs: int = -1,
    progress: Progress = silent,
    chunk: int | None = None,
    by_draws: bool = False,
) -> list[Estimate]:
    """As `propagate`, by several methods that share one integration. A smaller `chunk` of events is quicker.

    `by_draws` integrates over plain draws, for a model whose reference sets are thinned from many times as many.
    """
    if not methods or not all(method in METHODS for method in methods):
        raise InputError(f"the method must be from {', '.join(METHODS)}, not {', '.join(map(repr, methods))}")
    if not isinstance(model, DensityModel) or not callable(function):
        raise InputError("propagate takes a fitted uqgof.DensityModel, and then a function of events")
    fisher.check_uncertainty(model)
    n_toys, workers = (
        whole_number("n_toys", n_toys, 4, MAX_REPEATS),
        Workers.suited_to(model, checked_jobs(n_jobs)),
    )
    Quantity(function).refuse_wide(model)
    reference = model.reference(
        fisher.reference_size(model.n_parameters, least=chunk or CHUNK), derive_seed(seed, "reference")
    )
    quantity = Quantity(function, None if bins is None else _edges(bins, model, Quantity(function), seed))
    values = quantity(model, reference.events)
    errors = MeanErrors(model, reference, values.reshape(len(values), -1), _weighted_mean(values, reference.weights))
    chunks = _integrate(model, quantity, errors.first_order.diagonal(), seed, chunk or CHUNK, by_draws)
    value, noise = chunks.mean(0).reshape(values.shape[1:]), (chunks.var(0) / len(chunks)).diag()
    found = []
    for method in methods:
        covariance, failed = errors.first_order, 0
        if method == "bootstrap":
            seeds, size = tuple(derive_seed(seed, "toy", number) for number in range(n_toys)), model.refits_at_once
            batches = [seeds[start : start + size] for start in range(0, n_toys, size)]
            refits = chain.from_iterable(repeat(partial(_reweighted, model, reference), batches, workers, silent))
            covariance, failed = _scatter(values, refits, n_toys, progress)
        covariance = errors.widened(covariance, method) + noise
        found.append(Estimate.of(value, covariance, method, edges=quantity.edges, n_failed_toys=failed))
    return found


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


def _integrate(model: NullModel, quantity: Quantity, variance: Tensor, seed: int, chunk: int, by_draws: bool) -> Tensor:
    """The mean on independent reference sets, shape (chunks, M): as many as make their noise negligible."""
    size = min(max(chunk, 2 * model.training_sample.size), 4 * CHUNK)
    chunks = variance.new_empty(0, len(variance))
    for number in range(max(LEAST_CHUNKS, MOST_EVENTS_PER_TRAINING_EVENT * model.training_sample.size // size)):
        own = derive_seed(seed, "integral", number)
        events, weights = (
            (model.sample(size, own), variance.new_full((size,), 1 / size)) if by_draws else model.reference(size, own)
        )
        chunks = torch.cat([chunks, _weighted_mean(quantity(model, events), weights)[None]])
        if len(chunks) >= LEAST_CHUNKS:
            noise = chunks.var(0) / len(chunks)
            if not (noise / (noise + variance)).nanmean() > NOISE_SHARE:
                break
    return chunks


def _reweighted(model: DensityModel, reference: Reference, seeds: Sequence[int]) -> list[Tensor | str]:
    """The reference set, reweighted to each cold refit: its own noise is common to all, and cancels."""
    try:
        refits = model.cold_refits(seeds) if len(seeds) > 1 else [model.cold_refit(seeds[0])]
        base = reference.weights.log() - model.log_prob(reference.events)
        return [(base + each.log_prob(reference.events)).nan_to_num(-math.inf).softmax(0) for each in refits]
    except Exception as error:  # a user's fit can fail in any way
        if len(seeds) == 1:
            return [first_line(error)]
        return [_reweighted(model, reference, [seed])[0] for seed in seeds]  # one bad refit must not cost the others


def _scatter(values: Tensor, refits: Iterable[Tensor | str], n_toys: int, progress: Progress) -> tuple[Tensor, int]:
    """The covariance of the mean over the refits, and how many of them failed."""
    means, errors = [], []
    for weights in refits:
        if isinstance(weights, str):
            errors.append(weights)
        else:
            means.append(_weighted_mean(values, weights))
        progress(len(means) + len(errors), n_toys)
    refuse_mostly_failed(errors, n_toys, "refits")
    return torch.atleast_2d(torch.stack(means, 1).cov()), len(errors)
