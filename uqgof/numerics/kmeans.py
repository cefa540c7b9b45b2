"""k-means, for the kernels' centres and for the mixture's start.

Its few points are handled on the host, so that a seed gives the same centres on every device, and each time.
"""

import numpy as np
import torch
from torch import Tensor

from uqgof.numerics.blocks import blocks

COINCIDENT = 1e-4  # a squared distance


def shuffled(n: int, device: torch.device) -> Tensor:
    """A random order of n rows, from the host's global generator."""
    return torch.randperm(n, device="cpu").to(device)


def spread_out(points: Tensor, k: int, trials: int) -> Tensor:
    """k of the points by k-means++, each the best of `trials` draws from the host's global generator."""
    device, points = points.device, points.cpu()
    chosen = [points[torch.randint(len(points), (1,), device="cpu")]]
    columns = points.T.contiguous()
    gap = (points - chosen[0]).square().sum(1)
    for _ in range(k - 1):
        candidates = points[draw_categories(gap, trials)]
        gaps = torch.minimum(gap, (columns - candidates[..., None]).square_().sum(1))
        best = gaps.sum(1).argmin(keepdim=True)
        chosen.append(candidates[best])
        gap = gaps[best][0]
    return torch.cat(chosen).to(device)


def spread_rows(points: Tensor, count: int) -> list[int]:
    """Up to `count` rows by k-means++, with a fixed seed.

    Each round adds an eighth to them, which is much quicker than one at a time.
    """
    rng, chosen, norms = np.random.default_rng(0), [0], points.square().sum(1)
    gaps = (points - points[0]).square().sum(1)
    while len(chosen) < count and (n_apart := int((gaps > COINCIDENT).sum())):
        races = torch.from_numpy(rng.exponential(size=len(gaps))) / gaps  # each wins in proportion to its gap
        new = races.topk(min(1 + len(chosen) // 8, n_apart), largest=False).indices
        distances = torch.addmm(norms[new, None], points[new], points.T, alpha=-2).amin(0) + norms
        gaps = gaps.minimum(distances.clamp_(min=0)).index_fill_(0, new, 0)
        chosen += new.tolist()
    return chosen[:count]


def draw_categories(weights: Tensor, n: int) -> Tensor:
    """n indices drawn in proportion to `weights`. Unlike `multinomial`, any n and any number of categories work."""
    edges = weights.cumsum(0)
    uniform = torch.rand(n, dtype=edges.dtype, device=edges.device)
    return torch.searchsorted(edges[:-1], uniform * edges[-1], right=True)


def nearest(points: Tensor, centers: Tensor) -> Tensor:
    """The index of the centre closest to each point."""
    half_norms = centers.square().sum(1) / 2
    distances = (torch.addmm(half_norms, points[rows], centers.T, alpha=-1) for rows in blocks(points, len(centers)))
    return torch.cat([block.min(1).indices for block in distances])


def lloyd(points: Tensor, centers: Tensor, steps: int) -> Tensor:
    """Move each centre to the mean of its points, `steps` times."""
    device, points, centers = points.device, points.cpu(), centers.cpu()
    for _ in range(steps):
        owner = nearest(points, centers)[:, None].expand_as(points)
        centers = centers.scatter_reduce(0, owner, points, "mean", include_self=False)
    return centers.to(device)
