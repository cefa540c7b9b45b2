"""A HEPData table in YAML."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from uqgof.data.formats.table import listed, numbered, position
from uqgof.errors import InputError
from uqgof.global_fit.formats.error_names import ErrorName, assumptions
from uqgof.global_fit.formats.error_totals import Source, in_quadrature, without_totals
from uqgof.global_fit.measurements import Measurements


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
    written = _sources(points)
    sources, notes = without_totals(written)
    if shifts is None:  # HEPData does not record correlations
        correlated = [label for label in sources if label.is_correlated]
    else:
        correlated = [*dict.fromkeys(list(written)[position(label, list(written))] for label in shifts)]
    if totals := [label for label in correlated if label not in sources]:
        raise InputError(f"{totals[0]!r} is the total of other errors; name its parts in shifts=")
    own = [label for label in sources if label not in correlated]
    if shifts is None:
        notes += assumptions(own, correlated)
    up, down = in_quadrature([sources[label] for label in own], len(points)).T
    shared = np.reshape([_symmetric(*sources[label].moves.T) for label in correlated], (-1, len(points))).T
    tied = shared[(up + down == 0) & shared.any(1)]
    if len(tied) and np.linalg.matrix_rank(tied) < len(tied):
        raise InputError(
            f"{listed(correlated)} are taken as fully correlated, which leaves points with no error of their own; "
            "name only the correlated errors with shifts=, or none with shifts=[]"
        )
    x, labels = _positions(table.get("independent_variables") or [], rows)
    used: dict[str, list[Any]] = {"y": [str(variable["header"]["name"])], "error": own, "shifts": correlated}
    return Measurements(
        x,
        [float(point["value"]) for point in points],
        error_up=up,
        error_down=down,
        shifts=shared if correlated else None,
        name=name,
        labels=labels,
        source="; ".join([*(f"{role}: {', '.join(names) or 'none'}" for role, names in used.items()), *notes]),
    )


def _chosen(variables: list[Any], y: str | None) -> Any:
    """By name or number; without either, the first variable that has errors."""
    names = [str(each["header"]["name"]) for each in variables]
    if y is None:
        matching = [each for each in variables if any(point.get("errors") for point in each["values"])][:1]
    else:
        keys = names if str(y) in names else numbered(len(names))
        matching = [each for key, each in zip(keys, variables, strict=True) if key == str(y)]
    if len(matching) != 1:
        raise InputError(f"choose a variable that has errors with y=, by name or by number from 0: {listed(names)}")
    return matching[0]


def _sources(points: list[Any]) -> dict[ErrorName, Source]:
    sources: dict[str, Source] = {}
    for row, point in enumerate(points):
        seen: list[str] = []
        for error in point.get("errors") or ():
            seen.append(label := str(error.get("label") or "error").strip())
            key = label if seen.count(label) == 1 else f"{label},{seen.count(label)}"
            source = sources.setdefault(key, Source(np.zeros((len(points), 2)), np.zeros(len(points))))
            is_symmetric = "symerror" in error
            sides = [error["symerror"] if is_symmetric else error["asymerror"][side] for side in ("plus", "minus")]
            (up, down), roundings = zip(*(_absolute(side, point) for side in sides), strict=True)
            source.moves[row], source.rounding[row] = (up, -down if is_symmetric else down), max(roundings)
    return {ErrorName(label): source for label, source in sources.items()}


def _absolute(error: object, point: Any) -> tuple[float, float]:
    """An error in the units of its value, and half a unit of its last digit."""
    written = str(error or 0).strip()
    number, unit = (written[:-1], float(point["value"]) / 100) if written.endswith("%") else (written, 1)
    if not np.isfinite(size := float(number) * unit):
        raise InputError(f"the value {point['value']} has the error {written}; both must be finite")
    return size, abs(unit) * 10.0 ** int(Decimal(number).as_tuple().exponent) / 2 if size else 0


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
