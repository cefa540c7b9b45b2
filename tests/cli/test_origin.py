import shutil
import sys
from pathlib import Path

import h5py
import pytest
from examples import blobs

from .commands import ONE, write_config


def test_a_repeated_sweep_refuses_results_of_another_origin(run, monkeypatch):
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

    def assert_is_refused():
        code, out, error = repeat()
        assert (code, "Sweep" in out) == (2, False)
        assert "has changed" in error

    assert repeat()[0] == 0
    with monkeypatch.context() as patch:
        patch.setattr("uqgof.cli.tasks.origin.version", lambda _: "99")
        assert_is_refused()
    Path("my_builder.py").write_text(source.replace("min", "max"))
    assert_is_refused()
    Path("my_builder.py").write_text(source)
    assert "Already finished" in repeat()[1]
    Path("parts").unlink()
    Path("parts").symlink_to("old")
    assert_is_refused()


def test_a_cache_that_the_users_code_fills_is_no_change(run):
    source = "import uqgof\nSEEN = {}\ndef build():\n    return uqgof.GaussianMixture(SEEN.setdefault('k', 1))\n"
    Path("my_cache.py").write_text(source)
    write_config("model/mine.yaml", "_target_: my_cache.build")
    for _ in range(2):
        code, out, _ = run("fit", "-cd", "conf", "model=mine", "train=a.csv", "output=scan", "-m", "seed=1,2")
        del sys.modules["my_cache"]  # as in a new process
    assert (code, out.count("Already finished")) == (0, 2)


def write_source(seed):
    with h5py.File("parts/source0.h5", "w") as file:
        file["events"] = blobs(100, seed)


def virtual(file, source="source0.h5"):
    layout = h5py.VirtualLayout((100, 2), float)
    layout[:] = h5py.VirtualSource(source, "events", (100, 2))
    file.create_virtual_dataset("events", layout)


def external(file):
    file["events"] = h5py.ExternalLink("source0.h5", "events")


def virtual_of_external(file):
    with h5py.File("parts/middle.h5", "w") as middle:
        external(middle)
    virtual(file, "middle.h5")


def numbered_sources(file):
    whole = h5py.h5s.create_simple((100, 2), (h5py.h5s.UNLIMITED, 2))
    whole.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (100, 1), (100, 2))
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_virtual(whole, b"source%b.h5", b"events", h5py.h5s.create_simple((100, 2)))
    h5py.h5d.create(file.id, b"events", h5py.h5t.NATIVE_DOUBLE, whole, settings)


@pytest.mark.parametrize("link", [virtual, external, virtual_of_external, numbered_sources])
def test_a_repeated_sweep_sees_a_change_behind_a_link(run, link):
    Path("parts").mkdir()
    write_source(0)
    with h5py.File("parts/all.h5", "w") as file:
        link(file)
    sweep = ("fit", "train=parts/all.h5", ONE, "output=scan", "-m")
    assert run(*sweep)[0] == 0
    write_source(1)
    assert "source0.h5 has changed" in run(*sweep)[2]
