import math

import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear

from uqgof.engine.solver import Hessian, minimize


@pytest.mark.parametrize("bound", [math.inf, 0.5, 0.02])
def test_an_ill_conditioned_quadratic_in_a_box(bound):
    rng = np.random.default_rng(0)
    grid = np.linspace(0, 1, 60)
    design = np.vstack([100 * np.exp(-((grid - grid[:, None]) ** 2) / 0.02), np.eye(60)])
    target = np.r_[30 * rng.normal(size=60), np.zeros(60)]
    expected = lsq_linear(design, target, bounds=(-bound, bound), method="bvls", max_iter=1000)
    a, y = torch.tensor(design), torch.tensor(target)

    def objective(x):
        return ((a @ x - y) ** 2).sum() / 2, a.T @ (a @ x - y)

    start = torch.zeros(60).double()
    hessian = Hessian(start[:0], a.T @ a)
    found = minimize(objective, hessian, lambda _: hessian, start, torch.full_like(start, bound))
    assert found.converged
    assert found.value == pytest.approx(expected.cost, rel=1e-5)
    assert expected.active_mask.any() == (bound < math.inf)
