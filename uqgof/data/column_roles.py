"""Which columns of a table of measurements hold what, as far as their names leave no doubt."""

import re

from uqgof.data.table import listed
from uqgof.errors import InputError

Roles = dict[str, list[str]]

USUAL_NAMES = {
    "x": ["x"],
    "y": ["y", "value", "measurement", "result"],
    "sets": ["set", "dataset"],
    "labels": ["label", "name", "reference", "experiment"],
}
ERROR = re.compile(r"e|[ye]?err(ors?)?|ey|unc|uncert\w*|sigma|sd|std|stdev|tot(al)?|±")
PART = re.compile(r"stat(err\w*|istical)?|syst?(err\w*|ematics?)?|uncor\w*")
CORRELATED = {"corr", "correlated"}
UNCLEAR = {"lumi", "luminosity", "norm", "normalisation", "normalization", "theory", "theo"}
RELATIVE = {"%", "percent", "pct", "rel", "relative", "frac"}
SIDES = {
    "error_up": {"+", "plus", "pos", "p", "up", "upper", "hi", "high"},
    "error_down": {"-", "minus", "neg", "m", "down", "dn", "lower", "lo", "low"},
}
MARKS = CORRELATED | RELATIVE | {"+", "-", "up", "down", "plus", "minus"}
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
    errors = [name for name in free(numeric) if _is_error(name, numeric)]
    if "y" not in roles:
        roles["y"] = [name for name in free(numeric) if name not in errors]
        if len(roles["y"]) != 1:
            raise InputError(f"name the column of measured values with y=; the numeric ones are {listed(numeric)}")
    if {"error", "error_up", "error_down"} & set(given):
        return roles
    others = {"x", *(_bare(name) for name in numeric if name not in errors)} - {_bare(roles["y"][0])}
    own = [name for name in errors if not {*_words(name), _bare(name).removeprefix("d")} & others]
    if not (own or has_covariance or "shifts" in given):
        raise InputError(f"name the column of errors with error=; the numeric ones are {listed(numeric)}")
    for name in own:
        role = _role(name, roles["y"][0])
        if role != "shifts" or "shifts" not in given:
            roles[role] = [*roles.get(role, ()), name]
    _refuse_overlap(roles)
    return roles


def _unit(name: str) -> str | None:
    """What stands in brackets, unless it says what kind of error this is."""
    inside = (text.strip() for text in BRACKETS.findall(name))
    return next((text for text in inside if not MARKS & set(words := _split(text)) and not _matches(PART, words)), None)


def _split(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold().replace("+/-", "±").replace("+-", "±")
    return re.findall(r"[a-z]+|[%±]|^[+-]|[+-](?=[)\]]?$)", spaced)


def _words(name: str) -> list[str]:
    return _split(BRACKETS.sub(lambda match: "" if match[1].strip() == _unit(name) else match[0], name).strip())


def _bare(name: str) -> str:
    return BRACKETS.sub("", name).strip().casefold()


def _matches(pattern: re.Pattern[str], words: list[str]) -> bool:
    return any(map(pattern.fullmatch, words))


def _is_error(name: str, numeric: list[str]) -> bool:
    words = _words(name)
    if _matches(ERROR, words) or _matches(PART, words) or set(words) & UNCLEAR:
        return True
    is_differential = _bare(name) in {"dy", *(f"d{_bare(other)}" for other in numeric)}
    return is_differential or (bool(words) and set(words) <= CORRELATED | {"+", "-"})


def _role(name: str, y: str) -> str:
    words = set(_words(name))
    sides = [role for role, marks in SIDES.items() if words & marks]
    correlated = bool(words & CORRELATED) and not words & {"non", "not", "un"}
    if words & RELATIVE or (_unit(name) and _unit(y) and _unit(name) != _unit(y)):
        raise InputError(f"{name!r} seems to be relative, or in other units than {y!r}; convert it to those of y")
    if (correlated and sides) or (words & UNCLEAR and not correlated):
        raise InputError(f"it is not clear how {name!r} counts; name the columns with error= and shifts=")
    return "shifts" if correlated else sides[0] if len(sides) == 1 else "error"


def _refuse_overlap(roles: Roles) -> None:
    """Parts add up. A total must stand alone, or as one pair of sides."""
    errors = [(role, name) for role in ("error", *SIDES) for name in roles.get(role, ())]
    totals = [role for role, name in errors if not _matches(PART, words := _words(name)) or {"tot", "total"} & {*words}]
    if totals and (len(totals) < len(errors) or totals not in (["error"], list(SIDES))):
        names = listed([name for _, name in errors])
        raise InputError(f"the errors {names} may overlap; choose with error=, error_up=, error_down= and shifts=")
