import numpy as np
import pytest

from uqgof import InputError, Measurements, read_measurements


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
