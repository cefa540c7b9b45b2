import tracemalloc

import awkward
import duckdb
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
from event_files import (
    one_database,  # noqa: F401
    refused,
)

from uqgof.data.files import read_events, write_events
from uqgof.data.origin import Origin
from uqgof.errors import InputError

RNG, N = np.random.default_rng(0), 500
EVENTS = pd.DataFrame(
    {
        "pt": RNG.exponential(30, N),
        "eta": RNG.normal(0, 2, N).round(1).astype("f4"),
        "n_jets": RNG.poisson(2, N).astype("u1"),
        "is_tagged": RNG.random(N) < 0.3,
        "channel": RNG.choice(["4mu", "4e", "2e2mu", "None"], N),
        "m": np.where(RNG.random(N) < 0.2, np.nan, RNG.normal(90, 9, N)),
    }
)
FORMATS = ["a.csv", "a.parquet", "group.h5", "compound.h5", "tree.root", "rntuple.root", "a.npz", "a.npy"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each file is written by its format's own library, in several blocks where it has those."""
    folder = tmp_path_factory.mktemp("formats")
    arrays = {name: each.to_numpy(str if name == "channel" else None) for name, each in EVENTS.items()}
    EVENTS.to_csv(folder / "a.csv", index=False)
    duckdb.from_df(EVENTS).write_parquet(str(folder / "a.parquet"))
    np.savez_compressed(folder / "a.npz", **arrays)
    np.save(folder / "a.npy", EVENTS.to_records(index=False, column_dtypes={"channel": "U5"}))
    with h5py.File(folder / "group.h5", "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values.astype(object) if name == "channel" else values, chunks=(70,))
    with h5py.File(folder / "compound.h5", "w") as file:
        file["events"] = EVENTS.to_records(index=False, column_dtypes={"channel": "S5"})
    branches = arrays | {"channel": awkward.Array(arrays["channel"].tolist())}
    for kind, name in (("mktree", "tree"), ("mkrntuple", "rntuple")):
        with uproot.recreate(folder / f"{name}.root") as file:
            first, second = ({k: v[rows] for k, v in branches.items()} for rows in (slice(300), slice(300, None)))
            getattr(file, kind)("events", first).extend(second)
    return folder


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_rows_in_any_batches(folder, name, monkeypatch):
    monkeypatch.setattr("uqgof.data.formats.table._BATCH_ROWS", 128)
    cuts = ["n_jets >= 2", "abs(eta) <= 2.4", "(channel != '4e' or is_tagged)", "excess > -20"]
    define = {"excess": "m - 90", "w": "pt / n_jets", "unused": "no_such_column"}
    wanted = ["channel", "excess", "is_tagged", "pt"]
    found = read_events(folder / name, wanted, select=" and ".join(cuts), define=define, weight="w")
    e = EVENTS
    masks = [e.n_jets >= 2, e.eta.astype(float).abs() < 2.45, (e.channel != "4e") | e.is_tagged, e.m > 70]
    left = np.logical_and.accumulate(masks)
    truth = e.assign(excess=e.m - 90, w=e.pt / e.n_jets)
    assert found.to_dict("list") == truth.loc[left[-1], [*wanted, "w"]].to_dict("list")
    assert Origin.of(found).places().row.tolist() == np.flatnonzero(left[-1]).tolist()
    flow = pd.DataFrame(found.attrs["cut_flow"])
    assert flow.cut.tolist() == ["all", *cuts[:2], cuts[2][1:-1], cuts[3]]
    assert flow.events.tolist() == [N, *left.sum(1)]
    assert flow.weight[1:].tolist() == pytest.approx([truth.w[each].sum() for each in left])


@pytest.mark.parametrize(
    ("select", "truth"),
    [
        ("20 < pt < 50", lambda e: (e.pt > 20) & (e.pt < 50)),
        ("pt>20 && !is_tagged || n_jets==0", lambda e: ((e.pt > 20) & ~e.is_tagged) | (e.n_jets == 0)),
        ("(pt > 20) & ~(eta < 0) | is_tagged", lambda e: ((e.pt > 20) & (e.eta >= 0)) | e.is_tagged),
        ("PT > 20 AND NOT is_tagged == True", lambda e: (e.pt > 20) & ~e.is_tagged),
        ("eta == 2.4 or eta in (-0.1, 0.3)", lambda e: (10 * e.eta).round().isin([24, -1, 3])),
        ("max(abs(eta), abs(-eta)) > 2.4", lambda e: e.eta.abs() > 2.45),
        ("n_jets / 2 > 1", lambda e: e.n_jets >= 3),
        ("n_jets - 3 < -1", lambda e: e.n_jets < 2),
        ("n_jets * 200 // 256 % 2 == 1", lambda e: e.n_jets.isin([2, 4, 5, 7, 9])),
        ("log(pt) > 3", lambda e: e.pt > np.e**3),
        ("-pt**2 < -2**3**2", lambda e: e.pt > 512**0.5),
        ("m > 0", lambda e: e.m.notna()),
        ("m == m", lambda e: e.m.notna()),
        ("not m < 90", lambda e: e.m.isna() | (e.m >= 90)),
        ("!isnan(m) and sqrt(eta) >= 0", lambda e: e.m.notna() & (e.eta >= 0)),
        ("1 / (n_jets - n_jets) == inf and eta < pi / 2", lambda e: e.eta < 1.55),
        ("(pt > 20) + (eta > 0) + is_tagged >= 2", lambda e: np.sum([e.pt > 20, e.eta > 0, e.is_tagged], 0) >= 2),
        ("where(is_tagged, pt, 2 * pt) > 40", lambda e: e.pt > 20 + 20 * e.is_tagged),
        ("channel not in ['4e', \"4mu\"]", lambda e: e.channel.isin(["2e2mu", "None"])),
    ],
)
def test_a_spelling_means_what_a_physicist_means(folder, select, truth):
    assert read_events(folder / "a.npz", "pt", select=select).pt.tolist() == EVENTS.pt[truth(EVENTS)].tolist()


@pytest.mark.parametrize(
    ("select", "advice"),
    [
        ("pt^2 > 4", "x**2"),
        ("n_jets = 2", "write =="),
        ("pt => 2", "write >="),
        ("pt > 20 & eta < 2", "write `and`"),
        ("(pt > 20) & n_jets < 2", "write `and`"),
        ("!n_jets == 2", "write `and`"),
        ("n_jets & is_tagged", "n_jets > 0"),
        ("pt * (eta > 0)", "no condition"),
        ("pt > 20, eta < 2", "join conditions"),
        ("pt > 2,5", "decimals with a point"),
        ("pt > 20 # and eta < 2", "'#'"),
        ("pt > 20GeV", "'20GeV'"),
        ("|eta| < 2.4", "abs(x)"),
        ("pt between 1 and 2", "20 <= pt <= 50"),
        ("m != nan", "isnan"),
        ("m is not null", "isnan"),
        ("TMath::Abs(eta) < 2", "did you mean abs"),
        ("log(pt, 10) > 1", "takes 1"),
        ('"pt" > 20', "backticks"),
        ("\"channel\" == '4e' and pt > 0", "backticks"),
        ("channel == 4", "is text"),
        ("n_jets == '2'", "is text"),
        ("channel in (1, 2)", "in quotes"),
        ("njets > 1", "nearest are 'n_jets'"),
        ("1 > 0", "no column"),
        ("pt > 1 and pt < 0", "no event passes `select` (all: 500, pt > 1: 4"),
        ("", "cannot be read"),
    ],
)
def test_a_doubtful_spelling_is_refused_with_the_right_one(folder, select, advice):
    with pytest.raises(InputError) as caught:
        read_events(folder / "a.npz", "pt", select=select)
    assert advice in str(caught.value)


HOSTILE = [
    "__import__('pathlib').Path('MARK').touch()",
    "open('MARK', 'w') == 1",
    "pt.tofile('MARK')",
    "(pt).tofile('MARK')",
    "`pt`.tofile('MARK')",
    "pt.__class__.__base__ > 0",
    "@pd.DataFrame().to_csv('MARK')",
    "(lambda: open('MARK', 'w'))()",
    "[open('MARK', 'w') for x in pt]",
    'f\'{open("MARK", "w")}\' == channel',
    "abs(pt, out=pt) > 0",
    "abs(*pt) > 0",
    "abs(pt)(1) > 0",
    "double(pt) > k0",
    "pt > 0; COPY (SELECT 1) TO 'MARK'",
    "pt > (SELECT count(*) FROM read_text('SECRET'))",
    "pt > 0) OR (1 == 1",
    "getenv('HOME') == channel",
    "'a' * 10**12 == channel",
    "pt in [0] * 10**12",
    "pt in range(10**12)",
    "pt << 10**12 > 0",
    "pt > 9**9**9**9",
    "pt[0:1] > 0",
    "pt > 0\0",
    "(" * 3000 + "pt > 0" + ")" * 3000,
    "-" * 900 + "pt > 0",
    "+".join(["pt"] * 3000) + " > 0",
    "pt > 0 or " * 10**5,
]


@pytest.mark.parametrize("text", HOSTILE, ids=lambda text: repr(text[:30]))
def test_hostile_expressions_are_refused(folder, tmp_path, text):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    text = text.replace("MARK", str(tmp_path / "mark")).replace("SECRET", str(secret))
    for options in ({"select": text}, {"define": {"x": text}, "select": "x > 0"}):
        with pytest.raises(InputError) as caught:
            read_events(folder / "a.npz", "pt", **options)
        assert len(str(caught.value)) < 800
        assert "truncated" not in str(caught.value)  # which is what any other exception becomes
    assert [*tmp_path.iterdir()] == [secret]


def test_odd_names_and_large_integers(tmp_path):
    names = ["jet pt", "mu.pt", "p[0]", "lambda", "µ", "M", "m", "pi", "log"]
    np.savez(path := tmp_path / "a.npz", id=[2**53 + 1], **{name: [2.0**i] for i, name in enumerate(names)})
    total = "`jet pt` + mu.pt + p[0] + lambda + µ + M + m + pi + log"
    assert read_events(path, "sum", define={"sum": total}).iloc[0, 0] == 511
    refused(path, "'id'", "2**53", columns="M", select="id % 2 == 1")
    refused(path, "'M' already", define={"M": "m"})
    refused(path, "defined by itself", columns="a", define={"a": "b", "b": "a + 1"})
    np.save(tmp_path / "b.npy", np.asfortranarray([[1.0, 2], [3, 4]]))
    assert read_events(tmp_path / "b.npy", select="`0` > 2").to_numpy().tolist() == [[3, 4]]


def test_only_the_rows_that_pass_must_be_valid(tmp_path):
    (path := tmp_path / "a.csv").write_text("ok,x,y\n0,oops,1\n0,,1\n1,2.5,1\n1,#NV,1\n1,-1,1\n")
    refused(path, "column 'x'", "row 4 (line 5)", select="ok")
    refused(path, "'oops' on line 2", select="x > 0")
    events = read_events(path, "z", select="ok", define={"z": "log(x)"}, drop_invalid=True)
    assert events.z.tolist() == [np.log(2.5)]
    assert [each["events"] for each in events.attrs["cut_flow"]] == [5, 3, 1]


def test_lists_and_patterns_keep_each_files_rows(tmp_path):
    for number in range(3):
        write_events(tmp_path / f"part{number}.root", EVENTS[["pt", "channel"]][100 * number : 100 * number + 100])
    events = read_events([tmp_path / "part2.root", f"{tmp_path}/part[01].root:events"], select="pt > 50")
    rows = [row for row in (*range(200, 300), *range(200)) if EVENTS.pt[row] > 50]
    places = Origin.of(events).places()
    assert events.pt.tolist() == EVENTS.pt[rows].tolist()
    assert [(file.rpartition("part")[2][0], row) for file, row in places.to_numpy()] == [
        (str(r // 100), r % 100) for r in rows
    ]
    assert Origin.of(events[["channel"]])
    assert Origin.of(events.sort_values("pt", ignore_index=True)) is Origin.of(events[1:]) is None
    with pytest.raises(InputError, match=r"part1\.root is given twice"):
        read_events([tmp_path / "*.root", tmp_path / "part1.root"])
    refused(tmp_path / "*.csv", "matches no file")
    write_events(tmp_path / "part[01].root", EVENTS[["pt"]][400:])
    assert len(read_events(tmp_path / "part[01].root")) == 100


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".h5", ".root", ".npz"])
def test_text_is_a_category_unless_it_is_free(tmp_path, suffix):
    frame = pd.DataFrame({"kind": ["=1+1", "η, b", "NA"] * 40, "note": [f"n{i}" for i in range(120)], "x": 0.5})
    write_events(path := tmp_path / f"a{suffix}", frame)
    assert read_events(path, "kind").kind.tolist() == frame.kind.tolist()
    refused(path, "'note' is free text")
    assert len(read_events(path, select="note == 'n7'")) == 1


@pytest.mark.parametrize("name", ["a.h5", "a.npy"])
def test_a_cut_needs_no_more_memory_than_a_batch(tmp_path, name, monkeypatch):
    monkeypatch.setattr("uqgof.data.formats.table._BATCH_ROWS", 2**13)
    write_events(tmp_path / name, pd.DataFrame(np.random.default_rng(0).random((200_000, 10))))
    tracemalloc.start()
    events = read_events(tmp_path / name, select="`3` < 0.01")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1800 < len(events) < 2200
    assert peak < (tmp_path / name).stat().st_size / 4


def test_text_that_stops_being_plain_loses_no_row_and_keeps_its_lines(tmp_path, monkeypatch):
    monkeypatch.setattr("uqgof.data.formats.text.rows._BLOCK", 64)
    rows = [f"{i}.5,{i % 2}\r\n" for i in range(40)]
    (path := tmp_path / "a.csv").write_bytes("".join(["x,ok\r\n", *rows[:25], "# a note\n\n", *rows[25:]]).encode())
    assert read_events(path, "x", select="ok").x.tolist() == [i + 0.5 for i in range(1, 40, 2)]
    refused(path, "row 31 (line 34)", columns="y", define={"y": "1 / (x - 30.5)"})
    path.write_text("".join(["x,ok\n", *rows[:30], "1,2,3\n", *rows[30:]]))
    refused(path, "line 32 does not split")
