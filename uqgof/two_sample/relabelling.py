"""The sums of the features: as observed, and as the null hypothesis would have them.

Under the null the sums are Σₖ ξₖ tₖ, for fixed terms tₖ and random multipliers ξₖ of mean 0 and variance 1. A term
belongs to one event or, in a large pool, to a bundle of them, so that the draws cost the same for any number of events.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.numerics.arrays import Array, Indices
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import side_by_side
from uqgof.two_sample.features import Family
from uqgof.two_sample.pool import Pool

Multipliers = NDArray[np.float32]  # (B, K), for B relabellings

MOST_NUMBERS = 2**24  # in the terms
FEWEST_BUNDLES, MOST_BUNDLES = 2**10, 2**14


@dataclass(frozen=True)
class Relabelling:
    """A multiplier has one value for the training sample and one for the data. The last few may be normal instead."""

    observed: Tensor  # (J,)
    terms: Tensor  # (K, J), in single precision
    chances: Array  # of the higher value, for each multiplier that is not normal
    labels: Multipliers | None = None  # those that are permuted; None if the multipliers are independent
    strata: Indices | None = None  # within which they are permuted

    def with_normal_feature(self, observed: float) -> Self:
        """With one more sum, which has a standard normal distribution of its own."""
        terms = torch.nn.functional.pad(self.terms, (0, 1, 0, 1))
        terms[-1, -1] = 1
        return replace(self, observed=torch.cat([self.observed, self.observed.new_tensor([observed])]), terms=terms)

    def draw(self, n: int, rng: np.random.Generator) -> Multipliers:
        start = np.zeros((n, len(self.terms)), np.float32)
        if self.labels is not None:
            start[:, : len(self.labels)] = self.labels
        return self.redraw(start, np.arange(len(self.terms)), 1.0, rng)

    def some_rows(self, share: float, rng: np.random.Generator) -> Indices:
        """A random share of the terms, in order, and all the normal ones."""
        size = len(self.chances)
        chosen = rng.choice(size, min(size, max(2, round(share * size))), replace=False)
        return np.append(np.sort(chosen), np.arange(size, len(self.terms)))

    def redraw(self, old: Multipliers, rows: Indices, share: float, rng: np.random.Generator) -> Multipliers:
        """New multipliers for these rows, which keep the null distribution. A normal one changes only by a `share`."""
        labelled = rows[rows < len(self.chances)]
        new, n = np.empty_like(old), len(labelled)
        noise = rng.standard_normal(old[:, n:].shape)
        new[:, n:] = (1 - share) * old[:, n:] + math.sqrt(share * (2 - share)) * noise
        if self.strata is None:
            chances = self.chances[labelled]
            new[:, :n] = standardized(rng.random((len(old), n)) < chances, chances)
        else:
            ends = np.flatnonzero(np.diff(self.strata[labelled], append=-1)) + 1
            for stratum in map(slice, [0, *ends], ends):
                new[:, stratum] = rng.permuted(old[:, stratum], axis=1)
        return new

    def sums(self, multipliers: Multipliers, rows: Indices | None = None) -> Tensor:
        """Shape (B, J)."""
        terms = self.terms if rows is None else self.terms.index_select(0, torch.from_numpy(rows).to(self.terms.device))
        return torch.from_numpy(multipliers).to(terms.device) @ terms


def standardized(is_high: NDArray[np.bool_], chances: Array) -> Multipliers:
    odds = np.sqrt(chances / (1 - chances)).astype(np.float32)
    return np.where(is_high, 1 / odds, -odds)


def n_bundles(families: Sequence[Family]) -> int:
    return int(np.clip(MOST_NUMBERS // sum(map(len, families)), FEWEST_BUNDLES, MOST_BUNDLES))


def dealt(events: Indices, count: int, depth: int) -> Indices:
    """Into `count` bundles, as cards are. Shape (depth, count), with −1 where a bundle has run out."""
    return np.pad(events, (0, depth * count - len(events)), constant_values=-1).reshape(depth, count)


def bundle_sums(
    pool: Pool, families: Sequence[Family], bundles: Indices, scales: Array, probes: Array
) -> tuple[Tensor, Tensor]:
    """In one pass over the events: Σ scale·f in each bundle, (K, J), and Σ probe·f for probes (P, N), (P, J)."""
    sizes = [len(each) for each in families]
    sums = torch.empty(bundles.shape[1], sum(sizes), dtype=torch.float32, device=pool.device)

    def of_block(part: slice) -> Tensor:
        events, totals = bundles[:, part], sums.new_zeros(len(probes), sum(sizes), dtype=torch.float64)
        points = pool.points[:, events].transpose(0, 1).contiguous().to(pool.device)
        factors = torch.from_numpy(np.vstack([scales[None, events], probes[:, events]]) * (events >= 0)).to(sums)
        for family, own, total in zip(families, sums[part].split(sizes, 1), totals.split(sizes, 1), strict=True):
            running = sums.new_zeros(own.T.shape)
            for layer, factor in zip(points, factors.unbind(1), strict=True):
                running.addcmul_(values := family(layer), factor[0])
                if len(probes):
                    total += factor[1:] @ values.T
            own.copy_(running.T)
        return totals

    return sums, reduce(torch.add, side_by_side(of_block, blocks(sums, sum(sizes), least=256), pool.device, least=1))


def permutations(pool: Pool, families: Sequence[Family]) -> Relabelling:
    """Exact, for unweighted events: bundles of equal size are as exchangeable as their events are."""
    per_bundle = max(1, len(pool) / n_bundles(families))
    samples = np.flatnonzero(~pool.is_data), np.flatnonzero(pool.is_data)
    per_bundle = (least := min(map(len, samples))) / math.ceil(least / per_bundle)
    counts = [round(len(each) / per_bundle) for each in samples]
    depth = max(math.ceil(len(each) / count) for each, count in zip(samples, counts, strict=True))
    bundles = np.hstack([dealt(each, count, depth) for each, count in zip(samples, counts, strict=True)])
    sizes = (bundles >= 0).sum(0)
    order = np.lexsort((bundles[0], sizes))
    bundles, sizes, chance = bundles[:, order], sizes[order], counts[1] / sum(counts)

    scales = np.full(len(pool), math.sqrt(chance * (1 - chance)))
    terms = bundle_sums(pool, families, bundles, scales, np.empty((0, len(pool))))[0]
    for stratum in terms.split(np.unique(sizes, return_counts=True)[1].tolist()):
        stratum -= stratum.mean(0)
    chances = np.full(len(terms), chance)
    labels = standardized(pool.is_data[bundles[0]], chances)
    return Relabelling(torch.from_numpy(labels).to(terms) @ terms, terms, chances, labels, sizes)
