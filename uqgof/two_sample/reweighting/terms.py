"""The terms whose sum is the log-weight. Each is a few features, which share one prior variance."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor

from uqgof.engine.kernel_basis import KernelBasis
from uqgof.numerics.blocks import blocks

Shape = Literal["line", "bump", "step", "kink", "level"]
EVENTS_AT_ONCE = 4096


class Factor(NamedTuple):
    """Functions of one view, one for each centre. They are 0 where the view is NaN."""

    view: int
    shape: Shape = "line"
    centers: tuple[float, ...] = (0.0,)
    width: float = 1.0

    @property
    def is_scanned(self) -> bool:
        """It is the best of many along a coordinate."""
        return len(self.centers) == 1 and self.shape not in ("line", "level")

    def __call__(self, views: Tensor) -> Tensor:
        """From (V, n) to (J, n)."""
        if self.shape == "line":
            return views[self.view, None].nan_to_num(0)
        scaled = views[self.view] - views.new_tensor(self.centers)[:, None]
        if self.shape == "bump":
            scaled.square_().mul_(-0.5 / math.log(2) / self.width**2).clamp_(min=-24).exp2_()
        elif self.shape == "step":
            scaled.div_(self.width).clamp_(-16, 16).sigmoid_()
        elif self.shape == "kink":
            scaled.abs_()
        else:
            scaled.eq_(0)
        return scaled.nan_to_num_(0)


class Product(NamedTuple):
    """All products of one function from each factor."""

    columns: tuple[int, ...]
    factors: tuple[Factor, ...]

    @property
    def size(self) -> int:
        return math.prod(len(each.centers) for each in self.factors)

    @property
    def is_quadratic(self) -> bool:
        return len(self.factors) == 2 and self.size == 1 and not any(each.is_scanned for each in self.factors)


class JointKernels(NamedTuple):
    """Gaussian kernels in several views, after a linear map."""

    columns: tuple[int, ...]
    views: tuple[int, ...]
    whitening: tuple[tuple[float, ...], ...]
    centers: tuple[tuple[float, ...], ...]
    width: float

    @property
    def size(self) -> int:
        return len(self.centers)


class Bend(NamedTuple):
    """Bumps in an index, less their linear trends. They let a sum of several columns level off, as an efficiency does.

    The index is a·x + x·Qx, where x holds the values of the `lines`.
    """

    columns: tuple[int, ...]
    lines: tuple[Factor, ...]
    linear: tuple[float, ...]  # a
    quadratic: tuple[tuple[int, int, float], ...]  # the entries of Q that are not 0
    curve: Factor = Factor(0)
    trends: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return len(self.trends)

    def index_of(self, lines: Tensor) -> Tensor:
        index = lines.new_tensor(self.linear) @ lines
        for first, second, amplitude in self.quadratic:
            index.addcmul_(lines[first], lines[second], value=amplitude)
        return index

    def of_lines(self, lines: Tensor) -> Tensor:
        index = self.index_of(lines)
        return self.curve(index[None]).addr_(lines.new_tensor(self.trends), index, alpha=-1)


Term: TypeAlias = Product | JointKernels | Bend
CONSTANT = Product((), ())


def features(terms: Sequence[Term], views: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """The features (P, n) of one block of events after another. Each block overwrites the last."""
    sizes = [each.size for each in terms]
    kernels = {each: _kernels(each, views) for each in terms if isinstance(each, JointKernels)}
    table = None
    for rows in blocks(views.T, sum(sizes), least=EVENTS_AT_ONCE):
        block = views[:, rows]
        if table is None or table.shape[1] != block.shape[1]:
            table = block.new_empty(sum(sizes), block.shape[1])
        evaluated = cache(partial(Factor.__call__, views=block))
        for term, part in zip(terms, table.split(sizes), strict=True):
            if isinstance(term, JointKernels):
                part.copy_(kernels[term](block))
            elif isinstance(term, Bend):
                part.copy_(term.of_lines(torch.cat([*map(evaluated, term.lines)])))
            elif len(term.factors) == 1:
                part.copy_(evaluated(term.factors[0]))
            elif not term.factors:
                part.fill_(1)
            else:
                first, second = map(evaluated, term.factors)
                torch.mul(first[:, None], second, out=part.view(len(first), len(second), -1))
        yield rows, table


def summed(terms: Sequence[Term], amplitudes: Tensor, views: Tensor) -> Tensor:
    """Σ amplitude × feature, for each event."""
    total, amplitudes = views.new_empty(views.shape[1]), amplitudes.to(views)
    for rows, table in features(terms, views):
        total[rows] = amplitudes @ table
    return total


def restored(fields: list[Any]) -> Term:
    """A term from its JSON, where the number of fields tells its class."""
    parts = _as_tuples(fields)
    if len(parts) == len(JointKernels._fields):
        return JointKernels(*parts)
    columns, factors = parts[0], tuple(Factor(*each) for each in parts[1])
    if len(parts) == len(Product._fields):
        return Product(columns, factors)
    return Bend(columns, factors, parts[2], parts[3], Factor(*parts[4]), parts[5])


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _kernels(term: JointKernels, like: Tensor) -> Callable[[Tensor], Tensor]:
    whitening, centers = like.new_tensor(term.whitening), like.new_tensor(term.centers)
    basis = KernelBasis(centers, torch.full_like(centers[0], term.width))
    return lambda block: basis(block[[*term.views]].nan_to_num_(0).T @ whitening).clamp_(min=2**-24)
