"""What `check_density_model` finds at its defaults, on a mixture of 4 fitted to skewed events.

python experiments/model_check.py [seeds]
"""

import math
import sys
import time

import numpy as np

import uqgof


class Heavy(uqgof.GaussianMixture):
    """Its density integrates to 1.02."""

    def _log_prob(self, events):
        return super()._log_prob(events) + math.log(1.02)


class Wide(uqgof.GaussianMixture):
    """Its sampler is 5% too wide in one column."""

    def _sample(self, n):
        events, center = super()._sample(n), self.weights @ self.means
        events[:, 0] = center[0] + 1.05 * (events[:, 0] - center[0])
        return events


def outcome(model, events, seed):
    try:
        uqgof.testing.check_density_model(model, events, seed=seed)
    except uqgof.testing.ModelFault as fault:
        return str(fault).split()[1]
    return "passed"


if __name__ == "__main__":
    n_seeds = int(sys.argv[1]) if sys.argv[1:] else 5
    for dimension in (1, 2, 4, 8):
        events = np.random.default_rng(0).gamma(3, size=(5000, dimension))
        for kind in (uqgof.GaussianMixture, Heavy, Wide):
            model, start = kind(4).fit(events), time.process_time()
            outcomes = [outcome(model, events, seed) for seed in range(n_seeds)]
            print(f"D = {dimension}, {kind.__name__}: {outcomes}, {(time.process_time() - start) / n_seeds:.1f} s each")
