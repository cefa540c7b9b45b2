"""Whether measurements of one number fall into two groups, rather than scatter or hold a few outliers."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from uqgof.global_fit.recommended.leave_out import disagreement
from uqgof.global_fit.recommended.linear_model import LinearModel
from uqgof.global_fit.recommended.posterior import Normals, posterior
from uqgof.numerics.arrays import Indices

LEAST_SHARE = 0.25  # of the units, in the smaller camp; fewer are outliers
BAYES_FACTOR = 10.0  # by which two camps must beat all the other explanations together


def two_camps(model: LinearModel, log_evidence: float) -> tuple[list[Indices], Normals] | None:
    """The units of the lower and the upper camp, and an even mixture of their fits: numbers do not say who is right."""
    n, pulls = model.n_units, model.is_informative
    least = max(2, math.ceil(LEAST_SHARE * n))
    if model.n_parameters > 1 or pulls.sum() != n or n < 2 * least:
        return None
    slopes = model.rows[pulls, 0]
    values = model.fit([])[1][pulls] / slopes
    order = values.argsort()
    weight, moment = (slopes**2)[order].cumsum(), (slopes**2 * values)[order].cumsum()
    cuts = np.arange(least - 1, n - least)
    below, above = weight[cuts], (slopes**2)[order[::-1]].cumsum()[::-1][cuts + 1]
    gaps = (moment[-1] - moment[cuts]) / above - moment[cuts] / below
    best = np.argmax(gaps**2 * below * above)  # the split that lowers χ² most
    if not gaps[best] > 0:
        return None
    lower, upper = np.split(order, [cuts[best] + 1])

    # The second parameter is the gap, whose prior is as wide as the gap that is seen.
    prior = np.eye(1, model.rows.shape[1] + 1, 1) / gaps[best]
    split = replace(
        model,
        rows=np.insert(model.rows, 1, model.rows[:, 0] * np.isin(model.units, upper), 1),
        constraints=np.concatenate([np.insert(model.constraints, 1, 0, 1), prior]),
        n_parameters=2,
    )
    if (found := disagreement(split)).rivals:  # a camp that rests on two measurements, which disagree, is none
        return None
    apart = posterior(split, found)
    log_prior = math.log(2 / gaps[best]) + special.betaln(len(lower) + 1, len(upper) + 1)
    if apart.log_evidence + log_prior < log_evidence + math.log(BAYES_FACTOR):
        return None
    directions, mean = np.array([[1.0, 0], [1, 1]]), apart.normals.mean
    means = np.column_stack([directions @ mean[:2], [mean[2:]] * 2])
    normals = Normals(np.full(2, 0.5), means, apart.normals.half_widths(directions)[:, None, None] ** 2)
    return [np.sort(lower), np.sort(upper)], normals
