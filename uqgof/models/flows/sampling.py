"""Events from max(g, 0), where g = Σ wᵢ fᵢ has weights of either sign."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

import torch
from torch import Tensor

from uqgof.models.flows.densities import Densities
from uqgof.models.flows.members import Members
from uqgof.numerics.kmeans import draw_categories
from uqgof.numerics.seeds import derive_seed, seeded

ROUND = 2**22  # the most densities evaluated in one round
POOL_CHUNK = 2**15
MOST_POOLED = 2**27  # densities, of 4 bytes each


def proposals(members: Members, weights: Tensor, n: int) -> Densities:
    """n events from the members, mixed by `weights` that are not negative."""
    return members.densities(members.sample(draw_categories(weights, n)))


def accepted(members: Members, weights: Tensor, n: int) -> Iterator[Densities]:
    """n independent events in all, by rejection: the members of positive weight add up to at least g."""
    positive = weights.clamp(min=0)
    while n:
        wanted = math.ceil(float(positive.sum()) * (n + 3 * math.sqrt(n)))
        found = proposals(members, positive, min(wanted, ROUND // len(members)))
        threshold = torch.rand_like(found.log_scale) * (found.relative @ positive)
        kept = (found.relative @ weights >= threshold).nonzero()[:n, 0]
        n -= len(kept)
        yield found.at(kept)


def negative_mass(members: Members, weights: Tensor, n: int) -> Tensor:
    """∫ max(−g, 0), from n events of the members of negative weight, which add up to at least that integrand."""
    negative = (-weights).clamp(min=0)
    if not negative.any():
        return negative.sum()
    relative = proposals(members, negative, n).relative
    return negative.sum() * ((relative @ -weights).clamp(min=0) / (relative @ negative)).mean()


class ProposalCache(NamedTuple):
    """Events of the members' plain mean with their densities, from which toys at any weights are picked.

    A toy holds no event twice, and is by itself a sample of g. Two toys of n events from a pool of S share n / S
    of their events, which correlates their statistics by about (n / S)².
    """

    fit: UUID
    seed: int

    def pick(self, members: Members, weights: Tensor, n: int, size: int) -> Densities:
        """Rejection from the first `size` events, with the bound lowered until n pass."""
        chunks = [self._chunk(members, weights, number) for number in range(math.ceil(size / POOL_CHUNK))]
        importance = torch.cat([chunk.importance(weights) for chunk in chunks]).double()
        keys = torch.rand_like(importance) / importance
        passed = (keys <= keys.topk(n, largest=False, sorted=False).values.max()).view(len(chunks), -1)
        found = Densities.joined(chunk.at(rows) for chunk, rows in zip(chunks, passed, strict=True))
        return found._replace(relative=found.relative.double()).at(slice(n))

    def _chunk(self, members: Members, weights: Tensor, number: int) -> Densities:
        made = _chunks_of(self)
        if number not in made:
            with seeded(derive_seed(self.seed, "pool", number), weights.device):
                found = proposals(members, torch.ones_like(weights), POOL_CHUNK)
            made[number] = found._replace(relative=found.relative.float())
        return made[number]


@lru_cache(maxsize=1)
def _chunks_of(pool: ProposalCache) -> dict[int, Densities]:
    """They belong to the process, since a worker gets a new copy of the model with each toy."""
    return {}
