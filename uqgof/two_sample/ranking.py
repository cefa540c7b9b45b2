"""What differs: each column and pair of columns, by the features that see it alone."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from uqgof.numerics.arrays import Array, Indices
from uqgof.report.terminal import values_between
from uqgof.two_sample.features import Family
from uqgof.two_sample.pool import Pool
from uqgof.two_sample.statistic import Statistic

FIELDS = ["columns", "kind", "size", "significance", "local_significance", "description"]
MOST_PAIRS = 45
CLEARLY_LARGER = 1.2
PLAINER = 0.8  # a moment names the difference if its Z is this share of a local feature's


def ranking(
    pool: Pool,
    families: Sequence[Family],
    statistic: Statistic,
    sums: Tensor,
    calibrated: Callable[[float], float],
    names: Sequence[str],
) -> pd.DataFrame:
    """A row's share of T is held against the null distribution of all of T, which allows for the search."""
    features = [(family, place) for family in families for place in range(len(family))]
    significances = statistic.binomials.significances(_about_own_means(pool, families, sums))
    z, odds = (
        each[: len(features)].double().cpu().numpy() for each in (significances, statistic.log_odds(significances))
    )
    seen = np.concatenate([_columns_seen(pool, each) for each in families])
    is_local, is_single = np.array([family.kind == "local" for family, _ in features]), seen[:, 0] == seen[:, 1]

    # A pair inherits the local differences of its columns, so its own count only if they are clearly larger.
    of_columns = np.full(pool.dimension + 1, -np.inf)
    np.maximum.at(of_columns, seen[is_single, 0], odds[is_single])
    inherited = of_columns[seen].max(1)
    odds[is_local & ~is_single & (inherited > 0) & (odds < CLEARLY_LARGER * inherited)] = -np.inf
    merits = odds - is_local * (1 - PLAINER**2) / 2 * z**2

    order = np.lexsort((-merits, *seen.T))
    order = order[(seen[order, 0] >= 0) & np.isfinite(odds[order])]
    starts = np.flatnonzero(np.diff(seen[order], axis=0, prepend=-1).any(1))
    shares_of_t = np.logaddexp.reduceat(odds[order], starts)
    worst_first = np.argsort(-shares_of_t, kind="stable")
    is_pair = np.ptp(seen[order[starts[worst_first]]], axis=1) > 0

    rows = []
    for group in worst_first[~is_pair | (is_pair.cumsum() <= MOST_PAIRS)]:
        best = order[starts[group]]
        family, place = features[best]
        kind, size, description = _effect(pool, family, place, z[best], names)
        columns = tuple(names[each] for each in np.unique(seen[best]))
        rows.append((columns, kind, size, max(0.0, calibrated(shares_of_t[group])), abs(z[best]), description))
    return pd.DataFrame(rows, columns=FIELDS)


def _about_own_means(pool: Pool, families: Sequence[Family], sums: Tensor) -> Tensor:
    """Shifts of x and y alone move the sum of x·y, by Sₓ Sᵧ (1 / N_test − 1 / N_train). That part is taken out."""
    imbalance = float(pool.amplitudes**2 @ np.where(pool.is_data, 1, -1))
    sums = sums.clone()
    parts = sums[: sum(map(len, families))].split([*map(len, families)])
    shifts = sums.new_zeros(len(pool.points))
    for family, part in zip(families, parts, strict=True):
        if family.kind == "shift":  # which comes first
            shifts[family.views[:, 0].to(sums.device)] = part
        elif family.kind in ("width", "correlation"):
            own = part - imbalance * shifts[family.views.to(sums.device)].prod(1)
            part.clamp_(-own.abs(), own.abs())
    return sums


def _columns_seen(pool: Pool, family: Family) -> Indices:
    """Two for each feature, which may be the same; −1 if it sees more."""
    if family.views.shape[1] > 2:
        return np.full((len(family), 2), -1)
    own = np.array([*range(pool.dimension), *[-1] * (len(pool.points) - pool.dimension)])
    own[[*pool.quantities, *pool.seams]] = [*(each.column for each in pool.quantities.values()), *pool.seams.values()]
    partners, views = own.copy(), family.views.numpy()
    for view, residual in pool.residuals.items():
        own[view], partners[view] = residual.quantity.column, residual.partner
    return np.sort(np.stack([own[views[:, 0]], (own if family.kind == "shift" else partners)[views[:, -1]]], 1))


def _effect(pool: Pool, family: Family, place: int, z: float, names: Sequence[str]) -> tuple[str, float, str]:
    """The kind of a feature's difference, its size in the user's units, and a sentence."""
    views = family.views[place].tolist()
    if family.kind == "shift" and (atom := pool.quantities.get(views[0])) and atom.role == "share":
        where = f"{names[atom.column]} {atom.kind.text(atom.atom)}"
        return _count(pool, pool.values[atom.column] == atom.atom, z, where)
    if family.kind == "local":
        box = family.box(place)
        where = " and ".join(
            f"{names[view]} {values_between(pool.kinds[view], *pool.extent(view, *sides))}"
            if view < pool.dimension
            else f"{names[pool.residuals[view].quantity.column]} off its trend with the other columns"
            for view, sides in pool.on_coordinates(box).items()
        )
        return _count(pool, pool.inside(box), z, where)

    if residual := pool.residuals.get(views[0]):
        terms = zip(residual.coefficients, pool.quantities.values(), strict=True)
        quantity, values = residual.quantity, np.add.reduce([[factor * pool.filled(each)] for factor, each in terms])
    else:
        quantities = [pool.quantities[each] for each in views]
        quantity, values = quantities[0], np.stack([each(pool.values[each.column]) for each in quantities])
        if family.kind == "correlation" and any(each.role != "value" for each in quantities):
            values = np.stack([*map(pool.filled, quantities)])
    sides = (~np.isnan(values).any(0) & each for each in (~pool.is_data, pool.is_data))
    train, data = (_moment(family.kind, values.compress(each, 1), pool.amplitudes[each]) for each in sides)
    size = data - train
    if family.kind == "shift" and quantity.is_the_column and len(quantity.kind.levels) == 2:
        size /= float(np.ptp(quantity.kind.levels))  # from a flag's mean to its share

    name, given = (names[quantity.column], ", given the other columns,") if residual else ("", "")
    if family.kind == "shift":
        what = quantity.mean_in_words(name) + given
    elif family.kind == "width":
        is_named = residual or quantity.role != "value"
        what = "the standard deviation" + f" of {quantity.in_words(names[quantity.column])}{given}" * bool(is_named)
    else:
        both = " with ".join(each.in_words(names[each.column]) for each in quantities)
        what = "the correlation" + f" of {both}" * any(each.role != "value" for each in quantities)
    return family.kind, size, f"{what} is {'higher' if size > 0 else 'lower'} by {abs(size):.2g}"


def _count(pool: Pool, inside: NDArray[np.bool_], z: float, where: str) -> tuple[str, float, str]:
    size = float(pool.amplitudes @ inside) * pool.data_total
    count = f"{abs(size):,.0f} {'more' if size > 0 else 'fewer'} events than expected"
    return "local excess" if z > 0 else "local deficit", size, f"{count} with {where}"


def _moment(kind: str, values: Array, weights: Array) -> float:
    shares, values = weights / (weights.sum() or 1), values.clip(-1e150, 1e150)  # whose squares do not overflow
    means = values @ shares
    if kind == "shift":
        return float(means[0])
    centered = values - means[:, None]
    covariance = centered * shares @ centered.T
    deviations = np.sqrt(covariance.diagonal().clip(1e-300))
    return float(deviations[0] if kind == "width" else covariance[0, 1] / deviations[0] / deviations[1])
