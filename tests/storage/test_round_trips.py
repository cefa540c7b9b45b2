"""What is saved comes back the same, whatever the names, the texts and the kinds of its columns."""

import numpy as np
import pandas as pd
import pytest
from event_files import one_database  # noqa: F401
from hypothesis import example, given, settings
from hypothesis import strategies as st

import uqgof
from uqgof.data.files import write_events
from uqgof.data.sample import as_sample

seeded = settings(derandomize=True, max_examples=5, deadline=None, database=None)

PIECES = [
    "x",
    "η",
    "2",
    "1.5",
    "=",
    "#",
    "'",
    '"',
    ",",
    ";",
    "|",
    " ",
    "<b>",
    "$",
    "[",
    "]",
    "/",
    "\\",
    "-",
    ":",
    "true",
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join).filter(lambda text: text == text.strip())
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
N = 400
KINDS = {
    "continuous": lambda rng: rng.normal(size=N),
    "count": lambda rng: rng.poisson(3, N),
    "flag": lambda rng: rng.random(N) < 0.3,
    "category": lambda rng: rng.choice(["=e", "<μ>", "2"], N),
    "rounded": lambda rng: rng.normal(size=N).round(1),
    "periodic": lambda rng: rng.uniform(0, 360, N),
    "marked": lambda rng: np.where(rng.random(N) < 0.2, -999, rng.normal(size=N)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".h5", ".npz", ".root"])
@seeded
@given(
    st.lists(TEXTS, min_size=2, max_size=2, unique=True), st.lists(st.tuples(NUMBERS, TEXTS), min_size=1, max_size=4)
)
@example(["=x", "η 2"], [(0.1, "<b>"), (-1e300, "1.5")])
@example(["x", "jets"], [(0.1, "2-")])
def test_events_come_back_or_are_not_written(folder, suffix, names, rows):
    frame, path = pd.DataFrame(rows, columns=names), folder / f"events{suffix}"
    try:
        write_events(path, frame)
    except uqgof.InputError:
        assert suffix != ".h5", "it takes any name and any text"
        assert names != ["=x", "η 2"]
        return
    assert uqgof.read_events(path).to_dict("list") == frame.to_dict("list")


@settings(seeded, max_examples=2)
@given(st.dictionaries(TEXTS, st.sampled_from([*KINDS]), min_size=2, max_size=3), st.integers(0, 99))
def test_a_mixture_and_a_reweighter_come_back_with_their_kinds(folder, kinds, seed):
    rng, path = np.random.default_rng(seed), folder / "model.safetensors"
    train, data = (pd.DataFrame({name: KINDS[kind](rng) for name, kind in kinds.items()}) for _ in range(2))
    assert [each.name for each in as_sample(train).kinds] == [
        each.replace("marked", "continuous") for each in kinds.values()
    ]
    (model := uqgof.GaussianMixture(1).fit(train)).save(path)
    loaded = uqgof.load(path)
    assert (loaded.digest(), loaded.log_prob(data).tolist()) == (model.digest(), model.log_prob(data).tolist())
    assert loaded.sample_frame(9, seed=0).equals(model.sample_frame(9, seed=0))
    (reweighter := uqgof.reweight(train, data)).save(path)
    assert uqgof.load(path)(train.iloc[:, ::-1]).tolist() == reweighter.weights.tolist()
