"""Weights that make the simulation match the data."""

from dataclasses import replace

import torch

from uqgof.data.events import EventsLike
from uqgof.data.inputs import unpacked
from uqgof.data.kinds import Kind, Kinds
from uqgof.data.origin import Origin
from uqgof.data.sample import Sample, as_sample
from uqgof.data.training import TrainingSample
from uqgof.errors import InputError, whole_number
from uqgof.numerics.devices import choose_device
from uqgof.two_sample.copies import notes_on_copies, with_copies_merged
from uqgof.two_sample.marks import grid_steps
from uqgof.two_sample.pool import effective_size
from uqgof.two_sample.reweighting.checks import Coverage, overlap
from uqgof.two_sample.reweighting.fit import fit_log_ratio
from uqgof.two_sample.reweighting.result import Reweighting
from uqgof.two_sample.reweighting.reweighter import Reweighter, Scale

FEWEST_EFFECTIVE_EVENTS = 50  # a fifth of them are then enough for the closure test
MOST_COLUMNS = 200
ROUNDING = 1e-3  # of a log-ratio


def reweight(
    train: EventsLike,
    data: EventsLike,
    *,
    train_weight: EventsLike | None = None,
    data_weight: EventsLike | None = None,
    kinds: Kinds | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
) -> Reweighting:
    """Fit weights that give the simulation `train` the distribution of the data. It needs no tuning.

    The result has the `weights` of these events, and gives those of other events when it is called.

    Args:
        train: Events, or `Process` objects by name, whose scale factors then count among the `train_weight`.
        train_weight, data_weight: One for each row, and they may be negative. The new weights include `train_weight`,
            and have the same sum.
        kinds: As in `validate`.
        seed: It orders the events, and chooses those that the closure test holds out.

    >>> import numpy as np
    >>> train, data = np.random.default_rng(0).normal([[0], [0.5]], size=(2, 5000))
    >>> print(np.average(train, weights=reweight(train, data).weights).round(1))
    0.5
    """
    seed, device = whole_number("seed", seed, least=0), choose_device(device)
    train, train_weight, *_, inputs = unpacked(train, data, train_weight, None, None)
    inputs = replace(inputs, origin=Origin.of(train))
    given = as_sample(train, "the training sample", train_weight, "train_weight").with_kinds(kinds).to(device)
    training = TrainingSample.of(replace(given.at_most(MOST_COLUMNS, "reweight").counted(), weights=None))
    target = training.aligned(as_sample(data, "the data", data_weight, "data_weight")).counted().to(device)
    counted = training.aligned(given.counted()), _on_the_grids(target)
    train, data = (each.counted() for each in with_copies_merged(*counted))
    for each in (train, data):
        if (size := effective_size(each) if len(each) else 0) < FEWEST_EFFECTIVE_EVENTS:
            raise InputError(
                f"reweighting needs {FEWEST_EFFECTIVE_EVENTS} effective events in {each.role}, not {size:.3g}"
            )

    train, data = train.shuffled(), data.shuffled()  # copies too, as the closure test must not follow the user's arrays
    coverage = Coverage(train, data)
    log_ratio = fit_log_ratio(train, coverage.data_to_fit(), seed)
    log_ratios, weights = log_ratio(given.values), given.weights_or_ones
    scale = Scale.of(log_ratios[weights != 0], weights[weights != 0])
    steps = grid_steps(target.values, weights * scale(log_ratios))
    function = Reweighter(training, log_ratio, scale, steps, device)
    return Reweighting(
        **vars(function),
        weights=function._weights(given, log_ratios),
        warnings=[
            *coverage.warnings(training.names, log_ratio(data.values) > scale.high + ROUNDING),
            *overlap(training, target),
            *([] if log_ratio.converged else ["The fit did not converge."]),
        ],
        notes=[*notes_on_copies(counted, (train, data))],
        train=train,
        data=data,
        seed=seed,
        inputs=inputs,
    )


def _on_the_grids(data: Sample) -> Sample:
    """Rounded as the simulation is, since no weights can make events between its values."""
    return replace(data, values=torch.stack([*map(Kind.rounded, data.kinds, data.values.T)], 1))
