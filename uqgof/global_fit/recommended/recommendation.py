"""The estimate to quote for a fit, in the user's parameters and names."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uqgof.errors import InputError
from uqgof.global_fit.likelihood.nll import Likelihood
from uqgof.global_fit.likelihood.solution import Solution
from uqgof.global_fit.likelihood.spread import Spread
from uqgof.global_fit.recommended.camps import two_camps
from uqgof.global_fit.recommended.leave_out import Disagreement, disagreement
from uqgof.global_fit.recommended.linear_model import LinearModel, linearized
from uqgof.global_fit.recommended.posterior import Normals, Posterior, most_outliers, posterior
from uqgof.numerics.arrays import Array

MOST_PASSES = 8
SETTLED = 0.02  # a step of this many standard deviations needs no further pass
FAR = 1e3  # after one of so many, the rounding of the derivatives calls for another
LIKELY_RIVAL = 0.25  # its probability of being an outlier
EXTREME_ERROR = 1e140  # beyond it or its inverse, variances overflow or vanish


class Camp(NamedTuple):
    """A group of measurements that agree with each other, and not with the other group."""

    value: float
    error: float
    names: list[str]
    units: list[int]  # their positions


@dataclass(frozen=True, eq=False)
class Recommendation:
    spread: Spread
    names: list[str]  # of the units
    disagreement: Disagreement
    posterior: Posterior
    camps: list[Camp]
    _normals: Normals
    _directions: Array  # (P, P): each parameter in the coordinates of the normals

    @property
    def outliers(self) -> list[int]:
        """The units that disagree significantly, are more likely outliers than not, and have no likely rival."""
        significant = self.disagreement.set_aside[: 0 if self.camps else most_outliers(len(self.names))]
        probabilities, rivals = self.posterior.outlier_probabilities, self.rivals
        return [unit for unit in significant if probabilities[unit] > 0.5 and unit not in rivals]

    @property
    def rivals(self) -> dict[int, int]:
        """For a unit that disagrees, the one that may well be the outlier in its place."""
        pairs, probabilities = self.disagreement.rivals.items(), self.posterior.outlier_probabilities
        return {unit: rival for unit, rival in pairs if probabilities[rival] > LIKELY_RIVAL}

    def multiples(self, level: float) -> Array:
        """How many of its errors each free parameter's interval reaches to either side, at this level."""
        return self._normals.half_widths(self._directions, level) / self._normals.half_widths(self._directions)


def recommend(least_squares: Solution) -> Recommendation:
    """From the least-squares fit, by Gauss-Newton passes: the theory is made linear again at each new estimate."""
    likelihood, theta, p = least_squares.likelihood, least_squares.thetas[0], least_squares.likelihood.n_free
    if (size := float(likelihood.points.errors.median())) > EXTREME_ERROR or size < 1 / EXTREME_ERROR:
        raise InputError(f"errors of {size:.3g} cannot be squared in double precision; give them in other units")
    if (local := linearized(likelihood, theta)) is None:
        raise InputError("the theory is not finite next to its best fit")
    for _ in range(MOST_PASSES):
        (model, basis), origin = local, theta
        found = disagreement(model)
        averaged = posterior(model, found)
        step = averaged.normals.center
        theta = origin + origin.new_tensor(step @ basis)
        size = float(np.linalg.norm(step[:p]))
        if size < SETTLED or (size < FAR and _is_linear(likelihood, origin, theta)):
            break
        if (local := linearized(likelihood, theta)) is None:  # the step has left the theory's domain
            break

    names, normals, camps = _unit_names(likelihood, model), averaged.normals, []
    if (found.set_aside or averaged.excess_probability > 0.5) and (split := two_camps(model, averaged.log_evidence)):
        members, normals = split
        values = float(origin[0]) + normals.means @ basis[:, 0]
        errors = normals.covariances.ravel() ** 0.5 * abs(basis[0, 0])
        for k in values.argsort():
            camps.append(Camp(float(values[k]), float(errors[k]), [names[u] for u in members[k]], members[k].tolist()))
    center, sigmas = origin + origin.new_tensor(normals.center @ basis), origin.new_tensor(normals.sigmas() @ basis[:p])
    spread = Spread.gaussian("recommended", likelihood, origin.new_ones(1), center[None], sigmas[None])
    return Recommendation(spread, names, found, averaged, camps, normals, basis[:p, :p].T)


def _is_linear(likelihood: Likelihood, origin: Tensor, theta: Tensor) -> bool:
    """Whether the errors and the derivatives are the same at both points."""
    points = likelihood.points
    before, after = likelihood.with_jacobian(torch.stack([origin, theta]), points.y)[:, 1:]
    return torch.equal(points.error_up, points.error_down) and bool((after - before).norm() < 1e-3 * before.norm())


def _unit_names(likelihood: Likelihood, model: LinearModel) -> list[str]:
    points = likelihood.points
    if model.n_units > len(points.sets):
        return [*map(points.sets[0].point_name, range(model.n_units))]
    pairs = zip(points.names, points.sets, strict=True)
    return [each.labels[0] if each.name is None and len(each) == 1 and each.labels else name for name, each in pairs]
