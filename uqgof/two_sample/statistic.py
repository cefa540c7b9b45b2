"""One statistic from the sums of all features: T = log Σₘ shareₘ / pₘ, after Wilson's harmonic mean p-value.

A measure m is a single feature or a family's sum of squares, and pₘ is its own approximate tail probability. The
shares add up to 1, so P(T > t) is near e⁻ᵗ however the measures depend on one another, and a family that sees nothing
costs only its share. The approximations shape the statistic; its p-value comes from relabelling.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import side_by_side
from uqgof.two_sample.features import Family
from uqgof.two_sample.relabelling import Relabelling

FAINTEST = 1e-5  # the root mean square of a feature's terms, below which they are rounding
ENOUGH_REACH = 6.0  # −log of the least p-value of a feature, from which it gets its full share (after Tarone)
EXCESS_SHARE = 0.8  # of a local feature's false alarms; the rest is for deficits
MOST_TOGETHER = 384  # features in a sum of squares
RIDGE = 0.3


class Binomials(NamedTuple):
    """Each sum as a multiple of a binomial count with its variance and skew, which sets its tails. Shapes are (J,)."""

    jumps: Tensor
    high: Tensor  # the expected numbers of successes and of failures
    low: Tensor
    scales: Tensor  # one over the standard deviation; 0 for a feature that is constant

    @classmethod
    def of(cls, relabelling: Relabelling) -> Self:
        terms, chances = relabelling.terms, relabelling.chances
        steps, skews = np.zeros((2, len(terms)))  # those of a normal multiplier
        steps[: len(chances)] = 1 / np.sqrt(chances * (1 - chances))
        skews[: len(chances)] = (1 - 2 * chances) * steps[: len(chances)]
        step, skew = (torch.from_numpy(each).to(terms) for each in (steps, skews))
        moments = terms.new_zeros(3, terms.shape[1], dtype=torch.float64)
        for rows in blocks(terms, terms.shape[1], least=32):
            variance = (squares := terms[rows].square()).sum(0)
            cubes = squares.mul_(terms[rows])
            moments += torch.stack([variance, skew[rows] @ cubes, step[rows] @ cubes.abs_()])
        is_alive = moments[0] > FAINTEST**2 * moments[0].quantile(0.9).clamp(min=1e-3)
        variance = moments[0].where(is_alive, 1)
        jumps = (moments[2] / variance).maximum(1e-3 * variance.sqrt())
        chance = (0.5 - moments[1] / (2 * jumps * variance)).clamp(1e-6, 1 - 1e-6)
        per_jump = variance / jumps.square()
        return cls(
            jumps.float(),
            (per_jump / (1 - chance)).float(),
            (per_jump / chance).float(),
            (is_alive * variance.rsqrt()).float(),
        )

    def significances(self, sums: Tensor) -> Tensor:
        """The signed root of the likelihood ratio. Beyond the binomial's range, its square grows in proportion."""
        excess = sums * (self.scales.sign() / self.jumps)
        inner = excess.clamp(-0.999 * self.high, 0.999 * self.low)
        half = (inner / self.high).log1p_().mul_(self.high + inner)
        half.addcmul_((inner / -self.low).log1p_(), self.low - inner)
        half.mul_(excess.div(inner).nan_to_num_(1))
        return half.clamp_(min=0).mul_(2).sqrt_().copysign_(excess)

    @property
    def reach(self) -> Tensor:
        """−log of the probability of the most extreme count."""
        total = self.high + self.low
        return total * (total / self.high.minimum(self.low)).log() * self.scales.sign()


class SumOfSquares(NamedTuple):
    """zᵀ(R + λ)⁻¹z for features with the correlations R, scaled to a χ² (after Satterthwaite)."""

    features: slice
    factor: Tensor
    freedom: Tensor
    share: float

    @classmethod
    def of(cls, terms: Tensor, scales: Tensor, features: slice, share: float) -> Self:
        some = terms[:, features] * scales[features]
        spectrum, axes = torch.linalg.eigh((some.T @ some).double())
        weights = spectrum.clamp(min=1e-9) / (spectrum + RIDGE)
        scale = weights @ weights / weights.sum()
        return cls(features, (axes / ((spectrum + RIDGE) * scale).sqrt()).float(), weights.sum() / scale, share)

    def log_odds(self, pulls: Tensor) -> Tensor:
        squares = (pulls[:, self.features] @ self.factor).square_().sum(1).double()
        tail = torch.special.gammaincc(self.freedom / 2, squares / 2)
        return (self.share / tail.clamp(min=1e-300)).log().float()


class Statistic:
    def __init__(self, relabelling: Relabelling, families: Sequence[Family], further: Sequence[float] = ()) -> None:
        """`further` are the shares of the sums that follow those of the families."""
        self.binomials = Binomials.of(relabelling)
        sizes = [*map(len, families)]
        summed = [each.together * (len(each) > 1) for each in families]
        total = sum(each.alone for each in families) + sum(summed) + sum(further)
        ends = np.cumsum(sizes).tolist()
        together = [
            (slice(end - size, min(end, end - size + MOST_TOGETHER)), share / total)
            for end, size, share in zip(ends, sizes, summed, strict=True)
            if share
        ]
        terms, scales = relabelling.terms, self.binomials.scales
        self._sums = [*side_by_side(lambda each: SumOfSquares.of(terms, scales, *each), together, terms.device, 4)]
        able = ((self.binomials.reach[: ends[-1]] / ENOUGH_REACH).clamp(max=1) ** 4).split(sizes)
        shares = [each.alone * own / own.sum().clamp(min=1e-3) for each, own in zip(families, able, strict=True)]
        self._shares = torch.cat([*shares, relabelling.terms.new_tensor(further)]) / total
        upwards = np.repeat([EXCESS_SHARE if each.kind == "local" else 0.5 for each in families], sizes)
        self._bias = self._shares * self._shares.new_tensor([*upwards - 0.5, *[0] * len(further)])

    def log_odds(self, significances: Tensor) -> Tensor:
        """log(share / p) of each single feature, with 1 / p ≈ (2 + 2.3 z) exp(z² / 2) on either side."""
        shares = torch.addcmul(self._shares / 2, self._bias, significances.sign())
        odds = shares.mul_(significances.abs().mul_(2.3).add_(2)).clamp_(min=1e-30)
        return odds.log_().addcmul_(significances, significances, value=0.5)

    def __call__(self, sums: Tensor) -> Tensor:
        """T for each row of sums (B, J)."""
        alone, pulls = sums.new_empty(len(sums)), sums * self.binomials.scales
        for rows in blocks(sums, sums.shape[1], least=8):
            significances = self.binomials.significances(sums[rows])
            odds = self.log_odds(significances)
            most = odds.amax(1)  # as `logsumexp`, which is slow where it underflows
            alone[rows] = odds.sub_(most[:, None]).clamp_(min=-50).exp_().sum(1).log_() + most
            pulls[rows].clamp_(-significances.abs_(), significances)  # so that no single event decides a sum
        return torch.stack([alone, *(each.log_odds(pulls) for each in self._sums)]).logsumexp(0)
