import sys

import pytest
from disks import files_in, full_disk

from uqgof import cli


@pytest.mark.parametrize("line", ["fit model.n_components=1", "sample model.n_components=1", "tension n_components=1"])
def test_the_command_names_a_full_disk_in_one_line(line, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["uqgof", *line.split(), "n_demo=100", f"output={tmp_path}/out"])
    before = files_in(tmp_path)
    with full_disk(1000), pytest.raises(SystemExit):
        cli.main()
    (error,) = capsys.readouterr().err.splitlines()
    assert error.startswith(f"uqgof: {tmp_path}/out")
    assert "File too large" in error
    assert files_in(tmp_path) == before
