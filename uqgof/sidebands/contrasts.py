"""How far a contrast U = Σ cᵦ·Sᵦ of a kernel's sums in the bins lies from 0, in standard deviations.

A narrow kernel holds few events, so U is taken as a multiple of a Poisson count with the same variance and skew.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from uqgof.numerics.arrays import Array
from uqgof.sidebands.kernels import BinSums
from uqgof.sidebands.spectrum import BinnedSpectrum

NEIGHBOURS = 8  # bins on either side, whose mean share a kernel varies about
LEAST_VARIANCE = 0.8  # of what it would be if a kernel's share were flat
LEAST_SKEW = 0.3


class Bins(NamedTuple):
    variances: Tensor  # (B,): Σw²
    totals: Tensor  # (B, J): Σ w·k, less a constant share, which would only cost digits
    squares: Tensor  # (B, J): Σ w²·(k − share)²
    sums: BinSums

    @classmethod
    def of(cls, spectrum: BinnedSpectrum, sums: BinSums) -> Self:
        places = np.arange(len(spectrum.counts))
        arrays = spectrum.yields, spectrum.variances, abs(places - places[:, None]) <= NEIGHBOURS
        yields, variances, near = (torch.from_numpy(each).to(sums.first) for each in arrays)
        shares = (near @ sums.mixed) / (near @ variances)[:, None]
        squares = sums.second - 2 * shares * sums.mixed + shares.square() * variances[:, None]
        return cls(variances, sums.first - yields[:, None] * shares.mean(0), squares.clamp_(min=0), sums)


class Neighbourhoods:
    """Some windows with their sidebands, as the weights (n, B) of the bins. A contrast has that shape too."""

    def __init__(self, bins: Bins, weights: Array, kernels: Tensor | slice = slice(None)) -> None:
        first, last = np.flatnonzero(weights.any(0))[[0, -1]].tolist()
        self._used = used = slice(first, last + 1)
        sums = bins.totals, bins.squares, bins.sums.second, bins.sums.third
        self._totals, self._squares, second, third = (each[used][:, kernels] for each in sums)
        self._variances = bins.variances[used]
        local = torch.from_numpy(weights[:, used]).to(bins.totals)
        self._least = (local @ self._squares).mul_(LEAST_VARIANCE / (local @ self._variances)[:, None]).add_(1e-9)
        self._jumps = (local @ third).div_((local @ second).clamp_(min=1e-20))

    def significance(self, contrast: Tensor) -> Tensor:
        """0 for a deficit. The variance is that under the null, so what the excess itself adds to it is taken out."""
        contrast = contrast[:, self._used]
        power, skew = self._moments(contrast)
        variance = ((contrast * (contrast - skew)) @ self._squares).maximum(self._least * power)
        excess = (contrast @ self._totals).clamp_(min=0)
        u = (excess * self._jumps).mul_(skew.clamp(min=LEAST_SKEW)).div_(variance).clamp_(0.01, 1e12)
        deviance = (1 + u).log_().mul_(1 + u).sub_(u).mul_(2)  # over the mean count, for the relative excess u
        return deviance.div_(variance).sqrt_().mul_(excess).div_(u)

    def misfit(self, contrast: Tensor) -> Tensor:
        """Of either sign. Bernstein's bound stands in for the deviance."""
        contrast = contrast[:, self._used]
        power, skew = self._moments(contrast)
        variance = (contrast.square() @ self._squares).maximum(self._least * power)
        size = (contrast @ self._totals).abs_()
        return variance.addcmul_(size * self._jumps, skew.abs() / 3).rsqrt_().mul_(size)

    def _moments(self, contrast: Tensor) -> tuple[Tensor, Tensor]:
        power = (contrast.square() @ self._variances).clamp(min=1e-12)
        return power[:, None], (contrast**3 @ self._variances / power)[:, None]
