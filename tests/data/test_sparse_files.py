"""Files without events among others, and texts that differ between files."""

import pandas as pd
import pytest
from event_files import one_database, refused  # noqa: F401

from uqgof import InputError, compare_samples, read_events
from uqgof.data.files import write_events
from uqgof.data.sample import as_sample


@pytest.mark.parametrize("header", ["pt,kind\n", "KIND;pt", "# pt kind\n\n"])
@pytest.mark.parametrize("name", ["0.csv", "2.csv"])
def test_a_file_that_has_only_its_header_adds_no_events(tmp_path, name, header):
    (tmp_path / "1.csv").write_text("pt,kind\n1.5,e\n2.5,mu\n")
    (tmp_path / name).write_text(header)
    assert read_events(tmp_path / "*.csv", select="kind == 'mu'").pt.tolist() == [2.5]
    refused(tmp_path / name, "no events")


def test_any_other_line_is_no_header(tmp_path):
    (tmp_path / "1.csv").write_text("m,e\n1.5,3\n2.5,4\n")
    (tmp_path / "2.csv").write_text("The job ran out of memory\n")
    with pytest.raises(InputError, match=r"2\.csv: it holds no events"):
        read_events(tmp_path)


def test_the_data_may_have_more_texts_than_a_training_sample(tmp_path):
    for name, n in (("train", 50), ("data", 51)):
        write_events(tmp_path / f"{name}.npz", pd.DataFrame({"kind": [f"k{i % n}" for i in range(9 * n)]}))
    train, data = (read_events(tmp_path / f"{name}.npz") for name in ("train", "data"))
    assert len(compare_samples(train, data[::2], n_permutations=9, min_pvalue=0.5).data) == 230
    with pytest.raises(InputError, match="at most 50 values"):
        compare_samples(data, train)


def test_accents_count_alike_in_either_unicode_form(tmp_path):
    """macOS writes é as e and an accent."""
    joined, apart = "\xe9", "e\u0301"
    frame = pd.DataFrame({apart: [joined, apart, "e"], "x": 0.5})
    write_events(tmp_path / "a.csv", frame)
    assert read_events(tmp_path / "a.csv", joined, select=f"`{joined}` == '{apart}'")[joined].tolist() == [joined] * 2
    assert as_sample(frame).kinds[0].labels == ("e", joined)
