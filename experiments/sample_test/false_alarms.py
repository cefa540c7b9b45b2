"""How often the sample test rejects two samples of one distribution at the 5% level.

python experiments/sample_test/false_alarms.py [--cases CASE ...] [--trials 200] [--first 0] [--jobs N]

The cases are HONEST of cases.py and the further ones here. The three largest get 30% of the trials.
"""

import argparse
import zlib
from functools import cache, partial

import numpy as np
from cases import HONEST, split, table, two
from joblib import Parallel, delayed

import uqgof

LARGEST = ("jets_4d", "jets_4d_tenfold", "embedded_jets")


def normal(dimension):
    return lambda rng, n: rng.normal(size=(n, dimension))


def lognormal(rng, sigma, size=None):
    return rng.lognormal(-np.square(sigma) / 2, sigma, size)


def wild_in_one_place(rng, edge):
    pair = two(normal(1), rng)
    return pair | {"train_weight": lognormal(rng, np.where(pair["train"][:, 0] > edge, 1.5, 0.1))}


def wild_on_both_sides(rng):
    return two(normal(1), rng) | {"train_weight": lognormal(rng, 1.5, 3000), "data_weight": lognormal(rng, 1, 3000)}


def negative_fifth(rng):
    """As in a calculation at next-to-leading order: 1.25 of a broad normal, less 0.25 of a narrow one."""
    train = np.r_[rng.normal(size=(4000, 2)), rng.normal(0, 0.7, (1000, 2))]
    data = rng.normal(size=(9000, 2))
    kept = rng.random(9000) > 0.25 / 0.49 * np.exp(-0.5 * (data**2).sum(1) * (1 / 0.49 - 1))
    return {"train": train, "data": data[kept][:3000], "train_weight": np.repeat([1.0, -1.0], [4000, 1000])}


def few_against_signed(rng):
    weights = np.where(rng.random(10_000) < 0.15, -1.0, 1.0)
    return two(normal(1), rng, 10_000, 200) | {"train_weight": weights}


def prescaled(rng):
    """Of the events above a threshold, 2% are kept."""
    train = rng.normal(size=1500)
    train = train[(train < 1) | (rng.random(1500) < 0.02)]
    return {"train": train, "data": rng.normal(size=1500), "train_weight": np.where(train < 1, 1, 50)}


def slices(rng):
    """A falling spectrum, simulated in four slices with equally many events."""
    edges = np.array([0, 1, 2.5, 4.5, np.inf])
    high, low = np.repeat(np.exp(-edges[:-1]), 1000), np.repeat(np.exp(-edges[1:]), 1000)
    return {"train": -np.log(rng.uniform(low, high)), "data": rng.exponential(size=5000), "train_weight": high - low}


def hidden_variable(rng):
    """The weights follow a true value, of which the column is a smeared measurement."""
    true = rng.normal(-0.8, 1, 4000)
    train, data = true + rng.normal(0, 0.5, 4000), rng.normal(0, np.hypot(1, 0.5), 3000)
    return {"train": train, "data": data, "train_weight": np.exp(0.8 * true)}


def shifted_data(rng):
    """The steep weights are the data's."""
    data = rng.normal([1, 0], 1, (3000, 2))
    return {"train": rng.normal(size=(3000, 2)), "data": data, "data_weight": np.exp(-data[:, 0])}


def many_weighted(rng):
    train = rng.exponential(1.5, 100_000)
    weights = np.exp(-train / 3) * lognormal(rng, 0.7, len(train))
    return {"train": train, "data": rng.exponential(size=30_000), "train_weight": weights}


def resampled(rng):
    """Unweighted by drawing with replacement, so that rows are repeated unevenly."""
    x = rng.normal(0, 1.3, 2000)
    weights = np.exp(0.5 * x**2 * (1.3**-2 - 1))
    return {"train": rng.choice(x, 5000, p=weights / weights.sum()), "data": rng.normal(size=3000)}


@cache
def embedded():
    tables = {name: table(f"jets/{name}.parquet") for name in ("qcd", "w", "top")}
    embedding = uqgof.Embedding(4, n_per_class=7500).fit(tables)
    return embedding.transform(embedding.unseen(tables["qcd"]))


FURTHER = {
    "embedded_jets": lambda rng: split(embedded(), rng, 30_000, 30_000),
    "wild_in_one_half": partial(wild_in_one_place, edge=0),
    "wild_in_one_tail": partial(wild_in_one_place, edge=1.5),
    "wild_on_both_sides": wild_on_both_sides,
    "negative_fifth": negative_fifth,
    "few_against_signed": few_against_signed,
    "prescaled": prescaled,
    "slices": slices,
    "hidden_variable": hidden_variable,
    "shifted_data": shifted_data,
    "many_weighted": many_weighted,
    "resampled": resampled,
    "few_against_many": partial(two, lambda rng, n: rng.standard_t(3, n), n_train=100_000, n_test=50),
}
CASES = HONEST | FURTHER


def trial(case, number):
    pair = CASES[case](np.random.default_rng([zlib.crc32(case.encode()), number]))
    comparison = uqgof.compare_samples(**pair, min_pvalue=0.01, seed=number)
    return comparison.pvalue, comparison.is_inconclusive


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the number of the first trial")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    print("| Case | Trials | p ≤ 0.05 | p ≤ 0.005 | Median p | Inconclusive |\n| --- | --- | --- | --- | --- | --- |")
    for case in options.cases:
        n = round(options.trials * (0.3 if case in LARGEST else 1))
        found = Parallel(options.jobs)(delayed(trial)(case, options.first + number) for number in range(n))
        p, inconclusive = np.transpose(found)
        counts = f"{(p <= 0.05).sum()} | {(p <= 0.005).sum()} | {np.median(p):.2f} | {inconclusive.sum():.0f}"
        print(f"| `{case}` | {n} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
