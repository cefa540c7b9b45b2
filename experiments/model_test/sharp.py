"""The share of signal that the model test and the sample test need for 50% power at the 5% level.

    python -m experiments.model_test.sharp top|w|bump [--trials 12] [--ratio 10]

Each trial adds more and more signal to the same background, and finds where Z crosses the threshold. The median of
those crossings is the share with 50% power.
"""

import argparse

import numpy as np
import torch

import uqgof
from experiments.sample_test import cases

N_TRAIN = 20_000
SHARES = {"top": (0.0025, 0.004, 0.0064), "w": (0.005, 0.008, 0.0128), "bump": (0.0015, 0.0028, 0.005)}


def samples(kind, rng, n_test):
    if kind == "bump":
        train, data = (uqgof.datasets.toy2d(n, int(rng.integers(2**31))) for n in (N_TRAIN, n_test))
        return train, data, uqgof.datasets.bump(5000, int(rng.integers(2**31)))
    pair, signal = cases.jets(rng, n_train=N_TRAIN, n_test=n_test), cases.table(f"jets/{kind}.parquet")[cases.FOUR]
    return pair["train"].to_numpy(), pair["data"].to_numpy(), rng.permutation(signal.to_numpy())


def crossing(shares, results):
    """Where the statistic passes the 95% point of its null. Beyond the shares, it is taken to grow as their square."""
    margins = [each.statistic - np.quantile(each.null_distribution, 0.95) for each in results]
    first = next((index for index, margin in enumerate(margins) if margin > 0), len(shares) - 1)
    pair = slice(max(first, 1) - 1, max(first, 1) + 1)
    (low, high), (below, above) = np.square(shares[pair]), margins[pair]
    return np.sqrt(np.clip(low - below * (high - low) / max(above - below, 1e-9), 0, 4 * high))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=SHARES)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--ratio", type=int, default=10)
    given = parser.parse_args()
    torch.set_num_threads(1)
    shares, n_test, needed = SHARES[given.kind], given.ratio * N_TRAIN, []
    for trial in range(given.trials):
        train, data, signal = samples(given.kind, np.random.default_rng([17, trial]), n_test)
        mixed = [np.vstack([signal[: round(share * n_test)], data[round(share * n_test) :]]) for share in shares]
        test = uqgof.GoodnessOfFit(uqgof.GaussianMixture().tuned_for(train, n_test).fit(train), scan=True, n_jobs=1)
        of_samples = [uqgof.compare_samples(train, each, min_pvalue=0.5) for each in mixed]
        needed.append([crossing(shares, [*map(test, mixed)]), crossing(shares, of_samples)])
        print(f"trial {trial}: model test {needed[-1][0]:.3%}, sample test {needed[-1][1]:.3%}", flush=True)

    def medians(rows):
        model, sample = np.median(rows, axis=0)
        return np.array([100 * model, 100 * sample, model / sample])

    replicas = [medians(np.random.default_rng(seed).choice(needed, len(needed))) for seed in range(400)]
    for name, value, error in zip(
        ("model test, %", "sample test, %", "ratio"), medians(needed), np.std(replicas, axis=0), strict=True
    ):
        print(f"{given.kind}, {name}: {value:.2f} ± {error:.2f}")


if __name__ == "__main__":
    main()
