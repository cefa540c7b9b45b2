"""A HEPData table in YAML."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import yaml

from uqgof.data.formats.table import listed, numbered, position
from uqgof.errors import InputError
from uqgof.global_fit.formats import hepdata_matrices
from uqgof.global_fit.formats.error_names import ErrorName, assumptions
from uqgof.global_fit.formats.error_totals import Source, correlations, in_quadrature, without_totals
from uqgof.global_fit.formats.record_files import MAX_BYTES
from uqgof.global_fit.measurements import Measurements

DEEPEST = 50


class Choices(NamedTuple):
    """What the user says of a table: the variable, and the labels of errors."""

    y: str | None = None
    error: list[str] | None = None
    shifts: list[str] | None = None
    shared: Sequence[str] = ()
    relative: Sequence[str] = ()


def documents(text: str) -> list[Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    _refuse_unbounded(yaml.parse(text, loader))
    return [each for each in yaml.load_all(text, loader) if each is not None]


def _refuse_unbounded(events: Iterator[yaml.Event]) -> None:
    """The fast loader recurses in C, where too deep a file ends the process. Aliases can unfold to any size."""
    size, opened, sizes = 0, list[tuple[str | None, int]](), dict[str | None, int]()  # by anchor
    for event in events:
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value)
        if isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            size += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = size - before
        if len(opened) > DEEPEST:
            raise InputError("this is not a HEPData table: it is nested too deeply")
        if size > MAX_BYTES:
            raise InputError(f"its aliases unfold to more than the {MAX_BYTES // 10**6} MB that a table may have")


def only_document(text: str) -> Any:
    if len(found := documents(text)) > 1:
        raise InputError("it is not one valid YAML table, but several; as a record, it must be named submission.yaml")
    return found[0] if found else None


@contextmanager
def explained() -> Iterator[None]:
    """Say what a file lacks, where reading it as a table fails."""
    try:
        yield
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


def measurements(
    table: Any, name: str, choices: Choices, matrices: Sequence[hepdata_matrices.Matrix] = ()
) -> Measurements:
    """Labels in `shared` and `relative` that the table lacks are passed over, as other tables may have them."""
    if not isinstance(table, dict) or not table.get("dependent_variables"):
        raise InputError("this is not a HEPData table: it has no dependent_variables")
    variable = _chosen(table["dependent_variables"], choices.y, needs_errors=not matrices)
    rows = [row for row, point in enumerate(variable["values"]) if str(point["value"]).strip() != "-"]
    points = [variable["values"][row] for row in rows]
    y, written = np.array([float(point["value"]) for point in points]), _sources(points)
    sources, notes = without_totals(written)

    def found(labels: Sequence[str] | None, role: str) -> list[ErrorName]:
        names = [*dict.fromkeys(list(written)[position(label, list(written))] for label in labels or ())]
        if totals := [label for label in names if label not in sources]:
            raise InputError(f"{totals[0]!r} is the total of other errors; name its parts in {role}=")
        return names

    named: dict[str, dict[str, Any]] = {"shared": {}, "relative": {}}
    apart = {label: sources[label] for label in found(choices.shifts, "shifts")}  # these count beside any matrix
    for role, moves in named.items():
        for label in getattr(choices, role):
            if label.casefold() in map(str.casefold, written):
                (known,) = found([label], role)
                apart[known] = sources.pop(known)
                moves[label] = _symmetric(*apart[known].moves.T)
    if any(moves[y == 0].any() for moves in named["relative"].values()):
        raise InputError("a value of 0 has no relative error; name the source in shared=")
    named["relative"] = {label: moves / np.where(y, y, 1) for label, moves in named["relative"].items()}

    kept, covariance = found(choices.error, "error") + found(choices.shifts, "shifts"), None
    if choices.error is not None and not matrices:
        raise InputError("a HEPData table brings its own errors; error= only says which of them add to a matrix")
    n_rows, holds_all, n_listed = len(variable["values"]), choices.error is not None, len(sources)
    for matrix in matrices:
        candidates = {label: each for label, each in sources.items() if label not in kept}
        part, held = matrix.covariance(table, n_rows, rows, candidates, apart, holds_all)
        may_overlap = len(sources) < n_listed or (matrix.is_total and len(matrices) > 1)
        if may_overlap and not (held or holds_all):
            raise InputError(
                f"beside the other matrices, the errors of {matrix.name!r} may count twice; "
                "choose with matrices=, and give error=[] if they all add up"
            )
        for label in [label for label in held if label in apart]:
            held.remove(label)
            shift = _symmetric(*apart.pop(label).moves.T)
            part = part - np.outer(shift, shift)
            notes.append(f"{label!r} is taken out of {matrix.name!r}")
        covariance = part if covariance is None else covariance + part
        sources = {label: each for label, each in sources.items() if label not in held}
        notes.append(f"{matrix.kind} {matrix.name!r} stands for: {', '.join(held) or 'errors that are not listed'}")

    if choices.shifts is None:  # HEPData does not record correlations
        correlated = [label for label in sources if label.is_correlated]
    else:
        correlated = found(choices.shifts, "shifts")
    own = [label for label in sources if label not in correlated]
    if choices.shifts is None:
        notes += assumptions(own, correlated)
    up, down = in_quadrature([sources[label] for label in own], len(points)).T
    shared = np.reshape([_symmetric(*sources[label].moves.T) for label in correlated], (-1, len(points))).T
    tied = shared[(up + down == 0) & shared.any(1)]
    if covariance is None and len(tied) and np.linalg.matrix_rank(tied) < len(tied):
        raise InputError(
            f"{listed(correlated)} are taken as fully correlated, which leaves points with no error of their own; "
            "name only the correlated errors with shifts=, or none with shifts=[]"
        )
    x, labels = _positions(table.get("independent_variables") or [], rows)
    used: dict[str, list[Any]] = {"y": [str(variable["header"]["name"])], "error": own, "shifts": correlated}
    used |= {role: list(moves) for role, moves in named.items() if moves}
    return Measurements(
        x,
        y,
        error_up=up,
        error_down=down,
        **correlations(shared if correlated else None, named["shared"], covariance),
        relative=named["relative"],
        name=name,
        labels=labels,
        source="; ".join([*(f"{role}: {', '.join(names) or 'none'}" for role, names in used.items()), *notes]),
    )


def _chosen(variables: list[Any], y: str | None, needs_errors: bool) -> Any:
    """By name or number; without either, the first variable that has errors."""
    names = [str(each["header"]["name"]) for each in variables]
    if y is None:
        matching = [each for each in variables if any(point.get("errors") for point in each["values"])][:1]
        matching = matching or ([] if needs_errors else variables)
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
