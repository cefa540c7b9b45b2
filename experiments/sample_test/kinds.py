"""How often the sample test finds a change in a mixed ntuple at `validate`'s level, and what it ranks first.

python -m experiments.sample_test.kinds [--trials 20]
"""

import argparse
from collections import Counter

import numpy as np
import torch

import uqgof
from experiments.sample_test import cases

N, LEVEL = 10_000, 0.025


def more_tags(data, rng):
    """The tag rate rises by a fifth."""
    return data.assign(is_tagged=rng.random(N) < 1.2 * (0.1 + 0.05 * data.n_jets))


def more_markers(data, rng):
    """A further 3% of all events lose their second jet's pt."""
    has_second = data.pt2 != -999
    return data.assign(pt2=data.pt2.mask(has_second & (rng.random(N) < 0.03 / has_second.mean()), -999))


def weaker_dependence(data, rng):
    """Half of the events swap their pt1, which leaves the distribution of each column as it was."""
    pt1, half = data.pt1.to_numpy(copy=True), rng.random(N) < 0.5
    pt1[half] = rng.permutation(pt1[half])
    return data.assign(pt1=pt1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    trials = parser.parse_args().trials
    torch.set_num_threads(1)
    for change in (more_tags, more_markers, weaker_dependence):
        found, first = 0, Counter()
        for trial in range(trials):
            rng = np.random.default_rng(trial)
            train, data = cases.ntuple(rng, N), change(cases.ntuple(rng, N), rng)
            comparison = uqgof.compare_samples(train, data, min_pvalue=0.01, seed=trial)
            found += comparison.pvalue <= LEVEL
            first[comparison.ranking["columns"][0]] += 1
        print(f"{change.__name__}: found in {found} of {trials}; ranked first: {dict(first)}", flush=True)


if __name__ == "__main__":
    main()
