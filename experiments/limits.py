"""pyhf's interval and limit for a signal, with the background from `to_pyhf` or from the simulation's own histogram.

python experiments/limits.py [truth] [repetitions] [first seed]

Each repetition draws a new simulation and new data, and fits the mixture that `validate` would.
"""

import sys

import numpy as np
import pyhf
from joblib import Parallel, delayed
from scipy import stats

import uqgof

N_TRAIN, N_DATA, N_SIGNAL = 2000, 10_000, 250
LOW, HIGH, PEAK, WIDTH = 40, 160, 100, 2.5
BINS = {"coarse": np.linspace(LOW, HIGH, 9), "fine": np.linspace(LOW, HIGH, 41)}
N_LIMITS = 10  # an expected limit scatters little
TRUTHS = {
    "mixture": lambda n, rng: np.where(rng.random(n) < 0.6, rng.normal(70, 15, n), rng.normal(115, 25, n)),
    "gamma": lambda n, rng: rng.gamma(6, 14, n),
}


def signal_events(n, rng):
    return rng.normal(PEAK, WIDTH, n)


def with_the_histogram(spec, train, edges):
    """The same signal and data. An empty bin is given half an event."""
    counts = np.histogram(train, edges)[0].clip(min=0.5)
    scale = sum(spec["observations"][0]["data"]) / counts.sum()
    modifiers = [
        {"name": "norm", "type": "normfactor", "data": None},
        {"name": "statistics", "type": "staterror", "data": (scale * counts**0.5).tolist()},
    ]
    background = {"name": "background", "data": (scale * counts).tolist(), "modifiers": modifiers}
    (channel,), (measurement,) = spec["channels"], spec["measurements"]
    config = measurement["config"] | {"parameters": measurement["config"]["parameters"][:1]}
    return spec | {
        "channels": [channel | {"samples": [channel["samples"][0], background]}],
        "measurements": [measurement | {"config": config}],
    }


def model_and_data(spec):
    workspace = pyhf.Workspace(spec, validate=False)
    model = workspace.model(validate=False)
    return model, workspace.data(model)


def likelihood_ratio(spec, mu):
    """The interval holds mu where this is below a quantile of χ². The best mu is free to be negative."""
    model, data = model_and_data(spec)
    bounds = model.config.suggested_bounds()
    bounds[model.config.poi_index] = (-2, 10)
    options = {"par_bounds": bounds, "return_fitted_val": True, "do_stitch": True}
    return float(
        pyhf.infer.mle.fixed_poi_fit(mu, data, model, **options)[1] - pyhf.infer.mle.fit(data, model, **options)[1]
    )


def expected_limit(spec):
    """The median 95% CLs limit, in events: where Z on the background's Asimov data is 1.96.

    That Z is nearly proportional to mu, so two steps find it. `hypotest` gives the same with three times the fits.
    """
    (model, data), mu = model_and_data(spec), 1.0
    best = pyhf.infer.mle.fixed_poi_fit(0, data, model, do_stitch=True)
    asimov = model.expected_data(best)
    for _ in range(2):
        _, value = pyhf.infer.mle.fixed_poi_fit(mu, asimov, model, list(best), return_fitted_val=True, do_stitch=True)
        mu *= stats.norm.isf(0.05 / 2) / (value + 2 * model.logpdf(best, asimov)[0]) ** 0.5
    return N_SIGNAL * mu


def repetition(truth, seed, with_limits):
    """For each binning: the likelihood ratio of the true signal, the number of modifiers, and both limits."""
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-5))
    rng = np.random.default_rng(seed)
    train, quiet = TRUTHS[truth](N_TRAIN, rng), TRUTHS[truth](rng.poisson(N_DATA), rng)
    data = np.r_[quiet, signal_events(rng.poisson(N_SIGNAL), rng)]
    model, signal = uqgof.GaussianMixture(seed=seed).tuned_for(train, N_DATA).fit(train), signal_events(20_000, rng)
    found = []
    for edges in BINS.values():
        options = {"column": 0, "bins": edges, "signal": signal, "signal_weight": N_SIGNAL / len(signal), "seed": seed}
        spec, limits = uqgof.to_pyhf(model, data, **options), [np.nan] * 2
        if with_limits:
            fitted = uqgof.to_pyhf(model, quiet, **options)
            limits = [expected_limit(each) for each in (fitted, with_the_histogram(fitted, train, edges))]
        n_modifiers = sum(each["type"] == "histosys" for each in spec["channels"][0]["samples"][1]["modifiers"])
        found.append([likelihood_ratio(spec, 1.0), n_modifiers, *limits])
    return found


def mean_and_error(values):
    return f"{np.nanmean(values):.0f} ± {stats.sem(values, nan_policy='omit'):.0f}"


if __name__ == "__main__":
    count, first = (int(sys.argv[place]) if sys.argv[place:] else usual for place, usual in ((2, 200), (3, 1000)))
    for truth in sys.argv[1:2] or TRUTHS:
        found = np.array(Parallel(-1)(delayed(repetition)(truth, first + i, i < N_LIMITS) for i in range(count)))
        for name, (ratios, n_modifiers, fitted, histogram) in zip(BINS, found.transpose(1, 2, 0), strict=True):
            covered = [f"{np.mean(ratios < stats.chi2(1).ppf(level)):.1%}" for level in (0.6827, 0.95)]
            print(
                f"{truth}, {name} bins: the 68% and 95% intervals cover {' and '.join(covered)};",
                f"{n_modifiers.mean():.1f} modifiers; the expected limit is {mean_and_error(fitted)} events,",
                f"and with the histogram {mean_and_error(histogram)}",
            )
