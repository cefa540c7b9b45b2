"""What differs: each column and pair of columns, by the features that see it alone."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from uqgof.report.terminal import interval
from uqgof.two_sample.copies import Array
from uqgof.two_sample.features import Family
from uqgof.two_sample.pool import Pool
from uqgof.two_sample.relabelling import Indices

FIELDS = ["columns", "kind", "size", "significance", "local_significance", "description"]
MOST_PAIRS = 45
PLAINER = 0.8  # a moment names the difference if its Z is this share of a local feature's


def ranking(
    pool: Pool,
    families: Sequence[Family],
    significances: Tensor,
    log_odds: Tensor,
    calibrated: Callable[[float], float],
    names: Sequence[str],
) -> pd.DataFrame:
    """A row's share of T is held against the null distribution of all of T, which allows for the search."""
    sizes = [*map(len, families)]
    features = pd.DataFrame(np.concatenate([_columns_seen(pool, each) for each in families]), columns=["one", "other"])
    features["family"] = np.repeat(np.arange(len(families)), sizes)
    features["place"] = np.concatenate([*map(np.arange, sizes)])
    features["z"], features["odds"] = (each[: sum(sizes)].double().cpu().numpy() for each in (significances, log_odds))
    is_local = np.repeat([each.kind == "local" for each in families], sizes)
    features["merit"] = features.odds - is_local * (1 - PLAINER**2) / 2 * features.z**2
    features = features[features.one >= 0]

    peaks = features.groupby(["one", "other"]).odds.transform("max")
    totals = np.exp(features.odds - peaks).groupby([features.one, features.other]).transform("sum")
    best = features.assign(t=peaks + np.log(totals)).sort_values(["t", "merit"], ascending=False, kind="stable")
    best = best.drop_duplicates(["one", "other"])
    best = best[(best.one == best.other) | ((best.one != best.other).cumsum() <= MOST_PAIRS)]

    rows = []
    for one, other, family, place, z, t in zip(*(best[each] for each in [*best.columns[:5], "t"]), strict=True):
        kind, size, description = _effect(pool, families[family], place, z, names)
        columns = tuple(names[each] for each in sorted({one, other}))
        rows.append((columns, kind, size, max(0.0, calibrated(t)), abs(z), description))
    return pd.DataFrame(rows, columns=FIELDS)


def _columns_seen(pool: Pool, family: Family) -> Indices:
    """Two for each feature, which may be the same; −1 if it sees more."""
    if family.views.shape[1] > 2:
        return np.full((len(family), 2), -1)
    own = np.array([*range(pool.dimension), *(each.column for each in pool.residuals), -1])
    partners = np.array([*range(pool.dimension), *(each.partner for each in pool.residuals), -1])
    views = family.views.numpy()
    return np.sort(np.stack([own[views[:, 0]], (own if family.kind == "shift" else partners)[views[:, -1]]], 1))


def _effect(pool: Pool, family: Family, place: int, z: float, names: Sequence[str]) -> tuple[str, float, str]:
    """The kind of a feature's difference, its size in the user's units, and a sentence."""
    views = family.views[place].tolist()
    if family.kind == "local":
        inside = pool.inside(box := family.box(place))
        size = float(pool.amplitudes @ inside) * pool.data_total
        where = " and ".join(
            f"{names[view]} {interval(*pool.extent(view, *sides))}"
            if view < pool.dimension
            else f"{names[pool.residuals[view - pool.dimension].column]} off its trend with the other columns"
            for view, sides in box.items()
        )
        count = f"{abs(size):,.0f} {'more' if size > 0 else 'fewer'} events than expected"
        return "local excess" if z > 0 else "local deficit", size, f"{count} with {where}"

    residual = pool.residuals[views[0] - pool.dimension] if views[0] >= pool.dimension else None
    values = pool.values[views] if residual is None else (residual.coefficients @ pool.values)[None]
    train, data = (
        _moment(family.kind, values, np.where(side, pool.amplitudes, 0)) for side in (~pool.is_data, pool.is_data)
    )
    what = {"shift": "mean", "width": "standard deviation", "correlation": "correlation"}[family.kind]
    given = f" of {names[residual.column]}, given the other columns," if residual else ""
    return (
        family.kind,
        data - train,
        f"the {what}{given} is {'higher' if data > train else 'lower'} by {abs(data - train):.2g}",
    )


def _moment(kind: str, values: Array, weights: Array) -> float:
    shares = weights / weights.sum()
    means = values @ shares
    if kind == "shift":
        return float(means[0])
    centered = values - means[:, None]
    covariance = centered * shares @ centered.T
    deviations = np.sqrt(covariance.diagonal().clip(1e-300))
    return float(deviations[0] if kind == "width" else covariance[0, 1] / deviations[0] / deviations[1])
