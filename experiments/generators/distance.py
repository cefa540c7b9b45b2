"""The distance's bias and errors, and the ties, on jets: python distance.py TRIALS [FIRST_SEED]

Every trial has new training events, data and generated events. Each kind of generator is entered twice.
"""

import sys

import numpy as np
import pandas as pd
import sources
import torch

from uqgof.data.sample import as_sample
from uqgof.data.training import TrainingSample
from uqgof.generators.distance import Distance, Means
from uqgof.generators.features import FeatureMap

SIZES = ((2000, 1000, 1000), (2000, 8000, 2000), (10_000, 3000, 12_000))  # training, data, generated
N_RESAMPLED = 300


def trial(sizes, seed):
    rng = np.random.default_rng(seed)
    train, data, few, *fresh = sources.split(sources.jets, rng, *sizes[:2], N_RESAMPLED, *[sizes[2]] * 4)
    features = FeatureMap(torch.from_numpy(train), TrainingSample.of(as_sample(train)))

    def means(events):
        return Means.of(features.bundle_means(torch.from_numpy(events)))

    real = means(data)
    kinds = {
        "true": fresh[:2],
        "10% too wide": [each + 0.1 * (each - sources.all_jets().mean().to_numpy()) for each in fresh[2:]],
        f"resamples {N_RESAMPLED}": few[rng.integers(N_RESAMPLED, size=(2, sizes[2]))],
    }
    for kind, twins in kinds.items():
        first, second = (Distance.between(means(each), real) for each in twins)
        yield {
            "kind": kind,
            "sizes": sizes,
            "distance": first.value,
            "error": first.error,
            "worth": first.worth.events,
            "is_lower_bound": first.worth.is_lower_bound,
            "twins_apart": not first.is_tied_with(second),
        }


if __name__ == "__main__":
    n, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    rows = [row for k, sizes in enumerate(SIZES) for seed in range(n) for row in trial(sizes, first + k * n + seed)]
    table = (
        pd.DataFrame(rows)
        .groupby(["kind", "sizes"], sort=False)
        .agg(
            mean=("distance", "mean"),
            error_of_mean=("distance", "sem"),
            scatter=("distance", "std"),
            quoted=("error", lambda each: np.sqrt((each**2).mean())),
            worth=("worth", "median"),
            bounds=("is_lower_bound", "sum"),
            twins_apart=("twins_apart", "sum"),
        )
    )
    print(table.sort_index().to_string(float_format="{:.3g}".format))
