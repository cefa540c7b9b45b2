"""Events from max(g, 0), where g = Σ wᵢ fᵢ has weights of either sign."""

import math
from collections.abc import Iterator
from functools import lru_cache
from uuid import UUID

import torch
from torch import Tensor

from uqgof.models.flows.densities import MemberDensities
from uqgof.models.flows.members import Members
from uqgof.numerics.kmeans import draw_categories
from uqgof.numerics.seeds import derive_seed, seeded

ROUND = 2**22  # the most densities evaluated in one round
CHUNK = 2**15
MOST_SHARED = 2**27  # densities that toys share, of 4 bytes each


def proposals(members: Members, weights: Tensor, n: int, given: Tensor | None = None) -> MemberDensities:
    """n events from the members, mixed by `weights` that are not negative."""
    return members.densities(members.sample(draw_categories(weights, n), given))


def accepted(members: Members, weights: Tensor, n: int) -> Iterator[MemberDensities]:
    """n independent events in all, by rejection: the members of positive weight add up to at least g."""
    positive = weights.clamp(min=0)
    while n:
        wanted = math.ceil(float(positive.sum()) * (n + 3 * math.sqrt(n)))
        densities = proposals(members, positive, min(wanted, ROUND // len(members)))
        kept = _is_accepted(densities, weights).nonzero()[:n, 0]
        n -= len(kept)
        yield densities.at(kept)


def accepted_given(members: Members, weights: Tensor, given: Tensor, dimension: int) -> Tensor:
    """The same at each row of given values, which is tried until it has its event."""
    events, waiting = given.new_empty(len(given), dimension), torch.arange(len(given), device=given.device)
    while len(rows := waiting[: ROUND // len(members)]):
        densities = proposals(members, weights.clamp(min=0), len(rows), given[rows])
        events[rows] = densities.events
        waiting = torch.cat([rows[~_is_accepted(densities, weights)], waiting[len(rows) :]])
    return events


def _is_accepted(densities: MemberDensities, weights: Tensor) -> Tensor:
    threshold = torch.rand_like(densities.log_scale) * (densities.relative @ weights.clamp(min=0))
    return ~(densities.relative @ weights < threshold)


def negative_mass(members: Members, weights: Tensor, n: int, given: Tensor | None = None) -> Tensor:
    """∫ max(−g, 0), from n events of the members of negative weight, which add up to at least that integrand."""
    negative = (-weights).clamp(min=0)
    if not negative.any():
        return negative.sum()
    relative = proposals(members, negative, n, given).relative
    return negative.sum() * ((relative @ -weights).clamp(min=0) / (relative @ negative)).mean()


def from_shared_proposals(
    members: Members, weights: Tensor, n: int, n_proposals: int, fit: UUID, seed: int
) -> MemberDensities:
    """n events by rejection from proposals that all toys of a fit share, with the bound lowered until n pass.

    A toy holds no event twice, and is by itself a sample of g. Two toys of n events from S proposals share n / S
    of their events, which correlates their statistics by about (n / S)².
    """
    shared, n_chunks = _shared_chunks(fit, seed), math.ceil(n_proposals / CHUNK)
    for number in range(len(shared), n_chunks):
        with seeded(derive_seed(seed, "pool", number), weights.device):
            chunk = proposals(members, torch.ones_like(weights), CHUNK)
        shared.append(chunk._replace(relative=chunk.relative.float()))
    importance = torch.cat([chunk.importance(weights) for chunk in shared[:n_chunks]]).double()
    keys = torch.rand_like(importance) / importance
    passed = (keys <= keys.topk(n, largest=False, sorted=False).values.max()).view(n_chunks, -1)
    toy = MemberDensities.joined(chunk.at(rows) for chunk, rows in zip(shared[:n_chunks], passed, strict=True))
    return toy._replace(relative=toy.relative.double()).at(slice(n))


@lru_cache(maxsize=1)
def _shared_chunks(fit: UUID, seed: int) -> list[MemberDensities]:
    """They belong to the process, since a worker gets a new copy of the model with each toy."""
    return []
