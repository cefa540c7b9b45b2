"""False alarms and power of the conditional tests, on samples whose given columns have different spectra.

python experiments/sample_test/conditional.py [--cases CASE ...] [--trials 60] [--change 0] [--test verdict]

With `--change`, one column's dependence on a given one differs too, while its values stay the same.
"""

import argparse
import zlib
from functools import partial

import numpy as np
import pandas as pd
from cases import FOUR, table
from scipy import special, stats

import uqgof


def jets(rng, n=10_000):
    """A jet enters the data with a chance that rises from 0.2 to 1 with its mass."""
    events = table("jets/qcd.parquet")[FOUR].sample(5 * n, random_state=rng)
    others = events[n:]
    chances = 0.2 + 0.8 * special.expit(2 * stats.zscore(others.log_mass))
    return {"train": events[:n], "data": others[rng.random(len(others)) < chances][:n], "given": ["log_mass"]}


def curved(rng, n_train=5000, n_test=5000, n_given=1, shift=0.7, width=1.0):
    """The given columns explain 95% of the variance of x, and the spread of y grows with them."""

    def draw(n, shift, width):
        given = rng.normal(shift, width, (n, n_given))
        c = given.sum(1) / n_given**0.5
        others = {"x": c + 0.5 * np.sin(2 * c) + 0.25 * rng.normal(size=n), "y": rng.gamma(3, size=n) * np.exp(c / 3)}
        return pd.DataFrame(others | {f"c{i}": each for i, each in enumerate(given.T)})

    data = draw(n_test, shift / n_given**0.5, width)
    return {"train": draw(n_train, 0, 1), "data": data, "given": [f"c{i}" for i in range(n_given)]}


def kinds(rng, n=5000):
    """A category, a count and a momentum that may be missing are given."""

    def draw(shares, mean, missing):
        group, count = rng.choice(3, n, p=shares), rng.poisson(mean, n)
        pt = np.where(rng.random(n) < missing, -999, 20 + rng.exponential(10 * mean, n))
        x = group + 0.5 * count + np.log(pt.clip(20)) + 0.4 * rng.normal(size=n)
        columns = {"x": x, "tag": rng.random(n) < 0.2 + 0.25 * group, "group": np.array(list("abc"))[group]}
        return pd.DataFrame(columns | {"count": count, "pt": pt})

    train, data = draw([0.6, 0.3, 0.1], 2, 0.3), draw([0.3, 0.3, 0.4], 2.6, 0.15)
    return {"train": train, "data": data, "given": ["pt", "group", "count"]}


def weighted(rng, n=5000):
    """The training sample was drawn with x too high, which its weights undo."""
    pair = curved(rng, n, n)
    train = pair["train"]
    noise = (train.x - train.c0 - 0.5 * np.sin(2 * train.c0)) / 0.25 + 0.7
    train["x"] += 0.25 * 0.7
    return pair | {"train_weight": np.exp(-0.7 * noise) * rng.lognormal(0, 0.3, n)}


CASES = {
    "jets": jets,
    "curved": curved,
    "wider": partial(curved, shift=0, width=1.5),
    "three_given": partial(curved, n_given=3),
    "few_data": partial(curved, n_train=10_000, n_test=200),
    "many_data": partial(curved, n_train=2000, n_test=20_000),
    "kinds": kinds,
    "weighted": weighted,
}


def changed(pair, change):
    """The values of one column are dealt out again, by ranks that lean more on the first given column."""
    data, name = pair["data"].copy(), "tau21" if "tau21" in pair["data"] else "x"
    own, given = (special.ndtri((data[each].rank() - 0.5) / len(data)) for each in (name, pair["given"][0]))
    data[name] = np.sort(data[name])[np.argsort(np.argsort((own + change * given).to_numpy()))]
    return pair | {"data": data}


def trial(case, number, change, test):
    pair = changed(CASES[case](np.random.default_rng([zlib.crc32(case.encode()), number])), change)
    if test == "sample":
        return uqgof.compare_samples(**pair, min_pvalue=0.01, seed=number).pvalue, np.nan, np.nan
    model = uqgof.FlowEnsemble(8, seed=number) if test == "flows" else None
    report = uqgof.validate(**pair, model=model, seed=number, progress=False, n_jobs=1)
    return report.sample_pvalue, report.pvalue, report.verdict != "compatible"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--first", type=int, default=0, help="the number of the first trial")
    parser.add_argument("--change", type=float, default=0.0)
    parser.add_argument("--test", choices=["verdict", "sample", "flows"], default="verdict")
    options = parser.parse_args()
    print(
        "| Case | Trials | Not compatible | Sample test: p ≤ 0.05, median | Model test: the same |\n"
        + "| --- " * 5
        + "|"
    )
    for case in options.cases:
        numbers = range(options.first, options.first + options.trials)
        *pvalues, alarms = np.transpose([trial(case, number, options.change, options.test) for number in numbers])
        tests = " | ".join(f"{(p <= 0.05).sum()}, {np.median(p):.2g}" for p in pvalues)
        print(f"| `{case}` | {options.trials} | {alarms.sum():.0f} | {tests} |", flush=True)


if __name__ == "__main__":
    main()
