"""The mixture-likelihood paper's tables and figures, their scatter over seeds, and the calibration of both tests.

python experiments/tension.py [tables] [figures] [seeds] [false_alarms] [new_data]
"""

import sys

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from scipy import stats

import uqgof
from uqgof.datasets import tension_example
from uqgof.global_fit.least_squares import LeastSquares
from uqgof.studies.rates import Outcomes

CASES = ("case1", "case2", "case3", "case4", "case5")


def over_seeds(function, n):
    return np.array(Parallel(-1)(delayed(function)(seed) for seed in range(n)))


def fit(case, seed, k, **options):
    sets, arguments = tension_example(case, seed)
    return uqgof.LikelihoodMixture(n_components=k, seed=seed, **arguments, **options).fit(sets)


def tables():
    """Tables 2 and 4: each set's own fit, least squares and two components. Table 5: the criteria."""
    for case in CASES[:3]:
        sets, arguments = tension_example(case)
        choices = [(sets[0].name, sets[:1], 1), (sets[1].name, sets[1:], 1), ("both", sets, 1), ("mixture", sets, 2)]
        rows = []
        for name, chosen, k in choices:
            model = uqgof.LikelihoodMixture(n_components=k, **arguments).fit(chosen)
            for theta, weight in zip(model.components, model.weights.tolist(), strict=True):
                row = {"fit": name} | {model.columns[index]: theta[index].item() for index in model.layout.free}
                for each in sets:
                    residuals = (each.y - arguments["theory"](each.x, theta)) / each.error
                    row[f"χ²/N of {each.name}"] = residuals.square().mean().item()
                rows.append(row | {"weight": weight})
        print(case, pd.DataFrame(rows).round(2).to_string(index=False), sep="\n")
    for case in CASES:
        print(case, fit(case, 0, "bic").criteria().drop(columns="pvalue").round(1).to_string(index=False), sep="\n")


def figures():
    for case in CASES:
        sets, arguments = tension_example(case)
        uqgof.tension(sets, n_components=2, **arguments).save(f"outputs/tension/{case}")


def seeds():
    """Medians with 95% ranges, and how often each criterion picks K = 2 out of 1 to 3."""
    for case in ("case1", "case2", "case3", "case5"):

        def one(seed, case=case):
            two = fit(case, seed, 2)
            table, least_squares = two.criteria(3), LeastSquares(two)
            weight = two.weights[two.sides()["component"][0] - 1].item()  # of the component that set A sides with
            picks_two = (table[name].argmin() == 1 for name in ("aic", "bic"))
            return least_squares.chi2 / least_squares.n_points, weight, *picks_two

        chi2, weight, aic, bic = over_seeds(one, 400).T
        ranges = ("{:.2f} [{:.2f}, {:.2f}]".format(*np.quantile(each, [0.5, 0.025, 0.975])) for each in (chi2, weight))
        print(case, "χ²/N {}, w₁ {}".format(*ranges), f"AIC {aic.mean():.1%}, BIC {bic.mean():.1%}")


def false_alarms():
    """The likelihood ratio at the 5% level: without tension, and with the weak and the mild one."""
    for case, n in (("case5", 1000), ("case2", 100), ("case3", 100)):
        pvalues = over_seeds(lambda seed, case=case: fit(case, seed, 1, n_toys=39).ratio_test().pvalue, n)
        print(
            f"{case}: p ≤ 0.05 in {np.mean(pvalues <= 0.05):.1%} of {n}; the ratio is 0 in {np.mean(pvalues == 1):.0%}"
        )


def fresh_case1(seed):
    """100 new points, each following one of the two truths at random."""
    a, b = (tension_example("case1", [seed, copy]).sets for copy in (1, 2))
    is_a = torch.from_numpy(np.random.default_rng([seed, 3]).random(100) < 0.5)
    x, y, error = (
        torch.where(is_a, *(torch.cat([getattr(a[i], name), getattr(b[i], name)]) for i in (0, 1)))
        for name in ("x", "y", "error")
    )
    return uqgof.Measurements(x, y, error)


def new_data():
    """The engine's bootstrap on fresh Case 1 data: 200 fits, whose toys are pooled."""
    for k in (1, 2):

        def one(seed, k=k):
            result = uqgof.goodness_of_fit(fit("case1", seed, k), fresh_case1(seed), n_toys=1, seed=seed)
            return result.statistic, *result.null_distribution

        observed, toys = np.hsplit(over_seeds(one, 200), 2)
        rates = Outcomes(observed, toys, observed).rates(pooled=True, alpha=0.05)
        agreement = stats.ks_2samp(observed[:, 0], toys[:, 0]).pvalue
        print(f"K = {k}:", {name: round(value, 3) for name, value in rates.items()}, f"KS p {agreement:.2g}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (tables, figures, seeds, false_alarms, new_data)}
    for name in sys.argv[1:] or studies:
        studies[name]()
        sys.stdout.flush()
