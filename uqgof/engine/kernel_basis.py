"""The kernels k(x) = exp(−½ |(x − c) / width|²), placed on a model."""

import copy
import math
from typing import Self

import torch
from torch import Tensor

from uqgof.data.events import as_numbers
from uqgof.data.training import TrainingSample
from uqgof.engine.fixed_points import as_tested
from uqgof.engine.kernels import Kernels
from uqgof.errors import InputError
from uqgof.null_model import NullModel, host_sample
from uqgof.numerics import kmeans
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import side_by_side
from uqgof.numerics.seeds import derive_seed, seeded

EVENTS_PER_CENTER = 10
WIDTH_PER_STEP = 0.75  # of rounding: the comb then shows at 3·10⁻⁵
LARGEST_SINGLE_EXPONENT = 2**11
FARTHEST_CENTER = 1e5  # in widths; beyond it, the expanded square in the exponent loses its digits
GRID_STEP, GRID_MARGIN = 0.47, 4.7  # in widths
MANY_EVENTS = 4096


def kernel_widths(kernels: Kernels, model: NullModel, scan: bool = False) -> Tensor:
    """One width per column, in the data's units. With a scan to look at the detail, t's kernels are wider."""
    training = model.training_sample
    if kernels.width is None:
        return training.spread * math.sqrt(training.dimension) / (1 if scan else 2)
    widths = as_numbers(kernels.width, "width").cpu().flatten()
    if len(widths) not in (1, training.dimension):
        raise InputError(f"give one kernel width, or one for each of {training.dimension} column(s), not {len(widths)}")
    relative = widths / training.spread
    if relative.min() < 1e-4 or relative.min() > 100:
        spreads = ", ".join(f"{spread:.3g}" for spread in training.spread)
        raise InputError(f"kernels of width {kernels.width} see nothing in columns whose spreads are {spreads}")
    return widths.expand(training.dimension)


def n_halvings(dimension: int) -> int:
    """How often a width of √D spreads can be halved before a few hundred kernels leave gaps between them."""
    return 1 + math.ceil(4 / dimension)


def scanned_widths(widths: Tensor, training: TrainingSample) -> list[Tensor]:
    return [no_finer_than_rounding(widths / 2**step, training) for step in range(1, n_halvings(len(widths)) + 1)]


def no_finer_than_rounding(widths: Tensor, training: TrainingSample) -> Tensor:
    return widths if training.resolution is None else widths.maximum(WIDTH_PER_STEP * training.resolution.to(widths))


class KernelBasis:
    def __init__(self, centers: Tensor, widths: Tensor) -> None:
        self.centers, self.widths = centers, widths
        self._origin = centers.median(0).values
        scaled = (centers - self._origin) / widths
        halves = scaled.new_full((len(scaled), 1), -0.5)
        self._exponents = torch.cat([scaled, halves, halves * scaled.square().sum(1, keepdim=True)], 1) / math.log(2)

    @classmethod
    def place(cls, kernels: Kernels, model: NullModel) -> Self:
        widths = kernel_widths(kernels, model).to(model.device)
        if kernels.centers is not None:
            given = model.training_sample.align(kernels.centers, "the kernels' centers").to(model.device)
            return cls(model.kernel_coordinates(given), widths)
        # A fixed seed: the centres belong to the model, so that t does not change with the seed of the test.
        drawn = host_sample(model, EVENTS_PER_CENTER * kernels.n, derive_seed(0, "centers"))
        sample, _ = as_tested(model, drawn.to(model.device), False)
        with seeded(0, model.device):
            return cls.among(model.kernel_coordinates(sample), widths, kernels.n, model.training_sample.center)

    @classmethod
    def among(cls, points: Tensor, widths: Tensor, n: int, middle: Tensor) -> Self:
        """n kernels by k-means, from torch's global generator."""
        origin = middle.to(points)
        scaled = (points - origin) / widths
        scaled = scaled[scaled.abs().amax(1) < FARTHEST_CENTER]
        centers = kmeans.lloyd(scaled, kmeans.spread_out(scaled, n, trials=1), steps=3)
        return cls(origin + widths * centers, widths)

    def in_single_precision(self) -> Self:
        """Three times as quick, and right to 10⁻³ at the outermost kernel. Kernels too far apart stay as they are."""
        quick = copy.copy(self)
        if self._exponents.abs().max() < LARGEST_SINGLE_EXPONENT:
            quick._exponents = self._exponents.float()
        return quick

    def __len__(self) -> int:
        return len(self.centers)

    def __call__(self, events: Tensor) -> Tensor:
        """Shape (J, N)."""
        scaled = ((events - self._origin) / self.widths).clamp_(-1e15, 1e15).T.to(self._exponents)
        terms = torch.cat([scaled, scaled.square().sum(0, keepdim=True), torch.ones_like(scaled[:1])])
        return (self._exponents @ terms).clamp_(-100, 0).exp2_()

    def sums(self, events: Tensor, weights: Tensor | None = None) -> Tensor:
        """Σ w·k, for weights (N,) or (N, K)."""
        each = events.new_ones(len(events)) if weights is None else weights
        if each.ndim == 1 and len(events) >= MANY_EVENTS and (grid := self._grid()):
            return self._sums_on_grid(grid, events, each)

        def of_block(rows: slice) -> Tensor:
            values = self(events[rows])
            return values.sum(1) if weights is None else values @ weights[rows].to(values)

        parts = side_by_side(of_block, blocks(events, len(self), least=256), events.device, least=64)
        return sum(parts, events.new_zeros(len(self), *each.shape[1:]))

    def _grid(self) -> list["KernelBasis"]:
        """For two columns, a row of narrower kernels in each; or nothing if they would be too many to pay."""
        if len(self.widths) != 2:
            return []
        low, high = (self.centers / self.widths).aminmax(dim=0)
        counts = ((high - low + 2 * GRID_MARGIN) / GRID_STEP).ceil().tolist()
        if sum(counts) + math.prod(counts) / 16 > len(self) * self._exponents.itemsize / 16:
            return []
        steps = (GRID_STEP * torch.arange(count, dtype=low.dtype, device=low.device)[:, None] for count in counts)
        rows = zip(low - GRID_MARGIN, steps, self.widths, strict=True)
        return [KernelBasis((start + step) * width, width[None] / math.sqrt(2)) for start, step, width in rows]

    def _sums_on_grid(self, grid: list["KernelBasis"], events: Tensor, weights: Tensor) -> Tensor:
        """A kernel is the convolution of two narrower ones, which the grid integrates to 10⁻⁹ column by column."""
        across, down = grid

        def on_grid(rows: slice) -> Tensor:
            return across(events[rows, :1]).mul_(weights[rows]) @ down(events[rows, 1:]).T

        parts = side_by_side(on_grid, blocks(events, len(across) // 2), events.device)
        table = sum(parts, events.new_zeros(len(across), len(down)))
        cell = 2 * GRID_STEP**2 / math.pi
        return cell * (across(self.centers[:, :1]) * (table @ down(self.centers[:, 1:]))).sum(0)

    def deviations(self, model: NullModel, events: Tensor, weights: Tensor) -> Tensor:
        """Each kernel's standard deviation under the model: exact if possible, else on the weighted events."""
        mean = model.kernel_means(self.centers, self.widths)
        square = model.kernel_means(self.centers, self.widths / math.sqrt(2))
        if mean is None or square is None:
            mean, square = events.new_zeros(2, len(self))
            for rows in blocks(events, len(self)):
                values = self(events[rows])
                mean += values @ weights[rows]
                square += values.square_() @ weights[rows]
        return (square - mean**2).clamp(min=1e-12).sqrt()

    def visible_directions(self, deviations: Tensor, least: float, may_keep_all: bool = False) -> Tensor:
        """An orthonormal basis (J, R) of the amplitudes α for which (α·k̃)² can reach `least`·|α|² anywhere.

        The kernels' values at one another's centres give the norm of α·k̃ in their Hilbert space, which bounds it.
        With `may_keep_all`, it is the identity if R would be half of J or more, as the first half of the kernels show.
        """
        products, half = self(self.centers) / deviations / deviations[:, None], slice((len(self) + 1) // 2)
        identity = torch.ones_like(deviations).diag()
        if may_keep_all and not torch.linalg.cholesky_ex((products - least * identity)[half, half]).info:
            return identity
        norms, directions = torch.linalg.eigh(products)
        return directions[:, norms > least]
