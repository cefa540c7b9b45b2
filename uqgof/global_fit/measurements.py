"""A set of measured points with their errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uqgof.data.events import as_numbers
from uqgof.errors import InputError, about

MAX_CORRELATED_POINTS = 8192
MAX_SOURCES = 1000

Sources = Mapping[str, ArrayLike]


class Measurements:
    """Values y at points x. The errors of all the kinds that are given add up.

    If y is a pandas Series, other Series and frames are matched to it by index.

    Args:
        x: Shape (N,) or (N, d), as the theory takes it. None for a plain list of measurements.
        error: Uncorrelated standard deviations, one or one for each point.
        error_up, error_down: The same where they are asymmetric. Correlated points use the mean of the two.
        shifts: Shape (N,) or (N, S): how each of S correlated sources moves the points, at one standard deviation.
            A dictionary names the sources. A named source is one nuisance parameter for all the sets that name it.
        relative: Named sources that multiply the prediction, as fractions of it: {"luminosity": 0.02}.
        covariance: Shape (N, N).
        labels: A name for each point.
        source: A note on where the numbers came from, which reports repeat.
    """

    def __init__(
        self,
        x: ArrayLike | None,
        y: ArrayLike,
        error: ArrayLike | None = None,
        *,
        error_up: ArrayLike | None = None,
        error_down: ArrayLike | None = None,
        shifts: ArrayLike | Sources | None = None,
        relative: Sources | None = None,
        covariance: ArrayLike | None = None,
        name: str | None = None,
        labels: Sequence[str] | None = None,
        source: str | None = None,
    ) -> None:
        self.name, self.source = None if name is None else str(name), source
        self._subject = "a data set" if self.name is None else f"data set {self.name!r}"
        additive, shifts = (shifts, None) if isinstance(shifts, Mapping) else (None, shifts)
        named = {"shifts": self._named(additive, "shifts"), "relative": self._named(relative, "relative")}
        errors = {"error": error, "error_up": error_up, "error_down": error_down, "shifts": shifts}
        errors |= {f"{role}[{name!r}]": moves for role, each in named.items() for name, moves in each.items()}
        given = self._paired({"x": x, "y": y, **errors, "covariance": covariance, "labels": labels})
        self.y = torch.atleast_1d(self._numbers(given["y"], "y"))
        if self.y.ndim != 1 or not len(self.y):
            raise self._error(f"y must be a list of values, not of shape {tuple(self.y.shape)}")
        self.has_x = x is not None
        self.x = torch.zeros_like(self.y) if x is None else self._per_point(given["x"], "x", most_axes=2)
        self.labels = None if labels is None else [str(label) for label in given["labels"]]
        if self.labels is not None and len(self.labels) != len(self):
            raise self._error(f"there are {len(self.labels)} labels for {len(self)} points")
        if (error_up is None) != (error_down is None):
            raise self._error("give error_up and error_down together")
        if error is None and error_up is None and shifts is None and covariance is None:
            if any(named.values()):
                raise self._error("give error or covariance too; named sources leave the points no error of their own")
            raise self._error("give its errors, as error, error_up and error_down, shifts or covariance")
        self.shifts, self.relative = (
            {name: self._per_point(given[key := f"{role}[{name!r}]"], key) for name in each}
            for role, each in named.items()
        )
        for source_name, fractions in self.relative.items():
            if (largest := float(fractions.abs().max())) >= 1:
                raise self._error(f"relative[{source_name!r}] is {largest:g}; give a fraction, such as 0.02 for 2%")

        both, up, down = (self._errors(given[role], role) for role in ("error", "error_up", "error_down"))
        up, down = both.hypot(up), both.hypot(down)
        self.factor: Tensor | None = None  # of the covariance, if the points are correlated
        if (shared := self._correlated_part(given["shifts"], given["covariance"])) is not None:
            if shared.triu(1).any():
                up = down = (up + down) / 2
                self.factor = self._cholesky(shared + up.square().diag())
            up, down = ((each.square() + shared.diagonal()).sqrt() for each in (up, down))
        if len(exact := (~(torch.minimum(up, down) > 0)).nonzero()):
            raise self._error(f"the error of {self.point_name(int(exact[0]))} is zero; every point needs one")
        self.error_up, self.error_down = up, down  # in total, but for the named sources

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"Measurements({self.name!r}, {len(self)} {'un' * (self.factor is None)}correlated point(s))"

    @property
    def error(self) -> Tensor:
        """Each point's total error, without the named sources."""
        return (self.error_up + self.error_down) / 2

    @property
    def covariance(self) -> Tensor:
        return self.error.square().diag() if self.factor is None else self.factor @ self.factor.T

    def point_name(self, index: int) -> str:
        return self.labels[index] if self.labels and self.labels[index] else f"point {index + 1}"

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self._subject}: {cause}")

    def _named(self, sources: Sources | None, role: str) -> dict[str, ArrayLike]:
        if sources is not None and not isinstance(sources, Mapping):
            raise self._error(f"{role} must be a dictionary that names its sources, such as {{'luminosity': 0.02}}")
        if len(sources or ()) > MAX_SOURCES:
            raise self._error(f"at most {MAX_SOURCES:,} sources can be named; give the others as an array of shifts")
        return {str(name): moves for name, moves in (sources or {}).items()}

    def _paired(self, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments, with the rows of those that have an index in the order of y's."""
        indexed = {role: each for role, each in given.items() if isinstance(each, pd.Series | pd.DataFrame)}
        first = "y" if "y" in indexed else next(iter(indexed), "")
        for role, each in indexed.items():
            wanted = indexed[first].index
            if role == "covariance" and each.ndim == 2 and each.shape[0] == each.shape[1]:
                names, rows = each.columns.map(str), each.index.map(str)
                if rows.is_unique and set(names) == set(rows):
                    given[role] = each = each.iloc[:, names.get_indexer(rows)]
            if len(each) != len(wanted) or each.index.equals(wanted) or _is_plain_numbering(each.index, wanted):
                continue
            if first != "y" or not wanted.is_unique or set(each.index) != set(wanted):
                raise self._error(
                    f"{first} and {role} differ in their index; give y and {role} the same one, "
                    "or pair them by position with .to_numpy()"
                )
            order = each.index.get_indexer(wanted)
            is_square = role == "covariance" and each.shape[1:] == order.shape
            given[role] = each.iloc[order, order] if is_square else each.iloc[order]
        return given

    def _numbers(self, given: ArrayLike, role: str) -> Tensor:
        with about(self._subject):
            values = as_numbers(given, role).cpu().clone()
        if not (finite := np.isfinite(np.atleast_1d(values.numpy()))).all():  # quicker than torch, for many sources
            raise self._error(f"{role} is NaN or infinite at point {np.argwhere(~finite)[0, 0] + 1}")
        return values

    def _per_point(self, given: ArrayLike, role: str, most_axes: int = 1) -> Tensor:
        values = self._numbers(given, role)
        if values.shape in ((), (1,)):
            return values.expand(len(self))
        if values.ndim > most_axes or len(values) != len(self):
            raise self._error(f"{role} has shape {tuple(values.shape)}, but its rows must be the {len(self)} points")
        return values

    def _errors(self, given: ArrayLike | None, role: str) -> Tensor:
        values = self._per_point(0.0 if given is None else given, role)
        if role != "error_down" and len(negative := (values < 0).nonzero()):  # tables often print that with its minus
            raise self._error(f"{role} is negative at {self.point_name(int(negative[0]))}")
        return values

    def _correlated_part(self, shifts: ArrayLike | None, covariance: ArrayLike | None) -> Tensor | None:
        if shifts is None and covariance is None:
            return None
        if (n := len(self)) > MAX_CORRELATED_POINTS:
            raise self._error(f"at most {MAX_CORRELATED_POINTS:,} points can be correlated, not {n:,}; split the set")
        sources = self._per_point(0.0 if shifts is None else shifts, "shifts", most_axes=2).reshape(n, -1)
        if covariance is None:
            return sources @ sources.T
        matrix = torch.atleast_2d(self._numbers(covariance, "covariance"))
        if matrix.shape != (n, n):
            raise self._error(f"the covariance of {n} points must have shape ({n}, {n}), not {tuple(matrix.shape)}")
        scale = matrix.diagonal().sqrt()
        if scale.isnan().any():
            raise self._error("the covariance is not positive definite: its diagonal has a negative entry")
        if len(odd := ((matrix - matrix.T).abs() > 1e-3 * scale * scale[:, None]).nonzero()):
            raise self._error(f"the covariance is not symmetric in row {odd[0, 0] + 1}, column {odd[0, 1] + 1}")
        return (matrix + matrix.T) / 2 + sources @ sources.T

    def _cholesky(self, covariance: Tensor) -> Tensor:
        factor, failed_row = torch.linalg.cholesky_ex(covariance)
        dependent = (factor.diagonal().square() < 1e-12 * covariance.diagonal()).nonzero()
        if failed_row or len(dependent):
            row = int(failed_row) - 1 if failed_row else int(dependent[0])
            raise self._error(f"the covariance is not positive definite; it first fails at {self.point_name(row)}")
        return factor


def _is_plain_numbering(index: pd.Index, other: pd.Index) -> bool:
    """Whether one index is the 0, 1, ... that pandas gives to any list, and names none of the other's rows."""
    return any(each.equals(pd.RangeIndex(len(each))) for each in (index, other)) and not set(index) & set(other)
