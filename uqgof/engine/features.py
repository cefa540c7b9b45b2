"""The features (Φ, k̃) of a fitted model: on its reference set, and summed over data."""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from uqgof import fisher
from uqgof.data.sample import Sample
from uqgof.data.weights import WeightVariance
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.engine.settings import Settings
from uqgof.engine.tangent import whitening
from uqgof.errors import InputError
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.devices import full_precision
from uqgof.numerics.score_table import DenseTable
from uqgof.numerics.seeds import derive_seed

STRAYS_EXPECTED = 0.05
DATA_CHUNK = 2**19
MEAN_CHUNK = 2**17
MEAN_EVENTS_PER_TEST_EVENT = 8
MANY_SCORES, MOST_LEVERAGE = 128, 4  # between these, a rough covariance costs the solver less than it saves
ROUGH_EVENTS = 4096


class Centering(NamedTuple):
    """The model's means of the scores and kernels."""

    scores: Tensor
    kernels: Tensor  # (widths, J)
    sample_size: float  # infinite for exact means
    reach: float  # the plausibility below which the model all but never puts an event


class Sums(NamedTuple):
    """All that the statistic needs of a data set."""

    features: Tensor  # (M + S + J,), less their expectations
    kernels: Tensor  # (widths, J), raw
    n: float  # events within the model's reach
    n_strays: float
    weight_variance: WeightVariance | None = None

    def joined(self, other: "Sums") -> "Sums":
        """Of two parts of one data set."""
        features, kernels = self.features + other.features, self.kernels + other.kernels
        return Sums(features, kernels, self.n + other.n, self.n_strays + other.n_strays, self.weight_variance)


def padded(vector: Tensor, size: int) -> Tensor:
    return torch.nn.functional.pad(vector, (0, size - len(vector)))


class Features:
    """M whitened scores Φ = Wᵀψ, S systematics, then J standardised kernels k̃, for up to `capacity` events.

    On the reference set they are kept in compact form: as ψ, and as the kernels' visible directions. A systematic is
    the combination of those that is closest to its direction. Narrower kernels, for the scan, are only summed.

    A toy needs no more than t, and not its last digit. So `for_toy` may use fewer reference events, and leaves the
    features' covariance rough where that pays.
    """

    def __init__(self, model: NullModel, settings: Settings, capacity: int, seed: int, for_toy: bool = False) -> None:
        self.model = model
        self.basis = KernelBasis.place(settings.kernels, model)
        centers = self.basis.centers
        self.by_width = [
            self.basis,
            *(KernelBasis(centers, centers.new_tensor(each)) for each in settings.narrower),
        ]
        self._n_scores = model.n_parameters if settings.profiled else 0
        is_plain = not (settings.scan or settings.nuisances.responses) and model.own_covariance() is None
        pays = self._n_scores >= MANY_SCORES and capacity <= MOST_LEVERAGE * model.training_sample.effective_size
        self._is_rough = for_toy and is_plain and pays

        reference = model.reference(self._reference_size(settings, capacity, for_toy), derive_seed(seed, "reference"))
        self.centering = self._center(reference, capacity, seed)
        self._reach = self.centering.reach if settings.lambda_max is None else -math.inf
        inside = self.within_reach(reference.events)
        events, self.weights = reference.events[inside], reference.weights[inside] / reference.weights[inside].sum()
        self.events, points = events, model.kernel_coordinates(events)

        self.deviations = torch.stack([each.deviations(model, points, self.weights) for each in self.by_width])
        least = 0.1 * settings.kernels.ridge / capacity
        self._visible = self.basis.visible_directions(self.deviations[0], least, may_keep_all=self._is_rough)
        self._kernels = self._kernel_table(points)
        self._scores = model.score_table(events) if self._n_scores else DenseTable(events, 0)
        self._units = fisher.natural_units(model, self._scores, self.weights) if self._n_scores else events.new_empty(0)

        self.systematics = settings.nuisances.directions(events)
        self._steps = self._whitening(settings)
        self._responses = self._regression(self.systematics, capacity)

    @cached_property
    def covariance(self) -> Tensor:
        return self._expanded(self._expanded(self._compact_covariance).T)

    @cached_property
    def rough_covariance(self) -> tuple[Tensor, Tensor]:
        """Enough to guide the solver: the variances of any features that it may take as uncorrelated, and the rest."""
        if not self._is_rough:
            return self.weights[:0], self.covariance
        golden = torch.arange(len(self.weights), device=self.weights.device) * 40503 % 2**16  # follows no stratum
        some, n_train = golden.argsort(stable=True)[:ROUGH_EVENTS], self.model.training_sample.effective_size
        values, weights = self._kernels.values[some], self.weights[some]
        kernels = weighted_covariance(lambda rows: values[rows], weights / weights.sum())
        return weights.new_full((self.n_steps,), 1 / n_train), self._visible @ kernels @ self._visible.T

    @cached_property
    def _compact_covariance(self) -> Tensor:
        return weighted_covariance(self._compact_rows, self.weights)

    @property
    def n_steps(self) -> int:
        """M"""
        return self._steps.shape[1]

    @property
    def n_directions(self) -> int:
        """M + S: all that the null hypothesis may move along."""
        return self.n_steps + self._responses.shape[1]

    def parameter_step(self, v: Tensor) -> Tensor:
        """Wv, in the units of θ."""
        return self._units * (self._steps @ v)

    def sums(self, data: Sample) -> Sums:
        """Weighted events count as their effective number."""
        counts = None if data.shares is None else data.effective_size * data.shares
        chunks = (slice(start, start + DATA_CHUNK) for start in range(0, len(data), DATA_CHUNK))
        parts = [
            self._sums_within_reach(data.values[rows], counts if counts is None else counts[rows]) for rows in chunks
        ]
        count, scores, kernels = (torch.stack(each).sum(0) for each in zip(*parts, strict=True))
        n = count.item()
        if not scores.isfinite().all():
            raise InputError(f"the scores of {type(self.model).__name__} are not finite on the data")
        scores = self._units * (scores - n * self.centering.scores)
        standard = (kernels[0] - n * self.centering.kernels[0]) / self.deviations[0]
        directions = self._expanded(torch.cat([scores, standard @ self._visible]))[: self.n_directions]
        return Sums(
            torch.cat([directions, standard]), kernels, n, max(0, data.effective_size - n), data.weight_variance
        )

    def log_partition(self, b: Tensor) -> tuple[Tensor, Tensor]:
        """log Z(b) = log E exp(b·features), and its gradient. b may end before the kernels, which are then at 0.

        Centring the tilt on the reference set's own mean removes that set's first-order noise.
        """
        log_z, tilted = self._tilted_weights(b)
        if len(b) == self.n_steps:  # the kernels' table is the larger one
            return log_z, (self._units * self._scores.summed(tilted - self.weights)) @ self._steps
        return log_z, self._expanded(self._compact_sums(tilted - self.weights))[: len(b)]

    def tilted_covariance(self, b: Tensor) -> Tensor:
        """The Hessian of log Z at b."""
        return self._expanded(self._expanded(weighted_covariance(self._compact_rows, self._tilted_weights(b)[1])).T)

    def within_reach(self, events: Tensor) -> Tensor:
        plausibility = self.model.plausibility(events)
        return (plausibility >= self._reach) & (plausibility < math.inf)  # at a pole, the scores are infinite

    def _reference_size(self, settings: Settings, capacity: int, for_toy: bool) -> int:
        training = self.model.training_sample
        quick = (settings.scan or for_toy) and training.dimension <= 2  # neither hangs on t's last digit
        leverage = capacity / training.effective_size
        return settings.reference_size or fisher.reference_size(self._n_scores, leverage, 2 ** (13 if quick else 15))

    def _whitening(self, settings: Settings) -> Tensor:
        if not self._n_scores:
            return self.weights.new_empty(0, 0)
        if self._is_rough:
            fisher_matrix = weighted_covariance(lambda rows: self._score_rows(rows).float(), self.weights)
        else:
            fisher_matrix = self._compact_covariance[: self._n_scores, : self._n_scores]
        if not fisher_matrix.sum().isfinite():
            raise InputError(f"the scores of {type(self.model).__name__} are not finite on its own sample")
        reference = Reference(self.events, self.weights)
        information = fisher.information(self.model, fisher_matrix, self._score_rows, reference, self._units)
        return whitening(self.model, information, self._units, settings.lambda_max, settings.linear_only)

    def _regression(self, targets: Tensor, capacity: int) -> Tensor:
        """Of functions on the reference set (S columns) on the compact form, less what no data set could show."""
        if not targets.shape[1]:
            return targets.new_empty(self._n_scores + self._visible.shape[1], 0)
        covariance, centered = self._compact_covariance, self.weights[:, None] * (targets - self.weights @ targets)
        products = torch.stack([self._compact_sums(column) for column in centered.T], 1)
        return torch.linalg.solve(covariance + torch.ones_like(covariance[0]).diag() / capacity, products)

    def _tilted_weights(self, b: Tensor) -> tuple[Tensor, Tensor]:
        v, nu, alpha = padded(b, self.n_directions + len(self.basis)).tensor_split([self.n_steps, self.n_directions])
        by_score, by_kernel = (self._responses @ nu).tensor_split([self._n_scores])
        tilt = self._scores.times(self.parameter_step(v) + self._units * by_score)
        if len(b) > self.n_steps:
            tilt += self._kernels.times(alpha @ self._visible + by_kernel)
        log_weights = tilt - tilt @ self.weights + self.weights.log()
        log_z = log_weights.logsumexp(0)
        return log_z, (log_weights - log_z).clamp(min=-60).exp()

    def _score_rows(self, rows: slice) -> Tensor:
        return self._scores.rows(rows) * self._units

    def _compact_rows(self, rows: slice) -> Tensor:
        return torch.cat([self._score_rows(rows).T.float(), self._kernels.rows(rows).T]).T

    def _compact_sums(self, weights: Tensor) -> Tensor:
        return torch.cat([self._units * self._scores.summed(weights), self._kernels.summed(weights)])

    def _expanded(self, compact: Tensor) -> Tensor:
        """Map the first axis from the compact form to the features."""
        result = compact.new_empty(self.n_directions + len(self.basis), *compact.shape[1:])
        torch.matmul(self._steps.T, compact[: self._n_scores], out=result[: self.n_steps])
        torch.matmul(self._responses.T, compact, out=result[self.n_steps : self.n_directions])
        torch.matmul(self._visible, compact[self._n_scores :], out=result[self.n_directions :])
        return result

    @full_precision()
    def _kernel_table(self, events: Tensor) -> DenseTable:
        table, projection = DenseTable(events, self._visible.shape[1]), (self._visible.T / self.deviations[0]).T.float()
        keeps_all = self._visible.equal(torch.ones_like(self.deviations[0]).diag())
        basis = self.basis.in_single_precision() if self._is_rough else self.basis
        for rows in blocks(events, len(basis)):
            centered = basis(events[rows]).sub_(self.centering.kernels[0, :, None]).float().T
            if keeps_all:
                table.values[rows] = centered.mul_(projection.diagonal())
            else:
                torch.mm(centered, projection, out=table.values[rows])
        return table

    def _sums_within_reach(self, events: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        inside = self.within_reach(events)
        counts = None if counts is None else counts[inside]
        return (inside if counts is None else counts).sum(), *self._raw_sums(events[inside], counts)

    def _raw_sums(self, events: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        model, points, scores = self.model, self.model.kernel_coordinates(events), events.new_zeros(self._n_scores)
        if self._n_scores and weights is None:
            scores = model.summed_scores(events)
        elif self._n_scores and weights is not None:
            for rows in blocks(events, self._n_scores, least=8192):
                scores += model.score_table(events[rows]).summed(weights[rows])
        return scores, torch.stack([each.sums(points, weights) for each in self.by_width])

    def _center(self, reference: Reference, capacity: int, seed: int) -> Centering:
        model = self.model
        known = (model.kernel_means(each.centers, each.widths) for each in self.by_width)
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
