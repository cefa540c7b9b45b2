"""What the embedding keeps of the classes' differences, beside a classifier on the raw features (docs/embedding.md)."""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import uqgof
from uqgof.data.jets import CLASSES


def auc(first, second):
    """Of boosted trees, cross-validated on 3,500 events of each class."""
    events, labels = np.concatenate([first[:3500], second[:3500]]), np.arange(7000) >= 3500
    trees = HistGradientBoostingClassifier(max_iter=60, max_leaf_nodes=12, early_stopping=False, random_state=0)
    return roc_auc_score(labels, cross_val_predict(trees, events, labels, cv=3, method="decision_function"))


def against_qcd(tables):
    return {name: auc(tables["qcd"], tables[name]) for name in CLASSES[1:]}


def embedded(embedding, tables):
    return {name: embedding.transform(embedding.unseen(table)) for name, table in tables.items()}


if __name__ == "__main__":
    jets = {name: uqgof.datasets.jets(name) for name in CLASSES}
    new = partial(uqgof.Embedding, device="cpu")
    small = new(n_per_class=200).fit(jets)  # first, so that the time below leaves out the imports
    start = time.process_time()
    usual = new().fit(jets)
    print(f"Training took {time.process_time() - start:.1f} s of CPU")
    rows = {
        "raw features": against_qcd({name: usual.unseen(table) for name, table in jets.items()}),
        "default": against_qcd(embedded(usual, jets)),
        "200 of each class": against_qcd(embedded(small, jets)),
        "trained on qcd and top": against_qcd(embedded(new().fit({name: jets[name] for name in ("qcd", "top")}), jets)),
    }
    print(pd.DataFrame(rows).T.round(3))

    first, second = np.random.default_rng(0).normal(size=(2, 5000, 10))
    second[:, 0] += 2
    toy = {"first": first, "second": second}
    found = auc(*embedded(new(n_per_class=1500).fit(toy), toy).values())
    print(f"One telling feature in ten, 1,500 of each class: {found:.3f}; the best possible is {norm.cdf(2**0.5):.3f}")
