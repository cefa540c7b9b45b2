"""What a fit predicts for the mean of each feature, and how well it knows that to first order."""

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import torch
from torch import Tensor

from uqgof import fisher
from uqgof.density import DensityModel
from uqgof.engine.calibrations import can_refit, capacity_for
from uqgof.engine.computed.families import Families
from uqgof.engine.settings import Settings
from uqgof.engine.tangent import whitening
from uqgof.errors import InputError
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.devices import full_precision
from uqgof.numerics.seeds import derive_seed

LEAST_REFERENCE_SIZE = 2**13
REFERENCE_EVENTS_PER_PARAMETER = 6  # few: the refits make up for the noise of the Fisher matrix
MEAN_CHUNK = 2**15
MEAN_EVENTS_PER_EVENT = 8
STRAYS_EXPECTED = 0.05  # among as many events as the fit has seen
UNSEEN_UNDER_A_KERNEL = 0.25  # training events that any fit may have missed
UNSEEN_STRAYS_PER_COLUMN = 0.5
N_BUNDLES = 1024


class Covariance(NamedTuple):
    """Of the features' means: the variance of each, and the whole matrix for those in the sum of squares."""

    each: Tensor  # (J,)
    together: Tensor  # (T, T)

    @classmethod
    def of(cls, terms: Tensor, together: slice) -> "Covariance":
        """From independent one-sigma changes, (J, K)."""
        return cls(terms.square().sum(1), terms[together] @ terms[together].T)

    def plus(self, other: "Covariance", times: float = 1.0) -> "Covariance":
        return Covariance(self.each + times * other.each, self.together + times * other.together)

    def scaled(self, factors: Tensor) -> "Covariance":
        """With each variance times its factor, and the same correlations."""
        roots = factors[: len(self.together)].sqrt()
        return Covariance(self.each * factors, self.together * roots * roots[:, None])


class _Sizes(NamedTuple):
    """All that depends on the size of the data."""

    n_chunks: int  # of sampled events, for a model without closed forms
    doubt: float  # below 1 for a model that claims the true shape, and so is held to its tails by many data


class Prediction:
    """The J features are the kernels and, last, the flag of a stray."""

    def __init__(self, model: NullModel, settings: Settings, n_test: float) -> None:
        self.model, self.families = model, Families(model, settings)
        training, n_scores = model.training_sample, model.n_parameters * settings.profiled
        size = settings.reference_size or max(LEAST_REFERENCE_SIZE, REFERENCE_EVENTS_PER_PARAMETER * n_scores)
        self.reference = events, weights = model.reference(size, derive_seed(0, "reference"))
        self.n_seen = training.effective_size if math.isinf(model.mean_sample_size) else model.mean_sample_size
        levels, order = model.plausibility(events).sort()
        self._reach = levels[(weights[order].cumsum(0) < STRAYS_EXPECTED / self.n_seen).sum()]

        self._sizes = self._sizes_for(n_test)
        (self.means, squares, cubes), self.sampling_noise = self._moments()
        self._take_covariances(settings, n_scores, (squares - self.means.square()).clamp(min=0))

        # Where the model expects next to nothing, the training sample cannot vouch for it.
        self.unseen = UNSEEN_UNDER_A_KERNEL * self._sizes.doubt * self.training_noise
        self.unseen[-1] = UNSEEN_STRAYS_PER_COLUMN * training.dimension * self.training_noise[-1]
        self.of_the_unseen = self.unseen * self.training_noise  # the variance that they add to a predicted mean
        self.of_the_unseen[:-1] *= self._sizes.doubt
        third = cubes - 3 * self.means * squares + 2 * self.means**3
        self.jumps = (third + self.unseen) / (self.per_event.each + self.unseen)  # of a count with the same skew

    def serves(self, n_test: float) -> bool:
        """Whether one made for this many events would be the same."""
        other = self._sizes_for(n_test)
        return other.doubt == self._sizes.doubt and (other == self._sizes or not self.sampling_noise)

    def _sizes_for(self, n_test: float) -> "_Sizes":
        model, n = self.model, capacity_for(math.ceil(n_test))
        is_exact = can_refit(model) and not cast(DensityModel, model).is_approximation
        compared = n_test if can_refit(model) else min(n_test, self.n_seen)  # beside the ceiling, fewer will do
        doubt = min(1, self.n_seen / n) if is_exact else 1
        return _Sizes(math.ceil(MEAN_EVENTS_PER_EVENT * compared / MEAN_CHUNK), doubt)

    def features(self, events: Tensor) -> Tensor:
        """Shape (J, N)."""
        is_stray = self.model.plausibility(events) < self._reach
        return torch.cat([self.families(self.model.kernel_coordinates(events)), is_stray[None]])

    def sums(self, events: Tensor, weights: Tensor) -> Tensor:
        """Σ w·f, for weights (N,) or (N, K)."""
        total = weights.new_zeros(len(self.families) + 1, *weights.shape[1:])
        for rows in blocks(events, 4):  # one family at a time stays in the cache
            points = self.model.kernel_coordinates(events[rows])
            total[:-1] += torch.cat([each.sums(points, weights[rows]) for each in self.families.bases])
            total[-1] += (self.model.plausibility(events[rows]) < self._reach).to(weights) @ weights[rows]
        return total

    def centered_blocks(self, events: Tensor) -> Iterator[tuple[slice, Tensor]]:
        for rows in (slice(start, start + N_BUNDLES) for start in range(0, len(events), N_BUNDLES)):
            yield rows, self.features(events[rows]).sub_(self.means[:, None])

    def _moments(self) -> tuple[Tensor, float]:
        """E f, E f² and E f³, and one over the number of events from which they were sampled."""
        if (means := self.families.means(self.model)) is not None:
            moments = torch.stack([means, *(self.families.means(self.model, power) for power in (2, 3))])  # type: ignore[list-item]
            return torch.nn.functional.pad(moments, (0, 1), value=STRAYS_EXPECTED / self.n_seen), 0.0
        n_chunks = self._sizes.n_chunks
        moments = self.reference.weights.new_zeros(3, len(self.families) + 1)
        for index in range(n_chunks):
            chunk = self.model.sample(MEAN_CHUNK, derive_seed(0, "means", index))
            points = self.model.kernel_coordinates(chunk)
            for rows in blocks(points, len(self.families), least=128):
                values = self.families(points[rows])
                moments[:, :-1] += torch.stack(
                    [values.sum(1), (squares := values.square()).sum(1), squares.mul_(values).sum(1)]
                )
            moments[:, -1] += (self.model.plausibility(chunk) < self._reach).sum()
        return moments / (n_chunks * MEAN_CHUNK), 1 / (n_chunks * MEAN_CHUNK)

    @full_precision()
    def _take_covariances(self, settings: Settings, n_scores: int, variances: Tensor) -> None:
        """In one pass over the reference set, which gives only shares of the `variances`: those are known better."""
        model, (events, weights), together = self.model, self.reference, self.families.together
        scores = _Scores(model, self.reference, n_scores)
        misses = [each.misses(events) for each in settings.nuisances.responses.values()]
        variance = model.training_sample.weight_variance
        average = torch.full_like(weights, 1 / self.n_seen)
        noise = torch.stack([torch.ones_like(weights), variance.at(events) if variance else average], 1).float()
        signs = torch.randn(len(events), generator=torch.Generator().manual_seed(0), device="cpu").sign().to(noise)

        sizes = [n_scores, *(each.shape[1] for each in misses)]
        products, squares, bundles = (noise.new_zeros(len(variances), n) for n in (sum(sizes), 2, N_BUNDLES))
        matrix = weights.new_zeros(together.stop, together.stop)
        for rows, centered in self.centered_blocks(events):
            roots = weights[rows].sqrt()
            terms = _without_denormals(centered.mul_(roots))
            directions = torch.cat([scores.rows(rows), *(each[rows] for each in misses)], 1)
            products.addmm_(terms, _without_denormals(directions * roots[:, None]))
            matrix += centered[together] @ centered[together].T
            bundles[:, : len(roots)].addcmul_(terms, signs[rows])
            squares.addmm_(terms.square_(), noise[rows])

        found, weighted = (squares.double() + 1e-30).T
        factors = variances / found
        by_score, *by_miss = products.double().split(sizes, 1)
        spanned, steps = scores.effects(by_score, settings)
        self.n_directions, self.terms = steps.shape[1], (bundles[:-1], steps[:-1].float())  # for correlated draws
        self.per_event = Covariance(found, matrix).scaled(factors)
        self.spanned = Covariance.of(spanned, together).scaled(factors)  # the part of it that lies along the scores
        # Heavy events that happen to be missing from a region would hide how noisy it is.
        hidden = float(weights @ (1 / self.n_seen - noise[:, 1].double()).clamp(min=0)) if variance else 0.0
        self.of_the_fit = Covariance.of(steps, together).scaled(factors).plus(self.spanned, hidden)
        self.of_the_responses = [Covariance.of(each, together) for each in by_miss]
        self.training_noise = (
            (weighted / found).where(found > 1e-20, 0).clamp(min=1 / self.n_seen)
        )  # 1 / N_train, locally


class _Scores:
    """Those of the reference set, in their natural units."""

    def __init__(self, model: NullModel, reference: Reference, count: int) -> None:
        self._model, self._reference, self._count = model, reference, count
        if count:
            self._table = model.score_table(reference.events)
            self._units = fisher.natural_units(model, self._table, reference.weights)

    def rows(self, rows: slice) -> Tensor:
        return self._table.rows(rows) * self._units if self._count else self._reference.events[rows, :0]

    def effects(self, covariances: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
        """From Cov(f, ψ): the features along orthonormal scores, and their changes in one-sigma steps of the fit."""
        if not self._count:
            return covariances, covariances
        model = self._model
        matrix = weighted_covariance(lambda rows: _without_denormals(self.rows(rows)), self._reference.weights, False)
        if not matrix.sum().isfinite():
            raise InputError(f"the scores of {type(model).__name__} are not finite on its own sample")
        size = model.training_sample.effective_size
        information = fisher.information(model, matrix, self.rows, self._reference)
        steps = covariances @ whitening(model, information, self._units, settings.lambda_max)
        if model.own_covariance() is None and not (model.training_sample.weighted or settings.lambda_max):
            return steps * math.sqrt(size), steps
        matrix.diagonal().add_(1 / size)
        return torch.linalg.solve_triangular(torch.linalg.cholesky(matrix), covariances.T, upper=False).T, steps


def _without_denormals(values: Tensor) -> Tensor:
    """In single precision, whose products would be slow with them."""
    return torch.nn.functional.hardshrink(values.float(), 1e-15)
