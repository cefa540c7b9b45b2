"""The algebra of a Gaussian mixture, in which everything is linear in the monomials q(x) = (1, x, xᵢxⱼ).

Write x̃ = (1, x). A component is the lower-triangular *frame* [[1, 0], [μ, L]], which maps (1, z) with a standard
normal z to x̃. It is the Cholesky factor of E[x̃x̃ᵀ], and q is the lower triangle of x̃x̃ᵀ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import torch
from torch import Tensor

LOG2_E = math.log2(math.e)
LONG_ROW = 48
LOWEST_EXPONENT = {torch.float32: -60, torch.float64: -800}  # keeps products clear of denormal numbers, which are slow


@cache
@torch.inference_mode(False)
def lower_triangle(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    row, column = torch.tril_indices(size, size, device=device)
    return row, column


def monomials(events: Tensor) -> Tensor:
    """q, shape (..., Q, N)."""
    extended = torch.cat([torch.ones_like(events.mT[..., :1, :]), events.mT], -2)
    row, column = lower_triangle(extended.shape[-2], events.device)
    return extended[..., row, :].mul_(extended[..., column, :])


def coefficients(forms: Tensor) -> Tensor:
    """c with c·q = x̃ᵀAx̃, for matrices A of shape (..., D + 1, D + 1)."""
    row, column = lower_triangle(forms.shape[-1], forms.device)
    return (forms + forms.mT.tril(-1))[..., row, column]


def unnormalized_shares(log2_joint: Tensor, q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `Components.shares`, in base 2, whose powers are much the fastest."""
    by_event = log2_joint.shape[-2] * 4 // q.itemsize >= LONG_ROW  # then a row for each event is the faster layout
    shares = (q.mT @ log2_joint.mT).mT if by_event else log2_joint @ q
    peak = shares.detach().amax(-2, keepdim=True)
    total = shares.sub_(peak).clamp_(min=LOWEST_EXPONENT[q.dtype]).exp2_().sum(-2)
    return shares, total, total.log2() + peak[..., 0, :]


@dataclass(frozen=True)
class Components:
    """Of one mixture; or, with a further first axis, of a batch of them."""

    log_weights: Tensor  # (K,)
    frames: Tensor  # (K, D + 1, D + 1)

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(torch.cat([each.log_weights for each in batches]), torch.cat([each.frames for each in batches]))

    def __getitem__(self, index: int | slice | Tensor) -> "Components":
        return Components(self.log_weights[index], self.frames[index])

    def where(self, chosen: Tensor, others: Self) -> "Components":
        log_weights = self.log_weights.where(chosen[:, None], others.log_weights)
        return Components(log_weights, self.frames.where(chosen[:, None, None, None], others.frames))

    @property
    def means(self) -> Tensor:
        return self.frames[..., 1:, 0]

    @property
    def variances(self) -> Tensor:
        return self.frames[..., 1:, 1:].square().sum(-1)

    @cached_property
    def _whitening(self) -> Tensor:
        """(K, D, D + 1): the map from x̃ to z."""
        identity = torch.eye(self.frames.shape[-1], dtype=self.frames.dtype, device=self.frames.device)
        return torch.linalg.solve_triangular(self.frames, identity, upper=False)[..., 1:, :]

    @cached_property
    def log_joint(self) -> Tensor:
        """(K, Q): log wₖNₖ(x) = log_joint[k]·q(x)."""
        dimension = self.frames.shape[-1] - 1
        log_volumes = self.frames.diagonal(dim1=-2, dim2=-1).log().sum(-1) + dimension * math.log(2 * math.pi) / 2
        result = coefficients(self._whitening.mT @ self._whitening) / -2
        result[..., 0] += self.log_weights - log_volumes
        return result

    def shares(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Responsibilities (K, N) up to a factor, their sums (N,), and log p (N,)."""
        shares, total, log2_prob = unnormalized_shares(LOG2_E * self.log_joint, q)
        return shares, total, log2_prob / LOG2_E

    def score_coefficients(self) -> tuple[Tensor, Tensor]:
        """∂ log Nₖ(x) / ∂μ, (K, D, Q), and / ∂(the entries of L, with a log diagonal), (K, D(D+1)/2, Q)."""
        z = self._whitening
        pull = z[:, :, 1:].mT @ z  # Σ⁻¹(x − μ)
        one = torch.zeros_like(z[0, 0])
        one[0] = 1
        row, column = lower_triangle(z.shape[1], z.device)
        by_shape = coefficients(pull[:, row, :, None] * z[:, column, None, :])
        by_shape[:, row == column] *= self.frames.diagonal(dim1=1, dim2=2)[:, 1:, None]
        by_shape[:, row == column, 0] -= 1
        return coefficients(pull[..., None] * one), by_shape
