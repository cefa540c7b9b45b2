import pytest
from disks import files_in

from uqgof import InputError
from uqgof.report.folder import whole_run


@pytest.mark.parametrize(("error", "left"), [(KeyboardInterrupt, []), (OverflowError, ["result.json", "table"])])
def test_an_interrupt_leaves_no_result_but_a_failed_plot_does(error, left, tmp_path):
    def run():
        with whole_run(tmp_path, {}) as draft:
            (draft / "table").touch()
            raise error

    with pytest.raises(error):
        run()
    assert files_in(tmp_path) == left


def test_of_two_runs_that_finish_together_neither_is_lost(tmp_path):
    with pytest.raises(InputError, match="this one is saved in"), whole_run(tmp_path, {"run": 1}):  # noqa: SIM117
        with whole_run(tmp_path, {"run": 2}):
            pass
    assert "2" in (tmp_path / "result.json").read_text()
    assert "1" in next(tmp_path.glob("run-*/result.json")).read_text()
