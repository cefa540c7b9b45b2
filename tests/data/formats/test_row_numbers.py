import duckdb
import numpy as np
import pandas as pd
import pytest
from event_files import (
    one_database,  # noqa: F401
    refused,
    same,
)

from uqgof.data.files import read_events


@pytest.fixture
def csv(tmp_path):
    def save(text):
        path = tmp_path / "events.csv"
        path.write_bytes(text.encode())
        return path

    return save


def test_row_numbers_are_refused_unless_the_columns_are_named(csv, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "n": rng.poisson(3, 300)}).rename_axis("k")
    levels = frame.set_axis(pd.MultiIndex.from_product([range(3), range(100)], names=["run", "k"]))
    for each in (frame, frame[frame.x > 1], frame.sample(200, random_state=0), pd.concat([frame, frame + 1])):
        refused(path := csv(each.to_csv()), "numbered by 'k',", "`columns`")
        same(read_events(path, ["k", "x"]), each.reset_index()[["k", "x"]], ["k", "x"])
    refused(csv(frame.sample(5, random_state=0).rename_axis("event_id").to_csv()), "numbered by 'event_id'")
    refused(csv(frame.set_axis([0, 1], axis="columns").to_csv()), "numbered by 'k'")
    refused(csv(frame.assign(row=range(1, 301)).to_csv(index=False)), "numbered by 'row'", label="n")
    for each in (levels, levels.sample(frac=1, random_state=0)):
        refused(csv(each.to_csv()), "numbered by 'run', 'k'")
    np.save(tmp_path / "a.npy", frame.to_records())
    refused(tmp_path / "a.npy", "numbered by 'k'")


def test_measured_whole_numbers_are_no_row_numbers(csv):
    rng = np.random.default_rng(0)
    for high in (2, 30, 4096, 10**9):
        frame = pd.DataFrame(rng.integers(high, size=(300, 3)), columns=["a", "b", "c"]).assign(x=0.5)
        same(read_events(csv(frame.to_csv(index=False))), frame, ["a", "b", "c", "x"])
    assert len(read_events(csv("kind,x\n" + "0,1.5\n" * 150 + "1,2.5\n" * 150))) == 300


@pytest.mark.parametrize("name", ["event", "evt", "index", "EventNumber"])
def test_a_column_that_is_called_like_an_index_is_refused_in_any_order(csv, tmp_path, name):
    rng = np.random.default_rng(0)
    for keys in (rng.integers(10**9, size=50), rng.integers(9, size=50)):
        frame = pd.DataFrame({name: keys, "x": rng.normal(size=50)})
        refused(csv(frame.to_csv(index=False)), f"numbered by {name!r}")
        duckdb.from_df(frame[["x", name]]).write_parquet(str(path := tmp_path / "a.parquet"))
        refused(path, f"numbered by {name!r}")
        same(read_events(path, [name, "x"]), frame, [name, "x"])


@pytest.mark.parametrize(("name", "values"), [("event", [0, 1]), ("pdg_id", [11, 13, 22]), ("row", range(9))])
def test_flags_and_codes_are_no_row_numbers(csv, name, values):
    frame = pd.DataFrame({name: np.random.default_rng(0).choice(values, 50), "x": 0.5})
    same(read_events(csv(frame.to_csv(index=False))), frame, [name, "x"])


@pytest.mark.parametrize("high", [40, 300, 3000])
def test_a_table_sorted_by_whole_numbers_with_ties_is_read(csv, high):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"hits": np.sort(rng.integers(high, size=300)), "n": rng.poisson(3, 300), "x": 0.5})
    for each in (frame, frame[["hits", "x"]]):
        same(read_events(csv(each.to_csv(index=False))), each, list(each))
