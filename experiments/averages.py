"""The coverage of the recommended estimate beside other methods, how often it names outliers and camps, and its speed.

python experiments/averages.py [coverage] [other_errors] [few] [camps] [cases] [speed]

It runs on one thread. Widths are means over the trials of the ratio to the weighted mean's; where there is an outlier,
to that of the others alone.
"""

import sys
import time
from itertools import product

import numpy as np
import pandas as pd
import torch
from iminuit import Minuit
from scipy import special, stats
from threadpoolctl import threadpool_limits

import uqgof
from uqgof.datasets import tension_example
from uqgof.global_fit.examples import CASES, TRUTHS
from uqgof.global_fit.pdg import pdg_average
from uqgof.global_fit.recommended.recommendation import recommend

TRIALS = 1000
KINDS = ("consistent", "outlier", "doubled", "biased")
LEVELS = np.array([special.erf(0.5**0.5), 0.95])
NORMAL = special.ndtri((1 + LEVELS) / 2)
ERRORS = {
    "log-uniform": lambda rng, shape: np.exp2(rng.uniform(-1, 1, shape)),
    "equal": lambda rng, shape: np.ones(shape),
    "log-normal": lambda rng, shape: rng.lognormal(0, 0.7, shape),
}


def ensemble(kind, n, errors="log-uniform", trials=TRIALS):
    """Values around a truth of 0, and their stated errors. The first is the outlier."""
    rng = np.random.default_rng([KINDS.index(kind), n, list(ERRORS).index(errors)])
    stated = ERRORS[errors](rng, (trials, n))
    values = rng.normal(0, stated * (2 if kind == "doubled" else 1))
    if kind == "outlier":
        values[:, 0] += rng.choice([-1, 1], trials) * rng.uniform(3, 10, trials) * stated[:, 0]
    if kind == "biased":
        values += rng.normal(0, np.median(stated, 1, keepdims=True), (trials, n))
    return values, stated


# Each method gives the ends (2, trials, 2) of its 68% and 95% intervals.


def around(value, error):
    return np.asarray(value)[:, None] + np.array([-1, 1])[:, None, None] * np.asarray(error)[:, None] * NORMAL


def weighted_mean(values, errors):
    return around(np.average(values, 1, errors**-2), (errors**-2).sum(1) ** -0.5)


def pdg_scale_factor(values, errors):
    averages = [pdg_average(uqgof.Measurements(None, *each))[:2] for each in zip(values, errors, strict=True)]
    return around(*np.transpose(averages))


def mixture(values, errors):
    """μ ± √V, with one component or two, as BIC prefers."""
    model = uqgof.LikelihoodMixture(n_components="bic", max_components=2)
    fits = (model.fit(uqgof.Measurements(None, *each)) for each in zip(values, errors, strict=True))
    return around(*np.transpose([(fit.mean.item(), fit.covariance.item() ** 0.5) for fit in fits]))


def random_effects(values, errors):
    """One further variance for all, from the excess of χ² over its expectation."""
    weights = errors**-2
    chi2 = (weights * (values - np.average(values, 1, weights)[:, None]) ** 2).sum(1)
    excess = (chi2 - values.shape[1] + 1).clip(0) / (weights.sum(1) - (weights**2).sum(1) / weights.sum(1))
    return weighted_mean(values, np.sqrt(errors**2 + excess[:, None]))


def student(values, errors, freedom):
    """The interval in which −2 ln L rises by less than a χ² quantile, if each error has a tail of Student's."""
    grid = np.median(values, 1, keepdims=True) + np.median(errors, 1, keepdims=True) * np.linspace(-8, 8, 3201)
    pairs = zip(values.T[..., None], errors.T[..., None], strict=True)
    rise = sum((freedom + 1) * np.log1p(((grid - value) / error) ** 2 / freedom) for value, error in pairs)
    inside = np.where((rise - rise.min(1, keepdims=True))[..., None] <= NORMAL**2, grid[..., None], np.nan)
    return np.stack([np.nanmin(inside, 1), np.nanmax(inside, 1)])


def errors_on_errors(values, errors, relative=0.2):
    """Gamma-distributed variances. Once they are profiled, the likelihood is Student's with 1 / (2 r²) degrees."""
    return student(values, errors, 1 / (2 * relative**2))


def heavy_tails(values, errors):
    return student(values, errors, 3)


def scores(ends, kind, errors):
    reference = (errors[:, kind == "outlier" :] ** -2).sum(1) ** -0.5
    one, two = 100 * ((ends[0] < 0) & (ends[1] > 0)).mean(0)
    return f"{one:.1f} / {two:.1f} / {((ends[1] - ends[0])[:, 0] / 2 / reference).mean():.2f}"


def recommended(kind, values, errors):
    """Its scores, and the per cent of trials in which it says something."""
    ends, says = [], []
    for each in zip(values, errors, strict=True):
        result = uqgof.average(*each)
        ends.append([result.interval(level) for level in LEVELS])
        others = set(result.outliers) - ({"point 1"} if kind == "outlier" else set())
        smallest = result.recommendation.disagreement.pvalues.min()
        says.append(["point 1" in result.outliers, bool(others), bool(result.camps), smallest <= 0.05])
    rates = dict(zip(["names first", "names another", "camps", "p ≤ 0.05"], 100 * np.mean(says, 0), strict=True))
    return {"recommended": scores(np.transpose(ends, (2, 0, 1)), kind, errors)} | rates


def show(rows):
    print(pd.DataFrame(rows).round(2).to_string(index=False), flush=True)


def coverage():
    """Per cent covered at 68% / at 95% / width."""
    methods = (weighted_mean, pdg_scale_factor, mixture, random_effects, errors_on_errors, heavy_tails)
    rows = []
    for kind, n in product(KINDS, (5, 10, 30)):
        values, errors = ensemble(kind, n)
        others = {method.__name__: scores(method(values, errors), kind, errors) for method in methods}
        rows.append({"kind": kind, "n": n} | recommended(kind, values, errors) | others)
    show(rows)


def other_errors():
    cases = [*product(("equal", "log-normal"), KINDS, [10]), *product(("equal", "log-normal"), KINDS[:2], [5])]
    show(
        {"errors": errors, "kind": kind, "n": n} | recommended(kind, *ensemble(kind, n, errors))
        for errors, kind, n in cases
    )


def few():
    show({"kind": kind, "n": n} | recommended(kind, *ensemble(kind, n)) for kind, n in product(KINDS[:2], (2, 3, 4)))


def camps(trials=200):
    """How often two equal camps are reported, by their distance in median errors."""
    for n, gap in product((6, 10, 30), (6, 10)):
        values, errors = ensemble("consistent", n, trials=trials)
        values[:, ::2] += gap * np.median(errors, 1, keepdims=True)
        found = sum(bool(uqgof.average(*each).camps) for each in zip(values, errors, strict=True))
        print(f"{n} measurements, {gap} errors apart: {found} of {trials}", flush=True)


def cases():
    """The per cent of points x at which the band holds truth A, or both truths, and its median width."""
    x, rows = torch.from_numpy(np.geomspace(1e-5, 0.9, 50)), []
    for case, trials in (("case5", TRIALS), ("A + A", TRIALS), ("case1", 300), ("case2", 300), ("case3", 300)):
        letters = CASES.get(case, ["A"])[0]
        truths = np.array([uqgof.theories.toy_pdf(x, x.new_tensor([*TRUTHS[each].values()])) for each in letters])
        found = {"recommended": [], "least squares": []}
        for seed in range(trials):
            sets, arguments = tension_example(case if case in CASES else "case5", seed)
            sets += [] if case in CASES else tension_example("case5", TRIALS + seed).sets
            solution = uqgof.LikelihoodMixture(n_components=1, **arguments).fit(sets).solution
            recommendation = recommend(solution)
            bands = recommendation.spread.predict(x), solution.spread("").predict(x)
            for results, band in zip(found.values(), bands, strict=True):
                pulls, disagree = (
                    abs(truths - band.value) / band.error,
                    recommendation.disagreement.pvalues.min() <= 0.05,
                )
                held = [(each < z).mean() for each in (pulls[0], pulls.max(0)) for z in NORMAL]
                results.append([*(100 * np.array([*held, disagree])), np.median(band.error / bands[1].error)])
        for method, results in found.items():
            names = ["A at 68%", "A at 95%", "both at 68%", "both at 95%", "p ≤ 0.05"]
            row = dict(zip(names, np.mean(results, 0), strict=False)) | {"error of first": stats.sem(results)[0]}
            rows.append({"case": case, "trials": trials, "method": method} | row | {"width": np.median(results, 0)[-1]})
    show(rows)


def best_time(function, repeats):
    seconds = []
    for _ in range(repeats):
        start, result = time.process_time(), function()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def speed():
    average = uqgof.average  # imported on first use
    for kind in KINDS:
        pairs = zip(*ensemble(kind, 20, trials=30), strict=True)
        seconds = [best_time(lambda each=each: average(*each).error, 1)[0] for each in pairs]
        print(f"average of 20, {kind}: median {1e3 * np.median(seconds):.0f} ms, at most {1e3 * max(seconds):.0f} ms")
    for seed in (1, 2, 3):
        against_iminuit(np.random.default_rng(seed))


def against_iminuit(rng, n=3000, p=30, q=100):
    """30 sets under exp(xθ), with 90 additive and 10 relative sources. Both fits give the parameters' covariance."""
    x, truth = rng.normal(0, p**-0.5, (n, p)), rng.normal(0, 0.3, p)
    errors, is_relative = 0.03 * np.exp(x @ truth), np.arange(q) < 10
    moves = rng.normal(0, 0.01, (q, n))
    additive, relative = moves * ~is_relative[:, None], moves * is_relative[:, None]
    pulls = rng.normal(size=q)
    y = rng.normal(np.exp(x @ truth) * (1 + pulls @ relative) + pulls @ additive, errors)

    def with_uqgof():
        sets = []
        for rows in np.split(np.arange(n), 30):
            named = ({f"s{s}": moves[s, rows] for s in np.flatnonzero(each)} for each in (~is_relative, is_relative))
            sets.append(uqgof.Measurements(x[rows], y[rows], errors[rows], shifts=next(named), relative=next(named)))
        fit = uqgof.LikelihoodMixture(lambda x, theta: (x @ theta).exp(), np.zeros(p), 1).fit(sets)
        return fit.mean.numpy(), fit.covariance.diagonal().sqrt().numpy()

    def parts(values):
        theory, pulls = np.exp(x @ values[:p]), values[p:]
        gain = 1 + pulls[:10] @ moves[:10]
        return theory, gain, pulls, (y - theory * gain - pulls[10:] @ moves[10:]) / errors

    def chi2(values):
        *_, pulls, residuals = parts(values)
        return residuals @ residuals + pulls @ pulls

    def gradient(values):
        theory, gain, pulls, residuals = parts(values)
        force = residuals / errors
        return 2 * np.r_[-(force * theory * gain) @ x, pulls - np.r_[moves[:10] @ (force * theory), moves[10:] @ force]]

    fast, (mean, error) = best_time(with_uqgof, 3)
    for name, grad, strategy in (("defaults", None, 1), ("strategy 0", None, 0), ("strategy 0, gradient", gradient, 0)):

        def with_iminuit(grad=grad, strategy=strategy):
            fitter = Minuit(chi2, np.zeros(p + q), grad=grad)
            fitter.strategy = strategy
            fitter.migrad()
            return fitter if fitter.accurate and strategy else fitter.hesse()

        slow, fitter = best_time(with_iminuit, 1)
        apart = max(abs(fitter.values[:p] - mean) / error), max(abs(fitter.errors[:p] / error - 1))
        print(
            f"iminuit, {name}: {slow:.2f} s / {fast:.2f} s = {slow / fast:.1f};",
            "apart {:.1g} σ, {:.1g}".format(*apart),
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    studies = {study.__name__: study for study in (coverage, other_errors, few, camps, cases, speed)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or studies:
            studies[name]()
