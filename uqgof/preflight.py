"""Mistakes that show in a composed config, found before torch is imported."""

import difflib
import re
from collections.abc import Iterable
from functools import cache
from os.path import expanduser
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from uqgof.errors import InputError

PACKAGE = Path(__file__).resolve().parent
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # installed, or a checkout
FILE_KEYS = ("train", "data", "signal", "model_file", "null_file", "covariance", "embedding_file")


def check(config: dict[str, Any], unresolved: str, job: Any) -> None:
    """`unresolved` is the config with its ${references} intact, and `job` is Hydra's own part of it."""
    _refuse_ignored_configs(job.runtime.config_sources)
    known = {key for each in _built_in("*.yaml") for key in each} | {"model", "test"}
    for key in sorted(config.keys() - known):  # one that something refers to is a variable of the user's
        if not re.search(rf"\$\{{[^}}]*\b{re.escape(key)}\b", f"{unresolved} {OmegaConf.to_yaml(job.overrides.hydra)}"):
            raise InputError(no_such_option(key, config.keys() & known, config["task"]))
    if not config.get("model_file"):
        _refuse_other_models_options(config, job.runtime.choices.get("preset"))
    elif any(each.startswith("model.") for each in job.overrides.task):
        raise InputError("model_file= gives a model that is already fitted, so the model options cannot apply")
    for path in paths_in(config, FILE_KEYS):
        if not path.exists():
            raise InputError(f"{path}: no such file")


def no_such_option(name: str, others: Iterable[str], task: str) -> str:
    """`others` are the options that stand beside the last part of the dotted name."""
    section, dot, key = name.rpartition(".")
    nearest = [section + dot + each for each in difflib.get_close_matches(key, list(others), n=1)]
    return f"{name}: no such option; " + (f"did you mean {nearest[0]}?" if nearest else f"see `uqgof {task} --help`")


def paths_in(settings: dict[str, Any], keys: Iterable[str]) -> list[Path]:
    named = (each if isinstance(each, list) else [each] for each in map(settings.get, keys))
    return [Path(expanduser(str(path))) for paths in named for path in paths if path is not None]  # noqa: PTH111


@cache
def _built_in(pattern: str) -> list[dict[str, Any]]:
    return [yaml.safe_load(path.read_bytes()) for path in CONF.glob(pattern)]


def _refuse_ignored_configs(sources: Any) -> None:
    """Hydra takes the first config of a name, and looks among the built-in ones first."""
    folders = [Path(each.path) for each in sources if each.schema == "file" and Path(each.path).resolve() != CONF]
    for built_in in CONF.rglob("*.yaml"):
        for folder in folders:
            if (ignored := folder / built_in.relative_to(CONF)).exists():
                raise InputError(f"{ignored} has the name of a built-in config and would be ignored; rename it")


def _refuse_other_models_options(config: dict[str, Any], preset: str | None) -> None:
    """The config of a built-in model lists all its options."""
    model = config["model"] if isinstance(config.get("model"), dict) else {}
    own = {key for each in _built_in("model/*.yaml") if each.get("_target_") == model.get("_target_") for key in each}
    if own and (unknown := [str(key) for key in model if key not in own and not str(key).startswith("_")]):
        if any(unknown[0] in each.get("model", ()) for each in _built_in(f"preset/{preset}.yaml")):
            raise InputError(
                f"preset={preset} is for another model: it sets model.{unknown[0]}, which {model['_target_']} "
                "does not have; leave out preset= or model="
            )
        raise InputError(no_such_option(f"model.{unknown[0]}", own, config["task"]))
