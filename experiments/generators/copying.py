"""How often the check for copying flags each kind of generator: python copying.py TRIALS [SOURCE ...]"""

import sys

import numpy as np
import pandas as pd
import sources
import torch
from sklearn.mixture import GaussianMixture

from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.generators.copying import CopyCheck

N_GENERATED = 4000
SIZES = ((4000, 4000), (10_000, 500), (1000, 8000))  # of the training sample and the data, in turn
SOURCES = (sources.toy, sources.jets, sources.chain, sources.mixed, sources.counts, sources.few_counts)


def generators(train, fresh, rng):
    copies = train[rng.integers(len(train), size=len(fresh))]
    noise = rng.normal(size=fresh.shape) * np.where(train == -999, 0, train).std(0)
    is_copied = rng.random((len(fresh), 1)) < 0.05
    fit = GaussianMixture(1 if train.shape[1] > 8 else 10, random_state=0, tol=0.01).fit(train)
    return {
        "true": fresh,
        "fitted": rng.permutation(fit.sample(len(fresh))[0]),
        "narrow": (fresh + fresh.mean(0)) / 2,
        "collapsed": fresh[rng.integers(30, size=len(fresh))],
        "one corner": np.resize(fresh[fresh[:, 0] <= np.quantile(fresh[:, 0], 0.1)], fresh.shape),
        "exact": copies,
        "5% exact": np.where(is_copied, copies, fresh),
        "noise 0.02": copies + 0.02 * noise,
        "5%, noise 0.02": np.where(is_copied, copies + 0.02 * noise, fresh),
        "noise 0.1": copies + 0.1 * noise,
    }


def trial(source, seed):
    rng = np.random.default_rng(seed)
    train, data, fresh = sources.split(source, rng, *SIZES[seed % len(SIZES)], N_GENERATED)
    check = CopyCheck(as_sample(train), as_sample(data), TrainingSample.of(as_sample(train)))
    found = {name: check(torch.from_numpy(each)) for name, each in generators(train, fresh, rng).items()}
    return {name: each.share > 0 for name, each in found.items()} | {
        "blamed for the data": any(each.share_of_data for each in found.values())
    }


if __name__ == "__main__":
    seeds, chosen = range(int(sys.argv[1])), [getattr(sources, name) for name in sys.argv[2:]] or SOURCES
    flags = {each.__name__: pd.DataFrame([trial(each, seed) for seed in seeds]).sum() for each in chosen}
    print(pd.DataFrame(flags).to_string())
