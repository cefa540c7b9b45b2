"""From a fitted model to a HistFactory workspace, in the JSON format of pyhf."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqgof.data.events import EventsLike
from uqgof.data.inputs import unpacked
from uqgof.data.sample import Sample, as_sample
from uqgof.data.systematic import Systematic, checked_systematics
from uqgof.engine.fixed_points import AtFixedPoints
from uqgof.engine.nuisances import Expected, Nuisances, Yield
from uqgof.engine.workers import Progress, silent
from uqgof.errors import InputError, positive_number
from uqgof.null_model import NullModel
from uqgof.studies import histfactory
from uqgof.studies.background import background, draw, model_events, moved_histograms, reweighted_ratios
from uqgof.studies.bands import Propagation
from uqgof.studies.channel import Channel


def to_pyhf(
    model: NullModel,
    data: EventsLike,
    *,
    column: str | int,
    bins: int | ArrayLike,
    signal: EventsLike,
    select: str | None = None,
    signal_weight: float | EventsLike | None = None,
    data_weight: EventsLike | None = None,
    expected: Expected | Literal["train"] | None = None,
    systematics: Mapping[str, Systematic] | None = None,
    train: EventsLike | None = None,
    train_weight: EventsLike | None = None,
    name: str | None = None,
    method: str = "gaussian",
    n_toys: int = 100,
    seed: int = 0,
    n_jobs: int = -1,
    progress: Progress = silent,
) -> dict[str, Any]:
    """A workspace for `pyhf.Workspace` or `json.dump`, in which the fitted `model` is the background.

    The fit's covariance between the bins becomes a few correlated shape modifiers. The signal strength is "mu".
    `propagate` explains `bins`, and the arguments from `method` on.

    Args:
        data, signal: Events with the model's columns.
        column: The column to bin, or an expression such as "exp(log_mass)".
        select: A condition on the events, as in `read_events`.
        signal_weight: What each signal event counts for at mu = 1: one number for all, or one for each. By default 1.
        data_weight: One for each row. Each bin is then counted in effective events.
        expected: The number of background events before the selection, or a pair (number, error), as in `validate`.
            Without it, the background's normalisation is free.
        systematics: As in `validate`. A transformation moves the signal too.
        train, train_weight: Only for systematics that refer to the training events, and for `expected="train"`.
            They may be processes, whose errors then become systematics.
        name: Of the channel, and the start of its own parameters' names. By default the column's.

    >>> import uqgof
    >>> model = uqgof.GaussianMixture(1).fit(uqgof.datasets.normal(2000, seed=0))
    >>> spec = to_pyhf(model, uqgof.datasets.normal(2000, seed=1), column=0, bins=10, signal=[0.1, 0.2], name="x")
    >>> [each["name"] for each in spec["channels"][0]["samples"]]
    ['signal', 'background']
    """
    # Check the arguments
    if not isinstance(model, NullModel) or isinstance(model, AtFixedPoints):
        raise InputError(f"to_pyhf takes a fitted model of events, not {type(model).__name__}; see uqgof.wrap")
    if model.given_spectrum:
        raise InputError("a conditional model does not predict the spectrum of its given columns; fit it without given")
    propagation, training = Propagation(method, n_toys, seed, n_jobs, progress), model.training_sample
    train, train_weight, systematics, expected, _ = unpacked(train, data, train_weight, systematics, expected)
    systematics = {key: each.paired_with(train) for key, each in checked_systematics(systematics or {}).items()}
    rate = None if expected is None else Yield.checked(expected)
    data = training.aligned(as_sample(data, "the data", data_weight, "data_weight")).to("cpu")
    if len(data) > 1:  # a limit, unlike a test, can rest on no events
        training.independent(data)
    signal = training.aligned(_weighted_signal(signal, signal_weight)).to("cpu")
    if train is not None:
        train = training.aligned(as_sample(train, "the training sample", train_weight, "train_weight"))

    # Fill the bins with the data and the signal
    typical = cache(lambda: next(model_events(model, seed)))
    channel = Channel(training, column, bins, select, typical)
    observed, signal_yields = channel.histogram(data).clamp(min=0), channel.histogram(signal).clamp(min=0)
    if not signal_yields.any():
        raise InputError("no signal event passes the selection and falls in the bins")
    if rate is None and (channel.n_bins == 1 or not observed.any()):
        raise InputError("a free background needs at least two bins, and data in them; give its yield as `expected`")
    unit = _weight_of_an_event(channel, data)

    # Predict the background
    def n_data(efficiency: Tensor) -> float:
        return float((rate.expected if rate else observed.sum() / efficiency) / unit.median())

    moves = {key: each for key, each in systematics.items() if each.is_transformation}
    others = {key: each for key, each in systematics.items() if key not in moves}
    responses = Nuisances.of_model(model, others, rate, train).responses
    signal_sides = {key: moved_histograms(channel, key, each, model, signal) for key, each in moves.items()}
    draws = draw(model, channel, moves, n_data, seed)
    predicted = background(model, channel, draws, rate is None, propagation)
    ratios = draws.ratios | {key: reweighted_ratios(channel, each, typical()) for key, each in responses.items()}

    # Write them down, in effective events
    name, scale = str(column if name is None else name), (rate.expected if rate else observed.sum()) / unit
    return histfactory.workspace(
        name,
        observed / unit,
        histfactory.signal(
            name,
            signal_yields / unit,
            channel.histogram(signal, power=2) / unit**2,
            {key: each.clamp(min=0) / unit for key, each in signal_sides.items()},
        ),
        histfactory.background(name, predicted.times(scale), rate, ratios),
    )


def _weighted_signal(events: EventsLike, weight: float | EventsLike | None) -> Sample:
    if weight is None or np.ndim(weight) > 0:
        return as_sample(events, "the signal", weight, "signal_weight")
    sample = as_sample(events, "the signal")
    return replace(sample, weights=positive_number("signal_weight", weight) * sample.weights_or_ones)


def _weight_of_an_event(channel: Channel, data: Sample) -> Tensor:
    """Σw² / Σw in each bin: in that unit, a sum of weights has the variance of a Poisson count.

    Each bin is given one more average event, so that an empty one has a unit too.
    """
    weights = data.counted().weights_or_ones if len(data) else data.values.new_ones(1)
    squares, sums = channel.histogram(data, power=2), channel.histogram(data).clamp(min=0)
    return torch.div(squares + weights.square().mean(), sums + weights.mean())
