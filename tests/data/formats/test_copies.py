import numpy as np
import pandas as pd
import pytest
from event_files import (
    one_database,  # noqa: F401
    refused,
)

from uqgof.data.files import read_events, write_events

COPIES = {
    "rounded": lambda a, b: a.round(2).to_csv(index=False),
    "three digits": lambda a, b: a.to_csv(index=False, float_format="%.3g"),
    "joined": lambda a, b: pd.concat([a, b]).to_csv(index=False),
    "joined and rounded": lambda a, b: pd.concat([a, b]).round(3).to_csv(index=False),
    "joined and shuffled": lambda a, b: pd.concat([a, b]).sample(frac=1, random_state=0).to_csv(index=False),
    "cut": lambda a, b: a[a.x > 0].to_csv(index=False),
    "wider": lambda a, b: a.assign(z=1.5).to_csv(index=False),
}


@pytest.mark.parametrize("kind", COPIES)
def test_events_that_are_in_a_folder_twice_are_refused(tmp_path, kind):
    rng = np.random.default_rng(0)
    a, b = (pd.DataFrame(rng.normal(size=(300, 2)) * [1, 10**4], columns=["x", "y"]) for _ in range(2))
    write_events(tmp_path / "a.csv", a)
    write_events(tmp_path / "b.csv", b)
    (tmp_path / "all.csv").write_text(COPIES[kind](a, b))
    refused(tmp_path, "a.csv", "all.csv", "same events", columns=["x", "y"])


HONEST = {
    "flag": lambda rng, n: rng.integers(2, size=(n, 1)),
    "rare flag": lambda rng, n: rng.random((n, 1)) < 0.01,
    "sorted counts": lambda rng, n: np.sort(rng.poisson(3, (n, 1)), axis=0),
    "counts": lambda rng, n: rng.poisson(3, (n, 3)),
    "rounded": lambda rng, n: rng.normal(size=(n, 1)).round(2),
    "one grid": lambda rng, n: np.c_[np.arange(n), rng.normal(size=n)],
}


@pytest.mark.parametrize("kind", HONEST)
def test_rows_that_repeat_by_chance_are_no_copies(tmp_path, kind):
    rng = np.random.default_rng(0)
    sizes = [3] * 10 + [30] * 10 + [200] * 5 + [5000]
    for i, n in enumerate(sizes):
        np.save(tmp_path / f"{i}.npy", HONEST[kind](rng, n).astype(float))
    assert len(read_events(tmp_path)) == len(read_events(tmp_path, [0])) == sum(sizes)


def test_a_copy_of_discrete_events_is_refused(tmp_path):
    for name in ("a.npy", "b.npy"):
        np.save(tmp_path / name, np.random.default_rng(0).integers(2, size=200))
    refused(tmp_path, "a.npy", "b.npy")
