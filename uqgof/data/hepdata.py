"""A HEPData table in YAML."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from uqgof.data.measurements import Measurements
from uqgof.data.table import listed, position
from uqgof.errors import InputError

# HEPData does not record correlations. As is usual, a named source is one shift, and these are not.
UNCORRELATED = re.compile(
    r".*(stat(?!e)|uncor).*|(tot\w*\W*)?(sys\w*|error)?(\.| err\w*| unc\w*)*(,\d+)?", re.IGNORECASE
)
TOTAL = re.compile(r"tot(al)?\W*(err\w*|unc\w*)?|.*stat(?!e).*sys.*", re.IGNORECASE)


def read_table(path: Path, encoding: str, y: str | None, shifts: list[str] | None) -> Measurements:
    try:
        return _measurements(yaml.safe_load(path.read_text(encoding)), path.stem, y, shifts)
    except yaml.MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"it is not one valid YAML table{where}: {error.problem}") from error
    except KeyError as error:
        raise InputError(f"this is not a whole HEPData table: an entry has no {error}") from error
    except (AttributeError, TypeError) as error:
        raise InputError(
            "this is not a whole HEPData table: a variable needs `header: {name: ...}` and a list of `values`, "
            "each with a `value` and a list of `errors`"
        ) from error


def _measurements(table: Any, name: str, y: str | None, shifts: list[str] | None) -> Measurements:
    if not isinstance(table, dict) or not table.get("dependent_variables"):
        raise InputError("this is not a HEPData table: it has no dependent_variables")
    variable = _chosen(table["dependent_variables"], y)
    rows = [row for row, point in enumerate(variable["values"]) if str(point["value"]).strip() != "-"]
    points = [variable["values"][row] for row in rows]
    sources = _sources(points)
    if shifts is None:
        shifts = [label for label in sources if not UNCORRELATED.fullmatch(label)]
    correlated = [list(sources)[position(label, list(sources))] for label in shifts]
    own = np.array([each for label, each in sources.items() if label not in correlated]).reshape(-1, len(points), 2)
    x, labels = _positions(table.get("independent_variables") or [], rows)
    return Measurements(
        x,
        [float(point["value"]) for point in points],
        error_up=np.linalg.norm(own.max(2).clip(min=0), axis=0),
        error_down=np.linalg.norm(own.min(2).clip(max=0), axis=0),
        shifts=np.column_stack([_symmetric(*sources[label].T) for label in correlated]) if correlated else None,
        name=name,
        labels=labels,
        source=f"y: {variable['header']['name']}; shifts: {', '.join(correlated) or 'none'}",
    )


def _chosen(variables: list[Any], y: str | None) -> Any:
    """By name or number; without either, the first variable that has errors."""
    names = [str(each["header"]["name"]) for each in variables]
    if y is None:
        found = [each for each in variables if any(point.get("errors") for point in each["values"])][:1]
    else:
        found = [each for number, each in enumerate(variables) if str(y) in (str(number), names[number])]
    if len(found) != 1:
        raise InputError(f"choose a variable that has errors with y=, by name or by number from 0: {listed(names)}")
    return found[0]


def _sources(points: list[Any]) -> dict[str, np.ndarray]:
    """For each label, the moves (N, 2) of the points when that source goes up and down."""
    sources: dict[str, np.ndarray] = {}
    for row, point in enumerate(points):
        seen: list[str] = []
        for error in point.get("errors") or ():
            seen.append(label := str(error.get("label", "error")).strip())
            key = label if seen.count(label) == 1 else f"{label},{seen.count(label)}"
            if "symerror" in error:
                moves = np.array([1, -1]) * _absolute(error["symerror"], point)
            else:
                moves = np.array([_absolute(error["asymerror"][side], point) for side in ("plus", "minus")])
            sources.setdefault(key, np.zeros((len(points), 2)))[row] = moves
    if len(sources) > 1 and any(map(TOTAL.fullmatch, sources)):
        raise InputError(f"the errors {listed(list(sources))} hold both a total and its parts; remove one or the other")
    return sources


def _absolute(error: object, point: Any) -> float:
    written = str(error or 0).strip()
    return float(written[:-1]) / 100 * float(point["value"]) if written.endswith("%") else float(written)


def _symmetric(up: np.ndarray, down: np.ndarray) -> np.ndarray:
    """The mean size of the two moves, which does not vanish when they have the same sign."""
    return np.copysign((abs(up) + abs(down)) / 2, up - down)


def _positions(variables: list[Any], rows: list[int]) -> tuple[np.ndarray | None, list[str] | None]:
    """Numbers and the middles of bins become x, and text becomes labels."""
    numbers, texts = [], []
    for variable in variables:
        cells = [variable["values"][row] for row in rows]
        try:
            numbers.append(
                [float(c["value"]) if "value" in c else (float(c["low"]) + float(c["high"])) / 2 for c in cells]
            )
        except ValueError:
            texts.append([str(cell.get("value", "")) for cell in cells])
    x = None if not numbers else np.array(numbers[0]) if len(numbers) == 1 else np.column_stack(numbers)
    return x, [", ".join(parts) for parts in zip(*texts, strict=True)] or None
