"""Errors that are listed beside their own parts, reduced so that each part counts once."""

import re
from typing import Any, NamedTuple

import numpy as np

from uqgof.data.formats.table import listed
from uqgof.errors import InputError
from uqgof.global_fit.formats.error_names import ErrorName
from uqgof.global_fit.measurements import MAX_CORRELATED_POINTS

QUOTED_APART = re.compile(r"lumi|norm|theo|global|overall|beam|polari|branching|\bbr\b", re.IGNORECASE)
# How far a total may lie from the sum of its parts, as a fraction of it.
CLOSE = 0.02
COARSELY_ROUNDED = 0.15
# An unrelated error lands within a fraction g of a sum with a chance of about g / SPREAD.
SPREAD = 0.3
NEGLIGIBLE_CHANCE = 1e-4


class Source(NamedTuple):
    moves: np.ndarray  # (N, 2): of the points, when the source goes up and down
    rounding: np.ndarray  # (N,): half a unit of the last digit written


def in_quadrature(sources: list[Source], n_points: int) -> np.ndarray:
    """The upper and lower errors (N, 2), summed as hepdata-converter does."""
    moves = np.reshape([each.moves for each in sources], (-1, n_points, 2))
    return np.linalg.norm(np.stack([moves.max(2), -moves.min(2)], 2).clip(min=0), axis=0)


def correlations(unnamed: np.ndarray | None, named: dict[str, Any], covariance: np.ndarray | None) -> dict[str, Any]:
    """As arguments of `Measurements`, whose shifts all have names or none: the unnamed ones join the covariance."""
    if unnamed is None or not named or len(unnamed) > MAX_CORRELATED_POINTS:  # too many are refused there
        return {"shifts": named if unnamed is None else unnamed, "covariance": covariance}
    moves = unnamed.reshape(len(unnamed), -1)
    return {"shifts": named, "covariance": moves @ moves.T + (0 if covariance is None else covariance)}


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
        comparable = (size > 0) & summed.any(1)
        self.agreement = self.adds_up[comparable].sum() / max(comparable.sum(), 1)  # as a fraction of the points
        self.is_too_small = (excess < 0) & ~within_rounding
        explained = np.where(total.moves > 0, summed[:, :1], summed[:, 1:])
        rest = np.sqrt((total.moves**2 - explained**2).clip(min=0))
        self.unexplained = np.copysign(rest, total.moves) * ~self.adds_up[:, None]
        # The factor by which rounded parts fall short of their total.
        self.shortfall = 1 + np.divide(
            excess, summed.max(1), out=np.zeros_like(size), where=self.adds_up & (excess > 0)
        )


def without_totals(sources: dict[ErrorName, Source]) -> tuple[dict[ErrorName, Source], list[str]]:
    """Each total keeps only what its listed parts leave unexplained. Also gives notes on what was done."""
    left, notes = dict(sources), []
    size = {name: abs(each.moves).sum() for name, each in sources.items()}
    pending = [name for name in sources if name.is_total or name.is_lump_sum]
    pending.sort(key=lambda name: (sum(map(name.covers, sources)), size[name]))
    while pending:  # the narrowest first
        total = pending.pop(0)
        wider = [name for name in pending if name.is_total or (not name.terms and size[name] > size[total])]
        present = left[total].moves.any(1)
        others = {
            name: each for name, each in left.items() if name not in (total, *wider) and each.moves[present].any()
        }
        if not (parts := _parts(total, left[total], others)):
            continue
        balance = Balance(left[total], [left[name] for name in parts])
        left |= {name: left[name]._replace(moves=left[name].moves * balance.shortfall[:, None]) for name in parts}
        if balance.unexplained.any():
            left[total] = left[total]._replace(moves=balance.unexplained)
            notes.append(f"{total!r} is taken to include {listed(parts)}, and adds only the rest")
        else:
            del left[total]
            notes.append(f"{total!r} is the total of other errors, and is not added")
    return left, notes


def _parts(total: ErrorName, source: Source, others: dict[ErrorName, Source]) -> list[ErrorName]:
    """The errors that a total holds. Labels decide, and numbers overrule them only where chance is ruled out."""

    def balance(names: list[ErrorName]) -> Balance:
        return Balance(source, [others[name] for name in names])

    def best(readings: list[list[ErrorName]]) -> list[ErrorName]:
        matching = [names for names in readings if balance(names).agreement > 0.5]
        return max(matching, key=lambda names: (balance(names).agreement, -balance(names).gap.sum()), default=[])

    def is_beyond_chance(names: list[ErrorName]) -> bool:
        """Points that repeat others say nothing, and neither do those where one error alone matches."""
        telling = balance(names).adds_up & ~np.any([balance([name]).adds_up for name in names], axis=0)
        return bool(np.prod(np.unique(balance(names).gap[telling].round(9)) / SPREAD) < NEGLIGIBLE_CHANCE)

    covered = [name for name in others if total.covers(name)]
    is_quoted_apart = total.is_total and QUOTED_APART.search(total)  # such as "total theory"
    usual = [name for name in covered if is_quoted_apart or not QUOTED_APART.search(name)]
    readings = [covered, usual, *([name for name in each if "stat" not in name.words] for each in (covered, usual))]
    if not total.is_total:  # a plain "sys", "error" or "overall", which may be one
        if not usual or (total.is_plain_systematic and any(name.is_plain_systematic for name in usual)):
            return []
    elif usual and balance(parts := best(readings)).agreement == 1:
        return parts
    else:  # some tables count "stat" in their "sys,Total"
        statistical = [name for name in others if name.is_statistical and name not in covered]
        readings += [statistical + each for each in readings if each]

    parts = best([each for each in readings if len(each) > 1])
    if parts and not (total.is_total and usual and set(parts) <= set(covered)):  # more than the label says
        if total.is_total and any(name.is_plain_systematic for name in usual):
            return parts  # beside "sys", a larger "sys,Total" has nothing else to hold
        is_sure = balance(parts).agreement == 1 and is_beyond_chance(parts)
        if is_sure and (usual or parts == covered):
            return parts
        if is_sure or usual:
            raise InputError(
                f"{total!r} matches the sum of {listed(parts)}, perhaps by chance; "
                "remove it if it is their total, or else label it 'sys,uncor' or 'sys,cor'"
            )
    if not total.is_total:
        return []
    for names in (covered, usual) if any(name.is_statistical for name in covered) else (usual,):
        if not balance(names).is_too_small.any():
            return names
    if balance(usual).agreement > 0.5:  # asymmetric parts are summed in several ways
        return usual
    raise InputError(
        f"{total!r} is smaller than the sum of {listed(usual)}, which seem to be a total and its parts; "
        "remove one or the other"
    )
