"""The signal that each test needs for 50% power at the 5% level, on the 2-D toy with 20,000 + 20,000 events.

python experiments/peers.py [TRIALS]        (needs the package pqm)

The toys of all fits make one null. Each trial bisects the signal's size for each test, and the median of those
thresholds is the size that is found in half the trials.
"""

import sys

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from pqm import pqm_pvalue
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem

import uqgof
from uqgof.data.sample import Sample
from uqgof.datasets import bump, toy2d
from uqgof.engine import chi2
from uqgof.engine.nuisances import Nuisances
from uqgof.engine.tails import counted_pvalue
from uqgof.two_sample.regions import find_boxes

N, ALPHA, FITS, BISECTIONS = 20_000, 0.05, 100, 5
BUMP, BUMP_SHARE = (-0.5, 2.8), 0.004


def injected(events, signal, share):
    n = round(share * len(events))
    return np.vstack([signal[:n], events[n:]])


def with_bump(events, share, seed):
    return injected(events, bump(N, [seed, 1]), share)


def shifted(events, spreads, seed):
    return events + spreads * np.array([0, events[:, 1].std()])


def with_tail(events, share, seed):
    """Events like the toy's in x₁, whose x₂ falls off exponentially from 3, beyond which 0.8% of the toy lies."""
    tail = np.column_stack([toy2d(N, [seed, 1])[:, 0], 3 + np.random.default_rng([seed, 2]).exponential(0.5, N)])
    return injected(events, tail, share)


SIGNALS = {"bump": (with_bump, 0.001, 0.05), "shift": (shifted, 0.004, 0.2), "tail": (with_tail, 0.0005, 0.025)}


def pqmass(train, data, seed):
    """100 reference points, the package's default."""
    np.random.seed(seed)  # noqa: NPY002
    return pqm_pvalue(train, data, z_score_norm=True)


def mmd(train, data, seed):
    """A Gaussian kernel of the median distance, on standardised columns. At that width 100 landmarks span it."""
    pooled = stats.zscore(np.vstack([train, data]))
    gamma = 0.5 / np.median(pdist(pooled[::40])) ** 2
    features = Nystroem(gamma=gamma, n_components=100, random_state=seed).fit_transform(pooled)
    weights = np.linalg.eigvalsh(np.cov(features.T))
    statistic = N / 2 * np.square(features[:N].mean(0) - features[N:].mean(0)).sum()
    return np.exp(chi2.log_tail(weights[weights > 1e-12], statistic))


def classifier(train, data, seed):
    """Boosted trees trained on half of each sample, and a rank test of their scores on the other half."""
    trees = HistGradientBoostingClassifier(random_state=seed)
    trees.fit(np.vstack([train[::2], data[::2]]), np.repeat([0, 1], N // 2))
    return stats.mannwhitneyu(*map(trees.decision_function, (data[1::2], train[1::2])), alternative="greater").pvalue


def columns_ks(train, data, seed):
    return train.shape[1] * stats.ks_2samp(train, data, method="asymp").pvalue.min()


PEERS = {"PQMass": pqmass, "MMD": mmd, "classifier": classifier, "KS": columns_ks}


def trial(model, seed):
    train, data = np.split(toy2d(2 * N, seed), 2)
    fit = uqgof.GaussianMixture(**model.arguments | {"seed": seed}).fit(train)
    return train, data, uqgof.GoodnessOfFit(fit, scan=True, n_toys=2, seed=seed)


def closure_and_bump(model, seed):
    train, data, test = trial(model, seed)
    found = {"toys": test.simulate(N).statistics}
    for name, events in (("null", data), ("bump", with_bump(data, BUMP_SHARE, seed))):
        found |= {
            name: test.statistic(events),
            f"{name} p": uqgof.compare_samples(train, events, min_pvalue=0.01, seed=seed).pvalue,
        }
    baseline = torch.tensor(train) if found["bump p"] <= ALPHA / 2 else test.model.sample(4 * N, seed)
    first = find_boxes(Sample(baseline), Sample(torch.tensor(events)), Nuisances(), worth=N)[0]
    found["located"] = bool(first.holds(torch.tensor([BUMP])))
    return found | {name: peer(train, data, seed) for name, peer in PEERS.items()}


def thresholds(model, toys, seed):
    train, data, test = trial(model, seed)

    def ours(train, data, seed):
        sample = 2 * uqgof.compare_samples(train, data, min_pvalue=0.01, seed=seed).pvalue
        return sample if sample <= ALPHA else 2 * counted_pvalue(test.statistic(data), toys)

    def bisect(method, inject, low, high):
        for _ in range(BISECTIONS):
            middle = np.sqrt(low * high)
            low, high = (low, middle) if method(train, inject(data, middle, seed), seed) <= ALPHA else (middle, high)
        return np.sqrt(low * high)

    methods = {"uqgof": ours, **PEERS}
    return {(name, each): bisect(methods[each], *signal) for name, signal in SIGNALS.items() for each in methods}


def main(n_trials=30):
    model = uqgof.GaussianMixture().tuned_for(toy2d(N, FITS), N)
    found = pd.DataFrame(Parallel(-1)(delayed(closure_and_bump)(model, seed) for seed in range(FITS)))
    toys = np.concatenate(found["toys"])
    print(f"{model.label}; false alarms of the peers: {(found[list(PEERS)] <= ALPHA).mean().to_dict()}")
    for name in ("null", "bump"):
        composite, sample = counted_pvalue(found[name].to_numpy(), toys), found[f"{name} p"]
        alarm = np.minimum(composite, sample) <= ALPHA / 2
        print(f"{name}: median p {np.median(composite):.2f}, not compatible in {alarm.mean():.0%}", end="; ")
        print(f"composite {np.mean(composite <= ALPHA / 2):.0%}, sample {np.mean(sample <= ALPHA / 2):.0%}")
    print(f"located in {found['located'][alarm].sum()} of those {alarm.sum()}, and in {found['located'].sum()} in all")

    sizes = pd.DataFrame(Parallel(-1)(delayed(thresholds)(model, toys, seed) for seed in range(int(n_trials))))
    half = 0.5 / np.sqrt(len(sizes))  # the 68% interval of a median
    print((100 * sizes.quantile([0.5, 0.5 - half, 0.5 + half]).T).round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
