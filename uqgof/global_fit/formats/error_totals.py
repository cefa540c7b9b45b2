"""Errors that are listed beside their own parts, reduced so that each part counts once."""

import re
from dataclasses import dataclass, replace

import numpy as np

from uqgof.data.formats.table import listed
from uqgof.errors import InputError
from uqgof.global_fit.formats import error_names

QUOTED_APART = re.compile(r"lumi|norm|theo|global|overall|beam|polari|branching|\bbr\b", re.IGNORECASE)
# How far a total may lie from the sum of its parts, as a fraction of it.
CLOSE = 0.02
COARSELY_ROUNDED = 0.15


@dataclass(frozen=True)
class Source:
    moves: np.ndarray  # (N, 2): of the points, when the source goes up and down
    rounding: np.ndarray  # (N,): half a unit of the last digit written


def in_quadrature(sources: list[Source], n_points: int) -> np.ndarray:
    """The upper and lower errors (N, 2), summed as hepdata-converter does."""
    moves = np.reshape([each.moves for each in sources], (-1, n_points, 2))
    return np.linalg.norm(np.stack([moves.max(2), -moves.min(2)], 2).clip(min=0), axis=0)


def without_totals(sources: dict[str, Source]) -> tuple[dict[str, Source], list[str]]:
    """Each total keeps only what its listed parts leave unexplained. Also gives notes on what was done."""
    left, notes = dict(sources), []
    pending = [name for name in sources if error_names.is_total(name) or error_names.is_plain_systematic(name)]
    pending.sort(key=lambda name: (sum(error_names.covers(name, n) for n in sources), abs(sources[name].moves).sum()))
    while pending:  # the narrowest first
        total = pending.pop(0)
        others = {name: each for name, each in left.items() if not (name in pending and error_names.is_total(name))}
        if not (parts := _parts(total, others)):
            continue
        rest = _rest(left[total], [left[name] for name in parts])
        if rest.moves.any():
            left[total] = rest
            notes.append(f"{total!r} is taken to include {listed(parts)}, and adds only the rest")
        else:
            del left[total]
            notes.append(f"{total!r} is the total of other errors, and is not added")
    return left, notes


def _parts(total: str, sources: dict[str, Source]) -> list[str]:
    """Names do not settle what a total holds: "sys,Total" may hold "stat", and "total" may lack the luminosity."""
    whole = sources[total]
    present = whole.moves.any(1)
    covered = [name for name in sources if error_names.covers(total, name) and sources[name].moves[present].any()]
    usual = [name for name in covered if not QUOTED_APART.search(name) or QUOTED_APART.search(total)]
    named = [
        covered,
        usual,
        *([name for name in each if "stat" not in error_names.words(name)] for each in (covered, usual)),
    ]
    named = [each for each in named if each]
    if not error_names.is_total(total):  # a plain "sys" is a total only if its numbers leave no doubt
        named = [each for each in named if len(each) > 1 and not any(map(error_names.is_plain_systematic, each))]
        return next((each for each in named if _gap(whole, [sources[n] for n in each]).max() <= CLOSE), [])

    def matches(names: list[str]) -> tuple[int, float]:
        parts = [sources[name] for name in names]
        return (_adds_up(whole, parts) & present).sum(), -_gap(whole, parts).sum()

    statistical = [name for name in sources if error_names.is_statistical(name) and name not in (total, *covered)]
    if usual or matches(statistical)[0] < present.sum():  # or else a tiny luminosity error would complete any match
        named += [statistical + each for each in named]
    if named and matches(best := max(named, key=matches))[0] > present.sum() / 2:
        return best
    is_grand = any(map(error_names.is_statistical, covered))
    for names in (covered, usual) if is_grand else (usual,):
        if not _exceeds(whole, [sources[name] for name in names]):
            return names
    raise InputError(
        f"{total!r} is smaller than the sum of {listed(usual)}, which seem to be a total and its parts; "
        "remove one or the other"
    )


def _excess(total: Source, parts: list[Source]) -> np.ndarray:
    """How far the total lies above its parts. Asymmetric errors may be quoted by their mean or their larger side."""
    whole, summed = (in_quadrature(each, len(total.moves)) for each in ([total], parts))
    return np.asarray((whole.mean(1) - summed.max(1)).clip(min=0) - (summed.mean(1) - whole.max(1)).clip(min=0))


def _gap(total: Source, parts: list[Source]) -> np.ndarray:
    """Relative to the total, and zero at points that have none."""
    size = abs(total.moves).max(1)
    return np.asarray(abs(_excess(total, parts)) / np.where(size > 0, size, np.inf))


def _within_rounding(total: Source, parts: list[Source]) -> np.ndarray:
    rounding = total.rounding + np.linalg.norm([each.rounding for each in parts], axis=0)
    return (_gap(total, parts) <= CLOSE) | (abs(_excess(total, parts)) <= rounding)


def _adds_up(total: Source, parts: list[Source]) -> np.ndarray:
    most = COARSELY_ROUNDED if len(parts) > 1 else CLOSE
    return np.asarray(_within_rounding(total, parts) & (_gap(total, parts) <= most))


def _exceeds(total: Source, parts: list[Source]) -> bool:
    return bool(((_excess(total, parts) < 0) & ~_within_rounding(total, parts)).any())


def _rest(total: Source, parts: list[Source]) -> Source:
    errors = in_quadrature(parts, len(total.moves))
    explained = np.where(total.moves > 0, errors[:, :1], errors[:, 1:])
    rest = np.sqrt((total.moves**2 - explained**2).clip(min=0))
    return replace(total, moves=np.copysign(rest, total.moves) * ~_adds_up(total, parts)[:, None])
