"""The strong coupling of an LHAPDF set, which opens no set without one."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp

from uqgof.errors import InputError, whole_number

USUAL = {"FlavorScheme": "variable", "AlphaS_MZ": 0.118, "MZ": 91.1876, "MCharm": 1.29, "MBottom": 4.19, "MTop": 172.9}
# The MS-bar β function of αs / π: each loop's coefficient as a polynomial in the number of flavours.
BETA = [[11 / 4, -1 / 6], [51 / 8, -19 / 24], [2857 / 128, -5033 / 1152, 325 / 3456]]
BETA += [[114.2303, -27.13394, 1.582379, 0.005856696]]
LOWEST_Q, HIGHEST_Q = 1.0, 1e5  # GeV
KNOTS_BETWEEN_THRESHOLDS = 100


def coupling_entries(given: Mapping[str, Any], n_flavours: int) -> dict[str, Any]:
    """The entries that `given` lacks. Orders count from 0, the leading order, as in published sets.

    LHAPDF's own solvers read AlphaS_OrderQCD as the number of loops, and do not run at 0. So the default is a table.
    """
    kind = str(given.get("AlphaS_Type", "ipol")).lower()
    offset = int(kind != "ipol")
    own_order = given.get("AlphaS_OrderQCD", whole_number("OrderQCD", given.get("OrderQCD", 1), 0) + offset)
    order = whole_number(f"AlphaS_OrderQCD for the type {kind!r}", own_order, least=offset) - offset
    entries = {"OrderQCD": order, "NumFlavors": n_flavours, **USUAL}
    entries |= {"AlphaS_Type": kind, "AlphaS_OrderQCD": order + offset}
    facts = entries | dict(given)
    start = {"AlphaS_MassReference": facts["MZ"], "AlphaS_Reference": facts["AlphaS_MZ"]}
    if kind == "ode":  # its solver asks for both forms
        return entries | start
    if kind != "ipol" or "AlphaS_Vals" in given:
        return entries
    if "AlphaS_Qs" in given:
        raise InputError("give AlphaS_Qs and AlphaS_Vals together")
    qs, values = _table(start | facts, whole_number("the order of QCD", order, 0, len(BETA) - 1))
    return entries | {"AlphaS_Qs": qs, "AlphaS_Vals": values}


def _table(facts: Mapping[str, Any], order: int) -> tuple[list[float], list[float]]:
    """A threshold's knot is there twice, with the value below it and that above."""

    def first(*keys: str) -> Any:
        return next(facts[name] for key in keys for name in (f"AlphaS_{key}", key) if name in facts)

    most = whole_number("NumFlavors", first("NumFlavors"), 3, 6)
    fewest = most if str(first("FlavorScheme")).lower() == "fixed" else 3
    masses = [float(first(f"Threshold{name}", f"M{name}")) for name in ("Charm", "Bottom", "Top")[: most - fewest]]

    def at(qs: np.ndarray, n_flavours: int) -> np.ndarray:
        start, value = float(facts["AlphaS_MassReference"]), float(facts["AlphaS_Reference"]) / math.pi
        active = fewest + sum(mass < start for mass in masses)
        while step := int(np.sign(n_flavours - active)):
            mass = masses[min(active, active + step) - fewest]
            value = _run(value, [start, mass], active, order)[-1]
            decoupling = [0, 0, 11 / 72, 0.972057 - 0.0846515 * min(active, active + step)]
            value *= 1 - step * np.polyval(decoupling[order::-1], value)
            start, active = mass, active + step
        return math.pi * _run(_run(value, [start, qs[0]], active, order)[-1], qs, active, order)

    knots = [np.geomspace(*ends, KNOTS_BETWEEN_THRESHOLDS) for ends in pairwise([LOWEST_Q, *masses, HIGHEST_Q])]
    values = [at(qs, n_flavours) for n_flavours, qs in enumerate(knots, fewest)]
    return np.concatenate(knots).tolist(), np.concatenate(values).tolist()


def _run(value: float, qs: ArrayLike, n_flavours: int, order: int) -> np.ndarray:
    """αs / π at each of `qs`, from its value at the first."""
    beta, logs = [np.polyval(loop[::-1], n_flavours) for loop in BETA[order::-1]], 2 * np.log(qs)
    # Its inverse is nearly a straight line in ln Q². The clip keeps the solver off the Landau pole.
    path = solve_ivp(
        lambda _, y: np.polyval(beta, 1 / y.clip(min=1)), logs[[0, -1]], [1 / value], rtol=1e-8, dense_output=True
    )
    if not path.y.min() > 1:
        raise InputError(f"αs diverges above {LOWEST_Q:g} GeV; lower AlphaS_MZ, or give AlphaS_Qs and AlphaS_Vals")
    return np.asarray(1 / path.sol(logs)[0])
