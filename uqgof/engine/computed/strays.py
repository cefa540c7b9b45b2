"""Events where the model expects next to none. They touch no kernel, so they are counted."""

import math

import torch

from uqgof.data.sample import Sample
from uqgof.engine.computed.covariances import events_seen
from uqgof.null_model import NullModel, Reference
from uqgof.numerics.blocks import blocks

EXPECTED = 0.05  # by the model, among as many events as it has seen
MISSED_PER_COLUMN = 0.5  # in as many events: real tails are heavier than a fit can tell
FAR = 30.0  # nats beyond the reach
MISSED_FAR = 0.1
EDGE_MARGIN = 0.5  # spreads. An edge that was inferred can lie that far inside the true one.
TIE = 1e-6  # nats: rounding must not part the events that share a value
NOISE_MARGIN = 4.0  # standard deviations of a subtracted background


class Strays:
    def __init__(self, model: NullModel, reference: Reference) -> None:
        levels, order = model.plausibility(reference.events).sort()
        masses, variance = reference.weights[order].cumsum(0), model.training_sample.weight_variance
        last = int((masses < EXPECTED / events_seen(model)).sum())
        self._model, self._reach, self._mass = model, float(levels[last]) - TIE, float(masses[last])
        margin = EDGE_MARGIN * model.training_sample.spread.to(reference.events)
        self._low, self._high = reference.events.amin(0) - margin, reference.events.amax(0) + margin
        self._one_event = float(variance.variances.max()) if variance else 1 / events_seen(model)
        if model.given_spectrum:
            self._one_event *= float(model.given_spectrum.density_ratio(reference.events).max())

    def __call__(self, data: Sample) -> tuple[int, float]:
        """Their number, and the log of its p-value. Those that are far out count for more."""
        plausibility = torch.cat([self._model.plausibility(data.values[rows]) for rows in blocks(data.values, 1)])
        shares = data.weights_or_ones / data.total
        is_stray, is_far = (~(plausibility >= level) for level in (self._reach, self._reach - FAR))  # NaN too
        is_far &= plausibility.isfinite() | ((data.values < self._low) | (data.values > self._high)).any(1)
        missed = sum(MISSED_PER_COLUMN + kind.n_lone_levels for kind in self._model.training_sample.kinds)
        allowed = self._mass + missed * self._one_event
        log_pvalues = _log_tail(shares, is_stray, allowed), _log_tail(shares, is_far, MISSED_FAR * self._one_event)
        return max(0, round(float(shares[is_stray].sum()) * data.effective_size)), min(
            0.0, math.log(2) + min(log_pvalues)
        )


def _log_tail(shares: torch.Tensor, chosen: torch.Tensor, allowed: float) -> float:
    """A count whose mean is as uncertain as it is large follows a geometric law."""
    positive, negative = shares[chosen].clamp(min=0), shares[chosen].clamp(max=0)
    net = float(positive.sum() + negative.sum() - NOISE_MARGIN * (2 * negative @ negative).sqrt())
    if net <= 0:
        return 0.0
    one_event = max(float(positive @ positive / positive.sum()), float(shares @ shares / shares.abs().sum()))
    return -net / one_event * math.log1p(one_event / (allowed + EXPECTED * one_event))
