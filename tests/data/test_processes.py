import numpy as np
import pandas as pd
import pytest

import uqgof
from uqgof import InputError, Process, Systematic
from uqgof.data.files import write_events
from uqgof.data.inputs import unpacked


def events(seed, n, mean=0.0):
    return pd.DataFrame(np.random.default_rng(seed).normal([mean, 0], size=(n, 2)), columns=["x", "y"])


def test_processes_become_weights_and_systematics():
    a, b = events(0, 3).assign(w=[1.0, 2, -1]), events(1, 2)[["y", "x"]]
    processes = {"a": Process(a, 0.5, 0.25, weight="w"), "b": Process(b.rename(columns=str.upper), 3)}
    found = unpacked(processes, None, None, {"pdf": Systematic(up_weight=np.full(5, 2))}, "train")
    assert found.train.to_numpy().tolist() == pd.concat([a[["x", "y"]], b]).to_numpy().tolist()
    assert found.train_weight.tolist() == [0.5, 1, -0.5, 3, 3]
    assert found.expected == pytest.approx((7, 19.5**0.5))
    assert found.systematics["pdf"].up_weight.tolist() == [1, 1, 1, 6, 6]
    own = found.systematics["a normalisation"]
    assert (own.up_weight.tolist(), own.down_weight.tolist()) == ([0.625, 1.25, -0.625, 3, 3], [0.4, 0.8, -0.4, 3, 3])


@pytest.mark.usefixtures("coarse")
def test_a_normalisation_error_absorbs_its_process_and_nothing_else():
    def compared(data, error):
        processes = {"a": Process(events(0, 2000), 1), "b": Process(events(1, 2000, 3), 0.25, error)}
        return uqgof.compare_samples(processes, data, n_permutations=199, min_pvalue=0.005)

    data = pd.concat([events(2, 2000), events(3, 750, 3)])  # 1.5 times as much of b
    assert compared(data, 0).pvalue < 0.01
    allowed = compared(data, 0.5)
    assert (allowed.pvalue > 0.01, allowed.pulls["b normalisation"]) == (True, pytest.approx(1, abs=0.4))
    assert compared(data + np.array([0, 0.25]), 0.5).pvalue < 0.01


def test_processes_that_share_events_are_refused(tmp_path):
    write_events(path := tmp_path / "a.npz", events(0, 100))

    def mixed(*cuts):
        return unpacked({cut: Process(uqgof.read_events(path, select=cut)) for cut in cuts}, None, None, None, None)

    assert len(mixed("x < 0", "x >= 0").train) == 100
    with pytest.raises(InputError, match=r"both take events from .*a\.npz"):
        mixed("x < 0", "y < 0")
    with pytest.raises(InputError, match="the same events"):
        unpacked({"a": Process(events(0, 100)), "b": Process(events(0, 100), 2)}, None, None, None, None)


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        (lambda: {"a": Process(events(0, 9), error=10)}, "0.1 for 10%"),
        (lambda: {"a": Process(events(0, 9), scale=0)}, "positive"),
        (lambda: {"a": Process("a.root")}, "read_events"),
        (lambda: [Process(events(0, 9))], "by name"),
        (lambda: {"a": Process(events(0, 9)), "b": Process(events(1, 9)[["x"]])}, "'b' has the columns 'x',"),
        (lambda: {"a": Process(events(0, 9), weight="w")}, "no column 'w'"),
    ],
)
def test_mistakes_are_named(train, cause):
    with pytest.raises(InputError, match=cause):
        uqgof.compare_samples(train(), events(2, 9))
