"""The share of trials in which each search finds a signal among 100,000 jets, at the global 5% level and in its window.

python -m sidebands.power uqgof --trials 20 w:0.002 top:0.002
The peers need pyBumpHunter and scikit-learn, and get their thresholds from trials without a signal.
"""

import argparse
import contextlib
import io
import time

import numpy as np
from scipy.special import ndtri
from sidebands import peers
from sidebands.cases import jets

import uqgof

PEAKS = {"w": np.log(80.4), "top": np.log(173), "higgs": np.log(125)}
EVENTS, CLOSE = 100_000, 0.08


def ours(events, peak):
    result = uqgof.search(events, "mass")
    return result.pvalue <= 0.05 and result.window[0] < peak < result.window[1]


def calibrated(peer, n_trials):
    """The threshold is the 95% quantile of the largest Z; from under 40 scans, that of a normal fit to all windows."""

    def scan(*arguments):
        with contextlib.redirect_stdout(io.StringIO()):
            return peer(*arguments)

    start = time.process_time()
    z = np.array([scan(jets(np.random.default_rng([1, trial]), EVENTS))[1] for trial in range(n_trials)])
    threshold = np.quantile(z.max(1), 0.95) if n_trials >= 40 else z.mean() - z.std() * ndtri(0.05 / z.shape[1])
    print(f"threshold {threshold:.2f}, {z.shape[1]} windows, {(time.process_time() - start) / n_trials:.1f} s a scan")

    def finds(events, peak):
        middles, z = scan(events, peak)
        return ((z > threshold) & (abs(middles - peak) < CLOSE)).any()

    return finds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["uqgof", "cwola", "bump_hunter"])
    parser.add_argument("signals", nargs="*")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--null-trials", type=int, default=200)
    options = parser.parse_intermixed_args()
    finds = ours if options.method == "uqgof" else calibrated(getattr(peers, options.method), options.null_trials)
    for name, share in (each.split(":") for each in options.signals):
        samples = (
            jets(np.random.default_rng([2, n]), EVENTS, "shapes", name, float(share)) for n in range(options.trials)
        )
        print(f"{name} {share}: {sum(finds(each, PEAKS[name]) for each in samples)} of {options.trials}", flush=True)
