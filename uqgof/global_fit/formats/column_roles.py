"""Which columns of a table of measurements hold what, as far as their names leave no doubt."""

import re

from uqgof.data.formats.table import listed
from uqgof.errors import InputError
from uqgof.global_fit.formats.error_names import ErrorName, words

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
ERROR_ROLES = ("error", *SIDES)
ROW_NUMBERS = re.compile(r"Unnamed: \d+(\.\d+)*|index|level_0")  # as pandas saves them
MARKS = PART | RELATIVE | {"corr", "+", "-", "up", "down", "plus", "minus"}
BRACKETS = re.compile(r"\s*[(\[](.*?)[)\]]")


class Header(str):
    """A column's name, taken apart. Brackets hold its unit, unless they say what kind of error this is."""

    def __init__(self, name: str) -> None:
        self.bare = BRACKETS.sub("", name).strip().casefold()
        self.unit = next((text for text in map(str.strip, BRACKETS.findall(name)) if not MARKS & {*_split(text)}), None)
        self.phrase = _split(BRACKETS.sub(lambda match: "" if match[1].strip() == self.unit else match[0], name))
        self.words = set(self.phrase)
        self.is_lone_source = bool(self.words & UNCLEAR_ALONE) and self.words <= UNCLEAR_ALONE | MARKS

    def is_error(self, numeric: list["Header"]) -> bool:
        if "stat" in self.words and self.words & {"t", "test"}:
            return False
        if self.words & (ERROR | PART | UNCLEAR) or ("corr" in self.words and not self.words & NO_SOURCE):
            return True
        is_differential = self.bare in {"dy", *(f"d{other.bare}" for other in numeric)}
        return is_differential or set() < self.words <= {"+", "-"} or self.is_lone_source

    def spells_out(self, quantity: "Header") -> int:
        """The length of a quantity's name if this error's name holds it, and else 0."""
        is_inside = re.search(rf"(?<![a-z\d]){re.escape(quantity.bare)}(?![a-z\d])", self.bare)
        return len(quantity.bare) if is_inside or quantity.bare in (*self.words, self.bare.removeprefix("d")) else 0


def _split(text: str) -> list[str]:
    text = text.strip()
    return words(text) + re.findall(r"[%±]|^[+-]|[+-](?=[)\]]?$)", text.replace("+/-", "±").replace("+-", "±"))


def guess_roles(headers: list[Header], numeric: list[Header], given: Roles, has_covariance: bool) -> Roles:
    """The given roles, and the others by the columns' names."""
    if headers == ["0", "1"] and not given:
        return {"y": ["0"], "error": ["1"]}
    roles = dict(given)

    def free(among: list[Header]) -> list[Header]:
        return [name for name in among if not any(name in each for each in roles.values())]

    for role, usual in USUAL_NAMES.items():
        if named := [name for word in usual for name in free(headers) if re.sub(r"[\W_]", "", name.bare) == word]:
            roles.setdefault(role, [named[0]])
    roles.setdefault("labels", [*map(str, free([name for name in headers if name not in numeric]))][:1])
    errors = [name for name in free(numeric) if name.is_error(numeric)]
    if "y" not in roles:
        candidates = [name for name in free(numeric) if not ROW_NUMBERS.fullmatch(name)]
        unsure = [name for name in candidates if not name.words & (ERROR | PART | UNCLEAR)]  # such as "mass_corr"
        roles["y"] = [name for name in candidates if name not in errors] or [*unsure]
        if len(roles["y"]) != 1:
            raise InputError(f"name the column of measured values with y=; the numeric ones are {listed(numeric)}")
    if given.keys() & ERROR_ROLES:
        return roles
    y, errors = Header(roles["y"][0]), free(errors)
    quantities = [y, Header("x"), *(name for name in numeric if name not in errors)]
    corrected = [*y.phrase, "corr"]  # "mass_corr" beside "mass" is another value
    own = [name for name in errors if max(quantities, key=name.spells_out) == y and name.phrase != corrected]
    if not (own or has_covariance or "shifts" in given):
        raise InputError(f"name the column of errors with error=; the numeric ones are {listed(numeric)}")
    for name in own:
        if (role := _role(name, y)) not in given:
            roles.setdefault(role, []).append(name)
    _refuse_overlap([(role, Header(name)) for role in (*ERROR_ROLES, "shifts") for name in roles.get(role, ())])
    return roles


def _role(error: Header, y: Header) -> str:
    sides = [role for role, marks in SIDES.items() if error.words & marks]
    correlated = "corr" in error.words and "uncor" not in error.words
    unclear = (error.words & UNCLEAR or error.is_lone_source) and not error.words & {"uncor", "stat"}
    may_be_uncorrected_value = re.search(r"no[\W_]?corr", error.bare) and error.spells_out(y)
    if error.words & RELATIVE or (error.unit and y.unit and error.unit != y.unit):
        raise InputError(f"{error!r} seems to be relative, or in other units than {y!r}; convert it to those of y")
    if sides if correlated else (unclear or may_be_uncorrected_value):
        raise InputError(f"it is not clear how {error!r} counts; name the columns with error= and shifts=")
    return "shifts" if correlated else sides[0] if len(sides) == 1 else "error"


def _refuse_overlap(errors: list[tuple[str, Header]]) -> None:
    """An error of no stated kind must stand alone, or as one pair of sides. A total must stand without its parts."""
    uncorrelated = [role for role, _ in errors if role != "shifts"]
    wholes = [role for role, name in errors if role != "shifts" and not name.words & PART]
    overlap = bool(wholes) and (wholes != uncorrelated or wholes not in (["error"], list(SIDES)))
    for role, total in errors:
        kind = ErrorName("total " + " ".join(word for word in total.phrase if word in PART | {"corr"}))
        others = (name for other, name in errors if name != total and {role, other} != set(SIDES))
        overlap |= "total" in total.words and any(kind.covers(ErrorName(name)) for name in others)
    if overlap:
        names = listed([name for _, name in errors])
        raise InputError(f"the errors {names} may overlap; choose with error=, error_up=, error_down= and shifts=")
