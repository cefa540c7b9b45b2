"""Errors that are listed beside their own parts, reduced so that each part counts once."""

import re
from typing import NamedTuple

import numpy as np

from uqgof.data.formats.table import listed
from uqgof.errors import InputError
from uqgof.global_fit.formats.error_names import ErrorName

QUOTED_APART = re.compile(r"lumi|norm|theo|global|overall|beam|polari|branching|\bbr\b", re.IGNORECASE)
# How far a total may lie from the sum of its parts, as a fraction of it.
CLOSE = 0.02
COARSELY_ROUNDED = 0.15


class Source(NamedTuple):
    moves: np.ndarray  # (N, 2): of the points, when the source goes up and down
    rounding: np.ndarray  # (N,): half a unit of the last digit written


def in_quadrature(sources: list[Source], n_points: int) -> np.ndarray:
    """The upper and lower errors (N, 2), summed as hepdata-converter does."""
    moves = np.reshape([each.moves for each in sources], (-1, n_points, 2))
    return np.linalg.norm(np.stack([moves.max(2), -moves.min(2)], 2).clip(min=0), axis=0)


class Balance:
    """How a total compares with the sum of some parts, at each point."""

    def __init__(self, total: Source, parts: list[Source]) -> None:
        whole, summed = (in_quadrature(each, len(total.moves)) for each in ([total], parts))
        # Asymmetric errors may be quoted by their mean or their larger side.
        excess = (whole.mean(1) - summed.max(1)).clip(min=0) - (summed.mean(1) - whole.max(1)).clip(min=0)
        size = abs(total.moves).max(1)
        self.gap = abs(excess) / np.where(size > 0, size, np.inf)
        rounding = total.rounding + np.linalg.norm([each.rounding for each in parts], axis=0)
        within_rounding = (self.gap <= CLOSE) | (abs(excess) <= rounding)
        self.adds_up = within_rounding & (self.gap <= (COARSELY_ROUNDED if len(parts) > 1 else CLOSE))
        self.is_too_small = (excess < 0) & ~within_rounding
        explained = np.where(total.moves > 0, summed[:, :1], summed[:, 1:])
        rest = np.sqrt((total.moves**2 - explained**2).clip(min=0))
        self.unexplained = np.copysign(rest, total.moves) * ~self.adds_up[:, None]


def without_totals(sources: dict[ErrorName, Source]) -> tuple[dict[ErrorName, Source], list[str]]:
    """Each total keeps only what its listed parts leave unexplained. Also gives notes on what was done."""
    left, notes = dict(sources), []
    pending = [name for name in sources if name.is_total or name.is_plain_systematic]
    pending.sort(key=lambda name: (sum(map(name.covers, sources)), abs(sources[name].moves).sum()))
    while pending:  # the narrowest first
        total = pending.pop(0)
        others = {name: each for name, each in left.items() if not (name in pending and name.is_total)}
        if not (parts := _parts(total, others)):
            continue
        if (rest := Balance(left[total], [left[name] for name in parts]).unexplained).any():
            left[total] = left[total]._replace(moves=rest)
            notes.append(f"{total!r} is taken to include {listed(parts)}, and adds only the rest")
        else:
            del left[total]
            notes.append(f"{total!r} is the total of other errors, and is not added")
    return left, notes


def _parts(total: ErrorName, sources: dict[ErrorName, Source]) -> list[ErrorName]:
    """Names do not settle what a total holds: "sys,Total" may hold "stat", and "total" may lack the luminosity."""
    present = sources[total].moves.any(1)

    def balance(names: list[ErrorName]) -> Balance:
        return Balance(sources[total], [sources[name] for name in names])

    def matches(names: list[ErrorName]) -> tuple[int, float]:
        return balance(names).adds_up[present].sum(), -balance(names).gap.sum()

    covered = [name for name in sources if total.covers(name) and sources[name].moves[present].any()]
    usual = [name for name in covered if not QUOTED_APART.search(name) or QUOTED_APART.search(total)]
    systematic = ([name for name in each if "stat" not in name.words] for each in (covered, usual))
    candidates = [each for each in (covered, usual, *systematic) if each]
    if not total.is_total:  # a plain "sys" is a total only if its numbers leave no doubt
        candidates = [each for each in candidates if len(each) > 1 and not any(n.is_plain_systematic for n in each)]
        return next((each for each in candidates if balance(each).gap.max() <= CLOSE), [])

    statistical = [name for name in sources if name.is_statistical and name not in (total, *covered)]
    if usual or matches(statistical)[0] < present.sum():  # or else a tiny luminosity error would complete any match
        candidates += [statistical + each for each in candidates]
    if candidates and matches(best := max(candidates, key=matches))[0] > present.sum() / 2:
        return best
    for names in (covered, usual) if any(name.is_statistical for name in covered) else (usual,):
        if not balance(names).is_too_small.any():
            return names
    raise InputError(
        f"{total!r} is smaller than the sum of {listed(usual)}, which seem to be a total and its parts; "
        "remove one or the other"
    )
