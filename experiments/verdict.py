"""Closure of the whole of `validate`, its verdicts on real files, and its trust horizon. All with default settings.

python experiments/verdict.py toy | heavy | bounded
python experiments/verdict.py files | horizons  FOLDER

The folder holds the CMS Open Data files under cms/, and simulated QCD jets as jets/qcd.parquet.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import stats

import uqgof
from uqgof.datasets import bump, toy2d

N_TRAIN = 20_000
STUDY = {"n_train": N_TRAIN, "n_datasets": 1, "n_toys": 4, "verdict": True}
JET_COLUMNS = ["log_mass", "tau21", "tau32", "log_mult"]
FILES = {
    "cms/peakdata3.csv": ["M"],
    "cms/MuRun2010B_0.csv": ["M", "eta1"],
    "cms/Zmumu_Run2011A.csv": ["pt1", "eta1", "phi1", "pt2"],
    "jets/qcd.parquet": JET_COLUMNS,
}


def student(n, seed):
    """A correlated Student's t with three degrees of freedom."""
    return stats.multivariate_t(shape=[[1, 0.6], [0.6, 1]], df=3).rvs(n, random_state=seed)


def window(n, seed):
    """A peak on a slope in the mass window 9 to 9.7, and a fraction that depends on the mass."""
    rng = np.random.default_rng(seed)
    peak = stats.truncnorm(-0.46 / 0.08, 0.24 / 0.08, 9.46, 0.08).rvs(n, random_state=rng)
    mass = np.where(rng.random(n) < 0.3, peak, stats.truncexpon(0.7, 9).rvs(n, random_state=rng))
    return np.column_stack([mass, rng.beta(1, 1 + 3 * (mass - 9))])


def spot(center, width):
    return lambda n, seed: np.random.default_rng(seed).normal(center, width, (n, 2))


def toy():
    print(uqgof.power(toy2d, bump, shares=0.004, n_fits=60, **STUDY))


def heavy():
    print(uqgof.power(student, spot([3, 3], 0.25), shares=0.004, n_fits=20, **STUDY))


def bounded():
    """The signal lies just outside the window."""
    outside = spot([9.705, 0.3], [0.001, 0.05])
    print(uqgof.power(window, outside, shares=0.001, n_fits=20, **STUDY))


def read(folder, name):
    return uqgof.read_events(Path(folder, name), FILES[name])[:N_TRAIN]


def files(folder):
    for name, model in [*((name, None) for name in FILES), ("jets/qcd.parquet", uqgof.GaussianMixture(2))]:
        start = time.perf_counter()
        report = uqgof.validate(read(folder, name), model=model)
        print(name, report, f"{time.perf_counter() - start:.0f} s\n", sep="\n", flush=True)


def horizons(folder):
    """The horizon from three training samples, beside the N_test at which the median p of a ladder falls to 0.16."""
    jets = uqgof.read_events(Path(folder, "jets/qcd.parquet"), JET_COLUMNS).to_numpy()
    draw_jets = lambda n, seed: np.random.default_rng(seed).choice(jets, n, replace=False)  # noqa: E731
    cases = [("toy", toy2d, toy2d, k) for k in (2, 4)] + [("jets", jets, draw_jets, k) for k in (2, 8)]
    for name, source, draw, k in cases:
        samples, model = (draw(N_TRAIN, seed) for seed in range(3)), uqgof.GaussianMixture(k)
        found = [uqgof.GoodnessOfFit(model.fit(each), scan=True).bias(each).horizon for each in samples]
        sizes = [round(min(np.median(found), N_TRAIN) * factor) for factor in (0.2, 0.5, 1, 2, 5)]
        options = {"n_train": N_TRAIN, "n_fits": 8, "n_toys": 4, "n_datasets": 1, "calibrations": "computed"}
        medians = uqgof.closure(source, uqgof.GaussianMixture(k), n_test=sizes, **options).table["median_p"]
        failure = np.exp(np.interp(-0.16, -medians.cummin(), np.log(sizes), left=-np.inf, right=np.inf))
        print(f"{name}, K = {k}: horizons {sorted(found)}; ladder fails at {failure:.0f}")
        print("   median p:", dict(zip(sizes, medians.round(2), strict=True)), flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (toy, heavy, bounded, files, horizons)}
    name, *arguments = sys.argv[1:] or [""]
    if name not in studies:
        sys.exit(__doc__)
    studies[name](*arguments)
