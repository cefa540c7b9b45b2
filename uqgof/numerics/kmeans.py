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
    columns = points.T.contiguous().cpu().numpy()  # NumPy's calls are the quicker, and there are many short ones
    chosen = [int(torch.randint(len(points), (1,), device="cpu"))]
    gap = np.square(columns - columns[:, chosen]).sum(0)
    for uniform in torch.rand(k - 1, trials, dtype=points.dtype, device="cpu").numpy():
        edges = gap.cumsum()
        candidates = edges[:-1].searchsorted(uniform * edges[-1], side="right")
        offsets = columns - columns.T[candidates, :, None]
        gaps = np.minimum(gap, np.einsum("tdn,tdn->tn", offsets, offsets))
        best = gaps.sum(1).argmin()
        chosen.append(candidates[best])
        gap = gaps[best]
    return points[torch.tensor(chosen, device=points.device)]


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
    extended = torch.nn.functional.pad(points, (0, 1), value=1)
    planes = torch.cat([-centers.T, centers.square().sum(1)[None] / 2])
    distances = (extended[rows] @ planes for rows in blocks(points, len(centers)))
    if points.is_cpu:  # NumPy finds them several times faster
        return torch.from_numpy(np.concatenate([block.numpy(force=True).argmin(1) for block in distances]))
    return torch.cat([block.argmin(1) for block in distances])


def lloyd(points: Tensor, centers: Tensor, steps: int) -> Tensor:
    """Move each centre to the mean of its points, `steps` times."""
    device, points, centers = points.device, points.cpu(), centers.cpu()
    for _ in range(steps):
        owner = nearest(points, centers)[:, None].expand_as(points)
        centers = centers.scatter_reduce(0, owner, points, "mean", include_self=False)
    return centers.to(device)
