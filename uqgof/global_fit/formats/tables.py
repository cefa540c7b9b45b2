"""Measurements from a table of text, or from HEPData."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.files import blaming, read_events
from uqgof.data.formats import text
from uqgof.data.formats.table import position
from uqgof.errors import InputError
from uqgof.global_fit.formats import hepdata
from uqgof.global_fit.formats.column_roles import ERROR_ROLES, Header, Roles, guess_roles
from uqgof.global_fit.formats.error_names import ErrorName, assumptions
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
            return _read_text(path, encoding, asked, matrix)
        if matrix is not None or set(asked) - {"y", "shifts"}:
            raise InputError("a HEPData table brings its own x and errors; only y and shifts can be chosen")
        return [hepdata.read_table(path, encoding, y, asked.get("shifts"))]


def _read_text(path: Path, encoding: str, asked: Roles, matrix: np.ndarray | None) -> list[Measurements]:
    with text.open_text(path, encoding) as table:
        if table.n_rows > MAX_ROWS:
            raise InputError(f"it has about {table.n_rows:,} rows, far more than a fit takes; are these events?")
        names, numeric = table.names, [Header(each.name) for each in table.columns if each.numeric]
        given = {role: [names[position(name.strip(), names)] for name in each] for role, each in asked.items()}
        roles = guess_roles([*map(Header, names)], numeric, given, matrix is not None)
        text_columns = [roles.pop(role, []) for role in ("sets", "labels")]
        frame = table.select(sorted({name for each in roles.values() for name in each})).rename(columns=str)
    cells = text.cells_by_line(path, encoding)
    frame = frame[[any(cells[line]) for line in frame.index]]
    for line in frame.index:
        if summary := next(filter(SUMMARY.fullmatch, cells[line][:1]), None):
            raise InputError(f"line {line}, {summary!r}, seems to repeat the others; remove it, or rename it")
    if len(empty := np.argwhere(~np.isfinite(frame.to_numpy()))):
        row, column = empty[0]
        raise InputError(f"column {frame.columns[column]!r} has no finite number on line {frame.index[row]}")
    if names == ["0", "1"] and not given and len(frame) > 2 and np.array_equal(frame["0"], np.arange(len(frame))):
        raise InputError("its first column seems to hold row numbers; name the columns with y= and error=")

    texts = {each.name.strip(): [cells[line][int(each.address)] for line in frame.index] for each in table.columns}
    if not given.keys() & ERROR_ROLES:
        for name in texts:
            odd = [cell for cell in texts[name] if re.match(r"\W*\d", cell)]
            if odd and name not in numeric and Header(name).is_error(numeric):
                raise InputError(f"the errors {name!r} must be plain numbers, not {odd[0]!r}; or choose with error=")
        if matrix is not None:
            roles = _without_diagonal(roles, frame, matrix)

    groups, labels = (texts[each[0]] if each else None for each in text_columns)
    if groups and (not all(groups) or (len(set(groups)) > 1 and matrix is not None)):
        raise InputError("with a column of sets, every row must name its set, and there can be no common covariance")
    members = np.array(groups or [Path(path.name.removesuffix(".gz")).stem] * len(frame))
    source, sets = _source(roles, numeric, list(frame), several_sets=len(set(members)) > 1), []
    for name in dict.fromkeys(members.tolist()):
        rows = members == name
        columns: dict[str, Any] = {"x": None, "labels": labels and np.array(labels)[rows].tolist()}
        columns |= {role: _combined(role, frame.loc[rows, each].to_numpy()) for role, each in roles.items() if each}
        sets.append(Measurements(**columns, covariance=matrix, name=name, source=source))
    return sets


def _without_diagonal(roles: Roles, frame: pd.DataFrame, matrix: np.ndarray) -> Roles:
    """Tables often repeat their covariance's diagonal as a column, which must not count twice."""
    if matrix.shape != (len(frame),) * 2 or not (roles.keys() & {"error", "error_up", "shifts"}):
        return roles
    for repeated in (["error", "shifts"], ["error"]):
        variance = (frame[[name for role in repeated for name in roles.get(role, ())]] ** 2).sum(axis=1)
        if np.allclose(variance, matrix.diagonal(), rtol=0.1, atol=0):
            return {role: names for role, names in roles.items() if role not in repeated}
    raise InputError("say with error= and shifts= which columns add to the covariance; error=[] for none")


def _source(roles: Roles, numeric: list[Header], used: list[str], several_sets: bool) -> str:
    """A note on how the table was read."""
    notes = [f"{role}: {', '.join(names)}" for role, names in roles.items() if names]
    if several_sets and roles.get("shifts"):
        notes.append("shifts are correlated within each set, not between them")
    errors = (ErrorName(name) for role, names in roles.items() if role in ERROR_ROLES for name in names)
    notes += assumptions(name for name in errors if name.words & {"sys", "total"})
    for kind, wanted in (("errors not used", True), ("not used", False)):
        if unused := [name for name in numeric if name not in used and name.is_error(numeric) == wanted]:
            notes.append(f"{kind}: {', '.join(unused)}")
    return "; ".join(notes)


def _combined(role: str, columns: np.ndarray) -> np.ndarray:
    if columns.shape[1] == 1:
        return columns[:, 0]
    return np.linalg.norm(columns, axis=1) if role.startswith("error") else columns
