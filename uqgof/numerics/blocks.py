"""Work on many events in pieces that stay in the cache."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from uqgof.numerics.devices import full_precision, side_by_side


def blocks(events: Tensor, width: int, least: int = 512) -> Iterator[slice]:
    """Row ranges of `events` for a computation that makes `width` numbers per row."""
    budget = 2**17 if events.device.type == "cpu" else 2**25
    rows = max(least, budget // max(width, 1))
    return (slice(start, start + rows) for start in range(0, len(events), rows))


def product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right, with its rows shared among any spare threads."""
    parts = blocks(left, right.shape[1], least=512)
    return torch.cat([*side_by_side(lambda rows: left[rows] @ right, parts, left.device, least=1)])


@full_precision()
def weighted_covariance(features: Callable[[slice], Tensor], weights: Tensor, centered: bool = True) -> Tensor:
    """The float64 covariance of features that are made block by block, under `weights` that sum to 1.

    Not `centered`, it is their second moment, under any weights.
    """
    size, panel = features(slice(1)).shape[1], 128
    mean, moments = weights.new_zeros(size), weights.new_zeros(size, size)
    for rows in blocks(weights, size, least=1024):
        block = features(rows)
        root = weights[rows].sqrt().to(block.dtype)
        scaled = block * root[:, None]
        mean += root @ scaled
        for start in range(0, size, panel):  # the upper triangle only: nearly half the work
            moments[start : start + panel, start:] += scaled[:, start : start + panel].T @ scaled[:, start:]
    moments.triu_().diagonal().mul_(1 + 32 * torch.finfo(block.dtype).eps)  # outweighs rounding, so it stays positive
    return moments.add_(torch.triu(moments, 1).T).addr_(mean, mean, alpha=-centered)
