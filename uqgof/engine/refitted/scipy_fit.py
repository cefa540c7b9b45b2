"""Maximum likelihood for one of SciPy's continuous families, on many samples at once."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from uqgof.engine.refitted.simplex import minimize
from uqgof.numerics.arrays import Array, Indices

TOY_TOLERANCE, TOLERANCE = 1e-3, 1e-9  # in nats. The first leaves a fit within 0.05 of its errors.
MOST_RESTARTS = 4
PENALTY = 1e3  # nats for an event that the density does not allow
LARGEST_LOG_SHAPE = 14.0  # beyond it, a log-density is lost in rounding
FAR_LOG_SHAPE = 4.0
COLD_STEP = 0.3


def parameter_names(family: Any) -> list[str]:
    return [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]


class MaximumLikelihood:
    """Parameters are rows in SciPy's order: the shapes, loc and scale. `fitted` are those of the data, `x`."""

    def __init__(self, family: Any, known: Mapping[str, float], x: Array) -> None:
        self.family, self._known, self.converged = family, dict(known), True
        self.is_free = np.array([name not in known for name in parameter_names(family)])
        self.is_of_angles = family.name == "vonmises"
        # SciPy's solvers suit a spread of about 1, and a power of 2 rounds nothing. An angle keeps its unit.
        self._unit = 1.0 if self.is_of_angles else 2.0 ** round(math.log2(_spread(x)))
        self._has_solver = not self.is_free.any()
        with suppress(_NeedsSearch, ValueError, RuntimeError):  # as for an event beyond a fixed edge
            self.fitted, self._has_solver = self._solved(x, optimizer=_refuse_search), True
        if not self._has_solver:
            self._prepare(self._rough_fit(x), x)
            self._polish(x)
            self._prepare(self.fitted, x)

    def refits(self, samples: Array) -> tuple[Array, NDArray[np.bool_]]:
        """For samples (B, n) of the fit: their parameters, NaN if a fit failed, and whether each converged."""
        found = np.full((len(samples), len(self.fitted)), math.nan)
        if self._has_solver:
            for row, sample in enumerate(samples):
                with suppress(ValueError, RuntimeError):
                    found[row] = self._solved(sample)
            return found, np.ones(len(samples), bool)
        found[:], axes = self.fitted, self._axes
        if self._is_at_its_limit:  # the likelihood is flat there, so that a search would never leave
            found[:] = [self._rough_fit(sample, optimizer=_stay) for sample in samples]
            axes = COLD_STEP * np.diag(self._units)
        return self._searched(samples, found, axes, TOY_TOLERANCE)

    # SciPy's own fit

    def _solved(self, x: Array, **options: Any) -> Array:
        if not self.is_free.any():
            return np.array([self._known[name] for name in parameter_names(self.family)], float)
        unit = self._unit
        fixed = {f"f{name}": each / unit if name in ("loc", "scale") else each for name, each in self._known.items()}
        *shapes, loc, scale = self.family.fit(x / unit, **fixed, **options)
        return np.array([*shapes, loc * unit, scale * unit], float)

    def _rough_fit(self, x: Array, **options: Any) -> Array:
        """In units of the data's spread, since SciPy's starting values and tolerances suit those."""
        loc = self._known.get("loc", np.median(x))
        scale = self._known.get("scale") or (_spread(x) if self.is_free[-2] else np.median(abs(x - loc)) or _spread(x))
        fixed = {f"f{name}": {"loc": 0, "scale": 1}.get(name, each) for name, each in self._known.items()}
        try:
            found = self.family.fit((x - loc) / scale, **fixed, **options)
        except ValueError:  # unlike a family's own fit, the general one passes over events beyond a fixed edge
            found = stats.rv_continuous.fit(self.family, (x - loc) / scale, **fixed, **options)
        return np.array([*found[:-2], loc + scale * found[-2], scale * found[-1]])

    # The search, in which a parameter that must be positive is taken by its logarithm

    def _prepare(self, parameters: Array, x: Array) -> None:
        flipped = parameters * (1 - 2 * np.eye(len(parameters)))
        self._is_log = (parameters > 0) & np.isnan(self.family.support(*flipped.T)[0])
        self.fitted, at = parameters, self._coordinates(parameters[None])[0]
        units = np.where(self._is_log, 1, np.abs(parameters).clip(min=1))
        units[-2] = _spread(x)
        self._units = units[self.is_free]
        log_shapes = np.log(parameters[:-2][(self._is_log & self.is_free)[:-2]])
        self._is_at_its_limit = self.is_free[-2:].all() and bool((log_shapes > FAR_LOG_SHAPE).any())

        # The first simplex spans the fit's errors, from the Fisher matrix and a prior of one unit
        events = self.family.rvs(*parameters, size=512, random_state=0)
        self._uses_hook = _hook_broadcasts(self.family, parameters, events)
        up, down = (self._log_densities(events, self._parameters(at + h * np.diag(self._units))) for h in (1e-6, -1e-6))
        scores = np.nan_to_num((up - down) / 2e-6, posinf=0, neginf=0).clip(-100, 100)
        precisions, directions = np.linalg.eigh(len(x) * scores @ scores.T / len(events))
        self._axes = directions.T / np.sqrt(precisions.clip(min=0) + 1)[:, None] * self._units

    def _polish(self, x: Array) -> None:
        """A simplex can collapse short of the optimum, so it starts again until it gains nothing."""
        for restart in range(MOST_RESTARTS):
            before = self._loss(x[None], self.fitted[None])[0]
            (self.fitted,), _ = self._searched(x[None], self.fitted[None], self._axes * (-1) ** restart, TOLERANCE)
            self.converged = bool(before - self._loss(x[None], self.fitted[None])[0] < TOY_TOLERANCE)
            if self.converged:
                break

    def _searched(
        self, samples: Array, starts: Array, axes: Array, tolerance: float
    ) -> tuple[Array, NDArray[np.bool_]]:
        def loss(points: Array, rows: Indices) -> Array:
            return self._loss(samples[rows], self._parameters(points))

        best, converged = minimize(loss, self._coordinates(starts), axes, tolerance)
        return self._parameters(best), converged

    def _coordinates(self, parameters: Array) -> Array:
        return np.where(self._is_log, np.log(parameters), parameters)[:, self.is_free]

    def _parameters(self, coordinates: Array) -> Array:
        parameters = np.tile(self.fitted, (len(coordinates), 1))
        parameters[:, self.is_free] = np.where(self._is_log[self.is_free], np.exp(coordinates), coordinates)
        is_shape = (self._is_log & self.is_free)[:-2] & self.is_free[-2]  # with a fixed loc, the data bound it
        parameters[:, :-2] = parameters[:, :-2].clip(max=np.where(is_shape, math.exp(LARGEST_LOG_SHAPE), math.inf))
        return parameters

    def _loss(self, samples: Array, parameters: Array) -> Array:
        logs = self._log_densities(samples, parameters)
        logs[~np.isfinite(logs)] = -PENALTY
        return -logs.sum(1)

    def _log_densities(self, samples: Array, parameters: Array) -> Array:
        *shapes, loc, scale = parameters.T[:, :, None]
        if not self._uses_hook:
            return self.family.logpdf(samples, *shapes, loc, scale)
        z, (low, high) = (samples - loc) / scale, self.family.support(*shapes)
        return np.where((low < z) & (z < high), self.family._logpdf(z, *shapes) - np.log(scale), -math.inf)


def _hook_broadcasts(family: Any, parameters: Array, events: Array) -> bool:
    """`_logpdf`, which a family's author writes, then spares the checks and the copies of `logpdf`."""
    *shapes, loc, scale = parameters
    z = np.tile((events[:8] - loc) / scale, (2, 1))
    with suppress(Exception):
        logs = family._logpdf(z, *(np.full((2, 1), each) for each in shapes))
        return np.shape(logs) == z.shape and np.allclose(logs, family.logpdf(z, *shapes))
    return False


def _spread(x: Array) -> float:
    """Outliers do not inflate it."""
    return float(np.subtract(*np.quantile(x, [0.84, 0.16])) / 2 or x.std())


class _NeedsSearch(Exception):
    """The family has no closed form or equation of its own for this fit."""


def _refuse_search(*arguments: Any, **options: Any) -> None:
    raise _NeedsSearch


def _stay(function: Any, start: Array, **options: Any) -> Array:
    return start
