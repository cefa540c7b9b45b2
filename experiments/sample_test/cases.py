"""Pairs of samples like those that users bring.

Each case takes a NumPy generator and returns the keyword arguments of `validate` and `compare_samples`. In HONEST both
samples come from one distribution. In DIFFERENT they do not; there the second argument scales the difference, and 0
removes it. The jets and dimuons are read from the folder that UQGOF_TEST_DATA names.
"""

import os
from functools import cache, partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

FOUR = ["log_mass", "tau21", "tau32", "log_mult"]


@cache
def table(name):
    if "UQGOF_TEST_DATA" not in os.environ:
        raise RuntimeError(f"Set UQGOF_TEST_DATA to the folder of public event files, which holds {name}.")
    path = Path(os.environ["UQGOF_TEST_DATA"]) / name
    return duckdb.read_parquet(str(path)).df().astype(float) if path.suffix == ".parquet" else pd.read_csv(path)


def split(events, rng, n_train, n_test):
    rows = events.iloc[rng.permutation(len(events))[: n_train + n_test]].reset_index(drop=True)
    return {"train": rows[:n_train], "data": rows[n_train:].reset_index(drop=True)}


def two(draw, rng, n_train=3000, n_test=3000):
    return {"train": draw(rng, n_train), "data": draw(rng, n_test)}


# Honest


def jets(rng, columns=FOUR, n_train=20_000, n_test=20_000):
    return split(table("jets/qcd.parquet")[columns or slice(None)], rng, n_train, n_test)


def dimuons(rng, columns):
    return split(table("cms/Zmumu_Run2011A.csv")[columns], rng, 5000, 5000)


def narrow_simulation(rng, width):
    """The weights are right, but the simulation has few events in the tails."""
    x = rng.normal(0, width, 3000)
    return {"train": x, "data": rng.normal(size=3000), "train_weight": np.exp(0.5 * x**2 * (width**-2 - 1))}


def wild_weights(rng, sigma=2):
    return two(lambda rng, n: rng.normal(size=(n, 2)), rng) | {"train_weight": rng.lognormal(0, sigma, 3000)}


def subtracted_sideband(rng):
    """The data are signal and background, less a second background sample with weight -1."""
    data = np.r_[rng.normal(size=2000), rng.uniform(-5, 5, 4000)]
    return {"train": rng.normal(size=4000), "data": data, "data_weight": np.repeat([1.0, -1.0], [4000, 2000])}


def rounded_in_two_precisions(rng):
    """As from a CSV file and a ROOT file: the same rounded values, as doubles and as floats."""
    pair = two(lambda rng, n: rng.normal(size=(n, 2)).round(1), rng, 20_000, 20_000)
    return pair | {"data": pair["data"].astype(np.float32)}


def repeated_rows(rng):
    """Every simulated event is there three times, as after a join or an oversampling."""
    return {"train": rng.normal(size=(1000, 2)).repeat(3, axis=0), "data": rng.normal(size=(3000, 2))}


def ntuple(rng, n):
    """A count, a flag, an angle, a cut, a spike at 0, and -999 where there is no second jet."""
    n_jets = 1 + rng.poisson(1.2, n)
    return pd.DataFrame(
        {
            "n_jets": n_jets,
            "is_tagged": rng.random(n) < 0.1 + 0.05 * n_jets,
            "phi": rng.vonmises(3.0, 0.5, n),
            "pt1": 30 + rng.exponential(20 + 10 * n_jets),
            "pt2": np.where(n_jets > 1, 20 + rng.exponential(15, n), -999.0),
            "isolation": np.where(rng.random(n) < 0.6, 0.0, rng.exponential(2, n)),
        }
    )


HONEST = {
    "jets_4d": jets,
    "jets_4d_tenfold": partial(jets, n_test=200_000),
    "jets_splittings": partial(jets, columns=["log_mass", "log_kt12", "log_kt23", "ptd"]),
    "jets_8d": partial(jets, columns=None, n_train=10_000, n_test=10_000),
    "dimuons": partial(dimuons, columns=["pt1", "eta1", "phi1", "pt2"]),
    "dimuons_mixed": partial(dimuons, columns=["pt1", "phi1", "Q1", "iso1"]),
    "ntuple": partial(two, ntuple, n_train=10_000, n_test=10_000),
    "narrow_simulation_0.8": partial(narrow_simulation, width=0.8),
    "narrow_simulation_0.7": partial(narrow_simulation, width=0.7),
    "wild_weights": wild_weights,
    "subtracted_sideband": subtracted_sideband,
    "rounded_in_two_precisions": rounded_in_two_precisions,
    "repeated_rows": repeated_rows,
}


# Different


def normal(rng, n, dimension, rho=0.0):
    """All pairs of columns have the correlation rho."""
    return np.sqrt(1 - rho) * rng.normal(size=(n, dimension)) + np.sqrt(rho) * rng.normal(size=(n, 1))


def bump(rng, strength=1.0):
    data, n = normal(rng, 2000, 2), rng.poisson(22 * strength)
    data[:n] = rng.normal([1.5, -1.0], 0.1, (n, 2))
    return {"train": normal(rng, 2000, 2), "data": data}


def shift(rng, strength=1.0, dimension=20, size=0.11, rho=0.0, n_train=2000, n_test=2000):
    data = normal(rng, n_test, dimension, rho)
    data[:, -1] += size * strength
    return {"train": normal(rng, n_train, dimension, rho), "data": data}


def one_correlation(rng, strength=1.0):
    data, rho = normal(rng, 2000, 10), 0.15 * strength
    data[:, 1] = rho * data[:, 0] + np.sqrt(1 - rho**2) * data[:, 1]
    return {"train": normal(rng, 2000, 10), "data": data}


def resolution(rng, strength=1.0):
    """A true and a measured value, whose difference is 15% wider in the data."""

    def pairs(noise):
        x = rng.normal(size=2000)
        return np.c_[x, x + rng.normal(0, noise, 2000)]

    return {"train": pairs(0.01), "data": pairs(0.01 * (1 + 0.15 * strength))}


def ripple(rng, strength=1.0):
    """A fine pattern over the whole square, invisible in either column."""
    x = rng.random((8000, 2))
    keep = 2 * rng.random(8000) < 1 + 0.4 * strength * np.sin(6 * np.pi * x).prod(1)
    return {"train": rng.random((2000, 2)), "data": x[keep][:2000]}


def jet_signal(rng, strength=1.0, kind="w", share=0.05):
    pair, n = jets(rng, None, 2000, 2000), rng.poisson(2000 * share * strength)
    signal = table(f"jets/{kind}.parquet").sample(n, random_state=rng)
    return pair | {"data": pd.concat([pair["data"][n:], signal], ignore_index=True)}


def lost_correlations(rng, strength=1.0):
    """A generator with perfect marginals: in 2% of the jets, each column comes from another jet."""
    pair, n = jets(rng, None, 2000, 2000), round(40 * strength)
    data = pair["data"].to_numpy(copy=True)
    data[:n] = rng.permuted(data[:n], axis=0)
    return pair | {"data": pd.DataFrame(data, columns=pair["data"].columns)}


def exponential(rng, strength=1.0, n=10, where=6.4, width=0.16):
    """The benchmark of arXiv:2408.12296. Its tests also see the total count: give `expected=2000` to match."""
    data = np.r_[rng.exponential(size=rng.poisson(2000)), rng.normal(where, width, rng.poisson(n * strength))]
    return {"train": rng.exponential(size=200_000), "data": data}


def weighted_shift(rng, strength=1.0):
    """A shift of the mean by five of its standard errors, given the weights."""
    weights = rng.lognormal(0, 1, 3000)
    error = np.sqrt((weights**2).sum() / weights.sum() ** 2 + 1 / 3000)
    return shift(rng, strength, dimension=2, size=5 * error, n_train=3000, n_test=3000) | {"train_weight": weights}


def stuck_value(rng, strength=1.0):
    """A tenth of the data are one and the same row."""
    data = normal(rng, 3000, 2)
    data[: round(300 * strength)] = data[0]
    return {"train": normal(rng, 3000, 2), "data": data}


DIFFERENT = {
    "bump": bump,
    "shift_1_of_20": shift,
    "shift_thin_direction": partial(shift, dimension=10, size=0.05, rho=0.9),
    "shift_few_data": partial(shift, dimension=2, size=0.4, n_train=100_000, n_test=100),
    "one_correlation": one_correlation,
    "resolution": resolution,
    "ripple": ripple,
    "w_jets": jet_signal,
    "top_jets": partial(jet_signal, kind="top", share=0.02),
    "lost_correlations": lost_correlations,
    "exponential_tail": exponential,
    "exponential_excess": partial(exponential, n=18, where=4.0),
    "weighted_shift": weighted_shift,
    "stuck_value": stuck_value,
}
