"""The time that other libraries need to fit a Gaussian mixture to a given training likelihood.

Each runs in single precision, its faster mode, and gives None if it fails or its time is up before it gets there.
"""

import logging
import time
import warnings
from contextlib import suppress

import sklearn.mixture
import torch
from pytorch_lightning import Callback
from torchgmm import bayes


class Over(Exception):
    pass


def race(fit, events, k, seed, target, patience):
    """The seconds to reach the target, or None; and the last likelihood."""
    seen, start = [-float("inf")], time.process_time()

    def watch(likelihood):
        seen.append(float(likelihood))
        if seen[-1] >= target or time.process_time() - start > patience:
            raise Over

    with suppress(Over, torch.linalg.LinAlgError), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(seed)
        fit(events.astype("float32"), k, seed, watch)
    return (time.process_time() - start if seen[-1] >= target else None), seen[-1]


def scikit_learn(events, k, seed, watch):
    class Watched(sklearn.mixture.GaussianMixture):
        def _compute_lower_bound(self, _, likelihood):
            watch(likelihood)
            return likelihood

    Watched(k, tol=0, max_iter=10**6, init_params="k-means++", random_state=seed).fit(events)


def torchgmm(events, k, seed, watch):
    class Watch(Callback):
        def on_train_epoch_end(self, trainer, module):
            if "nll" in trainer.callback_metrics:
                watch(-trainer.callback_metrics["nll"])

    logging.disable(logging.INFO)
    trainer = {"max_epochs": 10**6, "callbacks": [Watch()], "enable_progress_bar": False, "accelerator": "cpu"}
    options = {"covariance_type": "full", "init_strategy": "kmeans++", "convergence_tolerance": 0}
    bayes.GaussianMixture(k, trainer_params=trainer, **options).fit(torch.from_numpy(events))


PEERS = {"scikit-learn": scikit_learn, "torchgmm": torchgmm}
