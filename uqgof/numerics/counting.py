"""The significance of a count, against a background that is itself counted."""

from torch import Tensor
from torch.special import xlogy


def excess_significance(observed: Tensor, expected: Tensor, exposure: Tensor | float) -> Tensor:
    """The signed root of the likelihood ratio (Li and Ma), where `expected` comes from `exposure` times the events.

    >>> import torch
    >>> excess_significance(torch.tensor([10.0, 50.0]), torch.tensor([0.0, 50.0]), 1.0).round(decimals=2)
    tensor([3.7200, 0.0000])
    """
    common = ((observed + exposure * expected) / (1 + exposure)).clamp(min=1e-30)
    deviance = xlogy(observed, observed / common) + exposure * xlogy(expected, expected / common)
    return (2 * deviance).clamp(min=0).sqrt().copysign(observed - expected)
