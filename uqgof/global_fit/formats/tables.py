"""Measurements from a table of text, or from HEPData."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.files import blaming, read_events
from uqgof.data.formats import text
from uqgof.data.formats.table import position
from uqgof.errors import InputError
from uqgof.global_fit.formats import error_names, hepdata
from uqgof.global_fit.formats.column_roles import guess_roles, is_error
from uqgof.global_fit.measurements import Measurements

Names = str | Sequence[str] | None

MAX_BYTES = 50 * 10**6
MAX_ROWS = 10**6
SUMMARY = re.compile(r"((weighted|world|grand) )?(total|sum|average|mean):?", re.IGNORECASE)


def read_measurements(
    path: str | os.PathLike[str],
    *,
    x: Names = None,
    y: str | None = None,
    error: Names = None,
    error_up: Names = None,
    error_down: Names = None,
    shifts: Names = None,
    covariance: str | os.PathLike[str] | None = None,
    sets: str | None = None,
    labels: str | None = None,
    encoding: str = "utf-8",
) -> list[Measurements]:
    """Read a CSV file or a HEPData YAML table. The arguments name columns; those left out are found by usual names.

    Args:
        error, error_up, error_down: Uncorrelated errors. Several columns add in quadrature.
        shifts: Correlated errors. In a HEPData table, their labels.
        covariance: A file that holds a square matrix and nothing else.
        sets: A column whose text divides the rows into data sets.
        encoding: Of the text, such as "utf-16" or "cp1252" (Windows-1252).
    """
    path = Path(path).expanduser()
    matrix = None if covariance is None else read_events(covariance, encoding=encoding).to_numpy()
    given = {"x": x, "y": y, "error": error, "error_up": error_up, "error_down": error_down, "shifts": shifts}
    given |= {"sets": sets, "labels": labels}
    asked = {role: [str(each) for each in np.ravel(names)] for role, names in given.items() if names is not None}
    with blaming(path, "cannot be read as a table of measurements"):
        if not path.is_file():
            raise InputError("this is a folder; list its files" if path.is_dir() else "no such file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a table of measurements has at most {MAX_BYTES // 10**6} MB; are these events?")
        if path.suffix.lower() not in (".yaml", ".yml"):
            return _Sheet(path, encoding, asked, matrix).read()
        if matrix is not None or set(asked) - {"y", "shifts"}:
            raise InputError("a HEPData table brings its own x and errors; only y and shifts can be chosen")
        return [hepdata.read_table(path, encoding, y, asked.get("shifts"))]


@dataclass
class _Sheet:
    path: Path
    encoding: str
    roles: dict[str, list[str]]
    matrix: np.ndarray | None

    def read(self) -> list[Measurements]:
        with text.open_text(self.path, self.encoding) as table:
            if table.n_rows > MAX_ROWS:
                raise InputError(f"it has about {table.n_rows:,} rows, far more than a fit takes; are these events?")
            self._names, self._numeric = table.names, [each.name for each in table.columns if each.numeric]
            self.roles = {role: [*map(self._exact, names)] for role, names in self.roles.items()}
            guessed_errors = not {"error", "error_up", "error_down"} & set(self.roles)
            is_unnamed_pair = self._names == ["0", "1"] and not self.roles
            self.roles = guess_roles(self._names, self._numeric, self.roles, self.matrix is not None)
            words = {role: self.roles.pop(role, []) for role in ("sets", "labels")}
            frame = table.select(sorted({name for names in self.roles.values() for name in names}))
            addresses = {column.name.strip(): column.address for column in table.columns}
        cells = text.cells_by_line(self.path, self.encoding)
        frame = frame.rename(columns=str)[[any(cells[line]) for line in frame.index]]
        for line in frame.index:
            if summary := next(filter(SUMMARY.fullmatch, cells[line][:1]), None):
                raise InputError(f"line {line}, {summary!r}, seems to repeat the others; remove it, or rename it")
        if len(empty := np.argwhere(~np.isfinite(frame.to_numpy()))):
            raise InputError(
                f"column {frame.columns[empty[0, 1]]!r} has no finite number on line {frame.index[empty[0, 0]]}"
            )
        if is_unnamed_pair and len(frame) > 2 and np.array_equal(frame["0"], np.arange(len(frame))):
            raise InputError("its first column seems to hold row numbers; name the columns with y= and error=")
        texts = {name: [cells[line][int(address)] for line in frame.index] for name, address in addresses.items()}
        if guessed_errors:
            self._refuse_errors_as_text(texts)
        if self.matrix is not None and guessed_errors:
            self._drop_errors_in_matrix(frame, self.matrix)
        groups, labels = (texts[each[0]] if each else None for each in words.values())
        return self._split(frame, groups, labels)

    def _exact(self, name: str) -> str:
        return self._names[position(name.strip(), self._names)]

    def _refuse_errors_as_text(self, texts: dict[str, list[str]]) -> None:
        for name, cells in texts.items():
            odd = [cell for cell in cells if re.match(r"\W*\d", cell)]
            if odd and name not in self._numeric and is_error(name, self._numeric):
                raise InputError(f"the errors {name!r} must be plain numbers, not {odd[0]!r}; or choose with error=")

    def _drop_errors_in_matrix(self, frame: pd.DataFrame, matrix: np.ndarray) -> None:
        """Tables often repeat their covariance's diagonal as a column, which must not count twice."""
        if matrix.shape != (len(frame),) * 2 or not (self.roles.keys() & {"error", "error_up", "shifts"}):
            return
        for roles in (["error", "shifts"], ["error"]):
            variance = (frame[[name for role in roles for name in self.roles.get(role, ())]] ** 2).sum(axis=1)
            if np.allclose(variance, matrix.diagonal(), rtol=0.1, atol=0):
                self.roles = {role: names for role, names in self.roles.items() if role not in roles}
                return
        raise InputError("say with error= and shifts= which columns add to the covariance; error=[] for none")

    def _split(self, frame: pd.DataFrame, groups: list[str] | None, labels: list[str] | None) -> list[Measurements]:
        if groups and (not all(groups) or (len(set(groups)) > 1 and self.matrix is not None)):
            raise InputError(
                "with a column of sets, every row must name its set, and there can be no common covariance"
            )
        members = np.array(groups or [Path(self.path.name.removesuffix(".gz")).stem] * len(frame))
        source = self._source(list(frame), several_sets=len(set(members)) > 1)
        found = []
        for name in dict.fromkeys(members.tolist()):
            columns = {
                role: frame.loc[members == name, names].to_numpy() for role, names in self.roles.items() if names
            }
            arguments: dict[str, Any] = {"x": None} | {role: _combined(role, each) for role, each in columns.items()}
            chosen = labels and np.array(labels)[members == name].tolist()
            found.append(Measurements(**arguments, covariance=self.matrix, name=name, labels=chosen, source=source))
        return found

    def _source(self, used: list[str], several_sets: bool) -> str:
        notes = [f"{role}: {', '.join(names)}" for role, names in self.roles.items() if names]
        if several_sets and self.roles.get("shifts"):
            notes.append("shifts are correlated within each set, not between them")
        errors = (name for role, names in self.roles.items() if role.startswith("error") for name in names)
        notes += error_names.assumptions(name for name in errors if {"sys", "total"} & set(error_names.words(name)))
        for kind, wanted in (("errors not used", True), ("not used", False)):
            if unused := [n for n in self._numeric if n not in used and is_error(n, self._numeric) == wanted]:
                notes.append(f"{kind}: {', '.join(unused)}")
        return "; ".join(notes)


def _combined(role: str, columns: np.ndarray) -> np.ndarray:
    if columns.shape[1] == 1:
        return columns[:, 0]
    return np.linalg.norm(columns, axis=1) if role.startswith("error") else columns
