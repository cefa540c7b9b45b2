"""Maximum likelihood for Gaussian mixtures of standardised events: EM with momentum, for a batch of fits at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from uqgof.models.mixture.components import LOG2_E, Components, lower_triangle, unnormalized_shares
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import passes_between_reads

MAX_MOMENTUM = 0.97
WINDOW = 8  # passes over which the gain is averaged, as momentum makes a single one erratic
SINGLE_EPSILON = 2.0**-23
LEAST_SINGLE_GAIN = 1e-7  # a smaller one drowns in the rounding of single precision
LARGEST_SINGLE_MONOMIAL = 1e8
HARMLESS = 0.1  # a rounding error, in units of the statistical one


class Sample(NamedTuple):
    """Like all else in this module, it has a first axis of B fits, or of 1 if they share it."""

    q: Tensor  # (B, Q, N) monomials
    weights: Tensor  # (B, N), summing to 1

    @classmethod
    def joined(cls, samples: Sequence[Self]) -> Self:
        """Shorter ones are filled up with events of no weight."""
        if len(samples) == 1:
            return samples[0]
        q = pad_sequence([each.q[0].T for each in samples], batch_first=True).mT.contiguous()
        return cls(q, pad_sequence([each.weights[0] for each in samples], batch_first=True))

    def expectation(self, components: Components) -> tuple[Tensor, Tensor]:
        """The E step: Σ weight·log p, (B,), and the moments Σ weight·responsibility·q, (B, K, Q)."""
        exact = LOG2_E * components.log_joint
        rounded = exact.to(self.q)
        likelihood, moments = exact.new_zeros(len(exact)), torch.zeros_like(exact.mT)
        for rows in blocks(self.weights[0], exact[..., 0].numel() * self.q.itemsize // 8):
            q, weights = self.q[..., rows], self.weights[:, rows]
            shares, total, log2_prob = unnormalized_shares(rounded, q)
            likelihood += (weights * log2_prob).sum(1, dtype=likelihood.dtype)
            moments += (q * (weights / total)[:, None]) @ shares.mT
        likelihood += ((exact - rounded) * moments.mT).sum((1, 2))  # what the rounding changed, to first order
        return likelihood / LOG2_E, moments.mT


class Fit(NamedTuple):
    components: Components
    log_likelihood: Tensor  # (B,), per event
    converged: Tensor  # (B,)


class EM(NamedTuple):
    floor: Tensor  # (B, 1, D), added to every variance
    n_events: Tensor  # (B, 1), effective
    keep_wide: bool  # the light components
    tol: float  # on the gain in log-likelihood per event and pass
    max_passes: int

    def maximization(self, moments: Tensor, extra_variance: Tensor | float = 0.0) -> Components:
        """The M step."""
        size = self.floor.shape[-1] + 1
        row, column = lower_triangle(size, moments.device)
        matrices = moments.new_zeros(*moments.shape[:2], size, size)
        matrices[..., row, column] = moments / moments[..., :1]  # the factorisation reads only this triangle
        # A component on a handful of tail events would shrink to a spike, and leave no density for the next such
        # event. It gets a width that grows with its distance from the centre, and that is gone by 50 events.
        # The constant covers the rounding error of E[x²] − E[x]² far from the origin.
        widening = torch.exp(moments[..., 0] * self.n_events / -3) * (self.keep_wide / 4) + 1e-11
        squares = matrices.diagonal(dim1=2, dim2=3)[..., 1:]
        squares += widening[..., None] * (1 + squares) + self.floor + extra_variance
        return Components(moments[..., 0].log(), torch.linalg.cholesky_ex(matrices).L)

    @torch.inference_mode()  # a small pass is mostly the overhead of its calls
    def climb(self, start: Components, sample: Sample, window: int = WINDOW) -> Fit:
        """In single precision, which is much faster, as far as that is harmless; and from there on in double."""
        unknown = torch.full_like(start.log_weights[:, 0], -math.inf)
        fit, passes = Fit(start, unknown, unknown > 0), 0
        if sample.q.amax() < LARGEST_SINGLE_MONOMIAL:
            rough = self._replace(tol=max(self.tol, LEAST_SINGLE_GAIN))
            fit, passes = rough._climb(fit, Sample(sample.q.float(), sample.weights.float()), window)
            fit = fit._replace(converged=fit.converged & (rough.tol == self.tol))
        return self._replace(max_passes=self.max_passes - passes)._climb(fit, sample, window)[0]

    def _climb(self, start: Fit, sample: Sample, window: int) -> tuple[Fit, int]:
        """EM steps with Nesterov's momentum, which is dropped whenever the likelihood falls.

        Each fit goes its own way by masks, so that a GPU need not wait for the host.
        """
        best, likelihood, converged = start
        trial, streak, stopped = best, torch.zeros_like(likelihood), converged
        history = likelihood.new_full((len(likelihood), window + 1), -math.inf)
        for passes in range(self.max_passes):
            if passes % passes_between_reads(streak.device) == 0 and stopped.all():
                return Fit(best, likelihood, converged), passes
            found, moments = sample.expectation(trial)
            following = self.maximization(moments)
            if sample.q.dtype == torch.float32:
                stopped = stopped | ~self._suits_single_precision(following)
            accepted = ~stopped & ((streak <= 1) | (found >= likelihood))
            likelihood = found.where(accepted, likelihood)
            history = torch.cat([history[:, 1:], found[:, None]], 1).where(accepted[:, None], history)
            converged = converged | (likelihood - history[:, 0] < window * self.tol)
            stopped = stopped | converged
            previous, best = best, following.where(accepted, best)
            trial = extrapolate(previous, best, (streak / (streak + 3)).clamp(max=MAX_MOMENTUM))
            streak = (streak + 1) * accepted
        return Fit(best, likelihood, converged), self.max_passes

    def _suits_single_precision(self, components: Components) -> Tensor:
        """A variance is a difference of moments, which loses digits for a narrow component far from the origin."""
        frames, counts = components.frames, components.log_weights.exp() * self.n_events
        narrowest = frames.diagonal(dim1=2, dim2=3).amin(2).clamp(min=0)  # negative if the factorisation failed
        rounding = SINGLE_EPSILON * frames.square().sum((2, 3)) / narrowest.square()
        return (rounding * counts.clamp(min=100).sqrt()).amax(1) < HARMLESS


def extrapolate(old: Components, new: Components, momentum: Tensor) -> Components:
    """Carry on past `new`, in logarithms where a value must stay positive."""
    back = -momentum[:, None]
    frames = new.frames.lerp(old.frames, back[..., None, None])
    before, after, ahead = (each.diagonal(dim1=2, dim2=3) for each in (old.frames, new.frames, frames))
    ahead.copy_(after * (before / after) ** back[..., None])
    return Components(new.log_weights.lerp(old.log_weights, back).log_softmax(1), frames)
