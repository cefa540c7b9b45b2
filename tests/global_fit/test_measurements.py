import gzip

import numpy as np
import pandas as pd
import pytest
import yaml

from uqgof import InputError, LikelihoodMixture, Measurements, read_measurements


def test_errors_of_all_kinds_add_up():
    shifts, covariance = np.array([[1.0, 0.0], [2.0, 3.0]]), np.array([[4.0, 1.0], [1.0, 4.0]])
    points = Measurements([0, 1], [5, 6], 2, error_up=[1, 3], error_down=[-1, -3], shifts=shifts, covariance=covariance)
    np.testing.assert_allclose(points.covariance, np.diag([5, 13]) + shifts @ shifts.T + covariance)
    assert Measurements([0, 1], [5, 6], covariance=np.eye(2)).factor is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give its errors"),
        ({"error": [1, 0]}, "point 2 is zero"),
        ({"error": [1, -1]}, "negative at point 2"),
        ({"error": [1, np.nan]}, "NaN or infinite at point 2"),
        ({"error": [1, 1, 1]}, "shape"),
        ({"error_up": 1}, "together"),
        ({"covariance": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"covariance": [[1, 0], [0, -1]]}, "not positive definite"),
        ({"shifts": [0.1, 0.3]}, "not positive definite"),
        ({"covariance": [[1, 0], [0.5, 1]]}, "not symmetric"),
        ({"covariance": [1, 1]}, r"shape \(2, 2\)"),
    ],
)
def test_bad_errors_name_the_set(arguments, message):
    with pytest.raises(InputError, match=f"data set 'A': .*{message}"):
        Measurements([0, 1], [5, 6], name="A", **arguments)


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


HEPDATA = """
independent_variables:
- {header: {name: x}, values: [{low: 1, high: 2}, {value: 3}, {value: 4}]}
dependent_variables:
- header: {name: s}
  values:
  - value: 10
    errors: [{label: stat, asymerror: {plus: 3, minus: -1}}, {label: Lumi, symerror: 10%}]
  - {value: '-'}
  - value: 2e1
    errors: [{label: stat, asymerror: {plus: '', minus: -4}}, {label: Lumi, symerror: 10%}]
"""


def test_a_hepdata_table(read):
    (table,) = read(HEPDATA, "t.yaml")
    assert (table.x.tolist(), table.y.tolist()) == ([1.5, 4], [10, 20])
    np.testing.assert_allclose(table.covariance, [[4 + 1, 2], [2, 4 + 4]])
    (table,) = read(HEPDATA, "t.yaml", shifts=[])
    np.testing.assert_allclose([table.error_up**2, table.error_down**2], [[10, 4], [2, 20]])
    for text, message in (
        ("a: 1", "not a HEPData table"),
        (HEPDATA.replace("Lumi", "total"), "total and its parts"),
        (HEPDATA.replace("  values", "\tvalues"), "YAML table on line 6"),
        (HEPDATA.replace("minus", "down"), "has no 'minus'"),
    ):
        with pytest.raises(InputError, match=message):
            read(text, "t.yaml")


@pytest.fixture
def hepdata(read):
    def hepdata(*points, **options):
        """Each point maps labels to a symmetric error, or to a pair of sides."""

        def entry(label, size):
            if isinstance(size, tuple):
                return {"label": label, "asymerror": {"plus": size[0], "minus": size[1]}}
            return {"label": label, "symerror": size}

        values = [{"value": 10, "errors": [entry(*error) for error in point.items()]} for point in points]
        table = {"independent_variables": [], "dependent_variables": [{"header": {"name": "s"}, "values": values}]}
        return read(yaml.safe_dump(table), "t.yaml", **options)[0]

    return hepdata


UNCORRELATED = """stat stat. staterr StatErr STATERR sta. stats statistical statunc stat_unc StatMC MCstat mcstats
datastat MC_statistics sys,MC_stat BKG_MC_STAT Poisson uncor Uncorr. uncorrelated sys,uncor sysuncor uncorrsys
un-correlated non-correlated point-to-point sys,PointToPoint pt-to-pt p2p ptp bin-by-bin bin-to-bin sys,type_A
sys syst. sys_1 error statistic unfoldstat jesuncorr"""
CORRELATED = """final_state_radiation FinalState stability static_field muon_station status thermostat
uncorrected_energy EG_SCALE_ZEESTAT JES_EffectiveNP_Statistical1 sys,lumi sys_lumi systJES syst_scale sys,cor
syscorr stat,correlated bin-to-bin_correlated scale_unc sys,total_efficiency sys,type_B"""


@pytest.mark.parametrize(("labels", "expected"), [(UNCORRELATED, 3**-0.5), (CORRELATED, 1)], ids=["own", "shared"])
def test_a_label_decides_whether_an_error_averages_down(hepdata, labels, expected):
    def error_of_mean(label):
        return np.linalg.inv(hepdata(*[{label: 1, "sys,uncor,small": 0.01}] * 3).covariance).sum() ** -0.5

    assert [label for label in labels.split() if abs(error_of_mean(label) - expected) > 1e-3] == []


def test_what_was_assumed_of_a_label_is_said(hepdata, read):
    errors = {"stat": 1, "sys": 2, "JES": 4, "sys,cor": 8}
    assert hepdata(errors).source.endswith("assumed uncorrelated: 'sys'; assumed fully correlated: 'JES'")
    assert "assumed" not in hepdata(errors, shifts=["JES"]).source
    assert "assumed uncorrelated: 'sys'" in read("y,stat,sys\n1,1,1\n")[0].source


@pytest.mark.parametrize(
    ("errors", "variance", "shared"),
    [
        ({"stat": 3, "sys": 4, "sys,Total": 5}, 25, 0),
        ({"stat": 3, "sys,lumi": 4, "sys,Total": 5}, 25, 16),
        ({"stat": 3, "JES": 4, "Total uncertainty": 5}, 25, 16),
        ({"stat": 3, "sys": 4, "stat+sys": 5, "lumi": 2}, 29, 4),
        ({"stat": 3, "sys": 4, "total": 5, "lumi": 2}, 29, 4),
        ({"stat": 3, "sys": 4, "toterr": 5}, 25, 0),
        ({"stat": 3, "total": 5}, 25, 0),
        ({"stat": 9, "total": 10}, 100, 0),
        ({"total": 5}, 25, 0),
        ({"stat": 1, "sys,a": 3, "sys,b": 4, "sys,Total": 5}, 26, 25),
        ({"stat": 1, "a": 3, "b": 4, "sys": 5}, 26, 25),
        ({"stat": 1, "a": 3, "b": 4, "sys": 2}, 30, 25),
        ({"stat": 1, "a": 3, "MC stat": 4, "TotalSyst": 5, "lumi": 2}, 30, 13),
        ({"stat": 12, "a": 3, "b": 4, "Total systematic": 5, "Total": 13}, 169, 25),
        ({"stat": 1, "JES a": 3, "JES b": 4, "JES total": 5, "model": 2}, 30, 29),
        ({"stat": 1, "sys,uncor": 2, "a": 3, "b": 4, "total correlated": 5}, 30, 25),
        ({"stat": 1, "a": 3, "sys,total": 5}, 26, 9),
        ({"stat": 3, "sys,Total": 4}, 25, 0),
        ({"stat": 3, "sys,Total": 3}, 18, 0),
        ({"stat": 3, "sys,Total": 3, "lumi": 0.1}, 18.01, 0.01),
        ({"total stat": 3, "total sys": 4}, 25, 0),
        ({"stat": 0.2, "sys": 0.2, "sys,Total": 0.3}, 0.08, 0),
        ({"stat": 1, "a": 0.1, "b": 0.1, "sys,Total": 0.1}, 1.02, 0.02),
        ({"stat": "12%", "a": "3.1%", "b": "4.2%", "sys,total": "5.3%"}, 1.7125, 0.2725),
        ({"stat": 12, "sys": (5, -9), "total": (13, -15)}, 196, 0),
    ],
    ids=str,
)
def test_a_total_and_its_parts_count_once(hepdata, errors, variance, shared):
    np.testing.assert_allclose(hepdata(errors, errors).covariance[0], [variance, shared])


def test_a_total_stands_in_where_its_parts_are_missing(hepdata):
    table = hepdata({"stat": 3, "sys": 4, "total": 5}, {"total": 7}, {"stat": 6, "sys": 8})
    np.testing.assert_allclose(table.error, [5, 7, 10])
    with pytest.raises(InputError, match="'total' is the total of"):
        hepdata({"stat": 3, "sys": 4, "total": 5}, shifts="total")


def test_a_hepdata_variable_may_be_named_by_a_number(read):
    variables = [
        {"header": {"name": name}, "values": [{"value": value, "errors": [{"symerror": 1}]}]}
        for name, value in (("1", 5), ("0", 6))
    ]
    assert read(yaml.safe_dump({"dependent_variables": variables}), "t.yaml", y="1")[0].y.item() == 5


@pytest.mark.parametrize(
    ("names", "shared"),
    [
        ("pdf_corr PDFcorr corr_scale sys_cor syscorr lumi_corr jes_correlated", 16),
        ("sys_total syserr MCstat point-to-point sysuncor esys", 0),
    ],
)
def test_a_column_beside_stat_is_used(read, names, shared):
    found = {name: read(f"y,stat,{name}\n1,3,4\n2,3,4\n")[0].covariance[0].tolist() for name in names.split()}
    assert found == {name: pytest.approx([25, shared]) for name in found}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,stat,pdf\n1,3,4\n", "how 'pdf' counts"),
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


def test_errors_that_are_left_out_are_named(read):
    (table,) = read("jet_pt,jet_pt_stat,xerr,y,stat,year\n1,4,4,1,3,2\n")
    assert table.error.item() == 3
    assert "errors not used: jet_pt_stat, xerr" in table.source
    assert "errors not used: pdf_corr" in read("y,stat,pdf_corr\n1,3,4\n", error="stat")[0].source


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


def test_pandas_rows_are_paired_by_index():
    frame = pd.DataFrame({"x": [1, 2, 3], "y": [4, 5, 6], "e": [1, 2, 3], "who": [*"ABC"]}, index=[*"abc"])
    matrix = pd.DataFrame([[4, 1, 0], [1, 5, 2], [0, 2, 6]], frame.index, frame.index)
    other, expected = frame.iloc[[2, 0, 1]], matrix + np.diag(frame.e**2) + np.outer(frame.x, frame.x)
    for shuffled in (matrix.iloc[::-1, [1, 0, 2]], matrix.iloc[::-1, ::-1].set_axis(range(3), axis=1)):
        points = Measurements(other.x, frame.y, other.e, shifts=other[["x"]], covariance=shuffled, labels=other.who)
        assert (points.x.tolist(), points.labels) == ([1, 2, 3], [*"ABC"])
        np.testing.assert_allclose(points.covariance, expected)
    assert Measurements(None, frame.y, pd.Series([1, 2, 3])).error.tolist() == [1, 2, 3]
    for y, error in ((frame.y, other.e.set_axis([*"abd"])), (frame.y.to_numpy(), other.e)):
        with pytest.raises(InputError, match="index"):
            Measurements(frame.x, y, error)


def test_a_set_given_twice_is_refused(read, tmp_path):
    (a,) = read("y,error\n1,1\n2,1\n", "a.csv")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress((tmp_path / "a.csv").read_bytes()))
    typed, model = Measurements(None, 1, 1), LikelihoodMixture(n_components=1)
    for sets in ([typed, typed], [a, *read_measurements(tmp_path / "a.csv.gz")], [a, *read("y,err\n2,1\n1,1\n")]):
        with pytest.raises(InputError, match="the same measurements"):
            model.fit(sets)
    assert model.fit(read("set,y,error\nA,1,1\nB,1,1\n")).covariance.item() == pytest.approx(0.5)
