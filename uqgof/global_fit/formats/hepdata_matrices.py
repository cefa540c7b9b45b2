"""A HEPData table of covariances or correlations: its place beside the data, and the errors that it stands for."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from uqgof.data.formats.table import listed
from uqgof.errors import InputError
from uqgof.global_fit.formats.error_names import ErrorName, words
from uqgof.global_fit.formats.error_totals import COARSELY_ROUNDED, QUOTED_APART, Source, in_quadrature
from uqgof.global_fit.measurements import MAX_CORRELATED_POINTS

Errors = dict[ErrorName, Source]

TYPICAL_ROUNDING = 0.05  # by which errors may differ from the roots of a matrix's diagonal, at half of the points


def is_matrix(table: Any) -> bool:
    """Whether it has no errors, and either two equal axes or as many variables as rows."""
    axes, variables = table["independent_variables"], table["dependent_variables"]
    if not (axes and variables) or any(cell.get("errors") for each in variables for cell in each["values"]):
        return False
    if len(variables) == len(variables[0]["values"]) > 1:
        return True
    half = len(axes) // 2
    return len(axes) % 2 == 0 and set(_keys(axes[:half])) == set(_keys(axes[half:]))


def _keys(axes: list[Any], by_edges: bool = True) -> list[Hashable]:
    """What identifies each row: for each axis, its bin or else its value. Without `by_edges`, a bin's middle."""

    def key(cell: Any) -> Hashable:
        if "low" in cell and (by_edges or "value" not in cell):
            low, high = float(cell["low"]), float(cell["high"])
            return (low, high) if by_edges else float(f"{(low + high) / 2:.9g}")
        try:
            return float(f"{float(cell['value']):.9g}")
        except ValueError:
            return str(cell["value"]).strip()

    return [*zip(*([*map(key, axis["values"])] for axis in axes), strict=True)]


class Matrix:
    def __init__(self, name: str, about: str, table: Any) -> None:
        if not is_matrix(table):
            raise InputError(f"{name!r} is no matrix: it must have two equal axes, and no errors")
        self.name, self._axes, variables = name, table["independent_variables"], table["dependent_variables"]
        cells = [[str(cell["value"]).strip() for cell in each["values"]] for each in variables]
        self._values = np.array([[np.nan if cell == "-" else float(cell) for cell in each] for each in cells])
        self._is_square = len(variables) == self._values.shape[1]
        if len(variables) > 1 and not self._is_square:
            raise InputError(f"{name!r} holds {len(variables)} matrices, and it is not clear which one is meant")
        header = str(variables[0]["header"]["name"])
        self._said = {*words(header), *words(about)} & {"stat", "sys", "total"}
        self.is_total = "total" in self._said and self._said != {"total", "sys"}
        telling = (header if re.search("cov|corr", header, re.IGNORECASE) else about).casefold()
        self._says_covariance = "cov" in telling and "correlation" not in telling
        self.kind = "covariance"

    def covariance(
        self, data: Any, n: int, rows: list[int], errors: Errors, apart: Errors, holds_all: bool
    ) -> tuple[np.ndarray, list[ErrorName]]:
        """For these of the data's n rows, and which of the listed `errors` it holds.

        Those `apart` are counted beside it. They are among the ones held only if its diagonal shows that.
        """
        matrix = self._aligned(data.get("independent_variables") or [], n)[np.ix_(rows, rows)]
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)  # one triangle is enough
        if not np.isfinite(matrix).all():
            raise InputError(f"the matrix {self.name!r} has no entry for some pairs of points")

        def size(labels: list[ErrorName]) -> np.ndarray:
            return in_quadrature([(errors | apart)[label] for label in labels], len(rows)).mean(1)

        groups, diagonal = self._likely_groups([*errors]), matrix.diagonal()
        if not self._says_covariance and any(np.allclose(diagonal, one, rtol=1e-3) for one in (1, 100)):
            self.kind, held = "correlation", [*errors] if holds_all else groups[0]
            if not held:
                raise InputError(f"no error is left for the correlations {self.name!r}; choose with matrices=")
            return matrix / diagonal[0] * np.outer(size(held), size(held)), held

        def mismatch(labels: list[ErrorName]) -> float:
            gaps = abs(size(labels) / np.sqrt(diagonal.clip(1e-300)) - 1)
            return float(np.median(gaps)) if gaps.max() <= 2 * COARSELY_ROUNDED else np.inf

        if apart and not holds_all:
            groups += self._likely_groups([*errors, *apart])
        if mismatch(held := min(groups, key=mismatch)) <= TYPICAL_ROUNDING and not (
            holds_all and len(held) < len(errors)
        ):
            return matrix, held
        if holds_all or not errors:
            return matrix, [*errors]
        raise InputError(
            f"the diagonal of {self.name!r} matches none of the errors {listed([*errors])}; check its units, "
            "and say with error= which errors add to it, or leave it out with matrices=[]"
        )

    def _likely_groups(self, labels: list[ErrorName]) -> list[list[ErrorName]]:
        """The errors that a matrix may stand for. The first group is the one that its description points to."""
        statistical = [label for label in labels if label.is_statistical]
        systematic = [label for label in labels if not label.is_statistical]
        groups = [statistical if self._said == {"stat"} else systematic if self._said == {"sys"} else labels]
        groups += [labels, statistical, systematic, *([label] for label in labels)]
        return groups + [[label for label in each if not QUOTED_APART.search(label)] for each in (labels, systematic)]

    def _aligned(self, axes: list[Any], n: int) -> np.ndarray:
        """(n, n), in the order of the data's rows, with NaN where there is no entry."""
        if n > MAX_CORRELATED_POINTS:
            raise InputError(f"at most {MAX_CORRELATED_POINTS:,} points can be correlated, not {n:,}")
        half = len(self._axes) // 2
        sides = [self._axes] * 2 if self._is_square else [self._axes[:half], self._axes[half:]]
        ways = [(_keys(axes, by_edges), by_edges) for by_edges in (True, False)]
        ways += [([(float(first + row),) for row in range(n)], False) for first in (1, 0)]
        for wanted, by_edges in ways:
            place, keys = {key: row for row, key in enumerate(wanted)}, [_keys(side, by_edges) for side in sides]
            if len(place) == n and set(keys[0]) <= set(place):
                matrix, (down, across) = np.full((n, n), np.nan), ([place[key] for key in each] for each in keys)
                if self._is_square:
                    matrix[np.ix_(across, down)] = self._values
                else:
                    matrix[down, across] = self._values[0]
                return matrix
        raise InputError(f"the bins of the matrix {self.name!r} are not those of the data; choose with matrices=")
