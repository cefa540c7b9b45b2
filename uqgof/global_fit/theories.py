"""Ready theories for `LikelihoodMixture`. A theory takes tensors x (N,) or (N, d) and θ (P,), and gives N values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqgof.data.events import as_numbers

Theory = Callable[[Tensor, Tensor], Tensor]


def constant(x: Tensor, theta: Tensor) -> Tensor:
    """Every point measures θ₀."""
    return theta[0].expand(len(x))


def polynomial(x: Tensor, theta: Tensor) -> Tensor:
    """θ₀ + θ₁x + θ₂x² + ..., with as many terms as there are parameters."""
    return linear(x[:, None] ** torch.arange(len(theta), device=x.device), theta)


def linear(x: Tensor, theta: Tensor) -> Tensor:
    """Each point's x is its row of a matrix, which multiplies θ."""
    return x.reshape(len(x), -1) @ theta


def fk_table(function: Theory, grid: ArrayLike) -> Theory:
    """Each point's x is its row of an FK table, which multiplies `function(grid, θ)`."""
    nodes = as_numbers(grid, "the grid")
    return lambda x, theta: linear(x, function(nodes.to(x), theta).flatten())


def toy_pdf(x: Tensor, a: Tensor) -> Tensor:
    """The toy of the mixture-likelihood paper (Eq. 1): a₀ x^a₁ (1 − x)^a₂ exp(a₃x) (1 + x exp a₄)^a₅."""
    return a[0] * torch.exp(a[1] * x.log() + a[2] * (1 - x).log() + a[3] * x + a[5] * (1 + x * a[4].exp()).log())


def from_numpy(function: Callable[..., ArrayLike]) -> Callable[..., Tensor]:
    """A theory or an observable that takes and gives NumPy arrays. It is called for one θ at a time."""
    return partial(_through_numpy, function)


def _through_numpy(function: Callable[..., ArrayLike], *arguments: Any) -> Tensor:
    arrays = (each.cpu().numpy().copy() if isinstance(each, Tensor) else each for each in arguments)
    with np.errstate(all="ignore"):  # the search tries values at which a theory overflows, and steps back
        return as_numbers(function(*arrays), "the function's values").to(arguments[-1].device)
