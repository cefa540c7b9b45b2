"""The kernels of the computed test: families of several widths and shapes, placed on the model."""

import math
from collections.abc import Iterator
from itertools import permutations

import torch
from torch import Tensor

from uqgof.engine.kernel_basis import FARTHEST_CENTER, KernelBasis, no_finer_than_rounding
from uqgof.engine.settings import Settings
from uqgof.null_model import NullModel, host_sample
from uqgof.numerics import kmeans
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import full_precision, side_by_side
from uqgof.numerics.seeds import derive_seed

CANDIDATES_PER_CENTER = 32
FAINTEST = 1e-12  # value of a kernel; the cubes of lower ones would be denormal, and slow
KNEE = 3.0  # spreads beyond which distances are compressed, or a heavy tail would take all the centres
MOST_TOGETHER = 384  # kernels in the sum of squares
NARROW, MIDDLING, WIDE = 0.15, 0.6, 3.0  # widths of slabs, in spreads
MOST_COLUMNS_FOR_PAIRS = 5
SLABS_PER_CENTER = 2.4


class Families:
    """Round kernels at each width, broadest first. In three or more columns, slabs follow.

    A slab is narrow in one column and broad in the others, as a resonance is. In up to five columns, further slabs
    also cut on a second one.
    """

    def __init__(self, model: NullModel, settings: Settings) -> None:
        self.bases = [*_bases(model, settings)]
        self._quick = [each.in_single_precision() for each in self.bases]
        self.together = slice(min(MOST_TOGETHER, sum(map(len, self.bases[:2]))))  # the kernels of the sum of squares

    def __len__(self) -> int:
        return sum(map(len, self.bases))

    def __call__(self, points: Tensor) -> Tensor:
        """Shape (J, N)."""
        return torch.cat([*side_by_side(lambda each: each(points), self.bases, points.device, 2)])

    @full_precision()
    def sums(self, points: Tensor, weights: Tensor) -> Tensor:
        return torch.cat([*side_by_side(lambda each: each.sums(points, weights), self._quick, points.device, 2)])

    @full_precision()
    def summed_powers(self, points: Tensor) -> Tensor:
        """Σ k, Σ k² and Σ k³, shape (3, J)."""

        def of_basis(basis: KernelBasis) -> Tensor:
            sums = points.new_zeros(3, len(basis))
            for rows in blocks(points, len(basis), least=256):
                values = torch.threshold_(basis(points[rows]), FAINTEST, 0)
                squares = values * values
                sums += torch.stack([values.sum(1), squares.sum(1), squares.mul_(values).sum(1)])
            return sums

        return torch.cat([*side_by_side(of_basis, self._quick, points.device, 2)], 1)

    def means(self, model: NullModel, power: int = 1) -> Tensor | None:
        """E kᵖ, if the model has closed forms. A power of a kernel is a narrower kernel."""
        means = [model.kernel_means(each.centers, each.widths / math.sqrt(power)) for each in self.bases]
        return None if means[0] is None else torch.cat([each for each in means if each is not None])


def _bases(model: NullModel, settings: Settings) -> Iterator[KernelBasis]:
    training, kernels, is_full = model.training_sample, settings.kernels, settings.computed and settings.scan
    widths = [training.spread.new_tensor(each) for each in (kernels.width, *settings.narrower)]
    if is_full and training.dimension > 1:
        widths.append(no_finer_than_rounding(widths[-1] / 2, training))
    if kernels.centers is not None:
        given = model.kernel_coordinates(training.align(kernels.centers, "the kernels' centers").to(model.device))
        yield from (KernelBasis(given, each.to(given)) for each in widths)
        return

    # A fixed seed: the kernels belong to the model, so that the statistic does not change with the seed of the test.
    events = host_sample(model, CANDIDATES_PER_CENTER * kernels.n, derive_seed(0, "centers"))
    points = model.kernel_coordinates(events.to(model.device)).cpu()
    points = points[((points - training.center) / widths[0]).abs().amax(1) < FARTHEST_CENTER]
    compressed = KNEE * (training.standardize(points) / KNEE).asinh() * training.spread

    def spread_out(own: Tensor, count: float) -> Tensor:
        return points[kmeans.spread_rows((compressed / own).float(), math.ceil(count))].to(model.device)

    centers = spread_out(widths[-1], kernels.n)
    for step, each in enumerate(widths):  # k-means++ spreads its first centres as well as all of them
        yield KernelBasis(centers[: math.ceil(kernels.n * 2**step / min(4, len(widths)))], each.to(centers))
    for shape, share in _slabs(training.dimension) if is_full else ():
        slab = no_finer_than_rounding(widths[0] * shape / math.sqrt(training.dimension), training)
        yield KernelBasis(spread_out(slab, share * kernels.n), slab.to(centers))


def _slabs(dimension: int) -> Iterator[tuple[Tensor, float]]:
    """The widths of each kind in spreads, and how many there are of it for each round kernel."""
    if dimension < 3:
        return
    pairs = [*permutations(range(dimension), 2)] if dimension <= MOST_COLUMNS_FOR_PAIRS else []
    for column in range(dimension):
        shape = torch.full((dimension,), math.sqrt(dimension) / 2, dtype=torch.float64, device="cpu")
        shape[column] = NARROW
        yield shape, SLABS_PER_CENTER / dimension / (2 if pairs else 1)
    for first, second in pairs:
        shape = torch.full((dimension,), WIDE, dtype=torch.float64, device="cpu")
        shape[first], shape[second] = NARROW, MIDDLING
        yield shape, SLABS_PER_CENTER / len(pairs)
