"""What the name of an error says: whether it is correlated, and which others it is the total of."""

import re
from collections.abc import Iterable

from uqgof.data.formats.table import listed

SPELLINGS = {
    "stat": r"[de]?stat(?:s|istic(?:al|s)?)?|sta|poisson",
    "sys": r"[de]?sys(?:tematics?|ts?)?",
    "uncor": r"(?:un|non|de)corr?(?:el(?:ated)?)?",
    "corr": r"corr?(?:el(?:ated)?)?",
    "total": r"tot(?:al)?|combined|quadrature",
    "error": r"err(?:ors?|s)?|unc(?:ert(?:aint(?:y|ies))?)?",
}
# These are also found where words run together, as in "mcstaterr". "State" and "stability" stay whole.
_PIECE = "|".join([*SPELLINGS.values(), "mc|data|bk?g|sim|exp|pdf|lumi|norm|up|down|plus|minus|low?|hi(?:gh)?"])
_NEXT_PIECE = re.compile(rf"(?:{_PIECE})(?=(?:{_PIECE})*$)")
_WORD_START = re.compile(
    r"(?<=[a-z]{2})(?=[A-Z])|(?=Stat|Sys|Corr|Err)|(?<=[A-Z]{2})(?=stat|sys|corr)|(?<=.[a-np-z])(?=stat\b)"
)
_POINTWISE = re.compile(r"\b((point|pt|bin)\W*(to|by)\W*\2|p2p|ptp|type\W*a)\b")
_REMARK = re.compile(r"(?<=\w)\W+((ex|in)cl(uding)?|without|w/o|except)\b.*")
_FILLER = {"total", "error", "exp", "experimental", "sigma", "delta", "rm", "mathrm", "text", "in", "sum"}
_NUISANCES = {"np", "intercalibration"}  # a calibration's statistical error moves all points together


def words(name: str) -> list[str]:
    """In lower case, with one spelling for each kind of error."""
    text = _REMARK.sub("", _WORD_START.sub(" ", name.replace("_", " ")).casefold())
    text = re.sub(r"\b(un|non|not)\W+(?=cor)", "un", _POINTWISE.sub("pointwise", text))
    return [_usual(piece) for word in re.findall("[a-z]+", text) for piece in _pieces(word)]


def _pieces(word: str) -> list[str]:
    if _NEXT_PIECE.match(word):
        return _NEXT_PIECE.findall(word)
    return [*filter(None, re.split(r"(uncorr?(?!r?ect)|err(?:or)?$)", word))]


def _usual(word: str) -> str:
    return next((usual for usual, spellings in SPELLINGS.items() if re.fullmatch(spellings, word)), word)


def _terms(name: str) -> list[set[str]]:
    """The kinds of error that a name joins: two for "stat+sys", and none for "total error"."""
    terms = [[word for word in words(term) if word not in _FILLER] for term in re.split(r"[+⊕&]|oplus|\band\b", name)]
    return [{"stat"}, {"sys"}] if terms == [["stat", "sys"]] else [set(term) for term in terms if term]


def is_total(name: str) -> bool:
    return "total" in words(name) or (len(terms := _terms(name)) > 1 and {"stat"} in terms)


def is_plain_systematic(name: str) -> bool:
    return _terms(name) == [{"sys"}]


def is_statistical(name: str) -> bool:
    """Of the data themselves. That of a simulation counts among the systematic errors."""
    return _terms(name) in ([{"stat"}], [{"stat", "data"}])


def _stated_correlation(name: str) -> bool | None:
    found = set(words(name))
    if found & {"corr", "uncor", "pointwise"}:
        return "corr" in found and "uncor" not in found
    return False if "stat" in found and len(_terms(name)) == 1 and not found & _NUISANCES else None


def is_correlated(name: str) -> bool:
    """Unless its name says otherwise, a named source moves all points together, and a lump sum does not."""
    if (stated := _stated_correlation(name)) is not None:
        return stated
    terms = _terms(name)
    return not words(name) or not (terms in ([], [{"sys"}]) or {"stat"} in terms)


def covers(total: str, part: str) -> bool:
    """Whether, by their names, one error may be among those that the other sums up."""
    kinds = {*words(part), "corr" if is_correlated(part) else "uncor", "stat" if is_statistical(part) else "sys"}
    return total != part and any(term <= kinds for term in _terms(total) or [set()])


def assumptions(uncorrelated: Iterable[str], correlated: Iterable[str] = ()) -> list[str]:
    """Notes on the errors whose names do not say how they were counted."""
    return [
        f"assumed {how}: {listed(unstated)}"
        for how, names in (("uncorrelated", uncorrelated), ("fully correlated", correlated))
        if (unstated := [name for name in names if _stated_correlation(name) is None])
    ]
