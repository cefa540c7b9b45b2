import shutil
import sys
from pathlib import Path

import pytest

from .commands import write_config


@pytest.mark.parametrize("change", ["code", "version", "link"])
def test_a_repeated_sweep_refuses_results_of_another_origin(run, monkeypatch, change):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = "import uqgof\ndef build():\n    return uqgof.GaussianMixture(min(1, 2))\n"
    Path("my_builder.py").write_text(source)
    write_config("model/mine.yaml", "_target_: my_builder.build")
    for folder, names in (("old", ["a.csv"]), ("new", ["a.csv", "b.csv"])):
        Path(folder).mkdir()
        for name in names:
            shutil.copy(name, folder)
    Path("parts").symlink_to("new")

    def repeat():
        outcome = run("fit", "-cd", "conf", "model=mine", "train=parts", "output=scan", "-m")
        sys.modules.pop("my_builder", None)
        return outcome

    assert repeat()[0] == 0
    if change == "code":
        assert "Already finished" in repeat()[1]
        Path("my_builder.py").write_text(source.replace("min", "max"))
    elif change == "version":
        monkeypatch.setattr("uqgof.cli.tasks.origin.version", lambda _: "99")
    else:
        Path("parts").unlink()
        Path("parts").symlink_to("old")
    code, out, error = repeat()
    assert (code, "Sweep" in out) == (2, False)
    assert "has changed" in error
