"""Fits from scattered starts, for data that the ordinary search leaves grossly misfitted."""

import numpy as np
import torch
from torch import Tensor

from uqgof.global_fit.likelihood.newton import minimize
from uqgof.global_fit.likelihood.nll import Likelihood

START_BUDGET = 240  # shared out over the parameters, as each makes a start dearer
LEAST_STARTS = 6
IGNORED = 1e4  # the inflation of the errors of the points that are left out


def is_gross(chi2: Tensor | float, n_points: Tensor | int) -> Tensor | bool:
    return chi2 > 5 * n_points + 30


def scattered_fit(likelihood: Likelihood, start: Tensor, mask: Tensor | None = None) -> tuple[Tensor, float]:
    """The best single θ for the masked points or all, from the start and from multiples of it, with its NLL."""
    p = likelihood.n_free
    rng, shape = np.random.default_rng(0), (max(LEAST_STARTS, START_BUDGET // (p + 1)), p)
    factors = rng.choice([-1, 1], shape, p=[0.2, 0.8]) * 10 ** rng.normal(0, 0.5, shape)
    starts = start.repeat(1 + len(factors), 1)
    starts[1:, :p] = torch.where(start == 0, 1, start)[:p] * start.new_tensor(factors)
    data = likelihood.observed.pick(torch.zeros(len(starts), dtype=torch.long, device=start.device))
    if mask is not None:
        data = data._replace(inflation=data.inflation * torch.where(mask, 1, IGNORED))
    optima = minimize(likelihood, torch.nn.functional.pad(starts, (0, 1))[:, None], data, tolerance=0.1, steps=40)
    return optima.mixtures[optima.nll.argmin(), 0, :-1], float(optima.nll.min())


def misfitted(likelihood: Likelihood, mixture: Tensor) -> list[Tensor]:
    """Masks of points that no component describes: those of the worst two sets, or in a single set the far ones."""
    points, data = likelihood.points, likelihood.observed
    chi2 = (likelihood.residuals(mixture[:, :-1], data.y) / data.inflation).square()
    best = points.by_unit(chi2).amin(0)
    by_set = points.by_set(best) if points.mixing == "point" else best
    worst = [each for each in by_set.argsort(descending=True)[:2] if is_gross(by_set[each], points.sizes[each])]
    return [points.set_of_point == number if len(points.sets) > 1 else best > 4 for number in worst]
