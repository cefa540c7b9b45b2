import gzip

import duckdb
import h5py
import numpy as np
import pandas as pd
import pytest
from event_files import (
    EVENTS,
    VALUES,
    one_database,  # noqa: F401
    refused,
    same,
)

from uqgof.data.files import read_events, write_events
from uqgof.errors import InputError


@pytest.fixture
def csv(tmp_path):
    def save(text):
        path = tmp_path / "events.csv"
        path.write_bytes(text.encode())
        return path

    return save


def test_csv_header_holds_no_formula(tmp_path):
    write_events(tmp_path / "a.csv", pd.DataFrame([[1, -2]], columns=["=1+1", "x"]))
    assert (tmp_path / "a.csv").read_text() == "'=1+1,x\n1.0,-2.0\n"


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


def test_choosing_columns(csv):
    path = csv("mass ,pt,PT,kind\n1,2,3,G\n")
    same(read_events(path, ["PT", " Mass", "pt"]), [[3, 1, 2]], ["PT", "Mass", "pt"])
    same(read_events(path, "mass"), [[1]], ["mass"])
    assert read_events(path).to_numpy().tolist() == [[1, 2, 3, "G"]]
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
    refused(csv("2,1\n4,5\n"), "numbered 0 to 1", columns=[2])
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


def test_public_text_files(public_data):
    dimuons = read_events(public_data / "cms/MuRun2010B_0.csv", ["px1", "M"])
    assert (len(dimuons), dimuons.iloc[0].tolist()) == (10_000, [3.81713, 2.73205])
    assert set(read_events(public_data / "cms/peakdata3.csv", "Type1").Type1) == {"G"}
    assert read_events(public_data / "tension/w_mass_GeV.csv", "value").iloc[0, 0] == 80.3602
    assert read_events(public_data / "tension/e906_stat_cov.csv").shape == (6, 6)


def test_one_endless_line_is_refused(csv):
    refused(csv("1.5," * 300_000), "one event on each line")


@pytest.mark.parametrize(
    "cell", ["#N/A N/A", "#N/A Invalid Security", "#Error", "#Num!", "#NA", "#n/a", "#N/V", "#VALUE", "#DIV/0"]
)
def test_the_errors_of_other_programs_are_invalid_cells(csv, cell):
    for text in ("a;b\n1;2\n{};3\n", "{},3\n1,2\n", "a\tb\n3\t{}\n1\t2\n", "a\n{}\n1\n", "a,b\n{0},{0}\n1,2\n"):
        frame = read_events(csv(text.format(cell)), drop_invalid=True)
        assert (len(frame), frame.attrs["dropped_rows"]) == (1, 1)
    refused(csv(f"a b\n1 2\n{cell} 3\n4 5\n"), "line 3")


def test_a_comment_that_could_be_an_event_is_refused(csv):
    refused(csv("a,b\n1,2\n#Fehler,3\n"), "line 3 could be a comment or an event", columns="b")
    same(read_events(csv("#seed,42\na,b\n1,2\n# Fehler,3\n#-1,3\n")), [[1, 2]], ["a", "b"])
    same(read_events(csv("name,b\nCMS,2\n#ATLAS,3\n"), "b"), [[2]], ["b"])
    same(read_events(csv("#VALUE,ERROR\n1,2\n")), [[1, 2]], ["VALUE", "ERROR"])


def test_names_that_could_be_column_numbers_are_refused(csv):
    path = csv("1,2,3\n4,5,6\n7,8,9\n")
    refused(path, "line 1 could be names or an event", columns=["1", "2"])
    same(read_events(path, [1, 2]), [[2, 3], [5, 6], [8, 9]], [1, 2])
    same(read_events(csv("'1,'2,'3\n4,5,6\n"), ["1", "2"]), [[4, 5]], ["1", "2"])


@pytest.mark.parametrize("dtype", [int, float])
def test_some_of_the_numbered_columns_beside_their_index(csv, dtype):
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 9, (20, 3)).astype(dtype))[[0, 2]]
    same(read_events(csv(frame.to_csv())), frame, ["0", "2"])
    refused(csv(frame[::-3].to_csv()), "line 1 could be names", columns=[1, 2], drop_invalid=True)


@pytest.mark.parametrize("between", " ,")
def test_savetxt_may_start_with_whole_numbers(csv, between):
    values = np.random.default_rng(0).normal(size=(50, 2))
    values[0] = 1, 2
    np.savetxt(path := csv(""), values, fmt="%g", delimiter=between)
    same(read_events(path), np.loadtxt(path, delimiter=between), [0, 1])
    frame = pd.DataFrame(values[1:], columns=[0, 2])
    refused(csv(frame.to_csv(index=False, sep=between)), "line 1 could be names")
    refused(csv(frame.round(3).to_csv(index=False)), "line 1 could be names")
    refused(csv(frame.to_csv(index=False, header=[2018, 2019], float_format="%g")), "line 1 could be names")


@pytest.mark.parametrize("encoding", ["foo", "hex"])
def test_an_unknown_encoding_is_no_fault_of_the_file(csv, encoding):
    with pytest.raises(InputError, match=f"^`encoding` .* not '{encoding}'"):
        read_events(csv("a\n1\n"), encoding=encoding)
