"""The log-ratio of the two densities, by a penalised logistic regression whose terms are found as it goes.

Each round puts the most promising terms on trial, lets the evidence choose among all, and takes one Newton step.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from uqgof.data.sample import Sample
from uqgof.numerics.devices import full_precision
from uqgof.two_sample.copies import Array
from uqgof.two_sample.pool import effective_size
from uqgof.two_sample.reweighting.candidates import Candidates
from uqgof.two_sample.reweighting.scans import Residuals
from uqgof.two_sample.reweighting.terms import CONSTANT, Term, summed
from uqgof.two_sample.reweighting.trial import Trial
from uqgof.two_sample.reweighting.views import Axis, views_of

AXIS_EVENTS = 2**15  # of each sample
FIRST_EVENTS = 2**15
MOST_ROUNDS = 12
SETTLED, FAR = 5.0, 50.0  # the length of a step, in nats


class LogRatio(NamedTuple):
    axes: list[Axis]
    terms: list[Term]
    amplitudes: Tensor
    converged: bool

    @full_precision()
    def __call__(self, values: Tensor) -> Tensor:
        parts = (summed(self.terms, self.amplitudes, views_of(self.axes, each)) for each in values.split(2**17))
        return torch.cat([*parts]).double()


class Events(NamedTuple):
    """Both samples in a random order. The weights of each add up to its effective size."""

    views: Tensor
    is_data: Tensor
    weights: Tensor
    masses: Tensor  # as the weights, but never negative

    def first(self, n: int) -> "Events":
        return Events(*(each[..., :n] for each in self))

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        chances = logits.clamp(-25, 25).sigmoid()
        return self.weights * (self.is_data - chances), (self.masses * chances * (1 - chances)).clamp(min=1e-12)

    def safe_share(self, logits: Tensor, change: Tensor, promised: float) -> float:
        """Of a Newton step, which can overshoot far from the optimum."""
        signs, shares = 1 - 2 * self.is_data, np.array([1, 0.5, 0.25, 0.1])
        losses = [float(self.weights.double() @ softplus(signs * (logits + each * change)).double()) for each in shares]
        return float(shares[np.argmax(np.array(losses) <= min(losses) + promised / 4)])


@full_precision()
def fit_log_ratio(train: Sample, data: Sample, seed: int, categories: Sequence[int] = ()) -> LogRatio:
    rng = np.random.default_rng(seed)
    axes = _axes(train, data, categories, rng)
    everything = _pooled(train, data, axes, rng)
    candidates, n_events = Candidates(axes, everything.views), len(everything.weights)
    held: dict[Term, Array] = {CONSTANT: np.array([math.log(effective_size(data) / effective_size(train))])}
    chosen: list[Term] = []
    bends: list[Term] = []
    for number in range(MOST_ROUNDS):
        # While much is missing, a part of a large sample shows it
        events = everything.first(size if n_events > 1.5 * (size := FIRST_EVENTS * 4**number) else n_events)
        logits = summed([*held], _joined(held), events.views)
        residuals, curvatures = events.derivatives(logits)
        new = candidates.most_promising(Residuals(events.views, residuals, curvatures), chosen, is_first=not number)
        trial = Trial(candidates.lines, [*held, *new, *bends], len(axes))

        start = trial.joined(held)
        likelihood = trial.likelihood(start, events.views, residuals, curvatures)
        choice = trial.choice(likelihood)
        step = choice.amplitudes - start
        if (distance := step @ likelihood.curvature @ step / 2) > FAR:
            step *= events.safe_share(logits, summed(trial.terms, torch.from_numpy(step), events.views), distance)
        held, chosen = trial.parted(start + step), choice.terms
        if converged := bool(number > bool(chosen) and len(logits) == n_events and distance < SETTLED + len(chosen) / 2):
            break
        indices = trial.indices(likelihood, choice) if chosen else ()
        bends = [bend for index in indices for bend in candidates.bend(*index)]
    return LogRatio(axes, [*held], _joined(held), converged)


def _joined(held: dict[Term, Array]) -> Tensor:
    return torch.from_numpy(np.concatenate([*held.values()]))


def _axes(train: Sample, data: Sample, categories: Sequence[int], rng: np.random.Generator) -> list[Axis]:
    rows = (each.values[rng.choice(len(each), min(len(each), AXIS_EVENTS), replace=False)] for each in (train, data))
    probe = torch.cat([*rows]).cpu().numpy()
    return [Axis.of(column, number in categories) for number, column in enumerate(probe.T)]


def _pooled(train: Sample, data: Sample, axes: Sequence[Axis], rng: np.random.Generator) -> Events:
    views = torch.cat([views_of(axes, each.values) for each in (train, data)], 1)
    shares = [(each.weights_or_ones, effective_size(each)) for each in (train, data)]
    weights = torch.cat([given * (size / given.sum()) for given, size in shares])
    masses = torch.cat([given.abs() * (size / given.abs().sum()) for given, size in shares])
    order = torch.from_numpy(rng.permutation(len(weights))).to(views.device)
    for row in views:
        row.copy_(row[order])
    return Events(views, (order >= len(train)).float(), weights[order].float(), masses[order].float())


