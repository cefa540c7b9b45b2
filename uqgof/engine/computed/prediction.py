"""What a fit predicts for the mean of each feature, and how well it knows that to first order."""

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import torch
from torch import Tensor

from uqgof.density import DensityModel
from uqgof.engine.calibrations import can_refit, capacity_for
from uqgof.engine.computed.covariances import N_BUNDLES, Covariances, events_seen
from uqgof.engine.computed.families import Families
from uqgof.engine.settings import Settings
from uqgof.null_model import NullModel
from uqgof.numerics.blocks import blocks
from uqgof.numerics.seeds import derive_seed

LEAST_REFERENCE_SIZE = 2**13
REFERENCE_EVENTS_PER_PARAMETER = 6  # few: the refits make up for the noise of the Fisher matrix
POWERS = (1, 2, 3)
MEAN_CHUNK = 2**15
MEAN_EVENTS_PER_EVENT = 8
STRAYS_EXPECTED = 0.05  # among as many events as the fit has seen
UNSEEN_UNDER_A_KERNEL = 0.25  # training events that any fit may have missed
UNSEEN_STRAYS_PER_COLUMN = 0.5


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
        self.n_seen = events_seen(model)
        levels, order = model.plausibility(events).sort()
        self._reach = levels[(weights[order].cumsum(0) < STRAYS_EXPECTED / self.n_seen).sum()]

        self._sizes = self._sizes_for(n_test)
        (self.means, squares, cubes), self.sampling_noise = self._moments()
        variances, centered = (squares - self.means.square()).clamp(min=0), self.centered_blocks(events)
        self.covariances = Covariances.of(model, settings, self.reference, centered, variances, self.families.together)

        # Where the model expects next to nothing, the training sample cannot vouch for it.
        noise = self.covariances.training_noise
        self.unseen = UNSEEN_UNDER_A_KERNEL * self._sizes.doubt * noise
        self.unseen[-1] = UNSEEN_STRAYS_PER_COLUMN * training.dimension * noise[-1]
        self.of_the_unseen = self.unseen * noise  # the variance that they add to a predicted mean
        self.of_the_unseen[:-1] *= self._sizes.doubt
        third = cubes - 3 * self.means * squares + 2 * self.means**3
        self.variances = variances + self.unseen
        self.jumps = (third + self.unseen) / self.variances  # of a count with the same skew

    def serves(self, n_test: float) -> bool:
        """Whether one made for this many events would be the same."""
        other = self._sizes_for(n_test)
        return other.doubt == self._sizes.doubt and (other == self._sizes or not self.sampling_noise)

    def _sizes_for(self, n_test: float) -> _Sizes:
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
        if exact := [each for power in POWERS if (each := self.families.means(self.model, power)) is not None]:
            return torch.nn.functional.pad(torch.stack(exact), (0, 1), value=STRAYS_EXPECTED / self.n_seen), 0.0
        n_chunks = self._sizes.n_chunks
        moments = self.reference.weights.new_zeros(3, len(self.families) + 1)
        for index in range(n_chunks):
            chunk = self.model.sample(MEAN_CHUNK, derive_seed(0, "means", index))
            points = self.model.kernel_coordinates(chunk)
            for rows in blocks(points, len(self.families), least=128):
                values = self.families(points[rows])
                moments[:, :-1] += torch.stack([(values**power).sum(1) for power in POWERS])
            moments[:, -1] += (self.model.plausibility(chunk) < self._reach).sum()
        return moments / (n_chunks * MEAN_CHUNK), 1 / (n_chunks * MEAN_CHUNK)
