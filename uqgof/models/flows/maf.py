"""Many masked autoregressive flows (MAFs) with spline layers, evaluated as one batch."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import torch
from torch import Tensor

from uqgof.models.flows import spline


class BatchedMAF(NamedTuple):
    """The masked weights of M flows with L layers each. Every field has the shape (M, L, ...).

    A layer is nflows' MADE with B residual blocks of width H, then a spline with K bins in each of the D
    coordinates, then their reversal. The first coordinate's spline depends on nothing, and nothing on the last.
    With `n_given`, so many first coordinates only condition the others: they get no spline, and keep their places.
    """

    leading: Tensor  # (3K − 1, 1): the first coordinate's spline
    input_weight: Tensor  # (H, D − 1)
    input_bias: Tensor  # (H, 1)
    block_weight: Tensor  # (2B, H, H)
    block_bias: Tensor  # (2B, H, 1)
    output_weight: Tensor  # ((D − 1)(3K − 1), H)
    output_bias: Tensor  # ((D − 1)(3K − 1), 1)

    @classmethod
    def stack(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(torch.stack, zip(*parts, strict=True)))

    def select(self, members: Tensor) -> Self:
        return type(self)(*(each[members] for each in self))

    @property
    def numbers_per_event(self) -> int:
        """The size of one flow's widest activation."""
        return max(self.output_weight.shape[-2:])

    def log_prob(self, x: Tensor, n_given: int = 0, dropout: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Each flow's log-density at its own events: (M, D, N) to (M, N)."""
        log_volume, first = x.new_zeros(()), max(n_given, 1)
        for layer in self._layers():
            parts = [] if n_given else [spline.forward(x[:, :1], layer.leading[:, None])]
            if x.shape[1] > 1:
                parts.append(spline.forward(x[:, first:], layer._conditioned(x, dropout)[:, first - 1 :]))
            outputs, log_slopes = (torch.cat(each, 1) for each in zip(*parts, strict=True))
            x, log_volume = torch.cat([x[:, :n_given], outputs.flip(1)], 1), log_volume + log_slopes.sum(1)
        return log_volume - (x[:, n_given:].square() + math.log(2 * math.pi)).sum(1) / 2

    def invert(self, noise: Tensor, n_given: int = 0) -> Tensor:
        """The events that each flow maps to its standard normal `noise`, which follows any given values: (M, D, N)."""
        for layer in reversed(self._layers()):
            y, x = noise[:, n_given:].flip(1), noise.clone()
            for axis in range(n_given, x.shape[1]):
                splines = layer._conditioned(x)[:, axis - 1] if axis else layer.leading
                x[:, axis] = spline.inverse(y[:, axis - n_given], splines)
            noise = x
        return noise

    def _layers(self) -> list[Self]:
        return [type(self)(*fields) for fields in zip(*(each.unbind(1) for each in self), strict=True)]

    def _conditioned(self, x: Tensor, dropout: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """One layer's splines for all coordinates but the first, shape (M, D − 1, 3K − 1, N)."""
        hidden = torch.baddbmm(self.input_bias, self.input_weight, x[:, :-1])
        weights, biases = self.block_weight.unbind(1), self.block_bias.unbind(1)
        for first in range(0, len(weights), 2):
            inner = torch.baddbmm(biases[first], weights[first], hidden.relu()).relu_()
            inner = dropout(inner) if dropout else inner
            hidden = torch.baddbmm(biases[first + 1], weights[first + 1], inner).add_(hidden)
        return torch.baddbmm(self.output_bias, self.output_weight, hidden).unflatten(1, (x.shape[1] - 1, -1))
