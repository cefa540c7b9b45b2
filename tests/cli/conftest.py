import sys

import numpy as np
import pandas as pd
import pytest
from hydra._internal.hydra import Hydra
from hydra.plugins.sweeper import Sweeper
from matplotlib.figure import Figure

from uqgof import cli

EVENTS = pd.DataFrame(np.random.default_rng(0).normal([0, 5], [1, 2], (1800, 2)), columns=["x", "[red]"])
FILES = {"a.csv": EVENTS[:1000].to_csv(index=False), "b.csv": EVENTS[1000:].iloc[:, ::-1].to_csv(index=False)}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch, quick_hydra, coarse):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


@pytest.fixture
def run(capsys):
    """The command, in this process. It returns the exit status, the output and the errors.

    Plots become empty files, and they and the page are laid out only if `draws`. Hydra composes each job's config
    three times unless it is spared the two rehearsals, of which the first looks for `hydra.mode`.
    """

    def run(*arguments, draws=False, rehearses=False):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["uqgof", *arguments])
            patch.setattr(Figure, "savefig", lambda _, file, **__: hasattr(file, "touch") and file.touch())
            if not rehearses:
                patch.setattr(Hydra, "get_mode", lambda *_, **__: None)
                patch.setattr(Sweeper, "validate_batch_is_legal", lambda *_: None)
            if not draws:
                patch.setattr("uqgof.validation.page.write", lambda *_: None)
                patch.setattr("uqgof.two_sample.page.write", lambda *_: None)
                patch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
            try:
                cli.main()
            except SystemExit as stop:
                return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return run
