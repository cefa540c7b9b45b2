"""Which columns of a table of measurements hold what, as far as their names leave no doubt."""

import re

from uqgof.data.formats.table import listed
from uqgof.errors import InputError
from uqgof.global_fit.formats import error_names

Roles = dict[str, list[str]]

USUAL_NAMES = {
    "x": ["x"],
    "y": ["y", "value", "measurement", "result"],
    "sets": ["set", "dataset"],
    "labels": ["label", "name", "reference", "experiment"],
}
ERROR = {"e", "ey", "error", "sigma", "sd", "std", "stdev", "total", "±"}
PART = {"stat", "sys", "uncor", "pointwise"}
UNCLEAR = {"lumi", "luminosity", "norm", "normalisation", "normalization", "theory", "theo"}
UNCLEAR_ALONE = {"pdf", "scale", "jes", "jer", "model", "shift", "delta"}
NO_SOURCE = {"coef", "coeff", "coefficient", "factor"}  # as in "corr_factor"
RELATIVE = {"%", "percent", "pct", "rel", "relative", "frac"}
SIDES = {
    "error_up": {"+", "plus", "pos", "p", "up", "upper", "hi", "high"},
    "error_down": {"-", "minus", "neg", "m", "down", "dn", "lower", "lo", "low"},
}
ROW_NUMBERS = re.compile(r"Unnamed: \d+(\.\d+)*|index|level_0")  # as pandas saves them
MARKS = PART | RELATIVE | {"corr", "+", "-", "up", "down", "plus", "minus"}
BRACKETS = re.compile(r"\s*[(\[](.*?)[)\]]")


def guess_roles(names: list[str], numeric: list[str], given: Roles, has_covariance: bool) -> Roles:
    """The given roles, and the others by the columns' names."""
    if names == ["0", "1"] and not given:
        return {"y": ["0"], "error": ["1"]}
    roles = dict(given)

    def free(among: list[str]) -> list[str]:
        return [name for name in among if not any(name in each for each in roles.values())]

    for role, usual in USUAL_NAMES.items():
        found = [name for word in usual for name in free(names) if re.sub(r"[\W_]", "", _bare(name)) == word]
        if found and role not in roles:
            roles[role] = found[:1]
    roles.setdefault("labels", [name for name in free(names) if name not in numeric][:1])
    errors = [name for name in free(numeric) if is_error(name, numeric)]
    if "y" not in roles:
        sure = [name for name in errors if (ERROR | PART | UNCLEAR) & set(_words(name))]  # "mass_corr" may be a value
        candidates = [name for name in free(numeric) if not ROW_NUMBERS.fullmatch(name)]
        roles["y"] = [name for name in candidates if name not in errors] or [
            name for name in candidates if name not in sure
        ]
        if len(roles["y"]) != 1:
            raise InputError(f"name the column of measured values with y=; the numeric ones are {listed(numeric)}")
    if {"error", "error_up", "error_down"} & set(given):
        return roles
    errors = free(errors)
    quantities = [roles["y"][0], "x", *(name for name in numeric if name not in errors)]
    corrected = [*_words(roles["y"][0]), "corr"]  # "mass_corr" beside "mass" is another value
    own = [name for name in errors if _owner(name, quantities) == roles["y"][0] and _words(name) != corrected]
    if not (own or has_covariance or "shifts" in given):
        raise InputError(f"name the column of errors with error=; the numeric ones are {listed(numeric)}")
    for name in own:
        role = _role(name, roles["y"][0])
        if role != "shifts" or "shifts" not in given:
            roles[role] = [*roles.get(role, ()), name]
    _refuse_overlap(roles)
    return roles


def _owner(error: str, quantities: list[str]) -> str:
    """The quantity that an error's name spells out most fully, or else the first."""

    def length(quantity: str) -> int:
        bare, words = _bare(quantity), _words(error)
        is_named = bare in (*words, _bare(error).removeprefix("d"))
        return len(bare) * bool(is_named or re.search(rf"(?<![a-z\d]){re.escape(bare)}(?![a-z\d])", _bare(error)))

    return max(quantities, key=length)


def _unit(name: str) -> str | None:
    """What stands in brackets, unless it says what kind of error this is."""
    inside = (text.strip() for text in BRACKETS.findall(name))
    return next((text for text in inside if not MARKS & set(_split(text))), None)


def _split(text: str) -> list[str]:
    signs = re.findall(r"[%±]|^[+-]|[+-](?=[)\]]?$)", text.replace("+/-", "±").replace("+-", "±"))
    return error_names.words(text) + signs


def _words(name: str) -> list[str]:
    return _split(BRACKETS.sub(lambda match: "" if match[1].strip() == _unit(name) else match[0], name).strip())


def _bare(name: str) -> str:
    return BRACKETS.sub("", name).strip().casefold()


def is_error(name: str, numeric: list[str]) -> bool:
    words = set(_words(name))
    if "stat" in words and words & {"t", "test"}:
        return False
    if words & (ERROR | PART | UNCLEAR) or ("corr" in words and not words & NO_SOURCE):
        return True
    is_differential = _bare(name) in {"dy", *(f"d{_bare(other)}" for other in numeric)}
    return is_differential or (bool(words) and words <= {"+", "-"}) or _is_lone_source(words)


def _is_lone_source(words: set[str]) -> bool:
    return bool(words & UNCLEAR_ALONE) and words <= UNCLEAR_ALONE | MARKS


def _role(name: str, y: str) -> str:
    words = set(_words(name))
    sides = [role for role, marks in SIDES.items() if words & marks]
    correlated = "corr" in words and "uncor" not in words
    if words & RELATIVE or (_unit(name) and _unit(y) and _unit(name) != _unit(y)):
        raise InputError(f"{name!r} seems to be relative, or in other units than {y!r}; convert it to those of y")
    if (correlated and sides) or (
        not correlated and (words & UNCLEAR or _is_lone_source(words)) and not words & {"uncor", "stat"}
    ):
        raise InputError(f"it is not clear how {name!r} counts; name the columns with error= and shifts=")
    return "shifts" if correlated else sides[0] if len(sides) == 1 else "error"


def _refuse_overlap(roles: Roles) -> None:
    """An error of no stated kind must stand alone, or as one pair of sides. A total must stand without its parts."""
    errors = [(role, name) for role in ("error", *SIDES) for name in roles.get(role, ())]
    wholes = [role for role, name in errors if not PART & set(_words(name))]
    overlap = bool(wholes) and (len(wholes) < len(errors) or wholes not in (["error"], list(SIDES)))
    errors += [("shifts", name) for name in roles.get("shifts", ())]
    for role, total in errors:
        kind = " ".join(word for word in _words(total) if word in PART | {"corr"})
        others = (name for other, name in errors if name != total and {role, other} != set(SIDES))
        overlap |= "total" in _words(total) and any(error_names.covers(f"total {kind}", name) for name in others)
    if overlap:
        names = listed([name for _, name in errors])
        raise InputError(f"the errors {names} may overlap; choose with error=, error_up=, error_down= and shifts=")
