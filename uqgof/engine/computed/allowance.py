"""How far a fit's error goes beyond first order, as its refits show.

In units of the training sample's own variance of a feature's mean, the fit's is  inflation · ρ + excess · √(1 − ρ),
where ρ is the share of the feature that the scores span.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np
from torch import Tensor

from uqgof.density import DensityModel
from uqgof.engine.calibrations import Experiment, Toy, refit_of
from uqgof.engine.computed.covariances import Covariance
from uqgof.engine.computed.families import Families
from uqgof.engine.computed.prediction import Prediction
from uqgof.null_model import NullModel, Reference

FEWEST_REFITS, MOST_REFITS = 10, 40
REFITS_FOR_ONE_PARAMETER = 200
OUTLYING = 10.0  # times the median, as is a refit in a poor optimum
USUAL_SCATTER = 0.15  # of the excess between refits
ON_REAL_EVENTS = 1.5  # times the excess on the events of a fit, whose shape its refits can take exactly
STEEPEST = 0.5  # slope of the excess against the inflation


class Allowance(NamedTuple):
    inflation: float = 1.0  # above 1 only for an estimator that is worse than maximum likelihood
    excess: float = 0.0  # 1 is the ceiling: the fit knows no mean better than its training sample does
    inflation_error: float = 0.0
    excess_error: float = 0.0

    @classmethod
    def of(cls, toys: Sequence[Toy], assumed_excess: float = 1.0) -> Self:
        """A toy that failed counts as one at the ceiling, so that failures can only raise a p-value."""
        if all(toy.error for toy in toys):
            return cls(excess=1.0 if toys else assumed_excess)
        excesses, inflations = np.array([(toy.t, toy.inflation) for toy in toys if not toy.error]).T
        inflations = inflations.clip(max=OUTLYING * np.median(inflations))
        mean, error = _mean_and_error(inflations, float(inflations.mean()))
        chance = 2 * error / max(mean, 1)  # how far above 1 a fit by maximum likelihood can come out
        credit = max(0.0, 1 - (chance / (mean - 1)) ** 2) if mean > 1 else 0.0
        inflation = 1 + credit * (mean - 1)

        # A refit whose first-order error happens to be large seems to have an excess too. That noise is taken out.
        slope = np.clip(excesses @ (inflations - mean) / (np.square(inflations - mean).sum() + 0.1), 0, STEEPEST)
        excesses = np.append(excesses - slope * (inflations - inflation), np.ones(len(toys) - len(excesses)))
        excess, excess_error = _mean_and_error(excesses, USUAL_SCATTER)
        return cls(
            inflation, min(max(ON_REAL_EVENTS * excess, 0.0), 1.0), credit * error, ON_REAL_EVENTS * excess_error
        )

    @property
    def widened(self) -> "Allowance":
        """By one standard error."""
        return Allowance(self.inflation + self.inflation_error, min(self.excess + self.excess_error, 1))

    def covariance(self, prediction: Prediction) -> Covariance:
        """Of the predicted means."""
        known = prediction.covariances
        left = known.per_event.plus(known.spanned, -1)
        left = left._replace(each=(left.each.clamp(min=0) * known.per_event.each).sqrt())
        beyond = left.scaled(self.excess * known.training_noise)
        return beyond.plus(known.of_the_fit, self.inflation).plus(known.per_event, prediction.sampling_noise)


def refits_needed(model: NullModel) -> int:
    """A refit of a larger model errs in more independent ways, and so tells more."""
    return min(max(round(REFITS_FOR_ONE_PARAMETER / math.sqrt(model.n_parameters)), FEWEST_REFITS), MOST_REFITS)


@dataclass(frozen=True)
class RefitToy:
    """The toy of the computed calibration: a cold refit, and how far its kernel means lie from those of the fit."""

    families: Families
    reference: Reference | None  # for a model without closed forms
    means: Tensor  # (J,), as are the rest
    first_order: Tensor  # the variances
    excess_weights: Tensor
    inflation_weights: Tensor

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        """The weights make least squares of the squared errors, with the unseen events as a floor."""
        first_order = prediction.covariances.of_the_fit.each
        beyond = Allowance(excess=1.0).covariance(prediction).each - Allowance().covariance(prediction).each
        scale = (first_order + beyond + (prediction.unseen * prediction.covariances.training_noise)).square()
        along = first_order / scale
        along[prediction.families.together.stop :] = 0
        weights = beyond / scale / (beyond @ (beyond / scale) + 1e-9), along / (along @ first_order + 1e-9)
        reference = prediction.reference if prediction.sampling_noise else None
        return cls(prediction.families, reference, prediction.means, first_order, *weights)

    def __call__(self, experiment: Experiment, number: int) -> list[Toy]:
        refit = cast(DensityModel, refit_of(experiment, number))
        squares = self._errors(cast(DensityModel, experiment.model), refit).square()
        excess, inflation = (squares - self.first_order) @ self.excess_weights, squares @ self.inflation_weights
        if not excess.isfinite():
            raise ArithmeticError("the kernel means of the refit are not finite")
        return [Toy(float(excess), bool(refit.converged), inflation=float(inflation))]

    def _errors(self, model: DensityModel, refit: DensityModel) -> Tensor:
        if (means := self.families.means(refit)) is not None:
            return means - self.means
        # The reference set, reweighted to the refit: its own noise is common to both, and cancels.
        events, weights = cast(Reference, self.reference)
        log_ratios = (refit.log_prob(events) - model.log_prob(events)).nan_to_num(-math.inf)
        change = (weights.log() + log_ratios).softmax(0) - weights
        if model.given_spectrum:
            change = weights * model.given_spectrum.centered(change / weights, events, weights)
        return self.families.sums(model.kernel_coordinates(events), change)


def _mean_and_error(values: np.ndarray, usual_scatter: float) -> tuple[float, float]:
    """The usual scatter stands in for one more value, which a few values need."""
    variance = (np.square(values - values.mean()).sum() + usual_scatter**2) / len(values)
    return float(values.mean()), math.sqrt(variance / len(values))
