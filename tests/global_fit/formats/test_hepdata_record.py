import io
import shutil
import tarfile
import warnings
import zipfile
from itertools import product

import numpy as np
import pytest
from hepdata_lib import Submission, Table, Uncertainty, Variable

from uqgof import InputError, read_measurements

BINS = [(0.0, 1.0), (1.0, 2.5), (2.5, 4.0)]
Y = np.array([10.0, 20.0, 40.0])
ERRORS = {"stat": np.array([1.0, 2.0, 3.0]), "sys,uncor": np.array([0.5, 0.5, 1.0]), "lumi": 0.02 * Y}
STAT, SYS, LUMI = ERRORS.values()
CORRELATION = np.array([[1, 0.5, 0.1], [0.5, 1, -0.2], [0.1, -0.2, 1]])
STATISTICAL = CORRELATION * np.outer(STAT, STAT)
EXPECTED = STATISTICAL + np.diag(SYS**2) + np.outer(LUMI, LUMI)
PAIRS = [*product(range(3), repeat=2)]


def variable(name, values, independent=True):
    made = Variable(name, is_independent=independent, is_binned=isinstance(values[0], tuple))
    made.values = values
    return made


def table(name, description, *variables):
    made = Table(name)
    made.description = description
    for each in variables:
        made.add_variable(each)
    return made


def data(name, values=Y, errors=ERRORS):
    y = variable("sigma", values.tolist(), independent=False)
    for label, sizes in errors.items():
        error = Uncertainty(label)
        error.values = sizes.tolist()
        y.add_uncertainty(error)
    return table(name, "A cross section. Its covariance is given too.", variable("pt", BINS), y)


def matrix(name, description, values, pairs=PAIRS, bins=BINS):
    axes = (variable(f"bin {side}", [bins[pair[side]] for pair in pairs]) for side in (0, 1))
    return table(name, description, *axes, variable("entry", [float(values[pair]) for pair in pairs], False))


def write(folder, *tables):
    submission = Submission()
    submission.comment = "A record."
    for each in tables:
        submission.add_table(each)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore", category=ResourceWarning):
        patch.chdir(folder)  # it puts submission.tar.gz there, and its validator leaves files open
        submission.create_files("record", validate=len(tables) > 2)
    return folder / "record"


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    columns = (variable(f"bin {k}", (100 * CORRELATION[k]).tolist(), False) for k in range(3))
    return write(
        tmp_path_factory.mktemp("hepdata"),
        data("Table 1"),
        data("Table 10", Y + 1),
        matrix("Table 2", "Covariance of Table 1.", STATISTICAL, PAIRS[::-1]),
        matrix("Triangle", "Statistical correlations", CORRELATION, [(i, j) for i, j in PAIRS if i <= j]),
        matrix("Numbered", "Total covariance", EXPECTED, bins=[1, 2, 3]),
        matrix("Middles", "Total correlations", CORRELATION, bins=[0.5, 1.75, 3.25]),
        table("Wide", "Correlations of the statistical errors in %", variable("pt", BINS), *columns),
        matrix("Other units", "Covariance", 1e6 * STATISTICAL),
        matrix("Other bins", "Covariance", STATISTICAL, bins=[7, 8, 9]),
    )


def test_a_folder_and_its_archives_give_the_data_with_the_linked_matrix(record):
    zipped = shutil.make_archive(record.parent / "download", "zip", record.parent, "record")
    for path in (record, record / "submission.yaml", record.parent, zipped, record.parent / "submission.tar.gz"):
        first, second = read_measurements(path, tables=["Table 1", "table 10"])
        assert (first.name, first.x.tolist(), first.y.tolist()) == ("Table 1", [0.5, 1.75, 3.25], Y.tolist())
        np.testing.assert_allclose(first.covariance, EXPECTED)
        np.testing.assert_allclose(second.covariance, np.diag(STAT**2 + SYS**2) + np.outer(LUMI, LUMI))
    assert "covariance 'Table 2' stands for: stat" in first.source
    assert "matrices not used: 'Triangle'" in first.source


@pytest.mark.parametrize("name", ["Triangle", "Numbered", "Wide"])
def test_each_layout_of_a_matrix_counts_each_error_once(record, name):
    _, found = read_measurements(record, tables=["Table 1", "Table 10"], matrices=[None, name])
    np.testing.assert_allclose(found.covariance, EXPECTED)


def test_the_user_says_which_errors_add_to_a_matrix(record):
    (found,) = read_measurements(record, tables="Table 1", matrices="Middles", error=["sys,uncor", "lumi"])
    np.testing.assert_allclose(found.covariance, EXPECTED)
    (found,) = read_measurements(record, tables="Table 1", matrices="Middles")
    np.testing.assert_allclose(found.covariance[0, 1], 0.5 * np.sqrt(EXPECTED[0, 0] * EXPECTED[1, 1]))


def test_a_label_becomes_a_named_source(record):
    (found,) = read_measurements(record, tables="Table 1", relative="lumi")
    np.testing.assert_allclose(found.relative["lumi"], 0.02)
    np.testing.assert_allclose(found.covariance, EXPECTED - np.outer(LUMI, LUMI))
    (found,) = read_measurements(record / "table_10.yaml", shared="sys,uncor")
    np.testing.assert_allclose(found.shifts["sys,uncor"], SYS)
    np.testing.assert_allclose(found.covariance, np.diag(STAT**2) + np.outer(LUMI, LUMI))


@pytest.mark.parametrize("role", ["shared", "relative", "shifts"])
def test_a_source_that_a_covariance_holds_counts_once(record, role):
    for name in ("Numbered", "Table 2"):  # only the first holds it
        (found,) = read_measurements(record, tables="Table 1", matrices=name, **{role: "lumi"})
        np.testing.assert_allclose(found.covariance, EXPECTED - (role != "shifts") * np.outer(LUMI, LUMI))


@pytest.mark.parametrize("errors", [ERRORS, {}])
def test_a_total_covariance_is_not_added_to_its_parts(tmp_path, errors):
    parts = matrix("A", "Statistical covariance", STATISTICAL), matrix("B", "Covariance", EXPECTED - STATISTICAL)
    folder = write(tmp_path, data("Data", errors=errors), *parts, matrix("C", "Total covariance", EXPECTED))
    with pytest.raises(InputError, match="count twice"):
        read_measurements(folder)
    for names in ("C", ["A", "B"]):
        np.testing.assert_allclose(read_measurements(folder, matrices=names)[0].covariance, EXPECTED)


def test_aliases_cannot_unfold_past_the_size_limit(record, tmp_path):
    lines = ["a0: &a0 " + "x" * 1000, *(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 10}]" for k in range(6))]
    path, content = tmp_path / "t.yaml", (record / "table_1.yaml").read_text()
    path.write_text(content + "\n".join(lines[:3]))
    assert len(read_measurements(path)) == 1
    path.write_text(content + "\n".join(lines))
    with pytest.raises(InputError, match="aliases"):
        read_measurements(path)


def test_a_lone_table_needs_no_options_and_may_have_all_its_errors_in_the_matrix(tmp_path):
    (found,) = read_measurements(write(tmp_path, data("Data", errors={}), matrix("Cov", "", EXPECTED)))
    np.testing.assert_allclose(found.covariance, EXPECTED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": None}, "with tables=: 'Table 1', 'Table 10'$"),
        ({"tables": "Table 7"}, "no table 'Table 7'"),
        ({"tables": "Table 2"}, "it is a matrix"),
        ({"matrices": "Table 10"}, "is no matrix"),
        ({"matrices": "Other units"}, "matches none of the errors"),
        ({"matrices": "Other bins"}, "not those of the data"),
        ({"matrices": ["Table 2", "Triangle"]}, "no error is left"),
        ({"tables": ["Table 1", "Table 10"], "matrices": "Wide"}, "an entry for each"),
        ({"relative": "lumy"}, "no error is labelled 'lumy'"),
        ({"covariance": "Table 2"}, "tables and matrices"),
    ],
)
def test_an_unclear_choice_is_refused(record, options, message):
    with pytest.raises(InputError, match=message):
        read_measurements(record, **{"tables": "Table 1"} | options)


def test_an_archive_reaches_nothing_outside_itself_and_is_limited(record, tmp_path, monkeypatch):
    def archive(data_file, *others):
        with tarfile.open(path := tmp_path / "inner" / "record.tgz", "w:gz") as tarred:
            for name, content in (("submission.yaml", f"{{name: T, data_file: {data_file}}}".encode()), *others):
                member = tarfile.TarInfo(name)
                if isinstance(content, bytes):
                    member.size = len(content)
                else:
                    member.type, member.linkname = tarfile.SYMTYPE, str(content)
                tarred.addfile(member, io.BytesIO(content) if member.size else None)
        return path

    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    real = record / "table_1.yaml"
    assert len(read_measurements(archive("t.yaml", ("t.yaml", real.read_bytes()), ("../out.yaml", b"a")))) == 1
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["inner", "record.tgz"]
    monkeypatch.setattr("uqgof.global_fit.formats.record_files.MAX_UNPACKED", 10**6)
    for arguments, message in (
        ([real], "must lie beside"),
        (["t.yaml", ("t.yaml", real)], "a link"),
        (["t.yaml", ("t.yaml", b"[" * 60 + b"]" * 60)], "nested too deeply"),
        (["t.yaml", ("t" * 2 * 10**5, b"a")], "headers is too long"),
        (["t.yaml", ("plot.pdf", bytes(10**6))], "unpacks to at most 1 MB"),
    ):
        with pytest.raises(InputError, match=message):
            read_measurements(archive(*arguments))
    with zipfile.ZipFile("large.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("submission.yaml", bytes(10**6 + 1))
    with pytest.raises(InputError, match="unpacks to at most"):
        read_measurements("large.zip")
