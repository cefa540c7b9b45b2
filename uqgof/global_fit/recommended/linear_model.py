"""A fit to first order, as independent rows of unit error. Any doubt about the errors is then a weight for each."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from uqgof.global_fit.likelihood.nll import Likelihood
from uqgof.global_fit.pdg import interpolated_errors
from uqgof.numerics.arrays import Array, Indices

MOST_CORRELATED_UNITS = 200
INSENSITIVE = 1e-7  # a row that the parameters move less than this fraction of the most sensitive one says nothing


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Each row is [derivatives by the P parameters, derivatives by the nuisances, residual], and belongs to a unit."""

    rows: Array  # (N, D + 1)
    units: Indices  # (N,), rising from 0
    counts: Array  # (N,): the points that a row stands for
    sensitivities: Array  # (N,): how far a bias of one typical error moves it
    constraints: Array  # (C, D + 1): rows whose errors are not in doubt
    n_parameters: int

    @classmethod
    def of(cls, rows: Array, sizes: list[int], constraints: Array, n_parameters: int) -> Self:
        """From whitened rows in units of these sizes. A bias is taken to be equally large in each parameter."""
        counts, units = np.ones(len(rows)), np.arange(len(rows))
        if max(sizes) > 1:
            parts = [_rotated(rows[a:b], n_parameters) for a, b in pairwise(np.cumsum([0, *sizes]))]
            rows, lengths = np.concatenate(parts), np.array([*map(len, parts)])
            counts, units = np.ones(len(rows)), np.repeat(np.arange(len(sizes)), lengths)
            counts[lengths.cumsum() - 1] += sizes - lengths
        slopes = np.linalg.norm(rows[:, :n_parameters], axis=1)
        slopes[slopes < INSENSITIVE * slopes.max()] = 0
        steepest = np.maximum.reduceat(slopes, np.searchsorted(units, np.arange(len(sizes))))
        typical = np.median(steepest[steepest > 0]) if steepest.any() else 1.0
        return cls(rows, units, counts, slopes / typical, constraints, n_parameters)

    @property
    def n_units(self) -> int:
        return int(self.units[-1]) + 1

    @cached_property
    def is_informative(self) -> NDArray[np.bool_]:
        return self.sensitivities > 0

    def moved(self, step: Array) -> Self:
        """The same model, with its residuals taken after a step."""
        change = np.eye(len(step) + 1)
        change[:-1, -1] = -step
        return replace(self, rows=self.rows @ change, constraints=self.constraints @ change)

    def fit(self, left_out: list[int]) -> tuple[Array, Array, Array]:
        """Least squares without some units: its step, the residuals, and a factor F of its covariance F Fᵀ."""
        upper = _triangular(np.concatenate([self.rows[~np.isin(self.units, left_out)], self.constraints]))
        width = self.rows.shape[1] - 1
        factor = np.asarray(np.linalg.pinv(upper[:width, :width], 1e-12), dtype=np.float64)
        step = factor @ upper[:width, -1]
        return step, self.rows[:, -1] - self.rows[:, :-1] @ step, factor


def linearized(likelihood: Likelihood, theta: Tensor) -> tuple[LinearModel, Array] | None:
    """The model around θ, and the matrix that takes its steps to steps of θ. None where the theory is not finite.

    Its units are the sets if there are several, and else the points.
    """
    points, parameters, p = likelihood.points, likelihood.parameters, likelihood.n_free
    differences, sizes = likelihood.differences(theta, points.y).roll(-1, 0), points.sizes.tolist()
    if not differences.isfinite().all():
        return None
    only, nuisances = points.sets[0], np.empty((len(points.y), 0))
    if len(sizes) == 1 and only.factor is not None and len(only) <= MOST_CORRELATED_UNITS:
        errors, nuisances = _as_nuisances(only.covariance.numpy())
        rows, sizes = _host(differences).T / errors[:, None], [1] * len(only)
    else:
        errors = interpolated_errors(*map(_host, (differences[-1], points.error_up, points.error_down)))
        rows = (_host(points.whiten(differences)) * _host(points.errors) / errors).T
        sizes = [1] * len(only) if len(sizes) == 1 and only.factor is None else sizes

    scales, roots, offsets = map(_host, (likelihood.scales, parameters.precisions.sqrt(), parameters.centers - theta))
    constraints = np.column_stack([np.diag(roots * scales), roots * offsets])[roots > 0]
    upper = _triangular(np.concatenate([rows, constraints])[:, :p])
    change = np.eye(len(scales) + 1)  # to parameters that the data measure equally well and independently
    change[:p, :p] = np.linalg.pinv(upper)
    n = nuisances.shape[1]
    rows = np.insert(rows @ change, [-1] * n, nuisances, 1)
    constraints = np.insert(constraints @ change, [-1] * n, 0, 1)
    constraints = np.concatenate([constraints, np.eye(n, rows.shape[1], len(scales))])
    return LinearModel.of(rows, sizes, constraints, p), np.pad(change[:-1, :-1].T * scales, ((0, n), (0, 0)))


def _host(values: Tensor) -> Array:
    return values.cpu().numpy()


def _as_nuisances(covariance: Array) -> tuple[Array, Array]:
    """Independent errors, and nuisances in units of them, that add up to a covariance.

    The errors are as large as they can be in proportion to each point's error given all the others.
    """
    conditional = np.linalg.inv(covariance).diagonal() ** -0.5
    values, vectors = np.linalg.eigh(covariance / conditional / conditional[:, None])
    return conditional * values[0] ** 0.5, (vectors * np.sqrt(values / values[0] - 1))[:, 1:]


def _triangular(rows: Array) -> Array:
    """The fewest rows that have the same sums of products."""
    return np.asarray(np.linalg.qr(rows, "r"))


def _rotated(rows: Array, n_parameters: int) -> Array:
    """A set's rows, turned so that its bias moves them independently, and less those that are then zero."""
    upper = _triangular(rows)
    upper[:n_parameters] = np.linalg.svd(upper[:n_parameters, :n_parameters]).U.T @ upper[:n_parameters]
    return upper
