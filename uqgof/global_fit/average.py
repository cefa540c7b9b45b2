"""The average of measurements of one number."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch
from numpy.typing import ArrayLike

from uqgof.errors import InputError
from uqgof.global_fit.likelihood.model import LikelihoodMixture
from uqgof.global_fit.likelihood.stacked import as_sets
from uqgof.global_fit.measurements import Measurements, Sources
from uqgof.global_fit.tension import TensionReport


def average(
    values: ArrayLike | Measurements | Sequence[Measurements],
    errors: ArrayLike | None = None,
    *,
    error_up: ArrayLike | None = None,
    error_down: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    shifts: ArrayLike | Sources | None = None,
    relative: Sources | None = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
) -> TensionReport:
    """One value to quote for measurements that may disagree, with an error that allows for their disagreement.

    Args:
        values: The measured numbers; or `Measurements`, or a list of them, which bring their own errors and names.
        errors, error_up, error_down, covariance, shifts, relative: As in `Measurements`. All that are given add up.
        names: One for each value; by default the index of a pandas Series, if that is text.
        seed: Of the mixture's toys, which run when it is first asked for. The recommendation draws nothing.

    >>> result = average([10.1, 9.9, 10.0, 10.2, 9.8, 12.0], 0.2, names=list("ABCDEF"))
    >>> round(result.value, 1), round(result.error, 1), result.outliers
    (10.0, 0.1, ['F'])
    """
    given: dict[str, Any] = {"error": errors, "error_up": error_up, "error_down": error_down, "labels": names}
    given |= {"covariance": covariance, "shifts": shifts, "relative": relative}
    listed: Any = values
    if any(isinstance(each, Measurements) for each in (values if isinstance(values, list | tuple) else [values])):
        if any(each is not None for each in given.values()):
            raise InputError("Measurements bring their own errors and names; give average nothing else but a seed")
        sets = as_sets(listed)
    else:
        if names is None and isinstance(values, pd.Series) and values.index.inferred_type == "string":
            given["labels"] = list(listed.index)
        sets = [Measurements(None, listed, name="values", **given)]
    start = {"mean": float(torch.cat([each.y for each in sets]).median())}
    least_squares = LikelihoodMixture(start=start, n_components=1).fit(sets).solution
    return TensionReport(least_squares, LikelihoodMixture(start=start, n_jobs=1, seed=seed))
