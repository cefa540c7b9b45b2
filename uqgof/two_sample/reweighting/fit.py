"""The log-ratio of the two densities, by a penalised logistic regression whose terms are found as it goes.

Each round puts the most promising terms on trial, lets the evidence choose among all, and takes one Newton step.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.numerics.arrays import Array
from uqgof.numerics.devices import full_precision
from uqgof.two_sample.pool import effective_size
from uqgof.two_sample.reweighting.candidates import Candidates
from uqgof.two_sample.reweighting.events import Events
from uqgof.two_sample.reweighting.terms import CONSTANT, Term, summed
from uqgof.two_sample.reweighting.trial import Trial
from uqgof.two_sample.reweighting.views import Axis, axes_of, views_of

FIRST_EVENTS = 2**15
MOST_ROUNDS = 12
SETTLED, SETTLED_PER_TERM = 5.0, 0.5  # the length of a last step, in nats
LEAST_NET_SHARE = 1e-3  # of the weights in a place, once the negative ones are cancelled
EVENTS_AT_ONCE = 2**17


class LogRatio(NamedTuple):
    """log (data / training sample), plus the logarithm of the ratio of their effective sizes."""

    axes: list[Axis]
    terms: list[Term]
    amplitudes: Tensor
    converged: bool

    @full_precision()
    def __call__(self, values: Tensor) -> Tensor:
        parts = (views_of(self.axes, each) for each in values.split(EVENTS_AT_ONCE))
        return torch.cat([summed(self.terms, self.amplitudes, views) for views in parts]).double()


@full_precision()
def fit_log_ratio(train: Sample, data: Sample, seed: int) -> LogRatio:
    axes = axes_of(train, data, seed)
    everything = Events.of((train, data), [_cancelled(each, seed) for each in (train, data)], axes, seed)
    candidates, n_events = Candidates(axes, everything.views), len(everything.weights)
    held: dict[Term, Array] = {CONSTANT: np.array([math.log(effective_size(data) / effective_size(train))])}
    chosen: list[Term] = []
    bends: list[Term] = []
    logits = everything.weights[:0]
    for number in range(MOST_ROUNDS):
        # While much is missing, a part of a large sample shows it
        events = everything.first(size if n_events > 1.5 * (size := FIRST_EVENTS * 4**number) else n_events)
        logits = torch.cat([logits, summed([*held], _joined(held), events.views[:, len(logits) :])])
        residuals, noises = events.residuals(logits)
        new = candidates.most_promising(residuals, chosen, is_first=not number)
        trial = Trial(candidates.lines, [*held, *new, *bends], len(axes))

        # Choose among the old terms and the new ones, and go towards their best amplitudes
        start = trial.joined(held)
        likelihood = trial.likelihood(start, residuals, noises)
        choice = trial.choice(likelihood)
        step = trial.parted(choice.amplitudes - start)
        change = summed([*step], _joined(step), events.views)
        share = events.trusted_share(logits, change, residuals)
        held, chosen = trial.parted((1 - share) * start + share * choice.amplitudes), choice.terms
        logits += share * change

        is_short = float(residuals.curvatures @ (share * change) ** 2) / 2 < SETTLED + SETTLED_PER_TERM * len(chosen)
        if converged := is_short and number > bool(chosen) and len(logits) == n_events:
            break
        bends = [bend for index in trial.indices(likelihood, choice) if chosen for bend in candidates.bend(*index)]
    return LogRatio(axes, [*held], _joined(held), converged)


def _joined(amplitudes: Mapping[Term, Array]) -> Tensor:
    return torch.from_numpy(np.concatenate([np.empty(0), *amplitudes.values()]))


def _cancelled(sample: Sample, seed: int) -> Tensor:
    """Positive weights with the same density, from the ratio of its negative part to its positive one.

    A likelihood with negative weights would have no maximum.
    """
    weights = sample.weights_or_ones
    if not (is_negative := weights < 0).any():
        return weights
    positive, negative = (replace(sample, weights=weights.abs()).rows(each) for each in (~is_negative, is_negative))
    sizes = [float(each.weights_or_ones.sum()) / effective_size(each) for each in (positive, negative)]
    log_ratios = fit_log_ratio(positive, negative, seed)(sample.values) + math.log(sizes[1] / sizes[0])
    return weights.abs() * (-log_ratios / 2).tanh().clamp(min=LEAST_NET_SHARE)
