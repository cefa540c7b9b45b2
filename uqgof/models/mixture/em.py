"""Maximum likelihood for Gaussian mixtures of standardised events: EM with momentum, for a batch of fits at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from uqgof.models.mixture.components import (
    LEAST_TOTAL,
    LOG2_E,
    Components,
    flat_triangle,
    lower_triangle,
    monomials,
    unnormalized_shares,
)
from uqgof.models.mixture.mixed import Pattern
from uqgof.numerics.blocks import blocks
from uqgof.numerics.devices import full_precision, passes_between_reads, side_by_side

MAX_MOMENTUM, MOMENTUM_DELAY, OVERSHOOT = 0.98, 1.5, 0.9
WINDOW = 8  # passes over which the gain is averaged, as momentum makes a single one erratic
SINGLE_EPSILON = 2.0**-23
LEAST_SINGLE_GAIN = 1e-7  # a smaller one drowns in the rounding of single precision
LARGEST_SINGLE_MONOMIAL = 1e8
HARMLESS = 0.1  # a rounding error, in units of the statistical one
HANDFUL = 30  # events
CLUSTER = 10  # events; from this many on, a component that lies far away is no tail
FARTHEST_TAIL = 10.0  # in local spreads
RELATIVE_FLOOR = 1e-8
ROUNDING = 1e-11  # of E[x²] − E[x]², relative to E[x²]
SHARPEST = 1e-7  # the least width of a component whose density keeps its digits, relative to its distance from 0


class Monomials(NamedTuple):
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

    @property
    def events(self) -> Tensor:
        """(B, N, D)"""
        size = math.isqrt(2 * self.q.shape[1])  # D + 1
        return self.q[:, lower_triangle(size, self.q.device)[1].argsort(stable=True)[1:size]].mT

    def expectation(self, components: Components, shifted: bool = True) -> tuple[Tensor, Tensor]:
        """The E step: Σ weight·log p, (B,), and the moments Σ weight·responsibility·q, (B, K, Q).

        Unless `shifted`, it is faster, but the likelihood is not finite if any event's density is out of range.
        """
        exact = LOG2_E * components.log_joint
        rounded, moments, likelihood = exact.to(self.q), torch.zeros_like(exact.mT), exact.new_zeros(len(exact))

        def of_block(rows: slice) -> tuple[Tensor, Tensor]:
            q, weights = self.q[..., rows], self.weights[:, rows]
            shares, total, peak = unnormalized_shares(rounded, q, shifted)
            scale = (weights / total)[:, None]  # it goes into the thinner of the two factors
            moments = q @ shares.mul_(scale).mT if shares.shape[1] <= q.shape[1] else (q * scale) @ shares.mT
            log2_prob = torch.threshold_(total, LEAST_TOTAL, 0).log2_().add_(peak)
            return moments, log2_prob.mul_(weights).sum(1, dtype=exact.dtype)

        width = max(exact[..., 0].numel(), len(self.q[0])) * self.q.itemsize // 16
        for its_moments, its_likelihood in side_by_side(of_block, blocks(self.weights[0], width), exact.device):
            moments += its_moments
            likelihood += its_likelihood
        likelihood += ((exact - rounded) * moments.mT).sum((1, 2))  # what the rounding changed, to first order
        return likelihood / LOG2_E, moments.mT

    def local_expectation(self, components: Components) -> tuple[Tensor, Tensor]:
        """The same with each component's monomials taken about its own mean, which is slower but cancels no digits."""
        frames = components.frames.clone()
        frames[..., 1:, 0] = 0
        log_joint = Components(components.log_weights, frames).log_joint
        likelihood, moments = log_joint.new_zeros(len(log_joint)), torch.zeros_like(log_joint)
        events = self.events
        for rows in blocks(self.weights[0], log_joint.numel()):
            q = monomials(events[:, None, rows] - components.means[:, :, None])
            joint, weights = (log_joint[:, :, None] @ q)[:, :, 0], self.weights[:, rows]
            likelihood += (weights * joint.logsumexp(1)).sum(1)
            moments += (q @ (weights[:, None] * joint.softmax(1).clamp(min=1e-200))[..., None])[..., 0]
        return likelihood, moments


class Fit(NamedTuple):
    components: Components
    log_likelihood: Tensor  # (B,), per event
    converged: Tensor  # (B,)


class EM(NamedTuple):
    floor: Tensor  # (B, 1, D), the user's: added to every variance
    n_events: Tensor  # (B, 1), effective
    local_spreads: Tensor  # (B, 1, D), without the gaps between clusters
    keep_wide: bool  # the light components
    tol: float  # on the gain in log-likelihood per event and pass
    max_passes: int
    pattern: Pattern | None = None  # where some columns have atoms
    is_local: bool = False  # moments are taken about each component's mean

    def maximization(
        self, moments: Tensor, extra_variance: Tensor | float = 0.0, origins: Tensor | None = None
    ) -> Components:
        """The M step, from moments about 0 or about the `origins` (B, K, D)."""
        if self.pattern:
            plain = self._replace(pattern=None).maximization
            return self.pattern.maximization(lambda q, more: plain(q, extra_variance + more), moments, self.n_events)
        size = self.floor.shape[-1] + 1
        weights, places = moments[..., :1], flat_triangle(size, moments.device)[1]
        matrices = (moments / weights).index_select(-1, places).unflatten(-1, (size, size))
        squares = matrices.diagonal(dim1=2, dim2=3)[..., 1:]
        # A component on a handful of tail events would shrink to a spike, and leave no density for the next such
        # event. It gets a width that grows with its distance from the centre, and that is gone by HANDFUL events.
        counts = weights * self.n_events[..., None]
        handful = (torch.exp(counts / -3) - math.exp(HANDFUL / -3)).clamp(min=0)
        distances = 1 + (squares if origins is None else squares + origins.square())
        is_tail = (counts < CLUSTER) | (distances < (FARTHEST_TAIL * self.local_spreads) ** 2)
        distances = distances.where(is_tail, self.local_spreads**2)
        guard = self._guard(squares) if origins is None else RELATIVE_FLOOR * squares + least_variances(origins) / 1000
        squares += handful * (self.keep_wide / 4) * distances + guard + self.floor + extra_variance
        frames = torch.linalg.cholesky_ex(matrices).L
        if origins is not None:
            frames[..., 1:, 0] += origins
        return Components(moments[..., 0].log(), frames)

    def _guard(self, squares: Tensor) -> Tensor:
        """What keeps a variance positive when it is a difference of moments about 0."""
        return ROUNDING * (1 + squares) + RELATIVE_FLOOR * (self.floor == 0)

    @torch.inference_mode()  # a small pass is mostly the overhead of its calls
    @full_precision()
    def climb(self, start: Components, sample: Monomials, window: int = WINDOW) -> Fit:
        """By the fastest E step as far as that is harmless, and from there on by more careful ones."""
        unknown = torch.full_like(start.log_weights[:, 0], -math.inf)
        fit, em = Fit(start, unknown, unknown > 0), self
        if not self.is_local and sample.q.amax() < LARGEST_SINGLE_MONOMIAL:
            single = Monomials(sample.q.float(), sample.weights.float())
            for shifted in (False, True):
                fit, em = em._climb(fit, single, window, shifted)
            fit = fit._replace(converged=fit.converged & (self.tol >= LEAST_SINGLE_GAIN))
        return em._climb(fit, sample, window)[0]

    def is_blurred(self, components: Components) -> Tensor:
        """For each fit, whether the guard shows in a variance, as it does in clusters that lie far apart."""
        is_cluster = components.log_weights.exp() * self.n_events >= CLUSTER
        shows = components.variances < 100 * self._guard(components.means.square())
        return (shows & is_cluster[..., None]).flatten(1).any(1)

    def _climb(self, start: Fit, sample: Monomials, window: int, shifted: bool = True) -> tuple[Fit, Self]:
        """EM steps with momentum, which is dropped whenever the likelihood falls; and EM with the passes left.

        Each fit goes its own way by masks, so that a GPU need not wait for the host.
        """
        components, likelihood, converged = start
        if converged.all():
            return start, self
        best = trial = components.coordinates()
        is_rough = sample.q.dtype == torch.float32
        streak, stopped, passes = torch.zeros_like(likelihood), converged, 0
        history = likelihood.new_full((len(likelihood), window + 1), -math.inf)
        least_gain = window * max(self.tol, is_rough * LEAST_SINGLE_GAIN)
        while passes < self.max_passes and (passes % passes_between_reads(streak.device) or not stopped.all()):
            tried = components.at(trial)
            careful = shifted or not passes  # a start may leave some events far out
            found, moments = sample.local_expectation(tried) if self.is_local else sample.expectation(tried, careful)
            following = self.maximization(moments, origins=tried.means if self.is_local else None)
            if is_rough:
                stopped = stopped | ~(self._suits_single_precision(following) & (found.abs() < math.inf))
            accepted = ~stopped & ((streak <= 1) | (found >= likelihood))
            likelihood = found.where(accepted, likelihood)
            history = torch.cat([history[:, 1:], found[:, None]], 1).where(accepted[:, None], history)
            converged = converged | (likelihood - history[:, 0] < least_gain)
            stopped = stopped | converged

            # Nesterov's momentum carries on from the last step's end. Carrying on from its start too saves a third.
            moves, behind = accepted[:, None, None], best.lerp(trial, OVERSHOOT / (1 + OVERSHOOT))
            momentum = (streak / (streak + MOMENTUM_DELAY)).clamp(max=MAX_MOMENTUM)[:, None, None]
            best = following.coordinates().where(moves, best)
            trial = best.lerp(behind, -(1 + OVERSHOOT) * momentum).where(moves, best)
            streak, passes = (streak + 1) * accepted, passes + 1
        return Fit(components.at(best), likelihood, converged), self._replace(max_passes=self.max_passes - passes)

    def _suits_single_precision(self, components: Components) -> Tensor:
        """A variance is a difference of moments, which loses digits for a narrow component far from the origin."""
        frames, counts = components.frames, components.log_weights.exp() * self.n_events
        narrowest = frames.diagonal(dim1=2, dim2=3).amin(2).clamp(min=0)  # negative if the factorisation failed
        rounding = SINGLE_EPSILON * frames.square().sum((2, 3)) / narrowest.square()
        return (rounding * counts.clamp(min=100).sqrt()).amax(1) < HARMLESS


def least_variances(means: Tensor) -> Tensor:
    return SHARPEST**2 * (means.square() + SHARPEST)
