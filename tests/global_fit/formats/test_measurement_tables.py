import gzip

import numpy as np
import pandas as pd
import pytest

from uqgof import InputError, LikelihoodMixture, Measurements, read_measurements


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_measurements(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,value,error\nA 1,1.5,0.5\nB,2,1\n",
        "Masses\n\nExperiment;Mass (GeV);Uncertainty (GeV)\r\nA 1;1,5;0,5\r\n;;\r\nB;2;1\r\n",
        "who\tmass\tstat\tsyst\nA 1\t1.5\t0.3\t0.4\nB\t2\t0.6\t0.8\n",
        "year,label,Y,err+,err-\n1990,A 1,1.5,+0.5,-0.5\n2000,B,2,+1,-1\n",
        'Reference,mass,mass_err\n"A 1",1.5,0.5\nB,2,1\n',
        'name,value,error,note\n"A\n1",1.5,0.5,\nB,2,1,a 5" tube\n',
    ],
)
def test_a_plain_table_as_people_type_it(read, text):
    (table,) = read(text)
    assert (table.labels, table.y.tolist(), table.has_x) == (["A 1", "B"], [1.5, 2], False)
    np.testing.assert_allclose([table.error_up, table.error_down], [[0.5, 1]] * 2)


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("y,stat,systUp,systDown", {}),
        ("y,stat,sys(+),sys(-)", {}),
        ("y,stat,sys_pos,sys_neg", {}),
        ("y,stat,sys_non_corr,y_corr", {}),
        ("y,stat,sys (corr),year", {}),
        ("y,stat,a,b", {"shifts": "a"}),
        ("mass,stat,syst,width_stat,width", {"y": "mass"}),
    ],
)
def test_each_error_of_the_value_counts_once(read, header, options):
    (table,) = read(header + "\n7,3" + ",4" * (header.count(",") - 1) + "\n", **options)
    assert (table.error_up.item(), table.error_down.item()) == (5, 5)


def test_rows_divide_into_sets(read):
    a, b = read("Data set,x,y,dy,x_err,sys_corr\nA,1,5,1,9,0\nB 2,1,6,1,9,2\nB\xa02,2,7,1,9,2\n")
    assert (a.name, a.factor, b.name, b.x.tolist()) == ("A", None, "B 2", [1, 2])
    np.testing.assert_allclose(b.covariance, [[5, 4], [4, 5]])


@pytest.mark.parametrize(("columns", "added"), [("stat", 0), ("stat,sys_corr", 1)])
def test_a_column_that_repeats_the_covariance_counts_once(read, tmp_path, columns, added):
    (tmp_path / "c.txt").write_text("4 1\n1 4\n")
    row = "5,2" + ",1" * added
    (table,) = read(f"y,{columns}\n{row}\n{row}\n", covariance=tmp_path / "c.txt")
    np.testing.assert_allclose(table.covariance, np.array([[4, 1], [1, 4]]) + added)
    with pytest.raises(InputError, match="add to the covariance"):
        read("y,sys\n5,1\n5,1\n", covariance=tmp_path / "c.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,mass,error\n1990,1,1\n", "with y="),
        ("value,width\n1,1\n", "with error="),
        ("value,stat,sys,total error\n1,3,4,5\n", "may overlap"),
        ("value,error,status,correction\n1,0,1,1\n", "is zero"),
        ("value,error (%)\n1,3\n", "relative"),
        ("value,error\n1,1\n2,\n", "'error' has no finite number on line 3"),
        ("name,value,error\nA,1,1\nB,2,1\nAverage,1.5,0.7\n", "line 4, 'Average'"),
        ("value,stat,lumi\n1,1,1\n", "how 'lumi' counts"),
        ("value,stat,sys (rel)\n1,1,1\n", "relative"),
        ("value (GeV),error (MeV)\n1,1\n", "other units"),
        ("value,stat,sys1,sys2,sys_total\n1,1,3,4,5\n", "may overlap"),
        ("1,2,3\n4,5,6\n", "with y="),
    ],
)
def test_an_ambiguous_table_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("names", "shared"),
    [
        ("pdf_corr PDFcorr corr_scale sys_cor syscorr lumi_corr jes_correlated jescorr corrjes effcor", 16),
        ("sys_total syserr MCstat point-to-point sysuncor esys jesnoncorr statonly", 0),
    ],
)
def test_a_column_beside_stat_is_used(read, names, shared):
    found = {name: read(f"y,stat,{name}\n1,3,4\n2,3,4\n")[0].covariance[0].tolist() for name in names.split()}
    assert found == {name: pytest.approx([25, shared]) for name in found}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,stat,pdf\n1,3,4\n", "how 'pdf' counts"),
        ("y,stat,y_nocorr\n1,3,4\n", "how 'y_nocorr' counts"),
        ("y,stat,pdferr\n1,3,4\n", "may overlap"),
        ("y,stat,sys\n1,3,±4\n", "'sys'"),
        ("y,total,sys_corr\n1,5,4\n", "may overlap"),
        ("y,stat,corr1,corr2,corr_total\n1,1,3,4,5\n", "may overlap"),
        ("0,5.1\n1,5.2\n2,5.3\n", "row numbers"),
        ("y,error\n1,1\n#NV,1\n2,1\n", "line 3"),
        ("y,error\n1,1\n####,1\n2,1\n", "line 3"),
    ],
)
def test_no_error_or_row_is_lost_or_doubled(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_errors_that_are_left_out_or_assumed_uncorrelated_are_named(read):
    (table,) = read("jet_pt,jet_pt_stat,xerr,y,stat,year\n1,4,4,1,3,2\n")
    assert table.error.item() == 3
    assert "errors not used: jet_pt_stat, xerr" in table.source
    assert "errors not used: pdf_corr" in read("y,stat,pdf_corr\n1,3,4\n", error="stat")[0].source
    assert "assumed uncorrelated: 'sys'" in read("y,stat,sys\n1,1,1\n")[0].source


@pytest.mark.parametrize("name", ["mass_corr", "pdf"])
def test_the_only_value_may_be_named_like_a_source(read, name):
    (table,) = read(f"x,{name},stat\n0,7,3\n")
    assert (table.y.item(), table.error.item()) == (7, 3)


def test_row_numbers_are_no_measurements(read):
    frame = pd.DataFrame({"mass": [5.5, 6.5], "error": [1.0, 2.0]})
    for saved in (frame, frame.reset_index(), frame.reset_index().reset_index(), frame.reset_index(names="Unnamed: 0")):
        (table,) = read(saved.to_csv())
        assert (table.has_x, table.y.tolist()) == (False, [5.5, 6.5])


def test_names_that_look_like_numbers_stay_text(read):
    a, b = read("set,name,y,error\n1.10,007,1,1\n1.1,2016_1,2,1\n")
    assert (a.name, a.labels, b.name, b.labels) == ("1.10", ["007"], "1.1", ["2016_1"])
    assert read("y,error\n1,1\n", "13.6.csv")[0].name == "13.6"


def test_a_table_in_a_named_encoding(tmp_path):
    (tmp_path / "t.csv").write_text("name,y,±\nMüller,1,2\n", encoding="utf-16")
    with pytest.raises(InputError, match="encoding="):
        read_measurements(tmp_path / "t.csv")
    assert read_measurements(tmp_path / "t.csv", encoding="utf-16")[0].labels == ["Müller"]


def test_a_set_given_twice_is_refused(read, tmp_path):
    (a,) = read("y,error\n1,1\n2,1\n", "a.csv")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress((tmp_path / "a.csv").read_bytes()))
    typed, model = Measurements(None, 1, 1), LikelihoodMixture(n_components=1)
    for sets in ([typed, typed], [a, *read_measurements(tmp_path / "a.csv.gz")], [a, *read("y,err\n2,1\n1,1\n")]):
        with pytest.raises(InputError, match="the same measurements"):
            model.fit(sets)
    assert model.fit(read("set,y,error\nA,1,1\nB,1,1\n")).covariance.item() == pytest.approx(0.5)


def test_a_table_names_sources_by_their_headers_or_by_options(read):
    rows = "\nA,1,3,4,2,1\nA,2,3,4,2,1\nB,5,3,0,1,0\n"
    marked = read("set,y,stat,shared: pdf,relative:lumi (%),sys_corr" + rows)
    chosen = read("set,y,stat,pdf,lumi %,sys_corr" + rows, shared="pdf", relative="lumi %")
    for a, b in (marked, chosen):
        assert (a.shifts["pdf"].tolist(), b.relative["lumi"].tolist()) == ([4, 4], [0.01])
        np.testing.assert_allclose(a.covariance, [[10, 1], [1, 10]])
        assert "shared: pdf; relative: lumi" in a.source
    with pytest.raises(InputError, match="given twice"):
        read("y,stat,pdf\n1,1,1\n", shared="pdf", shifts="pdf")
    with pytest.raises(InputError, match="per cent"):
        read("y,stat,shared:pdf (%)\n1,1,1\n")
