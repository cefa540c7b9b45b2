import subprocess
import sys

import pytest

SCRIPT = """
import os, sys, uqgof.cli
for line in sys.argv[1:]:
    sys.argv[1:] = line.split()
    uqgof.cli.main()
    print("loaded", *sys.modules, flush=True)
os._exit(0)
"""
NEVER = {"h5py", "matplotlib.pyplot", "nflows", "pytorch_lightning", "scipy.stats", "sympy", "torch._dynamo", "uproot"}
UNUSED = {
    "compare train=a.csv data=b.csv": {"scipy.linalg", "scipy.optimize", "scipy.special"},
    "tension data=sets.csv n_components=1": {"scipy.integrate"},
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sets.csv").write_text("value,error\n0,1\n1,1\n")
    for name, power in (("a", 0.5), ("b", 0.51)):
        (tmp_path / f"{name}.csv").write_text("\n".join(["x", *(str(each**power) for each in range(2, 50))]))


def test_a_small_task_loads_no_slow_library_that_it_does_not_use():
    commands = [f"{command} output=out{number}" for number, command in enumerate(UNUSED)]
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT, *commands], text=True).splitlines()
    loaded = [set(line.split()) for line in lines if line.startswith("loaded")]
    for modules, unused in zip(loaded, UNUSED.values(), strict=True):
        assert "matplotlib.figure" in modules
        assert not modules & (NEVER | unused)
