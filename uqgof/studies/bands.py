"""The covariance of means under a fitted model: to first order or over refits, and with an approximation's error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import torch
from torch import Tensor

from uqgof import fisher
from uqgof.density import DensityModel
from uqgof.engine.calibrations import can_refit
from uqgof.engine.options import MAX_REPEATS
from uqgof.engine.tangent import whitening
from uqgof.engine.toys import refuse_mostly_failed, repeat
from uqgof.engine.workers import Progress, Workers, checked_jobs, silent
from uqgof.errors import InputError, first_line, whole_number
from uqgof.null_model import Reference
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.seeds import derive_seed

METHODS = ("gaussian", "bootstrap")

# What a mixture misses of the truth, as a share of the variance of a mean that its scores do not span at all.
# These were measured: see "Coverage" in docs/measurements.md.
MISSED = {"bootstrap": 0.3, "gaussian": 0.5}
AT_THE_END, FEW_EVENTS = 8, 30  # it misses far more where its outermost component rests on a few events


class MeanErrors:
    """Of M quantities, from their `values` (S,) or (S, M) on the reference set."""

    def __init__(self, model: DensityModel, reference: Reference, values: Tensor) -> None:
        self.model, self.reference, self.values = model, reference, values.reshape(len(values), -1)
        mean = weighted_mean(values, reference.weights)
        self._centered = lambda rows: self.values[rows].double() - mean
        self.first_order = self._first_order()

    def widened(self, covariance: Tensor, method: str) -> Tensor:
        """A model that only approximates the truth errs by more than refits to its own events show."""
        if not self.model.is_approximation:
            return covariance
        ceiling = self._of_the_training_sample()
        if not can_refit(self.model):
            return ceiling
        deviations = ceiling.diagonal().sqrt().clamp(min=1e-150)
        spanned = (self.first_order.diagonal() / deviations**2).clamp(max=1)
        missed = MISSED[method] * (1 - spanned) * (1 + AT_THE_END * spanned / (1 + self._n_events() / FEW_EVENTS))
        # Only along the directions in which the means can vary: bins that add up to 1 must go on doing so.
        spectrum, axes = torch.linalg.eigh(ceiling / deviations / deviations[:, None])
        free = axes[:, spectrum > 1e-9 * spectrum[-1]]
        stretch = deviations[:, None] * (free @ free.T) * ((1 + missed).sqrt() / deviations)
        return stretch @ covariance @ stretch.T

    def _first_order(self) -> Tensor:
        """J Cov(θ̂) Jᵀ with J = Cov[f, ψ]. As J and F come from the same events, weak directions cannot inflate it."""
        model, (events, weights), p = self.model, self.reference, self.model.n_parameters
        table = model.score_table(events)
        units = fisher.natural_units(model, table, weights)
        joint = weighted_covariance(
            lambda rows: torch.cat([table.rows(rows) * units, self._centered(rows)], 1), weights
        )
        information = fisher.information(
            model, joint[:p, :p], lambda rows: table.rows(rows) * units, self.reference, units
        )
        response = joint[p:, :p] @ whitening(model, information, units)
        return response @ response.T

    def _n_events(self) -> Tensor:
        """How many training events each mean rests on; for a small bin, those in it."""
        weights = self.reference.weights
        squares = ((weights[rows], self._centered(rows).square()) for rows in blocks(weights, len(self.first_order)))
        second, fourth = torch.stack([torch.stack([w @ each, w @ each.square()]) for w, each in squares]).sum(0)
        return (self.model.training_sample.effective_size * second.square() / fourth).nan_to_num(0)

    def _of_the_training_sample(self) -> Tensor:
        (events, weights), training = self.reference, self.model.training_sample
        noise = training.weight_variance.at(events) if training.weight_variance else 1 / training.size
        return weighted_covariance(self._centered, weights * noise, centered=False)


@dataclass(frozen=True)
class Propagation:
    """A way to find the covariance, with the arguments of `propagate`."""

    method: str
    n_toys: int
    seed: int
    n_jobs: int
    progress: Progress = silent

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"the method must be from {', '.join(METHODS)}, not {self.method!r}")
        object.__setattr__(self, "n_toys", whole_number("n_toys", self.n_toys, 4, MAX_REPEATS))
        object.__setattr__(self, "n_jobs", checked_jobs(self.n_jobs))

    def covariance(self, errors: MeanErrors) -> tuple[Tensor, int]:
        """With the number of refits that failed."""
        covariance, n_failed = self._over_refits(errors) if self.method == "bootstrap" else (errors.first_order, 0)
        return errors.widened(covariance, self.method), n_failed

    def _over_refits(self, errors: MeanErrors) -> tuple[Tensor, int]:
        model, size = errors.model, errors.model.refits_at_once
        seeds = tuple(derive_seed(self.seed, "toy", number) for number in range(self.n_toys))
        batches = [seeds[start : start + size] for start in range(0, self.n_toys, size)]
        work, workers = partial(_reweighted, model, errors.reference), Workers.suited_to(model, self.n_jobs)
        means, failures = [], []
        for weights in chain.from_iterable(repeat(work, batches, workers, silent)):
            if isinstance(weights, str):
                failures.append(weights)
            else:
                means.append(weighted_mean(errors.values, weights))
            self.progress(len(means) + len(failures), self.n_toys)
        refuse_mostly_failed(failures, self.n_toys, "refits")
        return torch.atleast_2d(torch.stack(means, 1).cov()), len(failures)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    table = values.reshape(len(values), -1)
    return torch.stack([weights[rows] @ table[rows].double() for rows in blocks(table, table.shape[1])]).sum(0)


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
