"""Other ways to reweight. Each takes the two samples, and returns the log-weight as a function.

It needs hep_ml. Run by itself, it tries settings on two distortions of DEVELOPMENT; PEERS has the best of each kind.
"""

import time
from functools import partial

import numpy as np
from distortions import DEVELOPMENT, draw
from hep_ml.reweight import GBReweighter
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def hep_ml(train, data, subsample=1.0, **settings):
    reweighter = GBReweighter(**settings, gb_args={"subsample": subsample, "random_state": 0}).fit(train, data)
    return lambda events: np.log(reweighter.predict_weights(events))


def odds(kind, train, data, **settings):
    classifier = make_pipeline(StandardScaler(), kind(early_stopping=True, random_state=0, **settings))
    classifier.fit(np.vstack([train, data]), np.repeat([0, 1], [len(train), len(data)]))
    return lambda events: logit(classifier.predict_proba(events)[:, 1])


trees, network = partial(odds, HistGradientBoostingClassifier), partial(odds, MLPClassifier)
TRIED = [
    partial(hep_ml, max_depth=2, subsample=0.5),  # the example in its manual
    partial(hep_ml, n_estimators=80, learning_rate=0.1, subsample=0.4, min_samples_leaf=500),
    partial(hep_ml, n_estimators=80, learning_rate=0.06, max_depth=4, subsample=0.3, min_samples_leaf=500),
    partial(trees, max_depth=3, max_iter=500, learning_rate=0.05, min_samples_leaf=200),
    partial(trees, max_depth=4, max_iter=500, learning_rate=0.03, min_samples_leaf=500, max_features=0.5),
    partial(network, hidden_layer_sizes=(64, 64), batch_size=1024),
    partial(network, hidden_layer_sizes=(32, 32), batch_size=1024, alpha=0.3, learning_rate_init=0.003),
    partial(network, hidden_layer_sizes=(64,), batch_size=2048, alpha=0.3, learning_rate_init=0.003),
]
PEERS = {
    "GBReweighter": hep_ml,
    "GBReweighter, tuned": TRIED[1],
    "Trees": trees,
    "Trees, tuned": TRIED[4],
    "Network": network,
    "Network, tuned": TRIED[7],
}

if __name__ == "__main__":
    cases = [draw(DEVELOPMENT[name], 30_000, np.random.default_rng(0)) for name in ("sine", "mixed")]
    for peer in TRIED:
        start = time.process_time()
        errors = [np.std(peer(train, data)(fresh) - truth) for train, data, fresh, _, truth in cases]
        print(np.round(errors, 3), f"{(time.process_time() - start) / len(cases):.1f} s", peer.keywords, flush=True)
