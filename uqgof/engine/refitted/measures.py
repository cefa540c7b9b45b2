"""How far a sample lies from its own fit, by measures that grow with the distance. The toys give each its scale."""

import math

import torch
from torch import Tensor
from torch.nn.functional import conv1d
from torch.special import ndtr, ndtri, xlogy

from uqgof.engine.computed.statistic import of_kernels
from uqgof.engine.kernel_basis import KernelBasis, n_halvings
from uqgof.numerics import kmeans
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import full_precision

LEAST_TAIL = 1e-16  # that 1 − F(x) resolves
FEWEST_BINS, MOST_BINS = 32, 1024
WIDTH_IN_BINS = 1.2
MOST_CENTERS = 384
SHARES = [
    ("anderson_darling", 0.52),
    *[("skewness", 0.05)] * 2,
    *[("kurtosis", 0.05)] * 2,
    ("outlier", 0.02),
    ("narrow_kernels", 0.26),
]
JOINT_SHARES = [("joint_kernels", 0.6), ("joint_sum", 0.4)]


def of_uniforms(uniforms: Tensor) -> Tensor:
    """The measures of `SHARES`, (B, 7), for B samples (B, n) of F(x), which would be uniform were F the truth."""
    u, n = uniforms.clamp(LEAST_TAIL, 1 - LEAST_TAIL).sort().values, uniforms.shape[1]
    below, above, z = u.log(), (-u).log1p(), ndtri(u)
    ranks = torch.arange(1, 2 * n, 2).to(u) / n
    anderson_darling = -n - below @ ranks - above @ ranks.flip(0)
    squares = z.square()
    hermite = z * (squares - 3) / math.sqrt(6), (squares * (squares - 6) + 3) / math.sqrt(24)
    skewness, kurtosis = ((each.sum(1) / math.sqrt(n) / 3).asinh() for each in hermite)  # their tails are heavy
    outlier = -torch.minimum(below[:, 0], above[:, -1])
    return torch.stack([anderson_darling, skewness, -skewness, kurtosis, -kurtosis, outlier, _scan(z)], 1)


@full_precision()
def _scan(z: Tensor) -> Tensor:
    """Gaussian kernels everywhere along the normal scores, at widths from about 0.01 to 0.25."""
    n = z.shape[1]
    reach = 0.5 - float(ndtri(z.new_tensor(0.5 / n)))
    size = min(max(2 ** math.ceil(math.log2(2 * n)), FEWEST_BINS), MOST_BINS)
    bins = ((z.nan_to_num() / reach + 1) * (size / 2)).long().clamp(0, size - 1)
    counts = z.new_zeros(len(z), size).scatter_add_(1, bins, torch.ones_like(z)).float()
    edges = ndtr(torch.linspace(-reach, reach, size + 1).to(z))
    edges[0], edges[-1] = 0, 1
    expected = (n * edges.diff())[None].float()
    kernel = (torch.arange(-4, 5).to(counts) / WIDTH_IN_BINS).square().div(-2).exp()
    powers, levels = torch.stack([kernel, kernel**2, kernel**3])[:, None], []
    while counts.shape[1] >= FEWEST_BINS:
        sums, cumulants = conv1d(counts[:, None], powers[:1], padding=4)[:, 0], conv1d(expected, powers, padding=4)
        levels.append(-of_kernels(_significances(sums, *cumulants)))
        counts, expected = (each[:, ::2] + each[:, 1::2] for each in (counts, expected))
    return torch.stack(levels).logsumexp(0).to(z)


def _significances(sums: Tensor, mean: Tensor, variance: Tensor, third: Tensor) -> Tensor:
    """Each sum as a Poisson count with the same three cumulants, less a third of an event for its discreteness."""
    step = third / variance
    expected, excess = variance / step.square(), (sums - mean) / step
    excess -= excess.clamp(0, 1 / 3)
    count = (expected + excess).clamp(min=0)
    return (2 * (xlogy(count, count / expected) - excess)).clamp(min=0).sqrt().copysign(excess)


class JointKernels:
    """Kernels in several columns at once, on normal scores that are whitened. They keep their places in all toys."""

    def __init__(self, points: Tensor) -> None:
        dimension, steps = points.shape[1], n_halvings(points.shape[1])
        centers = points[kmeans.spread_rows(points[: 16 * MOST_CENTERS].float().cpu(), MOST_CENTERS)].float()
        widths = (centers.new_full((dimension,), math.sqrt(dimension) / 2 ** (1 + step)) for step in range(steps))
        self._bases = [KernelBasis(centers[: MOST_CENTERS // 3 ** (steps - 1 - i)], w) for i, w in enumerate(widths)]

    @full_precision()
    def __call__(self, points: Tensor, reference: Tensor) -> Tensor:
        """The measures of `JOINT_SHARES`."""
        z = [self._compared(each, points.float(), reference.float()) for each in self._bases]
        return torch.stack([torch.stack([-of_kernels(each) for each in z]).logsumexp(0), z[0].square().sum()])

    @staticmethod
    def _compared(basis: KernelBasis, points: Tensor, reference: Tensor) -> Tensor:
        moments = reference.new_ones(3, len(basis), dtype=torch.float64) / 2  # as if half an event lay at each centre
        for rows in blocks(reference, len(basis), least=256):
            values = basis(reference[rows]).clamp_(min=1e-10)  # smaller cubes would turn denormal
            squares = values.square()
            moments += torch.stack([values.sum(1), squares.sum(1), squares.mul_(values).sum(1)])
        return _significances(basis.sums(points).double(), *moments * (len(points) / len(reference)))
