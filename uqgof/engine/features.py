"""The features (Φ, k̃) of a fitted model: on its reference set, and summed over data."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof import fisher
from uqgof.engine.dictionary import Dictionary
from uqgof.engine.settings import Settings
from uqgof.engine.tangent import whitening
from uqgof.errors import InputError
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.score_table import DenseTable
from uqgof.numerics.seeds import derive_seed

STRAYS_EXPECTED = 0.05
MEAN_CHUNK = 2**17
MEAN_EVENTS_PER_TEST_EVENT = 8


class Centering(NamedTuple):
    """The model's means of the scores and kernels."""

    scores: Tensor
    kernels: Tensor  # (widths, J)
    sample_size: float  # infinite for exact means
    reach: float  # the plausibility below which the model all but never puts an event


class Sums(NamedTuple):
    """All that the statistic needs of a data set."""

    features: Tensor  # (M + J,), less their expectations
    kernels: Tensor  # (widths, J), raw
    n: float  # events within the model's reach
    n_strays: float

    def scaled_to(self, n_events: float) -> "Sums":
        factor = n_events / (self.n + self.n_strays)
        return Sums(factor * self.features, factor * self.kernels, factor * self.n, factor * self.n_strays)


class Features:
    """M whitened scores Φ = Wᵀψ, then J standardised kernels k̃, fit for data sets of up to `capacity` events.

    On the reference set they are kept in compact form: as ψ, and as the kernels' visible directions. Narrower kernels,
    for the scan, are only summed.
    """

    def __init__(self, model: NullModel, settings: Settings, capacity: int, seed: int) -> None:
        self.model = model
        self.dictionary = Dictionary.place(settings.kernels, model)
        self._by_width = [self.dictionary, *(self.dictionary.halvings() if settings.scan else ())]
        self._n_scores = model.n_parameters if settings.profiled else 0

        reference = model.reference(self._reference_size(settings, capacity), derive_seed(seed, "reference"))
        self.centering = self._center(reference, capacity, seed)
        self._reach = self.centering.reach if settings.lambda_max is None else -math.inf
        inside = self.within_reach(reference.events)
        events, self.weights = reference.events[inside], reference.weights[inside] / reference.weights[inside].sum()

        points = model.kernel_coordinates(events)
        self.deviations = torch.stack([each.deviations(model, points, self.weights) for each in self._by_width])
        self._basis = self.dictionary.visible_directions(self.deviations[0], 0.1 * settings.kernels.ridge / capacity)
        self._kernels = self._kernel_table(points)
        self._scores = model.score_table(events) if self._n_scores else DenseTable(events, 0)
        self._units = fisher.natural_units(model, self._scores, self.weights) if self._n_scores else events.new_empty(0)

        covariance = self._compact_covariance(self.weights)
        if not covariance.sum().isfinite():
            raise InputError(f"the scores of {type(model).__name__} are not finite on its own sample")
        self._steps = information = covariance[: self._n_scores, : self._n_scores]
        if self._n_scores:
            self._steps = whitening(model, information, self._units, settings.lambda_max, settings.linear_only)
        self.covariance = self._expanded(self._expanded(covariance).T)

    @property
    def n_directions(self) -> int:
        return self._steps.shape[1]

    def parameter_step(self, v: Tensor) -> Tensor:
        """Wv, in the units of θ."""
        return self._units * (self._steps @ v)

    def sums(self, data: Tensor) -> Sums:
        events = data[self.within_reach(data)]
        scores, kernels = self._raw_sums(events)
        if not scores.isfinite().all():
            raise InputError(f"the scores of {type(self.model).__name__} are not finite on the data")
        scores = self._steps.T @ (self._units * (scores - len(events) * self.centering.scores))
        standard = (kernels[0] - len(events) * self.centering.kernels[0]) / self.deviations[0]
        return Sums(torch.cat([scores, standard]), kernels, len(events), len(data) - len(events))

    def log_partition(self, b: Tensor) -> tuple[Tensor, Tensor]:
        """log Z(b) = log E exp(b·features), and its gradient.

        Centring the tilt on the reference set's own mean removes that set's first-order noise.
        """
        log_z, tilted = self._tilted_weights(b)
        change = tilted - self.weights
        compact = torch.cat([self._units * self._scores.summed(change), self._kernels.summed(change)])
        return log_z, self._expanded(compact)

    def tilted_covariance(self, b: Tensor) -> Tensor:
        """The Hessian of log Z at b."""
        return self._expanded(self._expanded(self._compact_covariance(self._tilted_weights(b)[1])).T)

    def _reference_size(self, settings: Settings, capacity: int) -> int:
        training = self.model.training_sample
        least = (
            2**13 if settings.scan and training.dimension <= 2 else 2**15
        )  # the verdict cannot wait for t's last digit
        return settings.reference_size or fisher.reference_size(self._n_scores, capacity / training.size, least)

    def _tilted_weights(self, b: Tensor) -> tuple[Tensor, Tensor]:
        v, alpha = b.split([self.n_directions, len(self.dictionary)])
        tilt = self._scores.times(self.parameter_step(v)) + self._kernels.times(alpha @ self._basis)
        log_weights = tilt - tilt @ self.weights + self.weights.log()
        log_z = log_weights.logsumexp(0)
        return log_z, (log_weights - log_z).clamp(min=-60).exp()

    def _compact_covariance(self, weights: Tensor) -> Tensor:
        def compact(rows: slice) -> Tensor:
            return torch.cat([(self._scores.rows(rows) * self._units).T.float(), self._kernels.rows(rows).T]).T

        return weighted_covariance(compact, weights)

    def _expanded(self, compact: Tensor) -> Tensor:
        """Map the first axis from the compact form to the features."""
        result = compact.new_empty(self.n_directions + len(self.dictionary), *compact.shape[1:])
        torch.matmul(self._steps.T, compact[: self._n_scores], out=result[: self.n_directions])
        torch.matmul(self._basis, compact[self._n_scores :], out=result[self.n_directions :])
        return result

    def _kernel_table(self, events: Tensor) -> DenseTable:
        table, projection = DenseTable(events, self._basis.shape[1]), (self._basis.T / self.deviations[0]).T.float()
        for rows in blocks(events, len(self.dictionary)):
            centered = self.dictionary(events[rows]).sub_(self.centering.kernels[0, :, None])
            torch.mm(centered.float().T, projection, out=table.values[rows])
        return table

    def within_reach(self, events: Tensor) -> Tensor:
        plausibility = self.model.plausibility(events)
        return (plausibility >= self._reach) & (plausibility < math.inf)  # at a pole, the scores are infinite

    def _raw_sums(self, events: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.model.summed_scores(events) if self._n_scores else events.new_empty(0)
        points = self.model.kernel_coordinates(events)
        return scores, torch.stack([each.sums(points) for each in self._by_width])

    def _center(self, reference: Reference, capacity: int, seed: int) -> Centering:
        model = self.model
        known = (model.kernel_means(each.centers, each.widths) for each in self._by_width)
        if means := [each for each in known if each is not None]:
            exact = torch.stack(means)
            levels, order = model.plausibility(reference.events).sort()
            beyond = int((reference.weights[order].cumsum(0) < STRAYS_EXPECTED / capacity).sum())
            return Centering(exact.new_zeros(self._n_scores), exact, model.mean_sample_size, float(levels[beyond]))

        # The scores' mean is known to be 0, but only if both come from one sample does its noise profile away.
        n_chunks = math.ceil(MEAN_EVENTS_PER_TEST_EVENT * capacity / MEAN_CHUNK)
        chunks = (model.sample(MEAN_CHUNK, derive_seed(seed, "means", index)) for index in range(n_chunks))
        parts = [(*self._raw_sums(chunk), model.plausibility(chunk).min()) for chunk in chunks]
        scores, kernels, lowest = (torch.stack(part) for part in zip(*parts, strict=True))
        if not (lowest.isfinite().all() and scores.isfinite().all()):
            raise InputError(f"the log-density or a score of {type(model).__name__} is not finite on its own sample")
        size = n_chunks * MEAN_CHUNK
        return Centering(scores.sum(0) / size, kernels.sum(0) / size, size, float(lowest.min()))
