"""For the conditional sample test: small groups of events whose given values are nearly the same.

The samples are compared only within a stratum, as in the test of Cochran, Mantel and Haenszel. What the given columns
still vary in there is profiled, as a tilt of the training sample.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor

from uqgof.data.spectrum import APART
from uqgof.numerics.arrays import Array, Indices
from uqgof.numerics.blocks import blocks
from uqgof.numerics.cells import Cells
from uqgof.two_sample.features import Family
from uqgof.two_sample.pool import Pool

LARGEST, LARGEST_WEIGHTED = 24, 64  # events in a stratum. Each loses the worth of one.
WIDEST, UNUSUALLY_WIDE = 0.15, 3.0  # a stratum may always be as wide as the first, or else the second times the usual
MOST_FOR_PRODUCTS = 8  # given columns


class Strata:
    def __init__(self, pool: Pool) -> None:
        self._pool, size = pool, LARGEST_WEIGHTED if pool.is_weighted else LARGEST
        points = [pool.points[each].double().numpy() * (APART if pool.kinds[each].levels else 1) for each in pool.given]
        spikes = (pool.kinds[each].spike_of(torch.from_numpy(pool.values[each])) for each in pool.given)
        points += [APART * each.numpy() for each in spikes if each.any()]
        widest = max(WIDEST, UNUSUALLY_WIDE * (size / len(pool)) ** (1 / len(pool.given)))
        cells = Cells(np.stack(points, 1), size, widest).of_points

        # A cell of tied events can be of any size, and is dealt into several strata.
        order, counts = np.argsort(cells, kind="stable"), np.bincount(cells)
        parts, cells = -(-counts // size), cells[order]
        places, within = np.divmod(np.arange(len(order)) - (counts.cumsum() - counts)[cells], parts[cells])
        self._of_events = np.empty_like(order)
        self._of_events[order] = (parts.cumsum() - parts)[cells] + within
        self._members = np.full((parts.sum(), places.max() + 1), -1)
        self._members[self._of_events[order], places] = order

    def slopes(self) -> Array:
        """(L, N): the terms of a quadratic in the given columns."""
        pool = self._pool
        smooth = [each for each in pool.given if not pool.kinds[each].levels]
        linear = pool.points[smooth].double().numpy()
        pairs = (
            combinations_with_replacement(linear, 2)
            if len(linear) <= MOST_FOR_PRODUCTS
            else zip(linear, linear, strict=True)
        )
        return np.vstack([np.ones(len(pool)), linear, *(first * second / 2 for first, second in pairs)])

    def balance(self, efficiencies: Array, tilt: Array) -> tuple[Array, Array]:
        """New h and tilt of the training sample, with which the samples weigh the same in every stratum.

        Each sample's sum is multiplied by the other's total. To divide it by its own would bias it, as weights scatter.
        """
        is_data, sizes = self._pool.is_data, efficiencies * self._pool.amplitudes
        of_data, of_training = self._total(sizes * is_data), self._total(-sizes * tilt * ~is_data)
        is_mixed = (of_data > 0) & (of_training > 0)
        ratio = np.divide(of_data, of_training, out=np.ones_like(of_data), where=is_mixed)
        return 2 * efficiencies * is_mixed * of_training / self._total(np.ones_like(sizes)), tilt * ratio

    def centered(self, values: Array, masses: Array) -> Array:
        """(L, N), each less its mean in the stratum."""
        shares = self._shares(masses)
        return np.stack([each - self._total(shares * each) for each in values])

    def lost_variance(self, masses: Array) -> Array:
        """The share that goes with that mean."""
        return self._total(self._shares(masses) ** 2).clip(max=0.5)

    def bundle_sums(
        self, families: Sequence[Family], bundles: Indices, scales: Array, probes: Array, masses: Array
    ) -> tuple[Tensor, Tensor]:
        """As the function of that name, for features less their means in the stratum."""
        pool, width = self._pool, sum(map(len, families))
        bundle_of, factors = np.zeros(len(pool) + 1, np.intp), np.vstack([self._shares(masses), scales, probes])
        bundle_of[bundles] = np.arange(bundles.shape[1])
        sums = torch.zeros(bundles.shape[1], width, dtype=torch.float32, device=pool.device)
        totals = sums.new_zeros(len(probes), width, dtype=torch.float64)
        strata = self._members[self._total(masses)[self._members[:, 0]] > 0]
        for rows in blocks(sums.new_empty(len(strata), 0), strata.shape[1] * width, least=256 // strata.shape[1]):
            events = strata[rows].ravel()
            points = pool.points[:, events].to(pool.device)
            shares, scale, *_ = own = torch.from_numpy(factors[:, events] * (events >= 0)).to(sums)
            values = torch.cat([family(points).T for family in families], 1)
            by_stratum = values.view(-1, strata.shape[1], width)
            by_stratum -= shares.view(-1, 1, strata.shape[1]) @ by_stratum
            totals += own[2:] @ values
            sums.index_add_(0, torch.from_numpy(bundle_of[events]).to(sums.device), values.mul_(scale[:, None]))
        return sums, totals

    def _shares(self, masses: Array) -> Array:
        return masses / self._total(masses).clip(min=1e-300)

    def _total(self, values: Array) -> Array:
        """For each event, the sum over its stratum."""
        return np.bincount(self._of_events, values)[self._of_events]
