"""The direction of a systematic: a smooth g, such that the density at ν standard deviations is p·exp(ν g).

(p₊ − p₋) / (p₊ + p₋) is regressed on kernels. Each of its components is then shrunk by how much of it is noise, under a
spectrum that is fitted to them all, so that the varied samples' fluctuations do not become a direction of their own.
A second version first fits each column and its square, and leaves only the rest to the kernels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.data.systematic import Variation
from uqgof.data.training import TrainingSample
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.numerics import kmeans
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.seeds import seeded

Basis = Callable[[Tensor], Tensor]  # from points (N, D) to values (J, N)

N_KERNELS = 300
CANDIDATES = 4096
OUTLINE_POINTS = 8
KNEE = 2.0  # spreads beyond which distances are compressed
FAINTEST = 1e-7  # the least variance of a component, relative to the largest
LEAST_GAIN = 9.0  # in 2 log L, for the samples to count as showing an effect
LARGEST_ASYMMETRY = 0.95
LEAST_LIKENESS = 0.5  # the correlation from which two sides count as going the same way


class Regression(NamedTuple):
    """The asymmetry's components along a whitened basis."""

    means: Tensor  # (J,), of the basis
    whitening: Tensor  # (J, m)
    spectrum: Tensor  # (m,), as are the rest
    found: Tensor
    variances: Tensor

    @classmethod
    def of(cls, basis: Basis, points: list[Tensor], shares: list[Tensor]) -> Self:
        pooled, sizes = torch.cat(points), torch.cat(shares).abs()
        sizes, width = sizes / sizes.sum(), len(basis(pooled[:1]))
        means = sum((basis(pooled[rows]) @ sizes[rows] for rows in blocks(pooled, width, 256)), pooled.new_zeros(width))
        spectrum, axes = torch.linalg.eigh(weighted_covariance(lambda rows: basis(pooled[rows]).T, sizes))
        kept = spectrum > FAINTEST * spectrum[-1]
        whitening = axes[:, kept] * spectrum[kept].rsqrt()

        def terms(side: int, rows: slice) -> Tensor:
            return (basis(points[side][rows]).T - means) @ whitening * (shares[side][rows, None] * (0.5 - side))

        if len(points[0]) == len(points[1]):  # if the rows are the same events varied, most of their noise cancels
            parts = (terms(0, rows) + terms(1, rows) for rows in blocks(points[0], N_KERNELS))
        else:
            parts = (terms(side, rows) for side in (0, 1) for rows in blocks(points[side], N_KERNELS))
        found, variances = torch.stack([torch.stack([part.sum(0), part.square().sum(0)]) for part in parts]).sum(0)
        return cls(means, whitening, spectrum[kept], found, variances)

    @property
    def trust(self) -> Tensor:
        return _signal_shares(self.found, self.variances + 1e-30, self.spectrum / self.spectrum[-1])

    @property
    def amplitudes(self) -> Tensor:
        return self.whitening @ (self.trust * self.found)

    @property
    def errors(self) -> Tensor:
        return self.whitening * (self.trust * self.variances).sqrt()


@dataclass(frozen=True, eq=False)
class Response:
    training: TrainingSample
    basis: Basis
    means: Tensor  # (J,)
    amplitudes: Tensor  # (J,); all 0 if the samples show no effect
    errors: Tensor  # (J, m): independent one-sigma changes of the amplitudes
    span: float  # standard deviations between the two samples
    noise: float  # the variance of g that its errors make
    rate: float  # the change in the logarithm of the yield
    with_trend: "Response | None" = None  # for the sample test, which would notice that kernels fade in the tails

    @classmethod
    def of(cls, variation: Variation, rate: float, training: TrainingSample, device: torch.device) -> "Response":
        *sides, span = variation
        points = [_coordinates(each.values, training) for each in sides]
        shares = [each.weights_or_ones / each.weights_or_ones.sum() for each in sides]
        pooled, sizes = torch.cat(points), torch.cat(shares).abs()
        with seeded(0, pooled.device):
            centers = kmeans.spread_out(pooled[kmeans.draw_categories(sizes, CANDIDATES)], N_KERNELS, trials=1)
        kernels = KernelBasis(centers, torch.full_like(centers[0], training.dimension / 5))
        local, trend = (Regression.of(basis, points, shares) for basis in (kernels, _powers))
        placed = KernelBasis(centers.to(device), kernels.widths.to(device))

        def response(basis: Basis, *parts: Regression) -> "Response":
            means, amplitudes = (
                torch.cat(each).to(device) for each in zip(*((p.means, p.amplitudes) for p in parts), strict=True)
            )
            errors = torch.block_diag(*(each.errors for each in parts)).to(device)
            noise = sum(float(each.trust @ each.variances) for each in parts) * (2 / span) ** 2
            return cls(training, basis, means, amplitudes, errors, span, noise, rate)

        explained = kernels.sums(pooled, (_powers(pooled).T - trend.means) @ trend.amplitudes * sizes / sizes.sum())
        rest = local._replace(found=local.found - explained @ local.whitening)
        return replace(response(placed, local), with_trend=response(partial(_with_powers, placed), trend, rest))

    @property
    def is_resolved(self) -> bool:
        return bool(self.amplitudes.any())

    def __call__(self, events: Tensor, misses: Tensor | None = None) -> Tensor:
        """g, shape (N,). With `misses` (m, n) in units of its errors, n versions that are just as likely: (N, n)."""
        amplitudes = self.amplitudes if misses is None else self.amplitudes[:, None] + self.errors @ misses
        points = _coordinates(events, self.training)
        asymmetry = torch.cat([(self.basis(points[r]).T - self.means) @ amplitudes for r in blocks(points, N_KERNELS)])
        return asymmetry.clamp(-LARGEST_ASYMMETRY, LARGEST_ASYMMETRY).atanh() * (2 / self.span)

    def outline(self) -> list[float]:
        """exp(g) at a few points that are scattered over the training sample, and the noise."""
        center, spread = self.training.center, self.training.spread
        steps = torch.arange(OUTLINE_POINTS * len(center), device="cpu").to(center).view(OUTLINE_POINTS, -1)
        return [*self((center + 2 * spread * steps.square().sin()).to(self.means)).exp().tolist(), self.noise]

    def misses(self, events: Tensor) -> Tensor:
        """Independent one-sigma changes of g, shape (N, m)."""
        return self(events, torch.ones_like(self.errors[0]).diag()) - self(events)[:, None]

    def drawn(self, events: Tensor, n: int, generator: torch.Generator) -> Tensor:
        """ν g for n toys, shape (N, n), each with its own ν and its own version of g."""
        normal = torch.randn(1 + self.errors.shape[1], n, generator=generator, dtype=torch.float64, device="cpu")
        return normal[0].to(events) * self(events, normal[1:].to(events))


def _powers(points: Tensor) -> Tensor:
    return torch.cat([points, points.square()], 1).T


def _with_powers(kernels: KernelBasis, points: Tensor) -> Tensor:
    return torch.cat([_powers(points), kernels(points)])


def _coordinates(events: Tensor, training: TrainingSample) -> Tensor:
    return KNEE * (training.standardize(events) / KNEE).asinh()


def _signal_shares(found: Tensor, variances: Tensor, spectrum: Tensor) -> Tensor:
    """Wiener's factors, for the prior variances size · spectrum^power that make the found components most likely."""
    sizes = torch.logspace(-9, 1, 81, device="cpu").to(found)[:, None, None]
    priors = (sizes * spectrum ** found.new_tensor([0.25, 0.5, 0.75, 1, 1.5, 2, 4])[:, None]).flatten(0, 1)
    totals = variances + torch.cat([priors, 0 * priors[:1]])
    deviances = (found.square() / totals + totals.log()).sum(1)
    best = totals[deviances.argmin()]
    return (1 - variances / best) * (deviances[-1] - deviances.min() > LEAST_GAIN)


def go_the_same_way(up: Sample, down: Sample, nominal: Sample, training: TrainingSample) -> bool:
    """Whether both sides change the nominal shape alike, and by more than their noise."""

    def moments(sample: Sample) -> Tensor:
        points, weights = _coordinates(sample.values, training), sample.weights_or_ones
        return _powers(points) @ weights / weights.sum()

    if (moments(up) - moments(nominal)) @ (moments(down) - moments(nominal)) <= 0:  # as is usual
        return False
    events = nominal.values[:: 1 + len(nominal) // CANDIDATES]
    g, h = (Response.of(Variation(each, nominal, 1.0), 0.0, training, events.device)(events) for each in (up, down))
    return bool(g @ h > LEAST_LIKENESS * g.norm() * h.norm())
