"""Generators with known faults: python faults.py jets|subtle|wide TRIALS [FIRST_SEED]

The training events, the data and each generator's events are disjoint. The faulty column is drawn anew in each trial.
"""

import sys

import numpy as np
import pandas as pd
import sources

import uqgof

STUDIES = {  # the source, the sizes of the training sample and of all others, and the generators
    "jets": (sources.jets, 20_000, 20_000, ["true", "twin", "wide", "one wide", "uncorrelated", "no tail", "copy"]),
    "subtle": (sources.jets, 20_000, 100_000, ["true", "one wide"]),
    "wide": (sources.chain, 10_000, 10_000, ["true", "wide", "uncorrelated", "no 5% tail", "copy"]),
}


def with_fault(kind, events, train, rng):
    """The generator's events, and the columns that are at fault."""
    correlations = np.abs(np.corrcoef(train.T) - np.eye(train.shape[1])).max(0)
    column = rng.choice(np.flatnonzero(correlations > (0.2 if kind == "uncorrelated" else 0)))
    events, mean, name = events.copy(), train.mean(0), f"x{column + 1}"
    if kind == "wide":
        return mean + 1.02 * (events - mean), [f"x{each + 1}" for each in range(len(mean))]
    if kind == "copy":
        return train + 0.02 * train.std(0) * rng.normal(size=train.shape), []
    if kind == "one wide":
        events[:, column] += 0.02 * (events[:, column] - mean[column])
    elif kind == "uncorrelated":
        rng.shuffle(events[:, column])
    elif "tail" in kind:
        events = events[events[:, column] < np.quantile(train[:, column], 0.95 if "5%" in kind else 0.98)]
    else:
        return events, []
    return events, [name]


def trial(source, n_train, n, kinds, seed):
    rng = np.random.default_rng(seed)
    train, data, *fresh = sources.split(source, rng, n_train, n, *[n] * len(kinds))
    made = {kind: with_fault(kind, each, train, rng) for kind, each in zip(kinds, fresh, strict=True)}
    table = uqgof.compare_generators({kind: made[kind][0] for kind in kinds}, train, data, min_pvalue=0.01).table
    for kind, row in table.iterrows():
        yield {
            "kind": kind,
            "seed": seed,
            "rejected": row.pvalue <= 0.05,
            "behind true": table.index.get_loc(kind) > table.index.get_loc("true"),
            "told from true": kind != "true" and "true" not in row.tied_with,
            "any named": bool(row.worst_columns),
            "named first": bool(row.worst_columns) and row.worst_columns[0] in made[kind][1],
            "flagged": row.is_copy,
            "worth": row.worth,
        }


if __name__ == "__main__":
    first = int(sys.argv[3]) if len(sys.argv) > 3 else 0
    seeds = range(first, first + int(sys.argv[2]))
    rows = pd.DataFrame([row for seed in seeds for row in trial(*STUDIES[sys.argv[1]], seed)])
    by_kind = rows.drop(columns="seed").groupby("kind")
    print(by_kind.sum().assign(worth=by_kind.worth.median()).to_string())
    is_right = np.select(
        [rows.kind.isin(["true", "twin"]), rows.kind == "copy"],
        [~rows["told from true"] & ~rows.flagged, rows.flagged],
        rows["behind true"] & rows["told from true"] & rows["named first"] & ~rows.flagged,
    )
    print("All right, but for `one wide`:", (is_right | (rows.kind == "one wide")).groupby(rows.seed).all().sum())
