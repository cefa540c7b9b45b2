"""How well classes part in an embedding."""

import numpy as np
from numpy.typing import NDArray

MOST_EVENTS = 5000  # of each class
LEAST_EVENTS = 10


def neighbour_auc(first: NDArray[np.float64], second: NDArray[np.float64]) -> float | None:
    """The AUC of a vote among each event's nearest neighbours: 0.5 for one density, 1 for two that do not overlap.

    None if there are too few events.
    """
    from scipy.spatial import KDTree  # late: only this needs them
    from scipy.stats import mannwhitneyu

    n = min(len(first), len(second), MOST_EVENTS)
    if n < LEAST_EVENTS:
        return None
    points = np.concatenate([each[np.linspace(0, len(each) - 1, n).astype(int)] for each in (first, second)])
    neighbours = KDTree(points).query(points, round(n**0.5) + 1)[1][:, 1:]  # less the event itself
    votes = (neighbours >= n).mean(1)
    return float(mannwhitneyu(votes[n:], votes[:n], method="asymptotic").statistic / n**2)
