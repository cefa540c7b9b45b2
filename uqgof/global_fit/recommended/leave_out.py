"""Each unit against the rest: how far the fit moves without it, and how improbable its disagreement is."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from uqgof.global_fit.recommended.linear_model import LinearModel
from uqgof.numerics.arrays import Array, Indices

LEVEL = 0.05
MOST_SET_ASIDE = 50
RIVALRY = 25.0  # the χ² from which it matters which of two units is the wrong one
UNCHECKED = 1e-11  # where 1 − leverage is smaller, the rest cannot tell what the unit should have measured


class LeftOut(NamedTuple):
    chi2: Array  # (U,): by how much χ² falls without the unit
    degrees_of_freedom: Array
    shifts: Array  # (U, D): NaN where the rest leave a parameter free


class Disagreement(NamedTuple):
    chi2: Array
    degrees_of_freedom: Array
    pvalues: Array  # allowing for the number of units
    set_aside: list[int]  # those whose p-value is below the level, worst first
    suspects: list[int]  # those, and the next in line
    rivals: dict[int, int]  # for one of those set aside, a suspect that it may as well be: each alone explains it


def leave_out(model: LinearModel, without: list[int], chosen: NDArray[np.bool_] | None = None) -> LeftOut:
    """For each unit, the effect of dropping its rows, or its `chosen` ones, from a fit that is `without` some units.

    With the unit's residuals e and its block H of the hat matrix, χ² falls by eᵀ (1 − H)⁻¹ e.
    """
    _, residuals, factor = model.fit(without)
    rows = np.flatnonzero(~np.isin(model.units, without) & (True if chosen is None else chosen))
    sizes = np.bincount(model.units[rows], minlength=model.n_units)
    chi2, shifts = np.zeros(model.n_units), np.zeros((model.n_units, len(factor)))
    freedom = np.bincount(model.units[rows], model.counts[rows], model.n_units).astype(float)
    for size in np.unique(sizes[sizes > 0]):  # units of one size share a call
        units, own = sizes == size, rows[sizes[model.units[rows]] == size].reshape(-1, size)
        left, root, right = np.linalg.svd(model.rows[own, :-1] @ factor, full_matrices=False)
        along, free = (residuals[own][:, None] @ left)[:, 0], 1 - root**2 < UNCHECKED
        moves = along * root / np.where(free, np.inf, 1 - root**2)
        chi2[units] = (residuals[own] ** 2).sum(1) + (moves * along * root).sum(1)
        freedom[units] -= free.sum(1)
        shifts[units] = np.where(free.any(1)[:, None], np.nan, -(moves[:, None] @ right)[:, 0] @ factor.T)
    return LeftOut(chi2, freedom, shifts)


def disagreement(model: LinearModel) -> Disagreement:
    """While the worst unit is significant it is set aside, lest it make all the others look wrong."""
    found, set_aside, floor = np.zeros((3, model.n_units)), list[int](), 0.0
    most, first_two, rivals = min(MOST_SET_ASIDE, (model.n_units - 1) // 2), None, dict[int, int]()
    while True:
        tests, order = _against_the_rest(model, set_aside)
        found[:, order], worst = tests[:, order], int(order[0])
        found[2, order] = found[2, order].clip(floor)
        first_two = first_two or order[:2].tolist()
        if found[2, worst] > LEVEL or len(set_aside) == most:
            suspects = [*dict.fromkeys([*set_aside, *first_two, *order[:3].tolist()])]
            rivals = {unit: other for unit, other in rivals.items() if other in suspects and found[2, other] > LEVEL}
            return Disagreement(found[0], found[1], found[2], set_aside, suspects, rivals)
        excess = tests[0] - tests[1]
        if excess[order[1]] > max(RIVALRY, excess[worst] / 2):
            rivals[worst] = int(order[1])
        set_aside.append(worst)
        floor = found[2, worst]


def _against_the_rest(model: LinearModel, without: list[int]) -> tuple[Array, Indices]:
    """χ², degrees of freedom and p-value (3, U), and the units that are left, worst first.

    A set's χ² has two independent parts: its pull on the parameters, and a misfit that no parameter mends. Each is
    tested, since a pull in two parameters would drown among fifty points.
    """
    whole = leave_out(model, without)
    pull = whole if model.is_informative.all() else leave_out(model, without, model.is_informative)
    chi2 = np.stack([pull.chi2, whole.chi2 - pull.chi2]).clip(0)
    freedom = np.stack([pull.degrees_of_freedom, whole.degrees_of_freedom - pull.degrees_of_freedom])
    local = np.where(freedom > 0, special.chdtrc(freedom.clip(1), chi2), 1).min(0)
    left = np.setdiff1d(np.arange(model.n_units), without)
    n_tests = (freedom > 0).sum() - (len(left) == 2 and freedom[0, left].all())  # two units have one pull between them
    pvalues = -np.expm1(special.xlog1py(max(n_tests, 1), -local))  # Šidák's correction
    order = np.lexsort([(whole.degrees_of_freedom - whole.chi2)[left], local[left]])
    return np.stack([whole.chi2, whole.degrees_of_freedom, pvalues]), left[order]
