"""The algebra of a Gaussian mixture, in which everything is linear in the monomials q(x) = (1, x, xᵢxⱼ).

Write x̃ = (1, x). A component is the lower-triangular *frame* [[1, 0], [μ, L]], which maps (1, z) with a standard
normal z to x̃. It is the Cholesky factor of E[x̃x̃ᵀ], and q is the lower triangle of x̃x̃ᵀ.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar, Self

import torch
from torch import Tensor

LOG2_E = math.log2(math.e)
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
LONG_ROW = {True: 48, False: 16}  # components from which a row for each event is the faster layout, if shifted or not
LOWEST_EXPONENT = {torch.float32: -60, torch.float64: -800}  # keeps products clear of denormal numbers, which are slow
LOWEST_UNSHIFTED, LEAST_TOTAL = -90, 2.0**-62


@cache
@torch.inference_mode(False)
def lower_triangle(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    row, column = torch.tril_indices(size, size, device=device)
    return row, column


@cache
@torch.inference_mode(False)
def flat_triangle(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The place of each monomial in a flattened symmetric matrix, and the monomial at each place."""
    row, column = lower_triangle(size, device)
    places = torch.arange(size**2, device=device)
    high, low = (places // size).maximum(places % size), (places // size).minimum(places % size)
    return row * size + column, high * (high + 1) // 2 + low


def monomials(events: Tensor) -> Tensor:
    """q, shape (..., Q, N)."""
    extended = torch.cat([torch.ones_like(events.mT[..., :1, :]), events.mT], -2)
    row, column = lower_triangle(extended.shape[-2], events.device)
    return extended.index_select(-2, row).mul_(extended.index_select(-2, column))


def coefficients(forms: Tensor) -> Tensor:
    """c with c·q = x̃ᵀAx̃, for matrices A of shape (..., D + 1, D + 1)."""
    return (forms + forms.mT.tril(-1)).flatten(-2).index_select(-1, flat_triangle(forms.shape[-1], forms.device)[0])


def unnormalized_shares(log2_joint: Tensor, q: Tensor, shifted: bool = True) -> tuple[Tensor, Tensor, Tensor | float]:
    """Responsibilities (K, N) up to a factor, their sums (N,), and log₂ of that factor. Powers of 2 are the fastest.

    Unless `shifted` to the largest of each event, they are right only where their sum is at least LEAST_TOTAL.
    """
    by_event = log2_joint.shape[-2] * 4 // q.itemsize >= LONG_ROW[shifted]
    shares = (q.mT @ log2_joint.mT).mT if by_event else log2_joint @ q
    if not shifted:
        shares.clamp_(min=LOWEST_UNSHIFTED).exp2_()
        return shares, shares.mT @ q.new_ones(shares.shape[-2]) if by_event else shares.sum(-2), 0.0
    peak = shares.detach().amax(-2, keepdim=True)
    return shares, shares.sub_(peak).clamp_(min=LOWEST_EXPONENT[q.dtype]).exp2_().sum(-2), peak[..., 0, :]


@dataclass(frozen=True)
class Components:
    """Of one mixture; or, with a further first axis, of a batch of them."""

    log_weights: Tensor  # (K,)
    frames: Tensor  # (K, D + 1, D + 1)

    TENSORS: ClassVar[tuple[str, ...]] = ("log_weights", "frames")

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return batches[0]._mapped(lambda *parts: torch.cat(parts), *batches[1:])

    def __getitem__(self, index: int | slice | Tensor) -> Self:
        return self._mapped(lambda own: own[index])

    def _mapped(self, function: Callable[..., Tensor], *others: Self) -> Self:
        parts = {name: function(*(getattr(each, name) for each in (self, *others))) for name in self.TENSORS}
        return replace(self, **parts)

    def coordinates(self) -> Tensor:
        """(..., K, any): the parameters in a form in which any values are valid, so that EM can extrapolate them."""
        coordinates = self.frames.flatten(-2).clone()
        coordinates[..., :: self.frames.shape[-1] + 1].log_()
        coordinates[..., 0] = self.log_weights
        return coordinates

    def at(self, coordinates: Tensor) -> Self:
        """Components like these, with other `coordinates`."""
        size = self.frames.shape[-1]
        frames = coordinates[..., : size**2].clone()
        frames[..., 0] = 0
        frames[..., :: size + 1].exp_()
        return replace(self, log_weights=coordinates[..., 0].log_softmax(-1), frames=frames.unflatten(-1, (size, size)))

    def loosened(self) -> Self:
        """As a start for EM."""
        return self

    @property
    def means(self) -> Tensor:
        return self.frames[..., 1:, 0]

    @property
    def variances(self) -> Tensor:
        return self.frames[..., 1:, 1:].square().sum(-1)

    @cached_property
    def whitening(self) -> Tensor:
        """(K, D, D + 1): the map from x̃ to z."""
        identity = torch.eye(self.frames.shape[-1], dtype=self.frames.dtype, device=self.frames.device)
        return torch.linalg.solve_triangular(self.frames, identity, upper=False)[..., 1:, :]

    @cached_property
    def log_joint(self) -> Tensor:
        """(K, Q): log wₖNₖ(x) = log_joint[k]·q(x)."""
        result = self.log_density()
        result[..., 0] += self.log_weights
        return result

    def log_density(self, rows: Tensor | None = None) -> Tensor:
        """The same for log Nₖ(x); or for the sum of only those terms log N(xᵢ | x₁ … xᵢ₋₁) for which `rows` is 1."""
        z, log_widths = self.whitening, self.frames.diagonal(dim1=-2, dim2=-1)[..., 1:].log() + LOG_ROOT_TWO_PI
        if rows is not None:
            z, log_widths = z * rows[:, None], log_widths * rows
        result = coefficients(z.mT @ z) / -2
        result[..., 0] -= log_widths.sum(-1)
        return result

    def shares(self, q: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Responsibilities (K, N) up to a factor, their sums (N,), and log p (N,)."""
        shares, total, peak = unnormalized_shares(LOG2_E * self.log_joint, q)
        return shares, total, (total.log2() + peak) / LOG2_E

    def score_coefficients(self, rows: Tensor | None = None) -> tuple[Tensor, ...]:
        """∂ log Nₖ(x) / ∂μ, (K, D, Q), and / ∂(the entries of L, with a log diagonal), (K, D(D+1)/2, Q)."""
        z = self.whitening
        rows = torch.ones_like(z[0, :, 0]) if rows is None else rows
        pull = z[:, :, 1:].mT @ (z * rows[:, None])  # Σ⁻¹(x − μ)
        one = torch.zeros_like(z[0, 0])
        one[0] = 1
        row, column = lower_triangle(z.shape[1], z.device)
        by_shape = coefficients(pull[:, row, :, None] * z[:, column, None, :])
        by_shape[:, row == column] *= self.frames.diagonal(dim1=1, dim2=2)[:, 1:, None]
        by_shape[:, row == column, 0] -= rows
        return coefficients(pull[..., None] * one), by_shape

    def complete(self, points: Tensor, is_open: Tensor, component: Tensor) -> Tensor:
        """In place, draw the entries of the points (N, D) that are open, given those before them."""
        for column, rows in enumerate(self.whitening.unbind(1)):
            row = rows[component]
            known = row[:, 0] + (row[:, 1 : column + 1] * points[:, :column]).sum(1)
            drawn = (torch.randn_like(known) - known) / row[:, column + 1]
            points[:, column] = drawn.where(is_open[:, column], points[:, column])
        return points
