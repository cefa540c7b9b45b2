"""The scores of a fixed set of events, as the linear map that the engine uses."""

from typing import Protocol

import torch
from torch import Tensor

from uqgof.numerics.devices import full_precision


class ScoreTable(Protocol):
    """Ψ, shape (S, P). A model whose scores have structure need not store them all."""

    def rows(self, rows: slice) -> Tensor:
        """Ψ[rows]"""

    def times(self, step: Tensor) -> Tensor:
        """Ψ·step, shape (S,)"""

    def summed(self, weights: Tensor) -> Tensor:
        """weights·Ψ, shape (P,)"""


class DenseTable:
    """Every entry, in single precision."""

    def __init__(self, events: Tensor, width: int) -> None:
        self.values = events.new_empty(len(events), width, dtype=torch.float32)

    def rows(self, rows: slice) -> Tensor:
        return self.values[rows]

    @full_precision()
    def times(self, step: Tensor) -> Tensor:
        return (self.values @ step.float()).double()

    @full_precision()
    def summed(self, weights: Tensor) -> Tensor:
        return (weights.float() @ self.values).double()
