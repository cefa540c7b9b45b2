"""The algebra of a Gaussian mixture, in which everything is linear in the monomials q(x) = (1, x, xᵢxⱼ).

Write x̃ = (1, x). A component is the lower-triangular *frame* [[1, 0], [μ, L]], which maps (1, z) with a standard
normal z to x̃. It is the Cholesky factor of E[x̃x̃ᵀ], and q is the lower triangle of x̃x̃ᵀ.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from uqgof.numerics.blocks import blocks

LOG2_E = math.log2(math.e)
LOWEST_EXPONENT = -800  # keeps products clear of denormal numbers, which are slow


def lower_triangle(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    row, column = torch.tril_indices(size, size, device=device)
    return row, column


def monomials(events: Tensor) -> Tensor:
    """q, shape (Q, N)."""
    extended = torch.cat([events.new_ones(1, len(events)), events.T])
    row, column = lower_triangle(len(extended), events.device)
    return extended[row].mul_(extended[column])


def coefficients(forms: Tensor) -> Tensor:
    """c with c·q = x̃ᵀAx̃, for matrices A of shape (..., D + 1, D + 1)."""
    row, column = lower_triangle(forms.shape[-1], forms.device)
    return (forms + forms.mT.tril(-1))[..., row, column]


@dataclass(frozen=True)
class Components:
    log_weights: Tensor  # (K,)
    frames: Tensor  # (K, D + 1, D + 1)

    @cached_property
    def _whitening(self) -> Tensor:
        """(K, D, D + 1): the map from x̃ to z."""
        identity = torch.eye(self.frames.shape[1], dtype=self.frames.dtype, device=self.frames.device)
        return torch.linalg.solve_triangular(self.frames, identity, upper=False)[:, 1:]

    @cached_property
    def log_joint(self) -> Tensor:
        """(K, Q): log wₖNₖ(x) = log_joint[k]·q(x)."""
        dimension = self.frames.shape[1] - 1
        log_volumes = self.frames.diagonal(dim1=1, dim2=2).log().sum(1) + dimension * math.log(2 * math.pi) / 2
        result = coefficients(self._whitening.mT @ self._whitening) / -2
        result[:, 0] += self.log_weights - log_volumes
        return result

    def unnormalized_shares(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Responsibilities (K, N) up to a factor, their sums (N,), and log p (N,)."""
        shares = (LOG2_E * self.log_joint) @ q  # exp2 is three times faster than exp
        peak = shares.detach().amax(0)
        total = shares.sub_(peak).clamp_(min=LOWEST_EXPONENT).exp2_().sum(0)
        return shares, total, (total.log2() + peak) / LOG2_E

    def expectation(self, q: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The E step: Σ weight·log p, and the moments Σ weight·responsibility·q of shape (K, Q)."""
        likelihood, moments = q.new_zeros(()), q.new_zeros(len(q), len(self.frames))
        for rows in blocks(weights, len(self.frames)):
            shares, total, log_prob = self.unnormalized_shares(q[:, rows])
            likelihood += weights[rows] @ log_prob
            moments.addmm_(q[:, rows] * (weights[rows] / total), shares.T)
        return likelihood, moments.T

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
