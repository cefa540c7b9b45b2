"""The null distribution for weighted events and systematics, where labels cannot simply be permuted. It is not exact.

The observed sums are Σ a h f, over the amplitudes a. They have mean 0 for any h(x), and the least noise if h is the
inverse of the local variance. Each event has a size p on the positive side and m on the negative one: its own, and that
of its partner. A draw gives it +p with the chance m / (p + m), and else −m. A wrong partner therefore changes only the
scatter of the null distribution, and brings no bias that would grow with the samples.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.engine.nuisances import Nuisances
from uqgof.numerics.arrays import Array, Indices
from uqgof.two_sample.features import Family
from uqgof.two_sample.partners import Side
from uqgof.two_sample.pool import Pool
from uqgof.two_sample.relabelling import Relabelling, bundle_sums, dealt, n_bundles
from uqgof.two_sample.strata import Strata

FEWEST_TO_COMPARE = 2.0  # events that the other sample would be expected to have in a region
STEEP = 10.0  # times the usual weight
STRATUM = 128  # bundles whose events have like chances
NEWTON_STEPS = 12
LARGEST_TILT = 5.0
N_MISSES = 24
WEAK_PRIOR = 0.1  # the precision of a slope in the given columns, which narrow strata do not determine


class Pairing(NamedTuple):
    """For each event of the pool."""

    partners: Array
    efficiencies: Array  # h
    is_left_out: NDArray[np.bool_]

    @classmethod
    def of(cls, pool: Pool, worth: float = math.inf) -> Self:
        """A simulated training sample can be `worth` fewer events than it holds."""
        is_positive, own = pool.amplitudes > 0, np.abs(pool.amplitudes)
        positive, negative = Side.of(pool, is_positive), Side.of(pool, ~is_positive)
        negative = Side(negative.mean.clip(1 / worth), negative.drawn.clip(1 / worth))
        variances = positive.mean + negative.mean

        # Where one side's weights are so steep that it would have next to no events, nothing can be compared.
        others = np.where(is_positive, negative.mean, positive.mean)
        steep = np.flatnonzero(variances > STEEP * np.median(variances))
        steep = steep[np.argsort(-variances[steep])]
        is_light = others[steep] > variances[steep] / 2
        expected, found = np.cumsum(is_light * own[steep] / others[steep]), np.cumsum(~is_light)
        is_empty = (expected < FEWEST_TO_COMPARE) & (found < is_light.cumsum().clip(max=3 * FEWEST_TO_COMPARE))
        is_empty &= np.diff(variances[steep], append=0) < 0  # tied events go together
        is_left_out = variances >= variances[steep[is_empty]].min(initial=math.inf)
        return cls(np.where(is_positive, negative.drawn, positive.drawn), ~is_left_out / variances, is_left_out)


def multipliers(pool: Pool, families: Sequence[Family], pairing: Pairing, nuisances: Nuisances) -> Relabelling:
    """The normalisation and the systematics are profiled out of every sum. The pulls follow as further sums.

    With given columns, each stratum has a normalisation of its own.
    """
    events = torch.from_numpy(pool.values.T).to(pool.device)
    nuisances = Nuisances({name: each.with_trend or each for name, each in nuisances.responses.items()})
    strata, h = Strata(pool) if pool.given else None, pairing.efficiencies
    free = strata.slopes() if strata else np.ones((1, len(pool)))
    directions, n_free = np.vstack([free, nuisances.directions(events).T.cpu().numpy()]), len(free)  # g
    prior = np.diag(np.where(np.arange(len(directions)) < n_free, WEAK_PRIOR * bool(strata), 1.0))

    best = np.zeros(len(directions))
    for _ in range(NEWTON_STEPS):
        pulls, tilt = best, np.exp((best @ directions).clip(-LARGEST_TILT, LARGEST_TILT))
        h, tilt = strata.balance(pairing.efficiencies, tilt) if strata else (h, tilt)
        amplitudes = pool.amplitudes * np.where(pool.is_data, 1, tilt)
        own, partners = np.abs(amplitudes), pairing.partners * np.where(pool.is_data, tilt, 1)
        masses = h * own * partners / (own + partners)  # they sum to h times the density that both sides share
        directions = strata.centered(directions, masses) if strata else directions
        inverse = np.linalg.inv(directions * masses @ directions.T + prior)
        step = inverse @ (directions @ (h * amplitudes) - prior @ pulls)
        best = pulls + 0.8 * step

    scales = h * np.sqrt(own * partners / (1 - strata.lost_variance(masses) if strata else 1))
    skews = np.sign(amplitudes) * (own - partners) / np.sqrt(own * partners)
    bundles = _bundles(skews, n_bundles(families))
    misses = _misses(nuisances, events, np.sqrt(pulls**2 + inverse.diagonal())[n_free:])
    probes = np.vstack([h * amplitudes, masses * directions, masses * misses])
    summed = families, bundles, scales, probes
    terms, totals = strata.bundle_sums(*summed, masses) if strata else bundle_sums(pool, *summed)

    def by_bundle(values: Array) -> Array:
        return (values[bundles] * (bundles >= 0)).sum(0)

    def placed(values: Array) -> Tensor:
        return torch.from_numpy(values).to(totals)

    # Each true shift of a systematic is one more term. From every term goes what a fit of the directions would take.
    along = np.vstack(
        [np.stack([by_bundle(scales * each) for each in directions], 1), probes[1 + n_free :] @ directions.T]
    )
    responses, fitted = totals[1 : 1 + len(directions)], placed(along @ inverse).float()
    terms = torch.cat([terms, totals[1 + n_free :].float()]) if nuisances.responses else terms
    terms.addmm_(fitted, responses.float(), alpha=-1)
    terms = torch.cat([terms, fitted[:, n_free:]], 1) if nuisances.responses else terms
    observed = torch.cat([totals[0] - placed(step) @ responses, placed(pulls + step)[n_free:]])
    if len(bundles) > 1:
        _discount_common_part(terms, (bundles >= 0).sum(0))

    skew = by_bundle(skews * scales**3) / by_bundle(scales**3).clip(1e-300)
    return Relabelling(observed.float(), terms, (0.5 - skew / np.sqrt(4 * skew**2 + 16)).clip(1e-9, 1 - 1e-9))


def _misses(nuisances: Nuisances, events: Tensor, sizes: Array) -> Array:
    """Independent changes of the log-density that stand for the errors of the directions, at pulls of these sizes."""
    generator = torch.Generator().manual_seed(0)
    changes = events.new_zeros(len(events), N_MISSES if nuisances.responses else 0)
    for response, size in zip(nuisances.responses.values(), sizes, strict=True):
        misses = torch.randn(response.errors.shape[1], N_MISSES, generator=generator, device="cpu").to(events)
        changes += (response(events, misses) - response(events)[:, None]) * (size / math.sqrt(N_MISSES))
    return changes.T.cpu().numpy()


def _bundles(skews: Array, most: int) -> Indices:
    if len(skews) <= most:
        return np.arange(len(skews))[None]
    strata = np.array_split(np.argsort(skews, kind="stable"), most // STRATUM)
    return np.hstack([dealt(np.sort(each), STRATUM, math.ceil(len(strata[0]) / STRATUM)) for each in strata])


def _discount_common_part(terms: Tensor, sizes: Indices) -> None:
    """A bundle's n events share a multiplier, so what they have in common adds up n times, where √n is right."""
    counts = torch.from_numpy(sizes).to(terms).view(-1, STRATUM, 1)
    strata = terms[: len(sizes)].view(len(counts), STRATUM, -1)
    strata.addcmul_(counts.sqrt() - counts, strata.sum(1, keepdim=True) / counts.sum(1, keepdim=True))
