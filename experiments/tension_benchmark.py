"""The mixture likelihood against Adam and iminuit, on one thread, and its time at the size of a global fit."""

import time
from itertools import product

import numpy as np
import torch
from iminuit import Minuit
from threadpoolctl import threadpool_limits

import uqgof
from uqgof.datasets import tension_example
from uqgof.global_fit.likelihood import search

SEEDS = (1, 2, 3)
CLOSE = 1e-3  # in NLL
SPLIT = [2.45, -2.95, 2.55, -2.85, 0.0]  # the others' one start: a modest split of least squares, and a logit


def timed(function, *arguments, repeats=1):
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        value = function(*arguments)
        best = min(best, time.perf_counter() - start)
    return best, value


def case1_nll(xp, x, errors):
    """Two components, written by hand for NumPy or torch, with all that is constant taken out of the loop."""
    fixed, norm = 30 * x**0.5 * (1 - x) ** 2.4 * xp.exp(4.3 * x), xp.log(errors * (2 * np.pi) ** 0.5).sum()

    def nll(p, y):
        z = (y - fixed * (1 + x * xp.exp(p[0:4:2, None])) ** p[1:4:2, None]) / errors
        halves = z * z / 2
        return norm + len(y) * xp.log1p(xp.exp(p[4])) - xp.logaddexp(p[4] - halves[0], -halves[1]).sum()

    return nll


def same_theory_nll(theory, x, errors):
    """Two components of the very function that uqgof is given."""
    fixed, norm = torch.tensor([30, 0.5, 2.4, 4.3], dtype=torch.float64), (errors * (2 * np.pi) ** 0.5).log().sum()

    def nll(p, y):
        first, second = (((y - theory(x, torch.cat([fixed, free]))) / errors).square() / 2 for free in (p[:2], p[2:4]))
        return norm + len(y) * p[4].exp().log1p() - torch.logaddexp(p[4] - first, -second).sum()

    return nll


def adam(nll, y, rate, betas, goal, most=3000):
    """The steps that reach the optimum. Adam is told it, so it pays nothing to know when to stop."""
    p = torch.tensor(SPLIT, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([p], rate, betas)
    for step in range(most):
        optimizer.zero_grad()
        if (loss := nll(p, y)) < goal:
            return step
        loss.backward()
        optimizer.step()
    return most


def against_adam():
    """Adam's rate and momenta are the best of a grid, on a data set of their own."""
    settings = None
    for seed in (0, *SEEDS):
        sets, arguments = tension_example("case1", seed)
        fast, fit = timed(lambda a, s: uqgof.LikelihoodMixture(n_components=2, **a).fit(s), arguments, sets, repeats=9)
        points = fit.points
        losses = {
            "the same theory": same_theory_nll(arguments["theory"], points.x, points.errors),
            "a loss simplified by hand": case1_nll(torch, points.x, points.errors),
        }
        goal = fit.nll + CLOSE
        if settings is None:
            grid = product((0.003, 0.01, 0.03, 0.1, 0.3), product((0.9, 0.95), (0.99, 0.999)))
            settings = min(grid, key=lambda each: adam(losses["the same theory"], points.y, *each, goal, most=400))
            continue
        for name, nll in losses.items():
            slow, steps = timed(adam, nll, points.y, *settings, goal, repeats=3)
            print(f"Adam on {name}, {steps} steps: {1e3 * slow:.0f} ms / {1e3 * fast:.1f} ms = {slow / fast:.1f}")


def against_iminuit():
    """1,000 fits of two components to data simulated from the Case 1 fit."""
    for seed in SEEDS:
        sets, arguments = tension_example("case1", seed)
        fits = uqgof.LikelihoodMixture(n_components=2, **arguments).fit(sets).fits
        likelihood = fits.likelihood
        torch.manual_seed(seed)
        data, nll = (
            likelihood.simulate(fits[2].mixture, 1000),
            case1_nll(np, likelihood.points.x.numpy(), likelihood.points.errors.numpy()),
        )

        def minuit(y, nll=nll):
            fitter = Minuit(lambda p: nll(p, y), SPLIT)
            fitter.errordef, fitter.strategy = Minuit.LIKELIHOOD, 0
            return fitter.migrad().fval

        slow, minuit_nll = timed(lambda ys: np.array([*map(minuit, ys)]), data.y.numpy())
        fast, (_, nlls) = timed(search.fit_batch, likelihood, fits[1].mixture, data, 2)
        gaps = minuit_nll - nlls[:, 1].numpy()
        wins = f"uqgof's optimum is better in {(gaps > 0.01).sum()} and worse in {(gaps < -0.01).sum()}"
        print(f"iminuit: {slow:.2f} s / {fast:.2f} s = {slow / fast:.1f}; {wins}")


def global_fit(seed, n_sets=40):
    """28 parameters in four densities, seen through FK tables by correlated sets of 100 points. One set disagrees."""
    rng, grid = np.random.default_rng(seed), torch.from_numpy(np.geomspace(1e-4, 0.9, 50))
    chebyshev = torch.cos(torch.arange(1, 5)[:, None] * torch.arccos(1 - 2 * grid.sqrt()))

    def densities(x, theta):
        a = theta.view(4, 7)
        return torch.exp(a[:, :1] + a[:, 1:2] * x.log() + a[:, 2:3] * (1 - x).log()) * (1 + a[:, 3:] @ chebyshev)

    theory, sets = uqgof.theories.fk_table(densities, grid), []
    truth = torch.from_numpy(np.tile([0, 0.3, 3, 0.1, 0.1, 0, 0], 4) + rng.normal(0, 0.05, 28))
    for number in range(n_sets):
        windows = np.exp(-((np.arange(50) - rng.uniform(0, 49, (100, 1))) ** 2) / 8)
        table = torch.from_numpy((rng.dirichlet([0.3] * 4, 100)[..., None] * windows[:, None]).reshape(100, -1))
        y = theory(table, truth + 0.04 * (number == 0) * (torch.arange(28) % 14 == 0)).numpy()
        shifts = 0.01 * y[:, None] * rng.normal(size=(100, 5))
        measured = rng.normal(y, 0.02 * y) + shifts @ rng.normal(size=5)
        sets.append(uqgof.Measurements(table, measured, 0.02 * y, shifts=shifts))
    return theory, np.tile([0, 0.3, 3, 0, 0, 0, 0], 4), sets


def at_scale():
    for seed, n_sets in (*product(SEEDS, [40]), (1, 400)):
        theory, start, sets = global_fit(seed, n_sets)
        model = uqgof.LikelihoodMixture(theory, start, 2)
        seconds, _ = timed(lambda model, sets: model.fit(sets).covariance, model, sets)
        apart = model.sides().query("component == 2")["set"].tolist()
        print(
            f"{100 * n_sets:,} points: {seconds:.1f} s; converged {model.converged}; the second component holds {apart}"
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        against_adam()
        against_iminuit()
        at_scale()
