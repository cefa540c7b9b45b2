"""Two samples as the labelled events of one logistic regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from uqgof.data.sample import Sample
from uqgof.numerics.seeds import derive_seed
from uqgof.two_sample.pool import effective_size
from uqgof.two_sample.reweighting.scans import Residuals
from uqgof.two_sample.reweighting.views import Axis, views_of

EVENTS_LENT, MOST_LENT = 10, 0.003  # by each sample to the other; the same as a share
SLACK, HALVINGS = 3.0, 12  # nats by which a step may fall short of its promise


class Events(NamedTuple):
    views: Tensor
    labels: Tensor  # about 1 for the data, and 0 for the training sample
    weights: Tensor  # positive; those of a sample add up to its effective size
    given: Tensor  # as they were before the negative ones were cancelled, which says how noisy they are

    @classmethod
    def of(cls, samples: Sequence[Sample], positive: Sequence[Tensor], axes: Sequence[Axis], seed: int) -> "Events":
        """In a random order. Each sample lends the other a trace of itself, so the ratio is finite beyond a cut too."""
        sizes, parts = [*map(effective_size, samples)], []
        lent = min(MOST_LENT, EVENTS_LENT / min(sizes))
        for is_data, (sample, weights) in enumerate(zip(samples, positive, strict=True)):
            total = (own := sizes[is_data]) + (trace := lent * sizes[1 - is_data])
            scaled = (each * (total / each.sum()) for each in (weights, sample.weights_or_ones))
            parts.append(torch.stack([torch.full_like(weights, (own if is_data else trace) / total), *scaled]).float())
        views, table = torch.cat([views_of(axes, each.values) for each in samples], 1), torch.cat(parts, 1)
        order = np.random.default_rng(derive_seed(seed, "order")).permutation(views.shape[1])
        for row in (*views, *table):
            row.copy_(row[order])
        return cls(views, *table)

    def first(self, n: int) -> "Events":
        return Events(*(each[..., :n] for each in self))

    def residuals(self, logits: Tensor) -> tuple[Residuals, Tensor]:
        """And the variance of each slope."""
        chances = logits.clamp(-25, 25).sigmoid()
        misses, curvatures = self.labels - chances, self.weights * chances * (-logits).clamp(-25, 25).sigmoid()
        return Residuals(self.views, self.weights * misses, curvatures.clamp(min=1e-20)), (self.given * misses).square()

    def trusted_share(self, logits: Tensor, change: Tensor, residuals: Residuals) -> float:
        """The part of a step over which the likelihood keeps to its second order."""
        logits, change, weights = logits.double(), change.double(), self.weights.double()
        slope, curvature = float(residuals.slopes.double() @ change), float(residuals.curvatures.double() @ change**2)
        before = softplus(logits)
        for share in 0.5 ** np.arange(HALVINGS):
            gain = float(weights @ (self.labels * change * share - softplus(logits + share * change) + before))
            if gain > share * slope - 0.75 * share**2 * curvature - SLACK:
                return float(share)
        return 0.0
