"""The report's tables of what each unit and each named source does to the least-squares fit."""

import numpy as np
import pandas as pd
import torch

from uqgof.global_fit import theories
from uqgof.global_fit.likelihood.newton import minimize
from uqgof.global_fit.likelihood.solution import Solution
from uqgof.global_fit.recommended.leave_out import leave_out
from uqgof.global_fit.recommended.linear_model import linearized
from uqgof.global_fit.recommended.recommendation import Recommendation
from uqgof.numerics.arrays import Array

TOLERANCE = 1e-8  # in NLL


def of_units(least_squares: Solution, recommendation: Recommendation) -> pd.DataFrame:
    found, likelihood = recommendation.disagreement, least_squares.likelihood
    table = {
        "name": recommendation.names,
        "chi2": found.chi2,
        "degrees_of_freedom": found.degrees_of_freedom.astype(int),
    }
    table |= {"pvalue": found.pvalues, "outlier_probability": recommendation.posterior.outlier_probabilities}
    shifts, names = _shifts(least_squares), likelihood.parameters.free_names[: likelihood.n_free]
    return pd.DataFrame(table | {f"shift_{name}": shifts[:, index] for index, name in enumerate(names)})


def _shifts(least_squares: Solution) -> Array:
    """(U, P): of the fit without each unit. For a point that is taken to first order; a set gets a new fit."""
    likelihood, theta, points = least_squares.likelihood, least_squares.thetas[0], least_squares.likelihood.points
    local = linearized(likelihood, theta)
    assert local is not None  # the recommendation began there
    model, basis = local
    shifts = leave_out(model, []).shifts @ basis
    is_linear = likelihood.theory is theories.constant and points.relative is None
    if len(points.sets) > 1 and not is_linear:
        for unit in np.flatnonzero(np.isfinite(shifts).all(1)):
            rest = likelihood.observed._replace(inflation=torch.where(points.set_of_point == int(unit), torch.inf, 1))
            refit = minimize(likelihood, least_squares.mixture[None], rest, TOLERANCE).mixtures[0, 0, :-1]
            shifts[unit] = (refit - theta).cpu().numpy()
    return shifts


def of_sources(least_squares: Solution) -> pd.DataFrame:
    """A source's share of a parameter's variance is Cov(θ, ν)² / Var θ, as θ follows its centre by Cov(θ, ν)."""
    likelihood, p = least_squares.likelihood, least_squares.likelihood.n_free
    steps = least_squares.steps[0].cpu().numpy()
    covariance, names = steps.T @ steps, likelihood.parameters.free_names[:p]
    table = {"source": likelihood.points.sources, "pull": least_squares.thetas[0, p:].cpu().numpy()}
    table["error"] = covariance.diagonal()[p:] ** 0.5
    shares = {
        f"share_{name}": covariance[index, p:] ** 2 / covariance[index, index] for index, name in enumerate(names)
    }
    return pd.DataFrame(table | shares)
