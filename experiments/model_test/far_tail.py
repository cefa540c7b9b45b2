"""The computed tail of the model test, against counting.

    python -m experiments.model_test.far_tail CASE [--refits 1000] [--draws 1000]

A default fit to events of the case is the truth. Each refit to new events of it is tested against `draws` data sets.
With `--draws 1` each refit gets a data set of its own, and else all refits share them. A refit brings its own moments
of every kernel; the kernels and the share of each that the scores span are those of the truth. Strays are left out.
"""

import argparse
import copy

import numpy as np
import torch
from scipy import stats

import uqgof
from experiments.sample_test import cases
from uqgof.engine import chi2
from uqgof.engine.computed.allowance import Allowance
from uqgof.engine.computed.comparison import Comparison, Observed
from uqgof.engine.computed.statistic import of_kernels
from uqgof.engine.nuisances import Nuisances


def peaks(rng, n, dimension):
    return rng.normal(size=(n, dimension)) * 0.6 + rng.choice([-2.0, 0.0, 3.0], (n, 1), p=[0.3, 0.5, 0.2])


CASES = {  # the training events, the model, and N_test
    "one_column": lambda rng: (peaks(rng, 1000, 1), uqgof.GaussianMixture(3, n_starts=2, tol=1e-5), 1000),
    "normal": lambda rng: (rng.normal(size=300), uqgof.GaussianMixture(1), 3000),
    "toy": lambda rng: (uqgof.datasets.toy2d(10_000, seed=1), uqgof.GaussianMixture(), 10_000),
    "tenfold": lambda rng: (peaks(rng, 2000, 2), uqgof.GaussianMixture(3), 20_000),
    "jets": lambda rng: (cases.jets(rng, n_train=10_000)["train"], uqgof.GaussianMixture(), 10_000),
}


def moved_to(prediction, refit):
    moved = copy.copy(prediction)
    moved.means, squares, cubes = (prediction.families.means(refit, power) for power in (1, 2, 3))
    variances = (squares - moved.means**2).clamp(min=0)
    known, growth = prediction.covariances, variances / prediction.covariances.per_event.each
    names = ("per_event", "spanned", "of_the_fit")
    moved.covariances = known._replace(**{name: getattr(known, name).scaled(growth) for name in names})
    moved.variances = variances + moved.unseen
    moved.jumps = (cubes - 3 * moved.means * squares + 2 * moved.means**3 + moved.unseen) / moved.variances
    return moved


def compared(prediction, observed, allowance):
    return Comparison.of(prediction, observed, allowance.covariance(prediction), Nuisances())


def tail_of_the_sum(weights):
    """As a function of the sum over its mean. It is slow to integrate, and hardly changes between refits."""
    grid = np.linspace(0, 30**0.5, 300) ** 2
    logs = [chi2.log_tail(weights, each * weights.sum()) for each in grid]
    return lambda ratios: np.interp(ratios, grid, logs)


def statistics(statistic, prediction, allowance, means, n_test, sum_tail):
    """T for each row of means."""
    observed = Observed.counted(prediction, means[0], n_test)
    found = compared(prediction, observed, allowance)
    excess = means - prediction.means
    z = torch.cat([found._replace(excess=part).significances for part in excess.split(16)])
    totals, weights = found._replace(excess=excess).sum_of_squares(z)
    of_sum = sum_tail(totals.numpy() / weights.sum())
    return statistic.combined({"kernels": of_kernels(z.float()).numpy(), "strays": 0 * of_sum, "sum": of_sum})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--refits", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=1000)
    given = parser.parse_args()
    torch.set_num_threads(1)
    train, model, n_test = CASES[given.case](np.random.default_rng(0))
    truth = model.tuned_for(train, n_test).fit(train)
    test = uqgof.GoodnessOfFit(truth, calibration="computed", n_jobs=1)
    allowance, statistic = Allowance.of([*test.simulate(n_test).toys.values()]), test._computed_for(n_test)
    plain = Observed.counted(statistic.prediction, statistic.prediction.means, n_test)
    idle = compared(statistic.prediction, plain, allowance)
    null, sum_tail = statistic.null(idle, allowance), tail_of_the_sum(idle.sum_of_squares(idle.significances)[1])
    shares = torch.full((n_test,), 1 / n_test, dtype=torch.float64)

    def draw(seed):
        return statistic.prediction.sums(truth.sample(n_test, seed), shares)

    shared, found = torch.stack([*map(draw, range(given.draws))]), []
    for number in range(given.refits):
        prediction = moved_to(statistic.prediction, truth.cold_refit(number))
        means = shared if given.draws > 1 else draw(number)[None]
        found.append(statistics(statistic, prediction, allowance, means, n_test, sum_tail))
    found = np.array(found)

    print(f"{given.case}: K = {truth.n_components}, {allowance}")
    rng = np.random.default_rng(0)
    for z in (z for z in (0, 1, 2, 3, 3.5, 4) if stats.norm.sf(z) * found.size >= 10):
        share = 1 - stats.norm.sf(z)
        picks = ((rng.choice(size, size) for size in found.shape) for _ in range(40))
        replicas = [null.significance(np.quantile(found[np.ix_(*each)], share)) for each in picks]
        computed = null.significance(np.quantile(found, share))
        print(f"  counted Z = {z}: computed {computed:.2f} ± {np.std(replicas):.2f}")


if __name__ == "__main__":
    main()
