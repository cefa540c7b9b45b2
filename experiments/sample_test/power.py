"""The strength of each difference in cases.py that each two-sample test needs for 50% power at the 5% level.

python experiments/sample_test/power.py CACHE [--tests [TEST ...]] [--cases CASE ...] [--jobs N]
python experiments/sample_test/power.py --time [--tests TEST ...]

The folder CACHE keeps the trials, in one file for each test and case. Tests named in --tests are run afresh, and a bare
--tests only prints the table. Without it, whatever the cache lacks is run. The jets need UQGOF_TEST_DATA.

100 trials at strength 0 give each peer its threshold; uqgof uses its own p-value. All tests then see the same 160 pairs
of samples, at strengths spread evenly in the logarithm. A probit curve in log strength, rising from the 5% of false
alarms, gives the strength for 50%. Its error comes from resampling the trials, those behind the threshold included.
"""

import argparse
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import torch
from cases import DIFFERENT
from joblib import Parallel, delayed
from peers import PEERS, combined
from scipy import special, stats
from threadpoolctl import threadpool_limits

ALPHA, NULL_TRIALS, TRIALS, RESAMPLES = 0.05, 100, 160, 200
PENALTY = 4  # a test that never reaches 50% counts as needing this many times the best one's strength
RANGES = dict.fromkeys(DIFFERENT, (1 / 4, 4)) | {
    "ripple": (1 / 4, 2.5),  # beyond it the density would be negative
    "lost_correlations": (1 / 32, 2),
    "stuck_value": (1 / 100, 1),
}


def ours(**pair):
    import uqgof  # the peers run without it

    return np.array([uqgof.compare_samples(**pair, min_pvalue=0.01).pvalue])


TESTS = {"uqgof": ours} | PEERS


def strengths(case):
    return np.geomspace(*RANGES[case], TRIALS)


def trial(case, tests, number, strength):
    pair = DIFFERENT[case](np.random.default_rng([zlib.crc32(case.encode()), number]), strength)
    return {test: TESTS[test](**pair) for test in tests}


def cache_file(cache, test, case):
    return cache / f"{test}-{case}.npz"


def run(cache, case, tests, jobs):
    peers, start = [test for test in tests if test in PEERS], time.perf_counter()
    plan = [(tests, number, strength) for number, strength in enumerate(strengths(case))]
    if peers:
        plan += [(peers, TRIALS + number, 0.0) for number in range(NULL_TRIALS)]
    results = Parallel(jobs)(delayed(trial)(case, *arguments) for arguments in plan)
    cache.mkdir(parents=True, exist_ok=True)
    for test in tests:
        values = np.array([result[test] for result in results if test in result])
        np.savez(cache_file(cache, test, case), strengths=strengths(case), trials=values[:TRIALS], null=values[TRIALS:])
    print(f"{case}: {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)


def rejections(trials, null):
    """A peer rejects where its rank among the null trials gives p ≤ ALPHA. Without any, the trials are p-values."""
    if not len(null):
        return trials[:, 0] <= ALPHA
    above = (combined(null, null) >= combined(trials, null)[:, None]).sum(1)
    return (1 + above) / (1 + len(null)) <= ALPHA


def half_power(strengths, trials, null):
    """The strength for 50% power and its relative error. The likelihood is maximised on a grid, which cannot fail."""
    x, rng = np.log(strengths), np.random.default_rng(0)
    middles, slopes = np.arange(x[0] - 1, x[-1] + 1, 0.01), np.geomspace(0.2, 20, 25)
    offset = special.ndtri((0.5 - ALPHA) / (1 - ALPHA))
    miss = (1 - ALPHA) * special.ndtr(-offset - slopes[:, None] * (x - middles[:, None, None])) + 1e-12
    log_probabilities = np.log(np.concatenate([1 - miss, miss], axis=2))

    counts = np.vstack([np.ones(len(x)), rng.multinomial(len(x), np.full(len(x), 1 / len(x)), RESAMPLES)])
    nulls = [null] + [null[rng.choice(len(null), len(null))] if len(null) else null for _ in range(RESAMPLES)]
    rejected = np.array([rejections(trials, null) for null in nulls])
    likelihood = np.tensordot(log_probabilities, np.hstack([counts * rejected, counts * ~rejected]), (2, 1))
    best, *resampled = middles[likelihood.max(1).argmax(0)]
    return np.exp(best), np.diff(np.quantile(resampled, [0.16, 0.84]))[0] / 2


def needs(cache, case):
    """For each test in the cache, the strength that it counts as needing and the text of its cell."""
    low, high = RANGES[case]
    fits = {}
    for test in TESTS:
        if (path := cache_file(cache, test, case)).exists():
            with np.load(path) as saved:
                if not np.allclose(saved["strengths"][[0, -1]], (low, high)):
                    sys.exit(f"{path} holds another range of strengths. Run it afresh with --tests {test}.")
                fits[test] = half_power(**saved)
    best = min([high] + [strength for strength, _ in fits.values()])
    counted, cells = {}, {}
    for test, (strength, error) in fits.items():
        if strength > high:
            counted[test], cells[test] = PENALTY * best, f"> {high:g}"
        elif strength < low:
            counted[test], cells[test] = low, f"< {low:.2g}"
        else:
            digits = 3 if strength < 0.2 else 2
            counted[test], cells[test] = strength, f"{strength:.{digits}f} ± {strength * error:.{digits}f}"
    return counted, cells


def table(cache, cases):
    results = {case: needs(cache, case) for case in cases}
    tests = [test for test in TESTS if any(test in counted for counted, _ in results.values())]
    rows, ratios = [["Case", *tests, "uqgof / best peer"]], {peer: [] for peer in PEERS}
    for case, (counted, cells) in results.items():
        here = {peer: counted["uqgof"] / counted[peer] for peer in PEERS if {"uqgof", peer} <= counted.keys()}
        rows.append(
            [f"`{case}`", *(cells.get(test, "") for test in tests), f"{max(here.values()):.2f}" if here else ""]
        )
        for peer, ratio in here.items():
            ratios[peer].append(ratio)
    if "uqgof" in tests:
        means = [f"{stats.gmean(ratios[test]):.2f}" if ratios.get(test) else "" for test in tests]
        rows.append(["uqgof / peer, geometric mean", *means, ""])
    else:
        rows = [row[:-1] for row in rows]
    rows.insert(1, ["---"] * len(rows[0]))
    note = f'">" marks a test that does not reach 50% in the range. It counts as {PENALTY} times the best strength.'
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", note])


def timings(tests):
    """The best of three runs on one core, for samples that agree. MMD takes 2,000 events of each."""
    train, data = np.random.default_rng(0).normal(size=(2, 20_000, 8))
    torch.set_num_threads(1)
    print("| Test | Seconds |\n| --- | --- |")
    with threadpool_limits(1):
        for test in tests:
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                TESTS[test](train=train, data=data)
                seconds.append(time.perf_counter() - start)
            print(f"| {test} | {min(seconds):.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cache", nargs="?", type=Path, help="the folder that keeps the trials")
    parser.add_argument("--tests", nargs="*", choices=TESTS, help="the tests to run afresh")
    parser.add_argument("--cases", nargs="+", choices=DIFFERENT, default=list(DIFFERENT), metavar="CASE")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--time", action="store_true", help="time the tests on 20,000 + 20,000 events in 8 columns")
    options = parser.parse_args()
    if options.time:
        timings(options.tests or TESTS)
        return
    if options.cache is None:
        parser.error("give the cache folder, or --time")
    for case in options.cases:
        missing = [test for test in TESTS if not cache_file(options.cache, test, case).exists()]
        if tests := missing if options.tests is None else options.tests:
            run(options.cache, case, tests, options.jobs)
    print(table(options.cache, options.cases))


if __name__ == "__main__":
    main()
