"""The limits on sizes that no other test reaches."""

import numpy as np
import pytest

import uqgof

NARROW, WIDE = np.zeros((100, 1)), np.zeros((100, 4097))


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        (lambda: uqgof.compare_samples(WIDE, WIDE), "4,096 columns"),
        (lambda: uqgof.compare_generators({"a": WIDE}, WIDE, WIDE), "4,096 columns"),
        (lambda: uqgof.compare_generators(dict.fromkeys(range(501), NARROW), NARROW, NARROW), "500"),
        (lambda: uqgof.compare_generators({"a": NARROW}, NARROW, NARROW, n_events=1e9), "100,000,000"),
    ],
)
def test_too_large_a_job_is_refused_before_its_events_are_looked_at(call, limit):
    with pytest.raises(uqgof.InputError, match=limit):
        call()


def test_too_many_files_are_refused_before_any_is_opened(tmp_path, monkeypatch):
    monkeypatch.setattr("uqgof.data.paths.MOST_FILES", 2)
    for name in "abc":
        (tmp_path / f"{name}.csv").touch()
    with pytest.raises(uqgof.InputError, match="at most 2 files"):
        uqgof.read_events(tmp_path)
