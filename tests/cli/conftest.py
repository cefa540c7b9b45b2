import gc
import sys

import pandas as pd
import pytest
from examples import blobs
from hydra._internal.hydra import Hydra
from matplotlib.figure import Figure

from uqgof import cli


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "0")  # so that the command's own setting is undone
    monkeypatch.setattr(sys, "path", sys.path.copy())
    pd.DataFrame(blobs(1000, 0), columns=["x", "[red]"]).to_csv("a.csv", index=False)
    pd.DataFrame(blobs(800, 1), columns=["x", "[red]"]).iloc[:, ::-1].to_csv("b.csv", index=False)
    gc.freeze()  # Hydra's many copies would have the collector go through all of torch again and again
    yield
    gc.unfreeze()


@pytest.fixture
def run(capsys):
    """The command, in this process. It returns the exit status, the output and the errors.

    Plots are empty files unless `draws`. Hydra composes once more to look for `hydra.mode` only if `finds_mode`.
    """

    def run(*arguments, draws=False, finds_mode=False):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["uqgof", *arguments])
            if not finds_mode:
                patch.setattr(Hydra, "get_mode", lambda *_, **__: None)
            if not draws:
                patch.setattr("uqgof.validation.page.write", lambda *_: None)
                patch.setattr(Figure, "draw_without_rendering", lambda _: None)
                patch.setattr(Figure, "savefig", lambda _, file, **__: hasattr(file, "touch") and file.touch())
            try:
                cli.main()
            except SystemExit as stop:
                return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return run
