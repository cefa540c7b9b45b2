"""Quantities with their uncertainty."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Estimate:
    """`value` and `error` are floats for one quantity, and arrays of shape (M,) for several."""

    value: Any
    error: Any  # one standard deviation
    covariance: NDArray[np.float64] = field(repr=False)  # (M, M)
    method: str
    edges: NDArray[np.float64] | None = field(default=None, repr=False)  # of a histogram's bins
    n_failed_toys: int = 0

    @classmethod
    def of(cls, value: Tensor, covariance: Tensor, method: str, **others: Any) -> Self:
        arrays = (each.cpu().numpy() for each in (value, covariance.diagonal().sqrt().reshape(value.shape)))
        shown, error = (each if each.ndim else float(each) for each in arrays)
        return cls(shown, error, covariance.cpu().numpy(), method, **others)
