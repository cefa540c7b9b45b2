"""Real events for the studies. Each source gives n new events, and the jets are never given twice in one trial."""

import os
from functools import cache
from pathlib import Path

import duckdb
import numpy as np

import uqgof


@cache
def all_jets():
    return duckdb.read_parquet(str(Path(os.environ["UQGOF_TEST_DATA"]) / "jets/qcd.parquet")).df().astype(float)


def jets(rng, n):
    return all_jets().to_numpy()[rng.choice(len(all_jets()), n, replace=False)]


def toy(rng, n):
    return uqgof.datasets.toy2d(n, seed=int(rng.integers(2**31)))


def chain(rng, n, dimension=100):
    """Normal columns, each correlated by 0.6 with the one before."""
    events = rng.normal(size=(dimension, n))
    for column in range(1, dimension):
        events[column] = 0.6 * events[column - 1] + 0.8 * events[column]
    return events.T.copy()


def mixed(rng, n):
    """Two counts, a flag, a rounded value, and a jet's two columns that are −999 if it is missing."""
    count = rng.poisson(2, n)
    jet = np.where(count[:, None] > 0, rng.normal(size=(n, 2)), -999)
    return np.c_[count, rng.poisson(20, n), rng.random(n) < 0.2, rng.normal(size=n).round(1), jet]


def counts(rng, n):
    return rng.poisson(4, (n, 8)).astype(float)


def few_counts(rng, n):
    """Nearly every row ties with others."""
    return rng.poisson(2, (n, 3)).astype(float)


def split(source, rng, *sizes):
    return np.split(source(rng, sum(sizes)), np.cumsum(sizes)[:-1])
