"""The kernels whose shares of the events are followed along the mass."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from uqgof.numerics import kmeans
from uqgof.numerics.arrays import Indices
from uqgof.numerics.blocks import blocks
from uqgof.sidebands.spectrum import BinnedSpectrum
from uqgof.two_sample.pool import PROBE_EVENTS, WHITENING_RIDGE

N_KERNELS, KERNELS_PER_VIEW = 3072, 512
SIGNAL_WIDTHS = (0.3, 0.5, 0.7, 0.9)  # in spreads of the background
STRETCH = (0.8, 1.5)  # of the centres, since a signal may lie beyond all background
POWER, CEILING = 0.75, 3.0  # to which the ratio is raised; and the log of how far it rises beyond the signal's centre


class BinSums(NamedTuple):
    """Of each kernel k in each bin, shape (B, J), for weights w of mean size 1."""

    first: Tensor  # Σ w·k
    mixed: Tensor  # Σ w²·k
    second: Tensor  # Σ w²·k²
    third: Tensor  # Σ |w|³·k³


class SignalKernels:
    """Each is the ratio of a normal signal's density to a standard normal one, softened and cut off at a ceiling.

    Half of them see the views as they are, and half see them whitened. Most see only some of the views, so that a
    column without information costs little. The centres are events, spread out so that the tails get many.
    """

    def __init__(self, views: NDArray[np.float32], device: torch.device) -> None:
        rng, (n_views, n) = np.random.default_rng(0), views.shape
        self._points, self._device = torch.from_numpy(views), device
        self.probe = np.sort(rng.choice(n, min(n, PROBE_EVENTS), replace=False))
        probe = views[:, self.probe].astype(float)
        spectrum, axes = np.linalg.eigh(np.atleast_2d(np.cov(probe)))
        frames = np.stack([np.eye(n_views), axes / np.sqrt(spectrum + WHITENING_RIDGE) @ axes.T])
        self._frames = torch.from_numpy(np.vstack([*frames])).float().to(device)

        count = min(N_KERNELS, KERNELS_PER_VIEW * n_views)
        candidates = torch.from_numpy(rng.permutation(probe.T) @ frames[1]).float()
        whitened = candidates[kmeans.spread_rows(candidates, count // 2)].numpy()
        centers = np.resize(whitened @ np.linalg.inv(frames[1]), (count, n_views)) @ np.hstack([*frames])
        centers *= rng.uniform(*STRETCH, (count, 1))
        sizes = np.ceil(n_views ** np.sqrt(rng.random(count)) + rng.random(count) - 0.8)
        is_seen = rng.random((count, n_views)).argsort(1) < sizes[:, None]
        is_whitened = (rng.random(count) < 0.5)[:, None]
        is_seen = np.hstack([is_seen & ~is_whitened, is_seen & is_whitened])
        precisions = rng.choice(SIGNAL_WIDTHS, (count, 1)) ** -2.0
        linear, squared = is_seen * precisions * centers, is_seen * (1 - precisions) / 2
        constant = -(linear * centers + squared * centers**2).sum(1, keepdims=True) - CEILING
        self._exponents = (
            torch.from_numpy(np.hstack([linear, squared, constant]) * POWER / math.log(2)).float().to(device)
        )

    def __len__(self) -> int:
        return len(self._exponents)

    def __call__(self, events: slice | Indices, kernels: slice = slice(None)) -> Tensor:
        """Shape (n, J)."""
        return _kernels(self._terms(events), self._exponents[kernels])

    def _terms(self, events: slice | Indices) -> Tensor:
        points = self._points[:, events].to(self._device).T @ self._frames.T
        return torch.cat([points, points.square(), torch.ones_like(points[:, :1])], 1)

    def in_bins(self, spectrum: BinnedSpectrum) -> BinSums:
        weights = torch.from_numpy(spectrum.weights).to(self._exponents)
        factors = torch.stack([weights, weights**2, weights.abs() ** 3])
        sums = weights.new_zeros(len(spectrum.counts), 4, len(self))
        for own, start, end in zip(sums, spectrum.starts[:-1].tolist(), spectrum.starts[1:].tolist(), strict=True):
            terms, of_bin = self._terms(slice(start, end)), factors[:, start:end]
            for rows in blocks(terms, len(self), least=48):
                values = _kernels(terms[rows], self._exponents)
                own[:2].addmm_(of_bin[:2, rows], values)
                own[2:3].addmm_(of_bin[1:2, rows], squares := values.square())
                own[3:].addmm_(of_bin[2:, rows], squares.mul_(values))
        return BinSums(*sums.transpose(0, 1).contiguous())


def _kernels(terms: Tensor, exponents: Tensor) -> Tensor:
    return (terms @ exponents.T).clamp_(-24, 0).exp2_()
