"""Fits from scattered starts, for data that the ordinary search leaves grossly misfitted."""

import numpy as np
import torch
from torch import Tensor

from uqgof.global_fit.likelihood.newton import descend
from uqgof.global_fit.likelihood.problem import Problem

START_BUDGET = 240  # shared out over the parameters, as each makes a start dearer
LEAST_STARTS = 6
IGNORED = 1e4  # the inflation of the errors of the points that are left out


def is_gross(chi2: Tensor | float, n_points: Tensor | int) -> Tensor | bool:
    return chi2 > 5 * n_points + 30


def scattered_fit(problem: Problem, start: Tensor, points: Tensor | None = None) -> tuple[Tensor, float]:
    """The best single θ for these points or all, from the start and from multiples of it, with its NLL."""
    rng, shape = np.random.default_rng(0), (max(LEAST_STARTS, START_BUDGET // (len(start) + 1)), len(start))
    factors = rng.choice([-1, 1], shape, p=[0.2, 0.8]) * 10 ** rng.normal(0, 0.5, shape)
    starts = torch.cat([start[None], torch.where(start == 0, 1, start) * start.new_tensor(factors)])
    data = problem.observed.pick(torch.zeros(len(starts), dtype=torch.long, device=start.device))
    if points is not None:
        data = data._replace(inflation=data.inflation * torch.where(points, 1, IGNORED))
    found = descend(problem, torch.nn.functional.pad(starts, (0, 1))[:, None], data, 0.1, most_steps=40)
    return found.mixtures[found.nll.argmin(), 0, :-1], float(found.nll.min())


def misfitted(problem: Problem, mixture: Tensor) -> list[Tensor]:
    """Masks of points that no component describes: those of the worst two sets, or in a single set the far ones."""
    stack, data = problem.stack, problem.observed
    chi2 = (problem.residuals(mixture[:, :-1], data.y) / data.inflation).square()
    best = stack.by_unit(chi2).amin(0)
    by_set = stack.by_set(best) if stack.mixing == "point" else best
    worst = [each for each in by_set.argsort(descending=True)[:2] if is_gross(by_set[each], stack.sizes[each])]
    return [stack.set_of_point == number if len(stack.sets) > 1 else best > 4 for number in worst]
