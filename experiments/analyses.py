"""Systematics, weights and yields on the 2-D toy with 20,000 training events.

python experiments/analyses.py systematics | weights | yields [TRIALS]
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import uqgof
from uqgof.data.sample import Sample, as_sample
from uqgof.datasets import bump, toy2d
from uqgof.two_sample.compare import compare

N, ALPHA = 20_000, 0.05
SCALE = 0.025  # of x₂
BUMP_SHARE = 0.006


def log_density(events, stretch=1.0):
    """Of the toy, with x₂ multiplied by `stretch`."""
    first = np.logaddexp(*(stats.norm.logpdf(events[:, 0], mean, 0.12) for mean in (-0.7, -0.3)))
    return first + stats.skewnorm.logpdf(events[:, 1], 8, stretch, 0.75 * stretch)


def stretched(events, nu):
    return events * [1, 1 + SCALE * nu]


def three_ways(train, seed):
    up, down = (np.exp(log_density(train, 1 + SCALE * nu) - log_density(train)) for nu in (1, -1))
    return {
        "none": {},
        "transform": {"scale": uqgof.Systematic(transform=stretched)},
        "weights": {"scale": uqgof.Systematic(train, train, up, down)},
        "samples": {"scale": uqgof.Systematic(*(stretched(toy2d(N, [seed, 2 + nu]), nu) for nu in (1, -1)))},
    }


def outcome(test, train, data, seed):
    """The p-values of the model test and of the sample test."""
    result = test(data)
    theirs = Sample(test.model.events_to_test(data))
    sample = compare(train, theirs, test.model.training_sample.names, test.settings.nuisances, seed, 0.01, 199)
    fitted = result.systematics.get("scale", {})
    return {"model": result.pvalue, "sample": sample.pvalue, **fitted}


def fit(model, train, seed, weights=None):
    fitted = uqgof.GaussianMixture(**model.arguments | {"seed": seed}).fit(train, weights)
    return fitted, as_sample(fitted.training_sample.align(train), weights=weights).counted()


def systematics_trial(model, seed):
    train, data = np.split(toy2d(2 * N, [seed, 0]), 2)
    nu, n_signal = np.random.default_rng([seed, 4]).normal(), round(BUMP_SHARE * N)
    cases = {"shift": stretched(data, nu)}
    cases["shift and bump"] = np.vstack([cases["shift"][n_signal:], bump(n_signal, [seed, 5])])
    fitted, ours = fit(model, train, seed)
    rows = []
    for way, given in three_ways(train, seed).items():
        test = uqgof.GoodnessOfFit(fitted, scan=True, systematics=given, n_toys=4, seed=seed, n_jobs=1)
        for case in list(cases)[: 2 if way == "transform" else 1]:
            rows.append({"way": way, "case": case, "nu": nu, **outcome(test, ours, cases[case], seed)})
    return rows


def broad(seed):
    """Drawn with x₂ twice as wide and shifted down, and x₁ from one wide normal; then weighted back."""
    rng, laws = np.random.default_rng([seed, 6]), (stats.norm(-0.5, 0.45), stats.skewnorm(3, 0.7, 1.6))
    events = np.column_stack([law.rvs(N, random_state=rng) for law in laws])
    return events, np.exp(log_density(events) - laws[0].logpdf(events[:, 0]) - laws[1].logpdf(events[:, 1]))


def signed(seed):
    """A tenth of the events are negative, all at x₂ above the median, and as many positive ones are added there."""
    extra = toy2d(N, [seed, 7])
    extra = extra[extra[:, 1] > 1.5][: N // 5]
    return np.vstack([toy2d(N - N // 5, [seed, 8]), extra]), np.repeat([1.0, -1.0], [N - N // 10, N // 10])


def weights_trial(models, seed):
    rows = []
    for source, model in models.items():
        train, weights = source(seed)
        fitted, ours = fit(model, train, seed, weights)
        test = uqgof.GoodnessOfFit(fitted, scan=True, n_toys=4, seed=seed, n_jobs=1)
        data = toy2d(round(ours.effective_size), [seed, 9])
        n_signal = round(2 * BUMP_SHARE * len(data))
        for case, events in (("clean", data), ("bump", np.vstack([data[n_signal:], bump(n_signal, [seed, 5])]))):
            rows.append({"way": source.__name__, "case": case, "n": len(data), **outcome(test, ours, events, seed)})
    return rows


def yield_trial(seed):
    """2% more events than expected, of the right shape. Kernels under a huge ridge leave the shape no freedom."""
    train, data = toy2d(N, [seed, 0]), toy2d(np.random.default_rng(seed).poisson(1.02 * N), [seed, 1])
    model = uqgof.GaussianMixture(4).fit(train)
    options = {"kernels": uqgof.Kernels(5, ridge=1e12), "calibration": "asymptotic", "reference_size": 2048}
    options["lambda_max"] = 1e3  # with the paper's cut no event counts as a stray, which would be a change of shape
    stiff = uqgof.goodness_of_fit(model, data, expected=N, **options)
    counted = np.sqrt(2 * (len(data) * np.log(len(data) / N) - len(data) + N))
    with_yield, without = (uqgof.compare_samples(train, data, expected=each, n_permutations=99) for each in (N, None))
    return {
        "counting Z": counted,
        "error of the test's Z": abs(stats.norm.isf(stiff.pvalue / 2) - counted),
        "sample test finds it": with_yield.pvalue <= ALPHA,
        "and without the yield": without.pvalue <= ALPHA,
    }


def summary(rows):
    composite = rows["model"]
    found = {
        "median p": np.median(composite),
        "p below 0.05": np.mean(composite <= ALPHA),
        "sample median p": rows["sample"].median(),
        "sample below 0.05": np.mean(rows["sample"] <= ALPHA),
        "compatible": np.mean(np.minimum(composite, rows["sample"]) > ALPHA / 2),
    }
    if "pull" in rows and rows["pull"].notna().all():
        slope = np.polyfit(rows["nu"], rows["pull"], 1)[0]
        found |= {"slope": slope, "rms error": (rows["pull"] - rows["nu"]).std(), "quoted": rows["constraint"].mean()}
    return pd.Series(found | ({"N_test": rows["n"].mean()} if "n" in rows else {}))


def main(study, n_trials=24):
    if study == "yields":
        found = pd.DataFrame(Parallel(-1)(delayed(yield_trial)(seed) for seed in range(int(n_trials))))
        return print(found.astype(float).agg(["mean", "median", "max"]).T.to_string())
    if study == "systematics":
        trial, model = systematics_trial, uqgof.GaussianMixture().tuned_for(toy2d(N, 10**6), N)
    else:
        pilots = {source: source(10**6) for source in (broad, signed)}
        tuned = (uqgof.GaussianMixture().tuned_for(x, w.sum() ** 2 / (w @ w), w) for x, w in pilots.values())
        trial, model = weights_trial, dict(zip(pilots, tuned, strict=True))
    found = Parallel(-1)(delayed(trial)(model, seed) for seed in range(int(n_trials)))
    table = pd.DataFrame([row for rows in found for row in rows])
    summaries = {key: summary(rows) for key, rows in table.groupby(["way", "case"], sort=False)}
    print(
        *(model.values() if study == "weights" else [model]), pd.DataFrame(summaries).T.round(2).to_string(), sep="\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
