"""The direction of a systematic: a smooth g, such that the density at ν standard deviations is p·exp(ν g).

(p₊ − p₋) / (p₊ + p₋) is regressed on kernels. Each of its components is then shrunk by how much of it is noise, under a
spectrum that is fitted to them all, so that the varied samples' fluctuations do not become a direction of their own.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.data.systematic import Variation
from uqgof.data.training import TrainingSample
from uqgof.engine.kernel_basis import KernelBasis
from uqgof.numerics import kmeans
from uqgof.numerics.blocks import blocks, weighted_covariance
from uqgof.numerics.seeds import seeded

N_KERNELS = 300
CANDIDATES = 4096
KNEE = 2.0  # spreads beyond which distances are compressed
FAINTEST = 1e-7  # the least variance of a component, relative to the largest
LEAST_GAIN = 9.0  # in 2 log L, for the samples to count as showing an effect
LARGEST_ASYMMETRY = 0.95
LEAST_LIKENESS = 0.5  # the correlation from which two sides count as going the same way


@dataclass(frozen=True, eq=False)
class Response:
    training: TrainingSample
    kernels: KernelBasis
    means: Tensor  # (J,)
    amplitudes: Tensor  # (J,); all 0 if the samples show no effect
    errors: Tensor  # (J, m): independent one-sigma changes of the amplitudes
    span: float  # standard deviations between the two samples
    noise: float  # the variance of g that its errors make
    rate: float  # the change in the logarithm of the yield

    @classmethod
    def of(cls, variation: Variation, rate: float, training: TrainingSample, device: torch.device) -> Self:
        *sides, span = variation
        points = [_coordinates(each.values, training) for each in sides]
        shares = [each.weights_or_ones / each.weights_or_ones.sum() for each in sides]
        pooled, sizes = torch.cat(points), torch.cat(shares).abs()
        with seeded(0, pooled.device):
            centers = kmeans.spread_out(pooled[kmeans.draw_categories(sizes, CANDIDATES)], N_KERNELS, trials=1)
        kernels = KernelBasis(centers, torch.full_like(centers[0], training.dimension / 5))
        covariance = weighted_covariance(lambda rows: kernels(pooled[rows]).T, sizes / sizes.sum())
        means = kernels.sums(pooled, sizes / sizes.sum())
        spectrum, basis = torch.linalg.eigh(covariance)
        kept = spectrum > FAINTEST * spectrum[-1]
        whitening = basis[:, kept] * spectrum[kept].rsqrt()

        def terms(side: int, rows: slice) -> Tensor:
            return (kernels(points[side][rows]).T - means) @ whitening * (shares[side][rows, None] * (0.5 - side))

        if len(points[0]) == len(points[1]):  # if the rows are the same events varied, most of their noise cancels
            parts = (terms(0, rows) + terms(1, rows) for rows in blocks(points[0], N_KERNELS))
        else:
            parts = (terms(side, rows) for side in (0, 1) for rows in blocks(points[side], N_KERNELS))
        found, variances = torch.stack([torch.stack([part.sum(0), part.square().sum(0)]) for part in parts]).sum(0)
        trust = _signal_shares(found, variances + 1e-30, spectrum[kept] / spectrum[-1])
        errors, noise = whitening * (trust * variances).sqrt(), float(trust @ variances) * (2 / span) ** 2
        placed = KernelBasis(centers.to(device), kernels.widths.to(device))
        tensors = means.to(device), (whitening @ (trust * found)).to(device), errors.to(device)
        return cls(training, placed, *tensors, span, noise, rate)

    @property
    def is_resolved(self) -> bool:
        return bool(self.amplitudes.any())

    def __call__(self, events: Tensor, misses: Tensor | None = None) -> Tensor:
        """g, shape (N,). With `misses` (m, n) in units of its errors, n versions that are just as likely: (N, n)."""
        amplitudes = self.amplitudes if misses is None else self.amplitudes[:, None] + self.errors @ misses
        points = _coordinates(events, self.training)
        asymmetry = torch.cat(
            [(self.kernels(points[r]).T - self.means) @ amplitudes for r in blocks(points, N_KERNELS)]
        )
        return asymmetry.clamp(-LARGEST_ASYMMETRY, LARGEST_ASYMMETRY).atanh() * (2 / self.span)

    def drawn(self, events: Tensor, n: int, generator: torch.Generator) -> Tensor:
        """ν g for n toys, shape (N, n), each with its own ν and its own version of g."""
        normal = torch.randn(1 + self.errors.shape[1], n, generator=generator, dtype=torch.float64, device="cpu")
        return normal[0].to(events) * self(events, normal[1:].to(events))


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
        return weights @ torch.cat([points, points.square()], 1) / weights.sum()

    if (moments(up) - moments(nominal)) @ (moments(down) - moments(nominal)) <= 0:  # as is usual
        return False
    events = nominal.values[:: 1 + len(nominal) // CANDIDATES]
    g, h = (Response.of(Variation(each, nominal, 1.0), 0.0, training, events.device)(events) for each in (up, down))
    return bool(g @ h > LEAST_LIKENESS * g.norm() * h.norm())
