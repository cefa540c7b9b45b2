"""One statistic for the whole scan, T = log Σ share·exp(Z² / 2), and its global p-value.

The sum leaves out the many small Z, which say nothing.

Without a signal, the local significances form a normal field whose correlations are those of the windows times those
of the kernels. Plain draws of it give the bulk of T. For the tail, one window and kernel are picked by their share
and forced up to where they would bring about the observed T; such a draw counts by its likelihood ratio.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logsumexp
from torch import Tensor

from uqgof.engine import chi2
from uqgof.engine.tails import significance_of
from uqgof.numerics.arrays import Array
from uqgof.numerics.seeds import derive_seed
from uqgof.sidebands.kernels import SignalKernels
from uqgof.sidebands.trends import Smoother
from uqgof.sidebands.windows import Windows

N_FIELDS, FORCED_PER_FIELD = 96, 2
DRAWN_KERNELS, PROBE_EVENTS = 256, 4096
FLOOR, FAINT = 3.5, -12.0  # Z; and the log of what those below it count, so that a best window remains
HEADROOM = 18.0  # in Z² / 2 above T: beyond the log of the number of windows and kernels
BUMP, BY_BUMP = 2.0, 0.7  # the significance that a signal may have in the mass alone, and the share that follows it


def window_shares(windows: Windows, smoother: Smoother) -> Array:
    """Of the false alarms. Each width gets as much, and a window gets more if the mass spectrum has a bump there.

    The test takes the masses as given, so it is valid with any such shares, whatever the spectrum's shape.
    """
    spectrum, inside = windows.spectrum, windows.inside
    sizes, counts = np.diff(spectrum.edges).clip(1e-300), spectrum.counts
    expected = sizes * np.exp(smoother(np.log(counts / sizes), counts**-0.5).values)
    bumps = inside @ (counts - expected) / np.sqrt(inside @ expected)
    even = windows.steps
    favoured = even * np.exp(BUMP * (bumps - bumps.max()))
    return (1 - BY_BUMP) * even / even.sum() + BY_BUMP * favoured / favoured.sum()


def evidence(significances: Tensor, shares: Array) -> Array:
    """Each window's part of T, whose log-sum is T."""
    odds = torch.where(significances > FLOOR, significances.square() / 2, significances + FAINT).logsumexp(1)
    return (odds - math.log(significances.shape[1])).double().cpu().numpy() + np.log(shares)


class Tail(NamedTuple):
    pvalue: float
    significance: float
    significance_error: float


class Field:
    """The local significances under the null, for some of the kernels, which stand in for all."""

    def __init__(self, windows: Windows, kernels: SignalKernels, shares: Array, seed: int) -> None:
        self._seed, self._shares = derive_seed(seed, "search"), shares
        values = kernels(kernels.probe[:: math.ceil(len(kernels.probe) / PROBE_EVENTS)], slice(DRAWN_KERNELS))
        covariance = values.double().T.cov().cpu().numpy() + 1e-12 * np.eye(values.shape[1])
        contrasts = (windows.profile - windows.prediction()) * np.sqrt(windows.spectrum.variances)
        self._windows, self._kernels = (
            torch.from_numpy(each / np.linalg.norm(each, axis=1, keepdims=True)).to(values)
            for each in (contrasts, np.linalg.cholesky(covariance))
        )

    def tail(self, t: float) -> Tail:
        """T ≥ t needs some Z² / 2 ≥ t, so the forced values start there."""
        rng, windows, kernels = np.random.default_rng(self._seed), self._windows, self._kernels
        low, high = math.sqrt(max(2 * t, FLOOR**2)), math.sqrt(2 * (max(t, 0) + HEADROOM))
        n_forced = N_FIELDS * FORCED_PER_FIELD
        heights = low + (high - low) * (np.arange(n_forced) + rng.random()) / n_forced
        shares = torch.from_numpy(self._shares / len(kernels)).to(windows)

        def measured(z: Tensor) -> Tensor:
            """T, and its part from where the forced values lie."""
            rows = (z.amax(1) > FLOOR).nonzero()[:, 0]
            odds = z[rows].clamp_(min=0).square_().sub_(low**2).mul_(0.5 / math.log(2)).clamp_(-60, 60).exp2_()
            odds = torch.threshold_(odds, math.exp((FLOOR**2 - low**2) / 2), 0)
            return torch.stack([odds.sum(1), torch.threshold_(odds, 1, 0).sum(1)]) @ shares[rows]

        def fields() -> Iterator[Tensor]:
            while True:
                noise = torch.from_numpy(rng.standard_normal((windows.shape[1], len(kernels)), np.float32))
                yield (z := windows @ (noise.to(windows) @ kernels.T))
                yield z.neg_()

        draws = []
        for own, z in zip(heights.reshape(-1, N_FIELDS).T.tolist(), fields(), strict=False):
            draws.append(measured(z))
            for height in own:
                w, j = int(rng.choice(len(windows), p=self._shares)), int(rng.integers(len(kernels)))
                draws.append(measured(z.addr(windows @ windows[w] * (height - z[w, j]), kernels @ kernels[j])))
        statistics, forced = torch.stack(draws).double().log().cpu().numpy().T + low**2 / 2
        log_ratios = forced + math.log(math.sqrt(2 * math.pi) / (high - low))  # of the forced density to the plain one
        log_weights = -np.logaddexp(math.log(N_FIELDS), math.log(n_forced) + log_ratios)
        return _estimate(log_weights, statistics >= t)


def _estimate(log_weights: Array, is_beyond: Array) -> Tail:
    log_weights = log_weights - logsumexp(log_weights)
    log_p = min(float(logsumexp(log_weights[is_beyond])), -1 / N_FIELDS)
    parts = np.exp(log_weights[is_beyond] - log_p)
    z = significance_of(log_p)
    error = math.sqrt(parts @ parts * -math.expm1(log_p))
    return Tail(chi2.pvalue_from(log_p), z, significance_of(log_p - error) - z)
