"""The Nelder-Mead method for many small problems at once. It needs no derivatives, and copes with walls and kinks."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from uqgof.numerics.arrays import Array, Indices

STEPS_PER_PARAMETER = 150


def minimize(
    loss: Callable[[Array, Indices], Array], starts: Array, axes: Array, tolerance: float
) -> tuple[Array, NDArray[np.bool_]]:
    """The minimum of each problem, and whether it was reached.

    Args:
        loss: Of one point (P,) for each of the problems in the given rows.
        starts: Shape (B, P).
        axes: The P edges of the first simplex, as rows.
        tolerance: On the loss.

    >>> centers = np.array([[1.0, 2.0], [-3.0, 0.5]])
    >>> minimize(lambda at, rows: np.abs(at - centers[rows]).sum(1), 0 * centers, np.eye(2), 1e-6)[0].round(2)
    array([[ 1. ,  2. ],
           [-3. ,  0.5]])
    """
    rows, best = np.arange(len(starts)), starts.copy()
    corners = starts[:, None] + np.vstack([0 * axes[0], axes])
    values = np.stack([loss(each, rows) for each in corners.swapaxes(0, 1)], 1)
    for _ in range(STEPS_PER_PARAMETER * len(axes)):
        ranked = np.arange(len(rows))[:, None], values.argsort(1)
        corners, values = corners[ranked], values[ranked]
        best[rows], is_open = corners[:, 0], values[:, -1] > values[:, 0] + tolerance
        rows, corners, values = rows[is_open], corners[is_open], values[is_open]
        if not len(rows):
            break

        # Reflect the worst corner, and then go further, or less far
        center = corners[:, :-1].mean(1)
        away = center - corners[:, -1]
        reflected = loss(center + away, rows)
        factors = np.select([reflected < values[:, each] for each in (0, -2, -1)], [2, 1, 0.5], -0.5)
        tried, again = reflected.copy(), factors != 1
        if again.any():
            tried[again] = loss((center + factors[:, None] * away)[again], rows[again])
        is_stuck = (factors < 1) & ~(tried < np.minimum(reflected, values[:, -1]))
        moved = center + np.where(tried < reflected, factors, 1)[:, None] * away
        corners[~is_stuck, -1], values[~is_stuck, -1] = moved[~is_stuck], np.minimum(tried, reflected)[~is_stuck]
        if is_stuck.any():
            corners[is_stuck] = (corners[is_stuck] + corners[is_stuck, :1]) / 2
            values[is_stuck, 1:] = np.stack([loss(c, rows[is_stuck]) for c in corners[is_stuck, 1:].swapaxes(0, 1)], 1)
    return best, ~np.isin(np.arange(len(starts)), rows)
