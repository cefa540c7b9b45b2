"""How far the seed moves a significance near 5, for the same fit and data, on jets with a few top jets among the data.

python -m experiments.model_test.seeds
"""

import numpy as np

import uqgof
from experiments.model_test.sharp import N_TRAIN, samples

if __name__ == "__main__":
    for n_test, share in ((N_TRAIN, 0.009), (10 * N_TRAIN, 0.007)):
        train, data, signal = samples("top", np.random.default_rng(0), n_test)
        data = np.vstack([signal[: round(share * n_test)], data[round(share * n_test) :]])
        model = uqgof.GaussianMixture().tuned_for(train, n_test).fit(train)
        results = [uqgof.goodness_of_fit(model, data, scan=True, seed=seed, n_jobs=1) for seed in range(6)]
        z, errors = np.array([(each.significance, each.significance_error) for each in results]).T
        print(f"N_test = {n_test:,}: Z = {z.mean():.2f}, scatter {z.std(ddof=1):.2f}, stated error {errors.mean():.2f}")
