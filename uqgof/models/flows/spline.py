"""nflows' rational-quadratic spline with linear tails (Durkan et al., arXiv:1906.04032), laid out for speed.

The events run along the last axis, so that every step is vectorised, and no mask makes a GPU wait.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

BOUND = 5.0  # beyond ±BOUND a spline is the identity
LEAST_SHARE = 1e-3  # of the interval, in one bin
LEAST_SLOPE = 1e-3


def forward(x: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
    """y, and log dy/dx."""
    inside = x.clamp(-BOUND, BOUND)
    left, bottom, width, height, left_slope, right_slope = _bin(inside, raw, by_height=False)
    slope, along = height / width, ((inside - left) / width).clamp(0, 1)
    rest = 1 - along
    rising, falling = slope * along + left_slope * rest, right_slope * along + slope * rest
    denominator = slope + (left_slope + right_slope - 2 * slope) * along * rest
    y = bottom + height * along * rising / denominator
    derivative = (slope / denominator).square() * (along * falling + rest * rising)
    return y + (x - inside), derivative.log()  # the slope at the bounds is 1, as it is beyond them


def inverse(y: Tensor, raw: Tensor) -> Tensor:
    inside = y.clamp(-BOUND, BOUND)
    left, bottom, width, height, left_slope, right_slope = _bin(inside, raw, by_height=True)
    slope, up = height / width, ((inside - bottom) / height).clamp(0, 1)
    linear = left_slope - up * (left_slope + right_slope - 2 * slope)
    discriminant = linear.square() + 4 * (slope - linear) * slope * up
    along = 2 * slope * up / (linear + discriminant.clamp(min=0).sqrt())
    return left + width * along + (y - inside)


def _bin(values: Tensor, raw: Tensor, by_height: bool) -> tuple[Tensor, ...]:
    """The left, bottom, width, height, and left and right slope of the bin that each value falls in.

    `values` is (..., N). `raw` is (..., 3K − 1, N), or (..., 3K − 1, 1) if all events share one spline.
    """
    k = (raw.shape[-2] + 1) // 3
    sizes, slopes = raw.split([2 * k, k - 1], -2)
    knots = _knots_from_shares(k, raw) @ sizes.unflatten(-2, (2, k)).softmax(-2)  # (..., x or y, K + 1, N)
    passed = values[..., None, :] >= knots[..., int(by_height), 1:-1, :]
    index = passed.view(torch.uint8).sum(-2, dtype=torch.uint8).long()
    ends = torch.stack([index, index + 1], -2)
    low, high = _pick(knots, torch.stack([ends, ends], -3)).unbind(-2)
    inner = LEAST_SLOPE + softplus(_pick(slopes, (ends - 1).clamp_(0, k - 2)))
    return *low.unbind(-2), *(high - low).unbind(-2), *inner.where((ends > 0) & (ends < k), 1).unbind(-2)


def _knots_from_shares(k: int, like: Tensor) -> Tensor:
    """The (K + 1, K) matrix that takes shares, which sum to 1, to knots. A product is quicker than `cumsum`."""
    knot = torch.arange(k + 1, dtype=like.dtype, device=like.device)[:, None]
    return 2 * BOUND * (LEAST_SHARE * knot + (1 - LEAST_SHARE * k) * (knot > knot[:-1].T).to(like)) - BOUND


def _pick(table: Tensor, index: Tensor) -> Tensor:
    """For each event, the rows of `table` that `index` names."""
    if table.shape[-1] == 1:
        return table[..., 0].gather(-1, index.flatten(-2)).view_as(index)
    return table.gather(-2, index)
