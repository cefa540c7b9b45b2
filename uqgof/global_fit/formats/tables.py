"""Measurements from a table of text, or from HEPData."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqgof.data.files import read_events
from uqgof.data.formats import text
from uqgof.data.formats.registry import blaming
from uqgof.data.formats.table import listed, position
from uqgof.errors import InputError
from uqgof.global_fit.formats import hepdata, hepdata_record
from uqgof.global_fit.formats.column_roles import ERROR_ROLES, Header, Roles, guess_roles
from uqgof.global_fit.formats.error_names import ErrorName, assumptions
from uqgof.global_fit.formats.error_totals import correlations
from uqgof.global_fit.formats.record_files import MAX_BYTES
from uqgof.global_fit.measurements import Measurements

Names = str | Sequence[str] | None

MAX_ROWS = 10**6
NAMED_ROLES = ("shared", "relative")
SOURCE_COLUMN = re.compile(r"(shared|relative) *: *(.+)", re.IGNORECASE)
PERCENT = re.compile(r" *[(\[]?%[)\]]?$")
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
    shared: Names = None,
    relative: Names = None,
    covariance: str | os.PathLike[str] | None = None,
    sets: str | None = None,
    labels: str | None = None,
    tables: Names = None,
    matrices: hepdata_record.MatrixNames = None,
    encoding: str = "utf-8",
) -> list[Measurements]:
    """Read a CSV file, or a HEPData table or record. The arguments name columns; the others are found by usual names.

    Args:
        path: A table of text or YAML; or a record, as a folder or a zip or tar archive with its `submission.yaml`.
        error, error_up, error_down: Uncorrelated errors. Several columns add in quadrature.
        shifts: Errors that are correlated within each set. In a HEPData table, their labels.
        shared, relative: The same, as named sources that all sets share. A relative column holds fractions.
        covariance: A file that holds a square matrix and nothing else.
        sets: A column whose text divides the rows into data sets.
        tables: The names of a record's tables of data.
        matrices: The names of its covariance or correlation tables: for several `tables`, an entry for each.
        encoding: Of the text, such as "utf-16" or "cp1252" (Windows-1252).
    """
    path = Path(path).expanduser()
    given = {"x": x, "y": y, "error": error, "error_up": error_up, "error_down": error_down, "shifts": shifts}
    given |= {"shared": shared, "relative": relative, "sets": sets, "labels": labels, "tables": tables}
    asked = {role: [str(each) for each in np.ravel(names)] for role, names in given.items() if names is not None}
    is_record = hepdata_record.is_record(path)
    is_text = not is_record and path.suffix.lower() not in (".yaml", ".yml")
    matrix = read_events(covariance, encoding=encoding).to_numpy() if is_text and covariance is not None else None
    with blaming(path, "cannot be read as a table of measurements"):
        if not path.exists():
            raise InputError("no such file")
        if not is_record and path.stat().st_size > MAX_BYTES:
            raise InputError(f"a table of measurements has at most {MAX_BYTES // 10**6} MB; are these events?")
        if not is_record and (tables is not None or matrices is not None):
            raise InputError("tables and matrices choose from a HEPData record, which has a submission.yaml")
        if is_text:
            return _read_text(path, encoding, asked, matrix)
        if covariance is not None or set(asked) - {*hepdata.Choices._fields, "tables"}:
            raise InputError(
                "a HEPData table brings its own x and errors; only y, shifts, shared and relative can be chosen, "
                "and in a record tables and matrices"
            )
        return _read_hepdata(path, encoding, asked, matrices)


def _read_hepdata(path: Path, encoding: str, asked: Roles, matrices: hepdata_record.MatrixNames) -> list[Measurements]:
    y, named = ", ".join(asked.get("y", ())) or None, [asked.get(role, []) for role in NAMED_ROLES]
    if both := set(named[0]) & set(named[1]):
        raise InputError(f"{both.pop()!r} is named in both shared= and relative=; choose one")
    choices = hepdata.Choices(y, asked.get("error"), asked.get("shifts"), *named)
    with hepdata.explained():
        if hepdata_record.is_record(path):
            sets = hepdata_record.Record(path, encoding).read(asked.get("tables"), matrices, choices)
        else:
            sets = [hepdata.measurements(hepdata.only_document(path.read_text(encoding)), path.stem, choices)]
    for label in (*choices.shared, *choices.relative):
        if not any(label in each.shifts or label in each.relative for each in sets):
            raise InputError(f"no error is labelled {label!r}; the first table has {sets[0].source}")
    return sets


def _read_text(path: Path, encoding: str, asked: Roles, matrix: np.ndarray | None) -> list[Measurements]:
    with text.open_text(path, encoding) as table:
        if table.n_rows > MAX_ROWS:
            raise InputError(f"it has about {table.n_rows:,} rows, far more than a fit takes; are these events?")
        names = table.names
        given = {role: [names[position(name.strip(), names)] for name in each] for role, each in asked.items()}
        named = _named_sources(names, given)
        numeric = [Header(each.name) for each in table.columns if each.numeric and each.name not in named]
        roles = guess_roles([Header(name) for name in names if name not in named], numeric, given, matrix is not None)
        text_columns = [roles.pop(role, []) for role in ("sets", "labels")]
        frame = table.select(sorted({name for each in (*roles.values(), named) for name in each})).rename(columns=str)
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
            if odd and name not in (*numeric, *named) and Header(name).is_error(numeric):
                raise InputError(f"the errors {name!r} must be plain numbers, not {odd[0]!r}; or choose with error=")
        if matrix is not None:
            roles = _without_diagonal(roles, frame, matrix)

    groups, labels = (texts[each[0]] if each else None for each in text_columns)
    if groups and (not all(groups) or (len(set(groups)) > 1 and matrix is not None)):
        raise InputError("with a column of sets, every row must name its set, and there can be no common covariance")
    members = np.array(groups or [Path(path.name.removesuffix(".gz")).stem] * len(frame))
    source, sets = _source(roles | _by_role(named), numeric, list(frame), several_sets=len(set(members)) > 1), []
    for name in dict.fromkeys(members.tolist()):
        rows = members == name
        columns: dict[str, Any] = {"x": None, "labels": labels and np.array(labels)[rows].tolist()}
        columns |= {role: _combined(role, frame.loc[rows, each].to_numpy()) for role, each in roles.items() if each}
        sources: dict[str, dict[str, Any]] = {role: {} for role in NAMED_ROLES}
        for column, (role, source_name) in named.items():
            sources[role][source_name] = frame.loc[rows, column].to_numpy() / (100 if PERCENT.search(column) else 1)
        columns |= correlations(columns.get("shifts"), sources["shared"], matrix)
        sets.append(Measurements(**columns, relative=sources["relative"], name=name, source=source))
    return sets


def _named_sources(names: list[str], given: Roles) -> dict[str, tuple[str, str]]:
    """The role and the name of the source in each column that holds one. Those roles are taken out of `given`."""
    marked = {name: match for name in names if (match := SOURCE_COLUMN.fullmatch(name.strip()))}
    found = [(name, match[1].lower(), match[2]) for name, match in marked.items()]
    found += [(name, role, name) for role in NAMED_ROLES for name in given.pop(role, ()) if name not in marked]
    named = {column: (role, PERCENT.sub("", name.strip())) for column, role, name in found}
    if len(set(named.values())) < len(found) or any(name in named for each in given.values() for name in each):
        raise InputError(f"one of the sources {listed([*named])} is given twice")
    for column, (role, _) in named.items():
        if role == "shared" and PERCENT.search(column):
            raise InputError(f"{column!r} is in per cent, so it must be a relative source, or else in the units of y")
    return named


def _by_role(named: dict[str, tuple[str, str]]) -> Roles:
    return {role: [name for other, name in named.values() if other == role] for role in NAMED_ROLES}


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
