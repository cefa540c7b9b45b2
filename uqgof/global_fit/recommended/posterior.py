"""Random effects with heavy tails: least squares, averaged over the ways in which the stated errors may be wrong.

A *hypothesis* says that the errors are right, that all are too small by one factor, or that each unit has an unknown
bias of one size; and it names the outliers, if any. Each gives a normal distribution of the parameters, and is
weighted by its prior times its marginal likelihood.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from uqgof.global_fit.recommended.leave_out import Disagreement
from uqgof.global_fit.recommended.linear_model import LinearModel
from uqgof.numerics.arrays import Array

ONE_SIGMA = math.erf(0.5**0.5)
LEAST_FOR_AN_OUTLIER = 5  # units

# Prior odds against errors that are right. They were chosen for coverage; `experiments/averages.py` measures it.
FACTOR_ODDS, BIAS_ODDS = 0.5, 1.2  # for each doubling of the factor or the bias, before division by its size
LEAST_FACTOR, LEAST_BIAS = 1.85, 1.35  # the bias is in typical errors
REFERENCE_SIZE = 10  # those hold for so many measurements: fewer have lower odds, and more resolve smaller excesses
OUTLIER_ODDS = 1.0  # shared out over the units
OUTLIER_WIDTH = 5.0  # in its own errors

STEPS_PER_DOUBLING = 4
NEGLIGIBLE = 30.0  # in the logarithm of a weight
NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Normals:
    """A mixture of normal distributions of the step from where the model was made linear."""

    weights: Array  # (H,)
    means: Array  # (H, D), with the nuisances
    covariances: Array  # (H, P, P)

    @property
    def mean(self) -> Array:
        return self.weights @ self.means

    @cached_property
    def center(self) -> Array:
        """The mean. That of a single parameter is held between the quartiles, as a far, light tail can drag it off."""
        center = self.mean
        if self.covariances.shape[1] == 1:
            means, errors = self.means[:, 0], np.sqrt(self.covariances[:, 0, 0])

            def below(value: float) -> float:
                return float(self.weights @ special.ndtr((value - means) / errors))

            if abs((share := below(center[0])) - 0.5) > 0.25:
                quartile, ends = np.clip(share, 0.25, 0.75), ((means - errors).min(), (means + errors).max())
                center[0] = optimize.brentq(lambda value: below(value) - quartile, *ends, maxiter=500)
        return center

    def half_widths(self, directions: Array, level: float = ONE_SIGMA) -> Array:
        """Of the interval around the centre that holds this probability, along each row of `directions`."""
        offsets = (self.means - self.center)[:, : directions.shape[1]] @ directions.T
        errors = np.sqrt(((directions @ self.covariances) * directions).sum(2))
        z = special.ndtri((1 + level) / 2)
        low, high = z * errors.min(0), (abs(offsets) + z * errors).max(0)
        while ((high > low * (1 + 1e-10)) & (low > 0)).any():
            middle = np.sqrt(low * high)
            inside = special.ndtr((middle - offsets) / errors) - special.ndtr((-middle - offsets) / errors)
            enough = self.weights @ inside > level
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    def sigmas(self) -> Array:
        """(P, P): rows of independent steps along the principal axes, each to the edge of its 68% interval."""
        offsets = (self.means - self.mean)[:, : self.covariances.shape[1]]
        moments = np.tensordot(self.weights, self.covariances, 1) + (offsets.T * self.weights) @ offsets
        axes = np.linalg.eigh(moments).eigenvectors.T
        return self.half_widths(axes)[:, None] * axes


@dataclass(frozen=True, eq=False)
class Posterior:
    normals: Normals
    log_evidence: float
    outlier_probabilities: Array  # (U,)
    excess_probability: float  # that the units scatter by more than their errors, outliers apart


def most_outliers(n_units: int) -> int:
    return (n_units - 1) // 3 if n_units >= LEAST_FOR_AN_OUTLIER else 0


def posterior(model: LinearModel, found: Disagreement) -> Posterior:
    most = most_outliers(model.n_units)
    suspects = found.suspects if most else []
    is_outlier = _outlier_choices(len(suspects), most)
    origin, residuals, _ = model.fit(found.set_aside[:most])
    model = model.moved(origin)  # or χ² would be a small difference of huge numbers beside a gross outlier
    factors, biases, log_odds = _excesses(model, residuals)
    extra, width = _outlier_variances(model, residuals), model.rows.shape[1]
    for unit, rival in found.rivals.items() if most else ():  # its distance is from a fit that it does not dominate
        own, without = model.units == rival, [rival if each == unit else each for each in found.set_aside[:most]]
        extra[own] = np.maximum(extra, _outlier_variances(model, model.fit(without)[1]))[own]
    outlier_odds = is_outlier.sum(1) * math.log(OUTLIER_ODDS / model.n_units)

    parts, best = [], -math.inf
    at_once = max(1, NUMBERS_AT_ONCE // (width * max(len(model.rows), 2 * width * len(is_outlier))))
    for start in range(0, len(factors), at_once):
        span = slice(start, start + at_once)
        variances = factors[span, None] ** 2 + (biases[span, None] * model.sensitivities) ** 2
        log_weights, means, covariances = _fits(model, variances, extra, suspects, is_outlier)
        log_weights += outlier_odds[:, None] + log_odds[span]
        best = max(best, log_weights.max())
        choice, excess = kept = np.nonzero(log_weights >= best - NEGLIGIBLE)
        parts.append((log_weights[kept], means[kept], covariances[kept], choice, start + excess))
    log_weights, means, covariances, choice, excess = map(np.concatenate, zip(*parts, strict=True))
    weights, probabilities = special.softmax(log_weights), np.zeros(model.n_units)
    probabilities[suspects] = weights @ is_outlier[choice]
    normals = Normals(weights, origin + means, covariances)
    return Posterior(normals, best - math.log(weights.max()), probabilities, float(weights[excess > 0].sum()))


def _outlier_choices(n_suspects: int, most: int) -> Array:
    """(C, S), of 0 and 1: any of the worst four suspects, or all from the worst down to some place."""
    choices = {each for size in range(min(most, 4) + 1) for each in combinations(range(min(n_suspects, 4)), size)}
    choices |= {tuple(range(size)) for size in range(min(most, n_suspects) + 1)}
    return np.array([[place in each for place in range(n_suspects)] for each in sorted(choices)], dtype=float)


def _excesses(model: LinearModel, residuals: Array) -> tuple[Array, Array, Array]:
    """The factor on the errors, the bias and the log prior odds of each hypothesis. The first has no excess."""
    if model.counts.sum() + len(model.constraints) < model.rows.shape[1]:  # nothing is left to check the errors with
        return np.ones(1), np.zeros(1), np.zeros(1)
    informative = model.is_informative
    farthest = np.abs(residuals[informative] / model.sensitivities[informative].clip(1e-2)).max(initial=1)
    n_points, n_units = model.counts.sum(), model.n_units
    least_bias = LEAST_BIAS * min(1, REFERENCE_SIZE / n_units) ** 0.25
    biases, bias_odds = _sizes(least_bias, farthest, n_units) if n_units > 1 else (np.empty(0), np.empty(0))
    if 1 < n_units < LEAST_FOR_AN_OUTLIER:
        # A factor would let the most precise unit win a disagreement, so only the scatter within the sets gives one.
        within = max(1, (residuals[~informative] ** 2).sum() / max(1, model.counts[~informative].sum())) ** 0.5
        return np.full(1 + len(biases), within), np.r_[0, within * biases], np.log(np.r_[1, BIAS_ODDS * bias_odds])
    least_factor = 1 + (LEAST_FACTOR - 1) * min(1, REFERENCE_SIZE / n_points) ** 0.5
    factors, factor_odds = _sizes(least_factor, np.abs(residuals).max(initial=1), n_points)
    odds = np.r_[1, FACTOR_ODDS * factor_odds, BIAS_ODDS * bias_odds]
    return np.r_[1, factors, np.ones_like(biases)], np.r_[0, np.zeros_like(factors), biases], np.log(odds)


def _sizes(least: float, farthest: float, n: int) -> tuple[Array, Array]:
    """A grid of excesses that reaches beyond the farthest of n residuals, with their relative prior odds.

    Where no outlier can be identified, all doublings are equally likely. A gross disagreement then gives Student's
    interval, which at 95% holds every one of up to four equally precise measurements.
    """
    reach = 4 + 400 / n**2  # few measurements leave a long tail
    sizes = np.exp2(np.arange(math.log2(least), math.log2(reach * farthest), 1 / STEPS_PER_DOUBLING))
    odds = np.full_like(sizes, min(1, n / REFERENCE_SIZE) ** 2 / STEPS_PER_DOUBLING)
    return sizes, odds / sizes if n >= LEAST_FOR_AN_OUTLIER else odds


def _outlier_variances(model: LinearModel, residuals: Array) -> Array:
    """What each row's variance gains if its unit is an outlier: so much that none can drag the fit, however far."""
    units, informative = model.units, model.is_informative
    n_pulls, n_others = np.bincount(units, informative), np.bincount(units, model.counts * ~informative)
    misfit = np.bincount(units, residuals**2 * ~informative) / n_others.clip(1) - 1
    return np.where(informative, OUTLIER_WIDTH**2 / n_pulls.clip(1)[units] + residuals**2, misfit.clip(0)[units])


def _fits(
    model: LinearModel, variances: Array, extra: Array, suspects: list[int], is_outlier: Array
) -> tuple[Array, Array, Array]:
    """For C choices of outliers and H rows of variances: the log marginal likelihood (C, H), mean and covariance."""

    def sums(chosen: NDArray[np.bool_], variances: Array) -> tuple[Array, Array]:
        rows, variances = model.rows[chosen], variances[:, chosen]
        return (rows.T / variances[:, None]) @ rows, np.log(variances) @ model.counts[chosen]

    gram, log_variances = sums(~np.isin(model.units, suspects), variances)
    gram, log_variances = gram[None] + model.constraints.T @ model.constraints, log_variances[None]
    if suspects:
        options = [sums(model.units == unit, each) for each in (variances + extra, variances) for unit in suspects]
        grams, logs = map(np.array, zip(*options, strict=True))
        picks = np.hstack([is_outlier, 1 - is_outlier])
        gram, log_variances = gram + np.tensordot(picks, grams, 1), log_variances + picks @ logs
    information, scores, p = gram[..., :-1, :-1], gram[..., :-1, -1:], model.n_parameters
    identity = np.broadcast_to(np.eye(scores.shape[-2], p), (*scores.shape[:-1], p))
    solved = np.linalg.solve(information, np.concatenate([identity, scores], -1))
    chi2 = gram[..., -1, -1] - (solved[..., -1:] * scores).sum((-2, -1))
    log_likelihood = -(chi2 + log_variances + np.linalg.slogdet(information).logabsdet) / 2
    return log_likelihood, solved[..., -1], solved[..., :p, :p]
