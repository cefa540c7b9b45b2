"""What the name of an error says: whether it is correlated, and which others it is the total of."""

import re
from collections.abc import Iterable

from uqgof.data.formats.table import listed

SPELLINGS = {
    "stat": r"[de]?stat(?:s|istic(?:al|s)?|istique)?(?:only)?|sta|poisson",
    "sys": r"[de]?sys(?:tematics?|ts?)?",
    "uncor": r"(?:un?|non?|de)corr?(?:el(?:ated|ations?)?)?",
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
_JOINT = re.compile(r"[+⊕&]|oplus|\band\b")
_AFFIX = re.compile(r"((?:un|non)corr?(?!r?ect)|^corr(?![eiou])|corr?(?:elated)?$|err(?:or)?$)")
# These two say what they seem to only where no source is named, unlike in "comb. background" or "random cone".
_WHOLE = {"sum", "comb", "full", "all"}
_INDEPENDENT = {"independent", "indep", "random", "counting"}
_FILLER = _WHOLE | {"total", "overall", "error", "exp", "experimental", "sigma", "delta", "rm", "mathrm", "text", "in"}
_NUISANCES = {"np", "intercalibration"}  # a calibration's statistical error moves all points together


def words(name: str) -> list[str]:
    """In lower case, with one spelling for each kind of error."""
    text = _REMARK.sub("", _WORD_START.sub(" ", name.replace("_", " ")).casefold())
    text = re.sub(r"\b(un|no[nt]?)\W+(?=cor)", "un", _POINTWISE.sub("pointwise", text))
    return [_usual(piece) for word in re.findall("[a-z]+", text) for piece in _pieces(word)]


def _pieces(word: str) -> list[str]:
    if _NEXT_PIECE.match(word):
        return _NEXT_PIECE.findall(word)
    return [*filter(None, _AFFIX.split(word))]


def _usual(word: str) -> str:
    return next((usual for usual, spellings in SPELLINGS.items() if re.fullmatch(spellings, word)), word)


class ErrorName(str):
    """A name, with what can be read from it."""

    def __init__(self, name: str) -> None:
        self.words = set(words(name))
        if self.words & _INDEPENDENT and self.words <= _INDEPENDENT | _FILLER | {"sys"}:
            self.words.add("uncor")
        # The kinds of error that it joins: two for "stat+sys", and none for "total error".
        joined = [[word for word in words(term) if word not in _FILLER] for term in _JOINT.split(name)]
        self.terms = terms = [{"stat"}, {"sys"}] if joined == [["stat", "sys"]] else [*map(set, filter(None, joined))]
        self.is_lump_sum = terms in ([], [{"sys"}])
        is_joint = len(terms) > 1 and {"stat"} in terms
        self.is_total = "total" in self.words or is_joint or (self.is_lump_sum and bool(self.words & _WHOLE))
        self.is_plain_systematic = terms == [{"sys"}]
        self.is_statistical = terms in ([{"stat"}], [{"stat", "data"}])  # that of a simulation counts as systematic

        is_pure_stat = "stat" in self.words and len(terms) == 1 and not self.words & _NUISANCES
        self.states_correlation = is_pure_stat or bool(self.words & {"corr", "uncor", "pointwise"})
        if self.states_correlation:
            self.is_correlated = "corr" in self.words and "uncor" not in self.words
        else:  # a named source or an overall error moves all points together, and a lump sum does not
            self.is_correlated = not self.words or "overall" in self.words or not (self.is_lump_sum or is_joint)

    def covers(self, part: "ErrorName") -> bool:
        """Whether, by their names, another error may be among those that this one sums up."""
        kinds = {*part.words, "corr" if part.is_correlated else "uncor", "stat" if part.is_statistical else "sys"}
        return self != part and any(term <= kinds for term in self.terms or [set()])


def assumptions(uncorrelated: Iterable[ErrorName], correlated: Iterable[ErrorName] = ()) -> list[str]:
    """Notes on the errors whose names do not say how they were counted."""
    return [
        f"assumed {how}: {listed(unstated)}"
        for how, names in (("uncorrelated", uncorrelated), ("fully correlated", correlated))
        if (unstated := [name for name in names if not name.states_correlation])
    ]
