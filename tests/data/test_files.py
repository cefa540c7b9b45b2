import gzip
import json
import os
import zipfile
from pathlib import Path

import awkward
import duckdb
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot

from uqgof.data.files import check_writable, read_events, write_events
from uqgof.errors import InputError

VALUES = [[10.5, -1.25], [1234.5, 0.5], [7.0, 2.0]]
EVENTS = pd.DataFrame(VALUES, columns=["pt", "eta"])
PT, ETA = np.array(VALUES).T
NAMED = [".npz", ".csv", ".parquet", ".h5", ".hdf5", ".root"]
WRITABLE = [".npy", *NAMED]


def same(frame, values, labels):
    assert frame.columns.tolist() == labels
    assert frame.to_numpy().tolist() == np.asarray(values).tolist()
    assert (frame.dtypes == np.float64).all()
    assert frame.index.tolist() == list(range(len(values)))


def refused(path, *words, **options):
    with pytest.raises(InputError) as caught:
        read_events(path, **options)
    message = str(caught.value)
    assert message.startswith(f"{path}: ")
    assert "\n" not in message
    for word in words:
        assert word in message.removeprefix(str(path))


@pytest.fixture
def csv(tmp_path):
    def save(text):
        path = tmp_path / "events.csv"
        path.write_bytes(text.encode())
        return path

    return save


@pytest.fixture
def public():
    if "UQGOF_TEST_DATA" not in os.environ:
        pytest.skip("UQGOF_TEST_DATA is not set")
    return Path(os.environ["UQGOF_TEST_DATA"])


@pytest.mark.parametrize("suffix", WRITABLE)
def test_values_round_trip_exactly_without_names(tmp_path, suffix):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 12)) * 10.0 ** rng.integers(-300, 300, size=(20, 12))
    values[0] = range(12)
    path = tmp_path / f"events{suffix.upper()}"
    write_events(path, pd.DataFrame(values))
    same(read_events(path), values, list(range(12)))
    same(read_events(path, [11, "2"]), values[:, [11, 2]], [11, 2])
    refused(path, "0 to 11", columns=[12])
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", NAMED)
def test_awkward_names_stay_text(tmp_path, suffix):
    names = ["#n", "<script>", 'a"b', "=1+1", "'=2", "$x_1$", "p T, η", "file", "2011", "nan", "x*", "a/b", "[red]"]
    values = np.arange(26.0).reshape(2, 13)
    path = tmp_path / f"events{suffix}"
    write_events(path, pd.DataFrame(values, columns=names))
    same(read_events(path), values, names)
    same(read_events(path, ["=1+1", 'a"b']), values[:, [3, 2]], ["=1+1", 'a"b'])


@pytest.mark.parametrize("suffix", NAMED)
def test_awkward_paths_are_literal(tmp_path, suffix):
    folder = tmp_path / "pt=1" / "é, 'q' \"r\" a.root:b"
    write_events(folder / f"a1x{suffix}", EVENTS * 2)
    write_events(folder / f"a[1]*{suffix}", EVENTS)
    same(read_events(folder / f"a[1]*{suffix}"), VALUES, ["pt", "eta"])


def test_csv_header_holds_no_formula(tmp_path):
    write_events(tmp_path / "a.csv", pd.DataFrame([[1, -2]], columns=["=1+1", "x"]))
    assert (tmp_path / "a.csv").read_text() == "'=1+1,x\n1.0,-2.0\n"


def test_npy_is_a_plain_array(tmp_path):
    write_events(tmp_path / "a.npy", EVENTS)
    assert np.load(tmp_path / "a.npy").tolist() == VALUES


@pytest.mark.parametrize(("file", "names"), [("a.parquet", ["m", "M"]), ("a.root", ["x[2]", "y"])])
def test_names_that_a_format_would_change_are_refused(tmp_path, file, names):
    with pytest.raises(InputError, match="cannot keep the names"):
        write_events(tmp_path / file, EVENTS.set_axis(names, axis="columns"))
    assert not list(tmp_path.iterdir())


def test_check_writable(tmp_path):
    check_writable(tmp_path / "new" / "a.ROOT")
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    for name, cause in [("a.xlsx", r"\.parquet"), ("file/a.csv", "not a folder"), ("folder.csv", "is a folder")]:
        with pytest.raises(InputError, match=cause):
            check_writable(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffpt,eta\r\n10.5,-1.25\r\n1234.5,0.5\n7,2",
        "pt , eta \n10.5, −1.25\n1.2345D3, .5\n+7, 2.\n",
        '"pt","eta"\n"10.5","-1.25"\n"1234.5","0.5"\n"7","2"\n',
        "pt;eta\n10,5;-1,25\n1234,5;0,5\n7;2\n",
        'pt,eta\n"10,5","-1,25"\n"1234,5","0,5"\n7,2\n',
        "pt\teta\n10,5\t-1,25\n1234,5\t0,5\n7\t2\n",
        "sep=|\npt|eta\n10.5|-1.25\n1234.5|0.5\n7|2\n",
        "     pt    eta\n   10.5  -1.25 \n 1234.5\t 0.5\n      7      2\n",
        "# made for a test\n# pt eta\n10.5 -1.25\n# second run\n1234.5 0.5\n7 2\n",
        "# pt eta\n10.5,-1.25\n1234.5,0.5\n7,2\n",
        "#pt,eta\n10.5,-1.25\n1234.5,0.5\n7,2\n",
        "Run 2011\nDimuons,\npt,eta\n\n10.5,-1.25\n  \n1234.5,0.5\n7,2\n,\n,\n\n",
        "pt,eta,\n10.5,-1.25,\n1234.5,0.5,\n7,2,\n",
        "pt,eta\n10.5,-1.25,\n1234.5,0.5,\n7,2,\n",
        ",pt,eta\n0,10.5,-1.25\n1,1234.5,0.5\n2,7,2\n",
    ],
)
def test_text_as_people_save_it(csv, text):
    same(read_events(csv(text)), VALUES, ["pt", "eta"])


@pytest.mark.parametrize(
    "text",
    [
        "10.5,-1.25\n1234.5,0.5\n7,2\n",
        "10,5;-1,25\n1234,5;0,5\n7;2\n",
        "10.5,-1.25,\n1234.5,0.5\n7,2\n",
        "sep=,\n10.5,-1.25\n1234.5,0.5\n7,2\n",
        "# Source: CERN\n10.5,-1.25\n1234.5,0.5\n7,2\n",
        "Source:,CERN\n10.5,-1.25\n1234.5,0.5\n7,2\n",
        "# three simulated events\n10.5 -1.25\n1234.5 0.5\n7 2\n",
        pd.DataFrame(VALUES).to_csv(),
    ],
)
def test_text_without_names(csv, text):
    same(read_events(csv(text)), VALUES, [0, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3\n4,5\n", "line 3 does not split into 2"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n", "line 1 and the rows below"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1 does not split into 3"),
        ("1,2,3\n4,5\n6,7\n", "line 1 does not split into 2"),
        ("a,b\n1,2\n\nx,y,z\n4,5,6\n7,8,9\n", "line 1 and the rows below"),
        ("x\n1,5\n2,5\n", "line 1 and the rows below"),
        ("pt,eta\nGeV,\n1,2\n", "lines 1 and 2"),
        ("0,1\n0.5,1.5\n", "column numbers or an event"),
        ("a;b\n1,5;1.234\n", "'1.234' on line 2"),
        ("a\tb\n1,234\t5\n", "'1,234' on line 2"),
        ("1\xa0466,5\t2\n2\xa0100,5\t3\n", "on line 1, which is not a plain number"),
        ("a,b\n1_2,3\n", "'1_2' on line 2"),
        ("a,b\n1,2\n#12,3\n", "'#12' on line 3"),
        ("0,1,2\n4,5,6\n7,3,9\n", "line 1 could be column numbers"),
        ("0\n4\n2\n", "line 1 could be column numbers"),
        ("2018,2019\n0.5,1.5\n2.5,0.1\n", "line 1 could be names"),
        ("a;b\n" + "987;2\n1.234;1\n" * 5, "'1.234' in column 'a' could mark thousands"),
        ("1,oops\n2,3\n", "'oops' on line 1"),
        ("a,b\n" + "1,2\n" * 3000 + "a,b\n", "'a' on line 3002"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3 opens a quote"),
        ("a,b\n", "no events"),
        ("a,a\n1,2\n", "several columns"),
    ],
    ids=lambda text: text[:30],
)
def test_doubtful_text_is_refused_even_when_rows_may_be_dropped(csv, text, cause):
    refused(csv(text), cause, drop_invalid=True)


def test_gzipped_text(tmp_path):
    path = tmp_path / "a.DAT.GZ"
    path.write_bytes(gzip.compress(b"# pt eta\n10.5 -1.25\n1234.5 0.5\n7 2\n"))
    same(read_events(path), VALUES, ["pt", "eta"])
    path.write_bytes(path.read_bytes()[:-10])
    refused(path, "truncated")


@pytest.mark.parametrize("row", ["3,", "3,nan", "3,-inf", "3,NA", "3,n/a", "3,#N/A", "3, "])
def test_invalid_cells(csv, row):
    path = csv(f"a,b\n\n1,2\n{row}\n5,6\n")
    refused(path, "column 'b'", "row 2 (line 4)", "drop_invalid")
    frame = read_events(path, drop_invalid=True)
    same(frame, [[1, 2], [5, 6]], ["a", "b"])
    assert frame.attrs["dropped_rows"] == 1
    assert read_events(path, "a").attrs["dropped_rows"] == 0


@pytest.mark.parametrize("text", ["a,b\n,\n1,2\n", "a\n1\n\n2\n", 'a\n""\n2\n', "a\tb\n1\t2\n\t\n3\t4\n"])
def test_a_row_of_empty_cells_is_counted(csv, text):
    assert read_events(csv(text), drop_invalid=True).attrs["dropped_rows"] == 1


@pytest.mark.parametrize("suffix", NAMED)
def test_invalid_values_in_every_format(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_events(path, pd.DataFrame({"a": [1, 2, np.inf], "b": [1, np.nan, 3], "c": np.nan}))
    refused(path, "column 'b'", "row 2", columns=["a", "b"])
    refused(path, "column 'c'", "no row is complete", drop_invalid=True)
    same(read_events(path, ["a", "b"], drop_invalid=True), [[1, 1]], ["a", "b"])


def test_choosing_columns(csv):
    path = csv("mass ,pt,PT,kind\n1,2,3,G\n")
    same(read_events(path, ["PT", " Mass", "pt"]), [[3, 1, 2]], ["PT", "Mass", "pt"])
    same(read_events(path, "mass"), [[1]], ["mass"])
    refused(path, "'kind'", "`columns`")
    refused(path, "nearest are 'mass'", columns="mas")
    refused(path, "'pt', 'PT'", columns="Pt")
    refused(path, "no column '0'", columns=[0])
    refused(path, "twice", columns=["mass", "MASS"])
    refused(path, "no columns", columns=[])
    refused(path, "`key` does not apply", key="events")


def test_a_label_is_read_as_text(csv, tmp_path):
    path = csv("kind,x,y\nqcd,1,2\nw,nan,3\n4 top,5,6\n")
    duckdb.read_csv(str(path)).write_parquet(str(tmp_path / "a.parquet"))
    for each in (path, tmp_path / "a.parquet"):
        frame = read_events(each, label="kind", drop_invalid=True)
        assert frame.to_dict("list") == {"x": [1, 5], "y": [2, 6], "kind": ["qcd", "4 top"]}
    np.save(tmp_path / "a.npy", [[0.5, 1, 7], [1.5, 2, 7]])
    assert read_events(tmp_path / "a.npy", [1, 0], label=1).to_dict("list") == {0: [0.5, 1.5], 1: ["1", "2"]}
    refused(csv("x,kind\n1,a\n2,\n"), "no class in row 2", label="kind")


@pytest.mark.parametrize("cell", ["#NV", "#N/A", "#DIV/0!", "####", "#¡VALOR!", "#Н/Д"])
def test_a_spreadsheets_error_is_an_invalid_cell(csv, cell):
    for text in ("a;b\n1;2\n{};3\n", "{},3\n1,2\n", "a b\n{} 3\n1 2\n", "a\n{}\n1\n", "a,b\n{0},{0}\n1,2\n"):
        frame = read_events(csv(text.format(cell)), drop_invalid=True)
        assert (len(frame), frame.attrs["dropped_rows"]) == (1, 1)
    refused(csv(f"a,b\n1,2\n{cell},3\n"), "column 'a'", "line 3")


@pytest.mark.parametrize("comment", ["####", "#### 2 jets ####", "#RUN 2011", "#TODO!", "## notes", "#m/z"])
def test_comments_stay_comments(csv, comment):
    for between in ", ":
        text = f"{comment}\npt,eta\n{comment}\n10.5,-1.25\n{comment}\n1234.5,0.5\n7,2\n".replace(",", between)
        same(read_events(csv(text)), VALUES, ["pt", "eta"])


def test_rules_around_the_heading_of_one_column(csv):
    same(read_events(csv("#####\n# pt\n#####\n1.5\n2.5\n")), [[1.5], [2.5]], ["pt"])


def test_true_and_false(csv):
    same(read_events(csv("true,ok\n1.5,True\n2.5,FALSE\n")), [[1.5, 1], [2.5, 0]], ["true", "ok"])
    same(read_events(csv("a;b\nfalse;True\ntrue;True\n")), [[0, 1], [1, 1]], ["a", "b"])
    refused(csv("x,ok\n1,True\n2,\n"), "column 'ok'", "row 2")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    name = "pt" if encoding == "utf-16-le" else "énergie"
    EVENTS.rename(columns={"pt": name}).to_csv(path := tmp_path / "a.txt", sep="\t", index=False, encoding=encoding)
    refused(path, "encoding=")
    same(read_events(path, encoding=encoding), VALUES, [name, "eta"])


def test_names_that_look_like_numbers(csv, tmp_path):
    same(read_events(csv("2018,2019\n4,5\n6,7\n"), ["2019"]), [[5], [7]], ["2019"])
    same(read_events(csv("x,1.10,1.1\n4,5,6\n"), ["1.10", "x"]), [[5, 4]], ["1.10", "x"])
    same(read_events(csv("2018_01,201801\n4,5\n"), ["2018_01"]), [[4]], ["2018_01"])
    refused(csv("x,2018\n4,5\n6,7\n"), "'x' on line 1", columns=[1])
    refused(csv("2,1\n4,5\n"), "numbered 0 to 1", columns=["2"])
    arrays = {name: np.full((2, 1), i) for i, name in enumerate(["1.1", "0", "1.10", "2016_1"])}
    np.savez(tmp_path / "a.npz", **arrays)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(arrays)
    for name in ("a.npz", "a.h5"):
        assert [read_events(tmp_path / name, key=key).iloc[0, 0] for key in (0, "0", "1.10", "2016_1")] == [1, 1, 2, 3]


@pytest.mark.parametrize("names", [["pt", "eta"], [0, 1]])
def test_an_index_without_a_name_is_left_out(csv, names):
    frame = EVENTS.set_axis(names, axis="columns")
    for index in (frame.index, pd.MultiIndex.from_tuples([(0, 0), (0, 1), (1, 0)])):
        text = frame.set_axis(index).to_csv()
        for _ in range(3):
            same(read_events(path := csv(text)), VALUES, names)
            text = pd.read_csv(path).to_csv()


def test_an_index_in_parquet_is_read_only_by_name(tmp_path):
    note = json.dumps({"index_columns": ["run", "entry"]})
    rows = 'SELECT 4 AS "Unnamed: 0", 1.5 AS x, 7 AS run, 9 AS entry'
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path}/a.parquet' (KV_METADATA {{pandas: '{note}'}})")
    same(read_events(tmp_path / "a.parquet"), [[1.5]], ["x"])
    same(read_events(tmp_path / "a.parquet", ["run", "x"]), [[7, 1.5]], ["run", "x"])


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


def test_npy_layouts(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([3, 4], dtype=">i2"))
    same(read_events(path), [[3], [4]], [0])
    np.save(path, np.array([(1.5, "a", (1, 2))], dtype=[("x", "f4"), ("tag", "U1"), ("pair", "f8", 2)]))
    same(read_events(path, "x"), [[1.5]], ["x"])
    refused(path, "'tag', 'pair'")
    for array, cause in [(np.ones((2, 2, 2)), "(2, 2, 2)"), ([1j], "complex"), ([{}], "pickled"), ([], "no events")]:
        np.save(path, array)
        refused(path, cause)


def test_npz_layouts(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, pt=PT, eta=ETA, seed=1)
    same(read_events(path), VALUES, ["pt", "eta"])
    np.savez(path, PT, ETA)
    same(read_events(path), VALUES, [0, 1])
    np.savez_compressed(path, train=VALUES, test=EVENTS.to_records(index=False), notes={})
    refused(path, "`key`", "'train', 'test'")
    refused(path, "no table 'tran'", "'train'", key="tran")
    same(read_events(path, key="train"), VALUES, [0, 1])
    same(read_events(path, key="test"), VALUES, ["pt", "eta"])
    np.savez(path, pt=PT, edges=[0, 1])
    refused(path, "'pt' has 3", "'edges' has 2")
    same(read_events(path, key="pt"), PT[:, None], ["pt"])


def test_hdf5_layouts(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["run/jets/pt"], file["run/jets/eta"] = PT, ETA
    same(read_events(path, ["pt", "eta"]), VALUES, ["pt", "eta"])
    with h5py.File(path, "a") as file:
        file["matrix"], file["compound"] = VALUES, EVENTS.to_records(index=False)
    refused(path, "'compound', 'matrix', 'run/jets'")
    same(read_events(path, key="matrix"), VALUES, [0, 1])
    same(read_events(path, key="compound"), VALUES, ["pt", "eta"])
    same(read_events(path, "pt", key="/run/jets"), PT[:, None], ["pt"])


@pytest.mark.parametrize(("layout", "dataset"), [("fixed", "block0_values"), ("table", "table")])
def test_hdf5_in_the_layout_of_pandas_is_refused(tmp_path, layout, dataset):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file[f"df/{dataset}"], file["df/_i_table/index/sorted"], file["other"] = VALUES, VALUES, VALUES
        file["df"].attrs["pandas_type"] = "frame"
    refused(path, f"{layout} layout", "to_parquet")
    refused(path, f"{layout} layout", key="df")
    same(read_events(path, key="other"), VALUES, [0, 1])


def test_hdf5_links_are_followed(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["eta"] = ETA
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["jets/pt"] = PT
        file["jets/eta"], file["jets/hard"] = h5py.ExternalLink("other.h5", "eta"), file["jets/pt"]
        file["jets/soft"], file["latest"] = h5py.SoftLink("/jets/pt"), h5py.SoftLink("/jets")
        file["jets/up"] = h5py.SoftLink("/")
    for key in (None, "latest"):
        same(read_events(path, key=key), np.c_[ETA, PT, PT, PT], ["eta", "hard", "pt", "soft"])
    (tmp_path / "other.h5").unlink()
    refused(path, "'jets/eta'", "other.h5", "missing")
    same(read_events(path, "pt"), PT[:, None], ["pt"])


def test_hdf5_virtual_datasets_need_their_sources(tmp_path):
    for name, rows in (("a.h5", 3), ("gap.h5", 4)):
        layout = h5py.VirtualLayout((rows, 2), "f8")
        layout[:3] = h5py.VirtualSource("part.h5", "values", (3, 2))
        with h5py.File(tmp_path / name, "w") as file:
            file.create_virtual_dataset("events", layout)
    refused(tmp_path / "a.h5", "part.h5", "missing")
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["renamed"] = VALUES
    refused(tmp_path / "a.h5", "part.h5:values", "missing")
    with h5py.File(tmp_path / "part.h5", "a") as file:
        file["values"] = VALUES
    same(read_events(tmp_path / "a.h5"), VALUES, [0, 1])
    refused(tmp_path / "gap.h5", "has no source")


def test_hdf5_packed_values(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["t"], file["u"] = np.int16([2, -1, 4, 6]), np.float32([1, 2, -999.9, 4])
        file["t"].attrs.update(scale_factor=[0.5], add_offset=100, _FillValue=np.int16(-1))
        file["u"].attrs["missing_value"] = [-999.9, -888]
    refused(path, "column 't'", "row 2")
    same(read_events(path, drop_invalid=True), [[101, 1], [103, 4]], ["t", "u"])


def test_hdf5_missing_filter_is_named(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        packed = file.create_dataset("x", (3,), "f8", chunks=(3,), compression=32001, allow_unknown_filter=True)
        packed.id.write_direct_chunk((0,), b"packed")
    refused(path, "filter", "Blosc")


def test_parquet_types(tmp_path):
    path = tmp_path / "a.parquet"
    duckdb.sql(
        "SELECT {'u': [1], 'v': 2} AS nested, 1.5::DECIMAL(4, 1) AS x, true AS flag, '7' AS tag, NULL::INT AS gap"
    ).write_parquet(str(path))
    same(read_events(path, ["flag", "x"]), [[1, 1.5]], ["flag", "x"])
    refused(path, "'nested', 'tag'")
    refused(path, "column 'gap'", columns="gap")
    duckdb.sql("SELECT 1 AS x, 9 AS __index_level_0__").write_parquet(str(path))
    same(read_events(path), [[1]], ["x"])


@pytest.mark.parametrize("kind", ["mktree", "mkrntuple"])
def test_root_layouts(tmp_path, kind):
    path = tmp_path / "a.root"
    with uproot.recreate(path) as file:
        file["histogram"] = np.histogram(PT)
        getattr(file, kind)("signal", {"pt": PT, "eta": ETA.astype("f4")})
    same(read_events(path)[["pt", "eta"]], VALUES, ["pt", "eta"])
    with uproot.update(path) as file:
        getattr(file, kind)("folder/background", {"pt": PT, "pair": np.array(VALUES)})
    refused(path, "'signal', 'folder/background'")
    same(read_events(path, "pair", key="folder/background"), VALUES, ["pair[0]", "pair[1]"])
    same(read_events(f"{path}:folder/background", "pair[1]"), ETA[:, None], ["pair[1]"])
    refused(f"{path}:signal", "'signal'", "'other'", key="other")
    refused(path, "no column 'pt*2'", key="signal", columns="pt*2")
    same(read_events(path, "pt", key="folder/background"), PT[:, None], ["pt"])


def test_root_struct_members(tmp_path):
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mkrntuple("events", {"mu": awkward.zip({"pt": PT, "eta": ETA}), "jets": awkward.Array([[1], [], [2]])})
    same(read_events(path, ["mu.pt", "mu.eta"]), VALUES, ["mu.pt", "mu.eta"])
    refused(path, "jagged", "'jets'")


def test_root_leaf_lists(tmp_path, monkeypatch):
    # uproot writes no leaf list, so the two floats of `mu[2]/F` are given the interpretation of `pt/F:eta/F`.
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mktree("events", {"mu": np.dtype(("f4", 2))}).extend({"mu": np.float32(VALUES)})
    monkeypatch.setattr(uproot.TBranch, "interpretation", uproot.AsDtype([("pt", ">f4"), ("eta", ">f4")]))
    same(read_events(path), VALUES, ["mu.pt", "mu.eta"])


def test_a_path_with_a_colon_is_literal_if_it_exists(tmp_path):
    write_events(tmp_path / "a.root", EVENTS * 2)
    write_events(tmp_path / "a.root:events" / "b.csv", EVENTS)
    same(read_events(tmp_path / "a.root:events"), VALUES, ["pt", "eta"])


@pytest.mark.parametrize("suffix", WRITABLE)
def test_damaged_files(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    refused(path, "no such file")
    write_events(path, EVENTS)
    whole = path.read_bytes()
    path.write_bytes(whole[: {".csv": -5, ".root": 900}.get(suffix, len(whole) // 2)])
    refused(path)
    path.write_bytes(b"")
    refused(path, "empty")
    path.write_bytes(bytes(range(255, 0, -1)) * 4)
    refused(path)


def test_a_folder_is_one_table(tmp_path):
    for name, rows in (("b.npz", VALUES[1:]), ("c.npz", np.zeros((0, 2))), ("a.npz", VALUES[:1])):
        np.savez(tmp_path / name, embeddings=np.float32(rows), labels=np.zeros(len(rows)))
    for name in ("README.txt", "._a.npz", "settings.json"):
        (tmp_path / name).write_text("no events")
    same(read_events(tmp_path, key="embeddings"), VALUES, [0, 1])
    np.savez(tmp_path / "d.npz", embeddings=np.ones((2, 3)))
    with pytest.raises(InputError, match=r"d\.npz: its columns are '0', '1', '2', but those of a\.npz"):
        read_events(tmp_path, [0], key="embeddings")
    write_events(tmp_path / "e.npy", EVENTS)
    refused(tmp_path, "several kinds", "'a.npz', 'e.npy'")


def test_the_files_of_a_folder_are_matched_by_name_and_blamed_by_name(tmp_path):
    write_events(tmp_path / "a.h5", EVENTS[:1])
    write_events(tmp_path / "b.h5", EVENTS[["eta", "pt"]].replace(10.5, np.nan))
    with pytest.raises(InputError, match=r"b\.h5: column 'pt' .* in row 1;"):
        read_events(tmp_path)
    same(frame := read_events(tmp_path, drop_invalid=True), VALUES, ["pt", "eta"])
    assert np.frombuffer(frame.attrs["dropped_at"], int).tolist() == [1]
    write_events(tmp_path / "c.h5", EVENTS.assign(phi=1))
    with pytest.raises(InputError, match=r"c\.h5: its columns are 'pt', 'eta', 'phi'"):
        read_events(tmp_path)
    assert len(read_events(tmp_path, "eta")) == 7


def test_letter_case_may_differ_between_the_files_of_a_folder(tmp_path):
    write_events(tmp_path / "a.csv", EVENTS[:1])
    write_events(tmp_path / "b.csv", EVENTS[["eta", "pt"]][1:].rename(columns=str.upper))
    same(read_events(tmp_path), VALUES, ["pt", "eta"])


@pytest.mark.parametrize("copy", ["a.csv.gz", "link.csv", "sorted.tsv", "a.parquet"])
def test_a_file_that_is_in_a_folder_twice_is_refused(tmp_path, copy):
    write_events(tmp_path / "a.csv", EVENTS)
    if copy == "link.csv":
        (tmp_path / copy).symlink_to("a.csv")
    elif copy == "a.parquet":
        write_events(tmp_path / copy, EVENTS)
    else:
        EVENTS.sort_values("pt")[["eta", "pt"]].to_csv(tmp_path / copy, sep="\t")
    refused(tmp_path, "a.csv", copy)


def test_files_with_the_same_values_in_other_rows_are_no_copies(tmp_path):
    write_events(tmp_path / "a.npz", EVENTS)
    write_events(tmp_path / "b.npz", EVENTS.assign(pt=PT[::-1]))
    assert len(read_events(tmp_path, "eta")) == len(read_events(tmp_path)) == 6


def test_what_is_too_large_is_refused_unread(tmp_path, csv):
    def sparse(name, shape):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("events", shape, "f8", chunks=True)
        return tmp_path / name

    refused(sparse("a.h5", (10**12,)), "1,000,000,000,000 events", "fewer")
    refused(sparse("a.h5", (4, 10**6)), "1,000,000 columns", "transpose")
    for name in ("a.h5", "b.h5"):
        sparse(name, (2 * 10**8, 4))
    refused(tmp_path, "400,000,000 events of 4")
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**11, 4)})
    refused(tmp_path / "a.npz", "fewer")
    refused(csv("1.5," * 300_000), "one event on each line")


def test_other_things_than_event_files(tmp_path):
    refused(tmp_path, "folder")
    zipfile.ZipFile(tmp_path / "a.xlsx", "w").close()
    refused(tmp_path / "a.xlsx", "unknown file type", ".parquet")


def test_public_text_files(public):
    dimuons = read_events(public / "cms/MuRun2010B_0.csv", ["px1", "M"])
    assert (len(dimuons), dimuons.iloc[0].tolist()) == (10_000, [3.81713, 2.73205])
    refused(public / "cms/peakdata3.csv", "'Type1', 'Type2'")
    assert read_events(public / "tension/w_mass_GeV.csv", "value").iloc[0, 0] == 80.3602
    assert read_events(public / "tension/e906_stat_cov.csv").shape == (6, 6)


def test_public_root_files(public):
    assert read_events(public / "cms/uproot-Zmumu.root", "M").iloc[0, 0] == pytest.approx(82.4626915551)
    refused(public / "cms/uproot-Zmumu.root", "'Type'")
    muons = public / "cms/muons_rntuple.root"
    assert read_events(muons, "nMuon")["nMuon"].tolist()[:4] == [2, 2, 1, 4]
    refused(muons, "jagged", "'Muon_pt'", "'nMuon'", columns="Muon_pt")
    refused(muons, "nearest are 'nMuon'", columns="nMuons")
