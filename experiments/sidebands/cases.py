"""Samples for the search. Each takes a NumPy generator and a size, and gives a frame with a column `mass`.

The jets are read from the folder that UQGOF_TEST_DATA names. It has 600,000 QCD jets, so trials share events.
"""

import numpy as np
import pandas as pd
from sample_test.cases import table

COLUMNS = {
    "shapes": ["tau21", "tau32", "log_mult", "ptd"],
    "scales": ["log_kt12", "log_kt23", "charged_frac", "tau21"],
    "all": ["tau21", "tau32", "ptd", "charged_frac", "log_mult", "log_kt12", "log_kt23"],
}


def jets(rng, n, columns="shapes", signal="w", share=0.0):
    """The signal's rows come last."""
    sizes = {"qcd": n - round(share * n), signal: round(share * n)}
    parts = [table(f"jets/{name}.parquet").sample(size, random_state=rng) for name, size in sizes.items()]
    return pd.concat(parts, ignore_index=True).rename(columns={"log_mass": "mass"})[["mass", *COLUMNS[columns]]]


def frame(mass, *columns):
    return pd.DataFrame({"mass": mass} | {f"x{number}": each for number, each in enumerate(columns, 1)})


# Smooth, but strongly dependent on the mass


def drifting(rng, n):
    """Means that move by many widths, a width that grows fivefold, and a correlation that changes its sign."""
    m, (a, b, c, d) = rng.exponential(1, n), rng.normal(size=(4, n))
    link = 0.8 * np.tanh(m - 1)
    second = link * a + np.sqrt(1 - link**2) * b
    return frame(100 + 50 * m, a + 5 * m, second + 2 * np.sin(2 * m), c * (0.5 + m), np.exp(0.7 * d + 0.5 * m))


def waving(rng, n):
    m, (a, b, c) = rng.random(n), rng.normal(size=(3, n))
    return frame(m, 0.3 * a + np.sin(12 * m), 0.2 * b + 4 * m**2 + 0.2 * a, rng.gamma(1 + 6 * m) + 0.1 * c)


def clusters(rng, n):
    """Two narrow clusters stay in place, while their shares change."""
    m = rng.normal(size=n)
    is_high = rng.random(n) < 1 / (1 + np.exp(-1.5 * m))
    return frame(m, 10 * is_high + rng.normal(size=n), rng.normal(size=n) * (1 + is_high) + m, rng.standard_t(2, n))


def of_all_kinds(rng, n):
    m = 1 + rng.pareto(4, n)
    u = 1 - m**-4
    return frame(
        (100 * m).round(),
        rng.poisson(1 + 3 * u),
        rng.random(n) < 0.05 + 0.5 * u**2,
        np.where(rng.random(n) < 0.6 - 0.5 * u, -999, rng.normal(3 * m, 1)),
        np.array(["ee", "emu", "mumu"])[rng.binomial(2, 0.2 + 0.5 * u)],
        rng.vonmises(2 * u, 1),
        rng.poisson(30 * m),
    )


def weighted(rng, n):
    """The weights scatter widely, follow a column, and are negative for a tenth of the events."""
    events = drifting(rng, n)
    sizes = rng.lognormal(0, 1, n) * np.exp(0.5 * np.tanh(events.x3))
    return events.assign(weight=sizes * np.where(rng.random(n) < 0.1, -1, 1))


def repeated(rng, n):
    return drifting(rng, n // 2).sample(n, replace=True, random_state=rng)


def peaked_spectrum(rng, n):
    """The spectrum has a peak and an edge, of which the other columns know nothing."""
    m = np.where(rng.random(n) < 0.1, rng.normal(0.4, 0.01, n), rng.random(n) * rng.choice([0.7, 1], n))
    return frame(m, *(rng.normal(size=(3, n)) + 2 * m))


# Not smooth, and without a resonance


def broken(shape):
    def case(rng, n):
        m, (a, b, c) = rng.random(n), rng.normal(size=(3, n))
        return frame(m, shape(m, a, b), b + m, c)

    return case


SMOOTH = {
    each.__name__: each for each in (drifting, waving, clusters, of_all_kinds, weighted, repeated, peaked_spectrum)
}
BROKEN = {
    "step": broken(lambda m, a, b: a + (m > 0.43)),
    "small_step": broken(lambda m, a, b: a + 0.2 * (m > 0.61)),
    "kink": broken(lambda m, a, b: a + 6 * abs(m - 0.55)),
    "sharp_turn": broken(lambda m, a, b: a + np.tanh((m - 0.3) / 0.015)),
    "turn_on": broken(lambda m, a, b: a - 3 * np.exp(-m / 0.02)),
    "step_in_width": broken(lambda m, a, b: a * (1 + 0.5 * (m > 0.37))),
    "step_in_correlation": broken(lambda m, a, b: np.where(m > 0.52, 0.8 * a + 0.6 * b, a)),
}
