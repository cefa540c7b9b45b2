"""The supervised contrastive loss (SupCon)."""

import torch
from torch import Tensor


def supervised_contrastive(points: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """The mean over events i, and over the other events p of i's class, of −log (exp s_ip / Σ_{a≠i} exp s_ia).

    s is the cosine between two points over the temperature. Each class must occur at least twice.
    """
    unit = torch.nn.functional.normalize(points, dim=1)
    similarity = unit @ (unit.T / temperature)
    itself = torch.eye(len(points), dtype=torch.bool, device=points.device)
    positive = ((labels[:, None] == labels) & ~itself).to(points.dtype)
    log_share = similarity.masked_fill(itself, -1e4).log_softmax(1)  # not −∞, which would give 0 × ∞ below
    return -((log_share * positive).sum(1) / positive.sum(1)).mean()
