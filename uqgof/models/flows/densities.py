"""The members' densities at a set of events, which are costly and so are kept for their next use."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from uqgof.numerics.devices import full_precision

MOST_CACHED = 2**25  # numbers


class MemberDensities(NamedTuple):
    """fᵢ(x) = exp(log_scale) · relativeᵢ, which neither overflows in small units nor underflows in a tail."""

    events: Tensor  # (N, D)
    log_scale: Tensor  # (N,)
    relative: Tensor  # (N, M)

    @classmethod
    def from_logs(cls, events: Tensor, logs: Tensor) -> Self:
        log_scale = logs.amax(1).nan_to_num(neginf=0)
        return cls(events, log_scale, (logs - log_scale[:, None]).exp_())

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def at(self, rows: Tensor | slice) -> Self:
        return type(self)(*(each[rows] for each in self))

    def log_prob(self, weights: Tensor) -> Tensor:
        """log g, which is −∞ where g ≤ 0."""
        return self.log_scale + (self.relative @ weights).clamp(min=0).log()

    def differences(self) -> Tensor:
        """∂g / ∂uⱼ = fⱼ − f_M, in the units of `relative`."""
        return self.relative[:, :-1] - self.relative[:, -1:]

    def scores(self, weights: Tensor) -> Tensor:
        """(fⱼ − f_M) / g. Where g ≤ 0 the density is 0 whatever a small step does, and so are the scores."""
        g = self.relative @ weights
        return self.differences().mul_(torch.where(g > 0, 1 / g, 0)[:, None])

    @full_precision()
    def importance(self, weights: Tensor) -> Tensor:
        """max(g, 0) over the members' plain mean."""
        return (self.relative @ weights.to(self.relative)).clamp(min=0) / self.relative.mean(1)


class DensityCache:
    """The densities at the latest events. The test asks for them to sample, to find strays and to sum scores."""

    _known: tuple[MemberDensities, Tensor, Tensor] | None = None  # with the events' sorted hashes, and their order

    def __reduce__(self) -> tuple[Any, ...]:
        return DensityCache, ()  # a copy starts empty

    def put(self, densities: MemberDensities) -> MemberDensities:
        if 0 < densities.relative.numel() <= MOST_CACHED:
            keys, order = _hashes(densities.events).sort()
            self._known = densities._replace(events=densities.events.clone()), keys, order
        return densities

    def get(self, events: Tensor) -> MemberDensities | None:
        """The densities at these events, if all of them are known, in any order."""
        if self._known is None:
            return None
        known, keys, order = self._known
        densities = known.at(order[torch.searchsorted(keys[:-1], _hashes(events))])
        return densities if torch.equal(densities.events, events) else None


def _hashes(events: Tensor) -> Tensor:
    hashes = events.new_zeros(len(events), dtype=torch.int64)
    for bits in events.view(torch.int64).T:
        hashes = ((hashes >> 32) ^ hashes) * 0x5851F42D4C957F2D + bits
    return hashes
