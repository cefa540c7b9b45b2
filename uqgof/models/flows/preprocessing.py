"""The fixed map from the user's units to the interval on which the splines can be trained.

A spline cannot move the mass beyond its bound. So each column is standardised, and a tail that reaches too far is
drawn in: z past the knee becomes knee + s log(1 + (z − knee) / s), with a softness s that fits the farthest event in.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from uqgof.data.training import TrainingSample
from uqgof.models.flows.spline import BOUND

KNEE = 2.5
FARTHEST = BOUND - 0.5  # leaves room for events a little beyond the training sample's


class Preprocessing(NamedTuple):
    center: Tensor  # (D,)
    spread: Tensor  # (D,)
    softness: Tensor  # (2, D): of the lower and the upper tail

    @classmethod
    def covering(cls, events: Tensor, training: TrainingSample) -> Self:
        low, high = training.standardize(events).aminmax(dim=0)
        excess = (torch.stack([-low, high]) - KNEE).clamp(min=0)
        # A grid, so that the rounding of other units gives the very same map. The last is as good as no squeeze.
        grid = torch.logspace(-4, 20, 97, base=2, dtype=events.dtype, device=events.device)
        fitting = (_squeezed(excess[..., None], grid) <= FARTHEST - KNEE).sum(-1)
        return cls(training.center.to(events), training.spread.to(events), grid[(fitting - 1).clamp(min=0)])

    def forward(self, events: Tensor) -> tuple[Tensor, Tensor]:
        """The events (N, D) as the splines see them, and the logarithm of the map's slope in each column."""
        z = (events - self.center) / self.spread
        core, excess, softness = self._split(z)
        log_slopes = -(excess / softness).log1p() - self.spread.log()
        return core + z.sign() * _squeezed(excess, softness), log_slopes

    def inverse(self, inner: Tensor) -> Tensor:
        core, excess, softness = self._split(inner)
        return self.center + self.spread * (core + inner.sign() * softness * (excess / softness).expm1())

    def _split(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        core = values.clamp(-KNEE, KNEE)
        return core, (values - core).abs(), torch.where(values < 0, self.softness[0], self.softness[1])


def _squeezed(excess: Tensor, softness: Tensor) -> Tensor:
    return softness * (excess / softness).log1p()
