"""How often `validate`, with its defaults, calls honest data compatible.

python -m experiments.model_test.quiet [CASE ...] [--trials 20] [--first 0]
"""

import argparse
import time
from collections import Counter
from functools import partial

import numpy as np
import torch

import uqgof
from experiments.sample_test import cases


def toy(rng, n_test):
    train, data = (uqgof.datasets.toy2d(n, int(rng.integers(2**31))) for n in (20_000, n_test))
    return {"train": train, "data": data}


def rounded_peak(rng):
    masses = cases.table("cms/peakdata3.csv")[["M"]].round(2)
    return cases.split(masses, rng, len(masses) // 2, len(masses) // 2)


CASES = cases.HONEST | {"rounded_peak": rounded_peak}
CASES |= {"toy": partial(toy, n_test=20_000), "toy_tenfold": partial(toy, n_test=200_000)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    given = parser.parse_args()
    torch.set_num_threads(1)
    for name in given.cases:
        start, found = time.process_time(), []
        for trial in range(given.first, given.first + given.trials):
            report = uqgof.validate(**CASES[name](np.random.default_rng(trial)), seed=trial, n_jobs=1, progress=False)
            found.append((report.verdict, report.pvalue, report.model.n_components))
        verdicts, pvalues, sizes = zip(*found, strict=True)
        print(
            f"{name}: {dict(Counter(verdicts))}; median p {np.median(pvalues):.2f}, least {min(pvalues):.1g};",
            f"K {min(sizes)} to {max(sizes)}; {(time.process_time() - start) / given.trials:.1f} s each",
            flush=True,
        )


if __name__ == "__main__":
    main()
