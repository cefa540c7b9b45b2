import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from examples import blobs

from uqgof.cli.config import CONF
from uqgof.cli.schema import TASKS
from uqgof.data.files import write_events

from .commands import result


def test_what_is_mistyped_is_answered_without_torch():
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/tabs.yaml").write_text("a:\n\tb: 1")
    Path("conf/model/latin.yaml").write_bytes("# é".encode("latin-1"))
    cases = {f"{task} sead=1": "did you mean seed?" for task in TASKS} | {
        "valid": "not a task",
        "validate model.n_component=3": "did you mean model.n_components?",
        "validate +colums=[x]": "did you mean columns?",
        "fit +model.tols=1": "did you mean model.tol?",
        "fit model=tilted model.n_components=3": "did you mean model.base.n_components?",
        "fit --train a.csv": "without dashes",
        "validate train=a.csv data=c.csv": "c.csv: no such file",
        "validate model=flow_ensemble preset=paper": "preset=paper is for another model",
        "fit --config-dir conf model=tabs": "line 2",
        "fit --config-dir conf model=latin": "UTF-8",
    }
    script = """if True:
        import contextlib, sys, yaml, uqgof.cli
        yaml.SafeLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        from hydra._internal.hydra import Hydra
        Hydra.get_mode = lambda *_, **__: None  # it composes the config once more
        for line in sys.argv[1:]:
            sys.argv[1:] = line.split()
            with contextlib.suppress(SystemExit):
                uqgof.cli.main()
        assert not {"numpy", "torch"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script, *cases], check=True, capture_output=True, text=True)
    for message, line in zip(cases.values(), done.stderr.splitlines(), strict=True):
        assert message in line


@pytest.mark.parametrize("path", sorted(CONF.glob("model/*.yaml")), ids=lambda path: path.stem)
def test_a_built_in_config_lists_all_of_its_models_options(path):
    """Any other is refused unseen."""
    config = yaml.safe_load(path.read_bytes())
    target = pkgutil.resolve_name(config["_target_"])
    from_files = {"self", "train", "sample_weight", "given"}  # the task gives the last three to `wrap`
    assert (
        set(config)
        >= set(inspect.signature(target.__init__ if inspect.isclass(target) else target).parameters) - from_files
    )


def test_a_folder_and_a_variable_of_the_users(run):
    for name in ("1", "2"):
        write_events(f"parts/{name}.npz", pd.DataFrame(blobs(100, int(name))))
    assert run("fit", "train=parts", "key=events", "+k=2", "model.n_components=${k}", "output=out")[0] == 0
    assert result("out")["model"].items() >= {"n_train": 200, "n_components": 2}.items()
