"""Jets, and data that are drawn from other jets with a known weight.

Each distortion is a number of columns and the log-weight, as a function of the standardised columns. The method and the
peers' settings were developed on DEVELOPMENT. BENCHMARK was written afterwards, and before any method had run on it.
"""

import os
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
from numpy import abs, cos, exp, log, log1p, sin, tanh
from scipy.special import expit

COLUMNS = ["log_mass", "tau21", "tau32", "log_mult", "ptd", "charged_frac", "log_kt12", "log_kt23"]
MASS, TAU21, TAU32, MULT, PTD, CHARGED, KT12, KT23 = range(8)

DEVELOPMENT = {
    "linear": (4, lambda z: 0.3 * z[0] - 0.2 * z[1]),
    "quadratic": (4, lambda z: 0.2 * z[3] - 0.1 * z[1] ** 2 + 0.15 * z[0] * z[2]),
    "sine": (4, lambda z: 0.4 * sin(1.5 * z[0]) + 0.3 * tanh(z[1] * z[3])),
    "ridge": (4, lambda z: log(0.2 + expit(1.2 * z[0] - z[1] + 0.5 * z[2]))),
    "cluster": (4, lambda z: log1p(1.5 * exp(-((z[0] - 0.5) ** 2) - (z[1] + 1) ** 2 - z[2] ** 2))),
    "step": (4, lambda z: 0.6 * (z[1] > 0.3) + 0.1 * z[0]),
    "mixed": (8, lambda z: 0.25 * tanh(z[4]) + 0.15 * z[5] * z[0] - 0.2 * abs(z[6]) + 0.1 * z[7]),
    "wide ridge": (8, lambda z: log(0.1 + expit(0.5 * np.array([1, 1, -1, 1, -1, 1, 1, -1]) @ z))),
    "box": (8, lambda z: 0.7 * ((z[0] > 0) & (z[5] < 0.5))),
    "triple": (8, lambda z: 0.4 * tanh(z[0]) * tanh(z[2]) * tanh(z[5]) + 0.2 * z[3]),
}


def network(z):
    rng = np.random.default_rng(1)
    return 0.25 * tanh(rng.normal(0, 0.4, (4, 8)) @ z + rng.normal(0, 0.5, (4, 1))).sum(0)


def peak(z):
    return log1p(1.5 * exp(-2 * (z[MASS] + 0.2) ** 2) * expit(-3 * z[TAU21]))


def powers(z):
    return 0.9 * log(z[PTD] + 4.5) - 1.2 * log(z[KT12] + 5) + log1p(0.08 * (z[CHARGED] + 1) ** 2)


BENCHMARK = {
    "Slopes and a width": (4, lambda z: 0.25 * z[MULT] + 0.15 * z[TAU32] - 0.08 * z[MASS] ** 2),
    "Two turn-on curves": (4, lambda z: log(expit(2 * z[MASS] + 2.5) * (0.4 + 0.6 * expit(-2 * z[TAU32])))),
    "A wave and an interaction": (4, lambda z: 0.3 * cos(2 * z[MULT]) + 0.25 * z[TAU21] * tanh(z[MASS])),
    "A peak in two columns": (4, peak),
    "Power laws": (8, powers),
    "Three correlations": (8, lambda z: 0.1 * (z[TAU21] * z[PTD] - z[TAU32] * z[KT23] + z[MULT] * z[CHARGED])),
    "A tagger's efficiency": (8, lambda z: log(expit(1 + z[KT23] - z[PTD] * z[TAU21] / 2 - 0.7 * z[TAU32]))),
    "A random network": (8, network),
    "A sharp step": (4, lambda z: 0.5 * (z[TAU32] < -0.6) - 0.1 * z[MULT]),
    "A slanted sharp step": (8, lambda z: 0.5 * (z[KT12] + z[CHARGED] > 0.4)),
}


@cache
def jets():
    path = Path(os.environ["UQGOF_TEST_DATA"]) / "jets/qcd.parquet"
    return duckdb.read_parquet(str(path)).df()[COLUMNS].to_numpy(float)


def draw(distortion, n, rng):
    """Simulation and data to fit; fresh ones; and the true log-weights of the fresh simulation. No jet is used twice.

    The weights level off at their 99.9% quantile, so that enough jets are accepted.
    """
    dimension, function = distortion
    events = rng.permutation(jets())
    truth = function(((events - events.mean(0)) / events.std(0)).clip(-4, 4).T)
    truth = (truth - np.quantile(truth, 0.999)).clip(max=0)
    events = events[:, :dimension]
    data = events[2 * n :][rng.random(len(events) - 2 * n) < exp(truth[2 * n :])]
    assert len(data) >= 2 * n
    return events[:n], data[:n], events[n : 2 * n], data[n : 2 * n], truth[n : 2 * n]
