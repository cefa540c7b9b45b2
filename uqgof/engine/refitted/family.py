"""What the test needs of a family that has been fitted to the data."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.engine.result import FitResult
from uqgof.numerics.arrays import Array


class Toys(NamedTuple):
    measures: Tensor  # (B, M); NaN for one that failed
    converged: list[bool]
    error: str = "its measures are not finite"


class Family(ABC):
    fit_result: FitResult
    n_parameters: int  # the free ones
    shares: list[tuple[str, float]]  # each measure's kind, and its share of the false alarms
    default_toys: int
    discrete_columns: Collection[int] = ()  # in which its own events have ties
    toys_at_once = 1
    device = torch.device("cpu")

    @abstractmethod
    def log_prob(self, events: Tensor) -> Tensor:
        """Under the fit."""

    def within_cells(self, low: Array, high: Array, rng: np.random.Generator) -> Array | None:
        """An event between each pair of limits, drawn from the member that best explains those cells."""
        return None

    @abstractmethod
    def observed(self) -> Tensor:
        """The measures of the data against their fit, shape (M,)."""

    @abstractmethod
    def toys(self, count: int, seed: int) -> Toys:
        """The same for samples of the fit, each against its own refit."""
