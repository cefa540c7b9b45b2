"""Two other searches. Each gives the middles of its windows and their local significances."""

import numpy as np
from scipy.special import ndtri
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

WIDTH = 0.05  # of a window and of either sideband, as a share of the events
EFFICIENCIES = (0.1, 0.02, 0.005)
EDGES = np.linspace(3, 5.8, 141)  # of the jets' log_mass


def cwola(events, near=None):
    """Boosted trees tell each window from its sidebands, in 5 folds. The events that pass a cut are then counted.

    With `near`, only the windows that hold that mass are tried, which is all that a detection needs.
    """
    events = events.sort_values("mass")
    mass, columns, size = events.pop("mass").to_numpy(), events.to_numpy(), round(WIDTH * len(events))
    labels, found = np.repeat([0, 1, 0], size), []
    for start in range(size, len(mass) - 2 * size + 1, size // 2):
        if near is None or mass[start] < near < mass[start + size]:
            trees, folds = HistGradientBoostingClassifier(random_state=0), StratifiedKFold(shuffle=True, random_state=0)
            own = columns[start - size : start + 2 * size]
            scores = cross_val_predict(trees, own, labels, cv=folds, method="decision_function")
            kept = [labels[np.argsort(-scores)[: round(each * len(own))]] for each in EFFICIENCIES]
            found.append(
                (mass[start + size // 2], max((each.mean() - 1 / 3) * (4.5 * len(each)) ** 0.5 for each in kept))
            )
    return np.transpose(found)


def bump_hunter(events, near=None):
    """pyBumpHunter on the mass alone. Its background is a Poisson fit of a polynomial to the log of the same data."""
    from pyBumpHunter import BumpHunter1D

    counts, middles = np.histogram(events.mass, EDGES)[0].astype(float), (EDGES[1:] + EDGES[:-1]) / 2
    background = counts + 1
    for _ in range(8):
        target = np.log(background) + counts / background - 1
        background = np.exp(np.polynomial.Legendre.fit(middles, target, 8, w=background**0.5)(middles))
    hunter = BumpHunter1D(bins=EDGES, width_min=1, width_max=8, npe=1, nworker=1, seed=0)
    hunter.bump_scan(counts, background, is_hist=True)
    first, width = int(hunter.min_loc_ar[0]), int(hunter.min_width_ar[0])
    return np.array([[(EDGES[first] + EDGES[first + width]) / 2], [-ndtri(hunter.min_Pval_ar[0])]])
