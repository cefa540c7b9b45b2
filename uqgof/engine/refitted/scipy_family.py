"""One of SciPy's continuous families, whose distribution function makes its events uniform."""

import math
import warnings
from collections import namedtuple
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqgof.data.sample import Sample
from uqgof.engine.refitted import measures
from uqgof.engine.refitted.family import Family, Toys
from uqgof.engine.refitted.scipy_fit import TOY_TOLERANCE, MaximumLikelihood, parameter_names
from uqgof.engine.refitted.simplex import minimize
from uqgof.engine.result import FitResult
from uqgof.errors import InputError, first_line
from uqgof.numerics.arrays import Array, Indices

EVENTS_AT_ONCE, MOST_AT_ONCE = 2**16, 256
LEAST_MASS = 1e-13  # of a cell, that a difference of two values of F resolves
FIRST_STEP = 0.03  # of a search, in parts of each parameter
AT_A_FITTED_EDGE = 0.3  # events. The outermost event can lie on such an edge, which says nothing.


class ScipyFamily(Family):
    shares, default_toys = measures.SHARES, 999

    def __init__(self, family: Any, data: Sample, known: Mapping[str, Any]) -> None:
        names = parameter_names(family)
        _check(family.name, names, data, known)
        self._family, self._x = family, data.in_order(None, 1)[:, 0].cpu().numpy()
        self.toys_at_once = min(math.ceil(EVENTS_AT_ONCE / len(data)), MOST_AT_ONCE)
        self.n_parameters = len(names) - len(known)
        with _quietly():
            try:
                self._fit = fit = MaximumLikelihood(family, known, self._x)
                edges = np.array(family.support(*fit.fitted))
                if np.isnan(edges).any() or not np.isfinite(fit.fitted).all():
                    raise ValueError(f"the parameters {fit.fitted.tolist()} are not allowed")
            except Exception as error:  # a family can fail in any way
                given = f" with known_params={dict(known)}" * bool(known)
                raise InputError(f"{family.name} cannot be fitted{given}: {first_line(error)}") from error
            nudged = fit.fitted + np.diag(1e-3 * (abs(fit.fitted) + fit.fitted[-1]))[fit.is_free]
            moves = [
                bool((abs(each - at) > 0).any()) for each, at in zip(family.support(*nudged.T), edges, strict=True)
            ]
        self._margins = AT_A_FITTED_EDGE / len(data) * np.array(moves)
        params = _named(tuple(names), tuple(fit.fitted.tolist()))
        self.fit_result = FitResult(params, fit.converged, family(*params))

    def log_prob(self, events: Tensor) -> Tensor:
        with _quietly():
            return torch.from_numpy(self._family.logpdf(events[:, 0].cpu().numpy(), *self._fit.fitted)).to(events)

    def within_cells(self, low: Array, high: Array, rng: np.random.Generator) -> Array:
        cells, counts = np.unique(np.hstack([low, high]), axis=0, return_counts=True)
        start = self._fit.fitted
        units = np.diag([*np.abs(start[:-2]), start[-1], start[-1]] * self._fit.is_free)

        def loss(steps: Array, rows: Indices) -> Array:
            masses = np.diff(self._family.cdf(cells, *(start + steps[0] @ units)))[:, 0]
            return -(np.log(np.nan_to_num(masses).clip(min=LEAST_MASS)) @ counts)[None]

        with _quietly():
            steps, _ = minimize(loss, np.zeros((1, len(units))), FIRST_STEP * np.eye(len(units)), TOY_TOLERANCE)
            best = self._family(*(start + steps[0] @ units))
            fractions, below, above = rng.random(low.shape), best.cdf(low), best.cdf(high)
            placed = best.ppf(below + fractions * (above - below))
        return np.where((above - below > LEAST_MASS) & np.isfinite(placed), placed, low + fractions * (high - low))

    def observed(self) -> Tensor:
        with _quietly():
            return self._measures(self._x[None], self._fit.fitted[None])[0]

    def toys(self, count: int, seed: int) -> Toys:
        with _quietly():
            size, rng = (count, len(self._x)), np.random.default_rng(seed)
            return self.refitted(self._family.rvs(*self._fit.fitted, size=size, random_state=rng))

    def refitted(self, samples: Array) -> Toys:
        with _quietly():
            parameters, converged = self._fit.refits(samples)
            return Toys(self._measures(samples, parameters), converged.tolist(), "SciPy's fit failed")

    def _measures(self, samples: Array, parameters: Array) -> Tensor:
        uniforms = self._family.cdf(samples, *parameters.T[:, :, None])
        if self._fit.is_of_angles:  # its distribution function goes on round the circle
            uniforms %= 1
        return measures.of_uniforms(torch.from_numpy(uniforms.clip(self._margins[0], 1 - self._margins[1])))


def _named(names: tuple[str, ...], values: tuple[float, ...]) -> Any:
    """A named tuple that can be pickled, though its class is made here."""
    kind = namedtuple("FitParams", names)  # type: ignore[misc]
    return type("FitParams", (kind,), {"__reduce__": lambda _: (_named, (names, values))})(*values)


def _check(family: str, names: list[str], data: Sample, known: Mapping[str, Any]) -> None:
    if (dimension := data.values.shape[1]) != 1:
        raise InputError(f"{family} describes one column, not {dimension}; for several, give a uqgof.DensityModel")
    for name, value in known.items():
        if name not in names:
            raise InputError(f"{family} has no parameter {name!r}; it has {', '.join(names)}")
        if not isinstance(value, Real) or not math.isfinite(value) or (name == "scale" and value <= 0):
            raise InputError(f"known_params[{name!r}] must be a finite number, and a scale positive, not {value!r}")
    if (distinct := len(data.values.unique())) < (least := len(names) - len(known) + 2):
        raise InputError(f"a test of {family} needs at least {least} distinct values, not {distinct}")


@contextmanager
def _quietly() -> Iterator[None]:
    """A search tries parameters for which the formulas overflow."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield
