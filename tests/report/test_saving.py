import pytest
from disks import files_in, full_disk
from examples import SMALLEST, Gauss

import uqgof
from uqgof.datasets import toy2d


@pytest.mark.usefixtures("small_constants", "no_plots")
def test_a_full_disk_leaves_no_report_and_it_can_be_saved_again(tmp_path):
    report = uqgof.validate(toy2d(400, 0), toy2d(200, 1), Gauss(), n_toys=2, n_jobs=1, **SMALLEST)
    for room, extra in [(1000, {}), (10**5, {"note": "x" * 10**5})]:  # for the model, and for the result alone
        with full_disk(room), pytest.raises(OSError, match=tmp_path.name):
            report.save(tmp_path, **extra)
        assert not files_in(tmp_path)
    report.save(tmp_path)
    assert "result.json" in files_in(tmp_path)
