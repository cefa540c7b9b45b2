"""The share of W, Z, Higgs and top jets that each test finds in half the trials, at the 5% level and N_test = N_train.

    python experiments/jets_search.py RUN [FITS]

RUN is the output folder of `uqgof closure experiment=jets_tilted`, whose fits are repeated and whose null is used.
Each trial bisects the share for each test, and the median of those thresholds is the one found in half the trials.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from jets import N_TRAIN, OUTPUT
from joblib import Parallel, delayed
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier

import uqgof
from uqgof.cli.tasks.studies import study_options
from uqgof.data.sample import Sample
from uqgof.engine.calibrations import capacity_for
from uqgof.engine.nuisances import Nuisances
from uqgof.engine.statistic import Statistic
from uqgof.engine.tails import counted_pvalue
from uqgof.numerics.seeds import derive_seed
from uqgof.studies.sources import as_source

ALPHA, BISECTIONS, LEAST, MOST = 0.05, 4, 0.001, 0.04
COMPARED, OTHERS = ("w", "top"), ("z", "higgs")


def read(name):
    """The embedding, and beside it the features."""
    return np.hstack([uqgof.read_events(OUTPUT / name, key=key) for key in ("embeddings", "features")])


def classifier(train, data, seed):
    """Boosted trees trained on half of each sample, and a rank test of their scores on the other half."""
    trees = HistGradientBoostingClassifier(random_state=seed)
    trees.fit(np.vstack([train[::2], data[::2]]), np.repeat([0, 1], len(data) // 2))
    return stats.mannwhitneyu(*map(trees.decision_function, (data[1::2], train[1::2])), alternative="greater").pvalue


def sample_test(train, data, seed):
    return uqgof.compare_samples(train, data, n_permutations=199, min_pvalue=0.01, seed=seed).pvalue


def trial(trials, toys, jets, number):
    seed = trials.seed_of(number)
    model, *_ = trials.fit(seed)
    settings = trials.options.settings(model, Nuisances())
    statistic = Statistic(model, settings, capacity_for(2 * N_TRAIN), seed)
    train, rest = as_source(jets["qcd"], "the jets").split(N_TRAIN, derive_seed(seed, "train"))
    train, data = train.values.numpy(), rest.draw(N_TRAIN, seed).values.numpy()

    assert model.training_sample.matches(train[:, :4])

    def on(columns, test, events):
        return test(train[:, columns], events[:, columns], number)

    tests = {"tilted model": lambda events: counted_pvalue(statistic([Sample(torch.tensor(events[:, :4]))]).t, toys)}
    for label, columns in (("embedding", slice(4)), ("features", slice(4, None))):
        tests |= {f"{test.__name__}, {label}": partial(on, columns, test) for test in (sample_test, classifier)}

    def threshold(test, name):
        low, high, signal = LEAST, MOST, np.random.default_rng(seed).permutation(jets[name])
        for _ in range(BISECTIONS):
            middle = np.sqrt(low * high)
            n = round(middle * N_TRAIN)
            low, high = (low, middle) if test(np.vstack([signal[:n], data[n:]])) <= ALPHA else (middle, high)
        return np.sqrt(low * high)

    found = {(name, "tilted model"): threshold(tests["tilted model"], name) for name in OTHERS}
    found |= {(name, label): threshold(test, name) for name in COMPARED for label, test in tests.items()}
    print(number, {label: round(float(test(data)), 3) for label, test in tests.items()}, found, flush=True)
    return found


def main(run, n_fits=None):
    config = json.loads(Path(run, "result.json").read_text())["config"]
    jets = {name: read(name) for name in ("qcd", *COMPARED, *OTHERS)}
    study = uqgof.closure(jets["qcd"][:, :4], **study_options(config, Path(run)))  # from its checkpoint
    work = partial(trial, study.trials, study.outcomes("bootstrap", N_TRAIN).toys, jets)
    shares = pd.DataFrame(Parallel(-1)(delayed(work)(number) for number in range(int(n_fits or config["n_fits"]))))
    half = 0.5 / np.sqrt(len(shares))  # the 68% interval of a median
    print((100 * shares.quantile([0.5, 0.5 - half, 0.5 + half]).T).round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
