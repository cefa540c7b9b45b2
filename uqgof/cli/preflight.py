"""Mistakes that show in a composed config, found before torch is imported."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from os.path import expanduser
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf

from uqgof.cli.config import CONF, PATH, Config, input_paths, keys_of, kind_of
from uqgof.cli.schema import TASKS, Kind, Reading
from uqgof.errors import InputError


def checked(composed: DictConfig, task: str | None, typed: list[str], job: Any) -> Config:
    """The config as plain values, with its names and paths as text. `job` is Hydra's own part of it."""
    config = cast(Config, OmegaConf.to_container(composed, resolve=True))
    if "sweep" not in job.callbacks or config.get("task") not in ([task] if task else [*TASKS]):
        raise InputError(f"the config must build on its task's, as in `defaults: [{task or 'validate'}, _self_]`")
    folders = [Path(each.path).resolve() for each in job.runtime.config_sources if each.schema == "file"]
    refuse_ignored_configs(folders[folders.index(CONF) + 1 :] if CONF in folders else [])
    _refuse_unknown_options(config, f"{composed} {OmegaConf.to_yaml(job.overrides.hydra)}", typed)
    if "test" in TASKS[config["task"]].groups:
        config["test"] = _test_options(config)
    if config.get("model_file") is None:
        _refuse_other_models_options(config, job.runtime.choices.get("preset"))
    elif any(each.lstrip("+").startswith("model.") for each in job.overrides.task):
        raise InputError("model_file= gives a model that is already fitted, so the model options cannot apply")
    config = _Texts(typed, folders, job.runtime.cwd if job.job.chdir else None).restored(config)
    for path in input_paths(config):
        if not path.exists():
            raise InputError(f"{path}: no such file")
    return config


@dataclass
class _Texts:
    """Makes text of the names and paths that a parser has taken for numbers, unless their spelling is lost."""

    typed: list[str]
    config_folders: list[Path]
    start: str | None  # of relative paths, if the job has left that folder

    def restored(self, value: Any, key: str = "") -> Any:
        kind = kind_of(key)
        if isinstance(value, dict) and (Kind.BY_NAME in kind or Kind.TEXT not in kind):
            names = [self._text(name, key).strip() if Kind.BY_NAME in kind else name for name in value]
            pairs = zip(names, value.values(), strict=True)
            return {name: self.restored(each, f"{key}.{name}".lstrip(".")) for name, each in pairs}
        if value is None or Kind.TEXT not in kind:
            return value
        if isinstance(value, list) and Kind.SEVERAL in kind:
            return [self.restored(each, key) for each in value]
        text = self._text(value, key)
        return str(Path(self.start, expanduser(text))) if self.start and kind & PATH else text  # noqa: PTH111

    def _text(self, value: Any, key: str) -> str:
        if isinstance(value, list | dict):
            raise InputError(f"{key} takes one name, not {value}")
        if isinstance(value, str) or (type(value) is int and value not in self._respelt_integers):
            return str(value)
        raise InputError(f"a name in {key} was read as {value!r} and may have lost its spelling; put it in quotes")

    @cached_property
    def _respelt_integers(self) -> list[Any]:
        """Those that the user wrote somewhere in another form, such as 2016_1, or 010 for 8."""
        files = (path for folder in self.config_folders if folder != CONF for path in folder.rglob("*.yaml"))
        text = " ".join([*self.typed, *(path.read_text("latin-1") for path in files)])
        words = set(re.findall(r"(?<![\w./'\"+-])[-+]?(?:0x[\da-fA-F]+|0b[01]+|\d[\d_]*(?::\d+)*)(?![\w./])", text))
        return [number for word in words if str(number := yaml.safe_load(word)) != word]


def no_such_option(name: str, others: Iterable[str], task: str | None) -> str:
    """`others` are the options that stand beside the last part of the dotted name."""
    section, dot, key = name.rpartition(".")
    nearest = [section + dot + each for each in difflib.get_close_matches(key, list(others), n=1)]
    return f"{name}: no such option; " + (
        f"did you mean {nearest[0]}?" if nearest else f"see `uqgof {task or 'TASK'} --help`"
    )


@cache
def _built_in(pattern: str) -> list[Config]:
    return [yaml.safe_load(path.read_bytes()) for path in CONF.glob(pattern)]


def refuse_ignored_configs(folders: list[Path]) -> None:
    """Of folders that are searched after the built-in one. Hydra takes the first config of a name."""
    names = [*(Path(f"{task}.yaml") for task in TASKS), *(path.relative_to(CONF) for path in CONF.rglob("*.yaml"))]
    for ignored in (folder / name for folder in folders if folder != CONF for name in names):
        if ignored.exists():
            raise InputError(f"{ignored} has the name of a built-in config and would be ignored; rename it")


def _refuse_unknown_options(config: Config, unresolved: str, typed: list[str]) -> None:
    """A file may serve several tasks, but a key added on the command line must be one of this task's."""
    own = {"task", "model", "test", "data_key", *keys_of(Reading), *keys_of(TASKS[config["task"]])}
    added = {re.split(r"[.=]", word.lstrip("+"))[0] for word in typed if word.startswith("+")}
    known = own | ({key for task in TASKS.values() for key in keys_of(task)} - added)
    for key in sorted(map(str, config.keys() - known)):  # one that something refers to is a variable of the user's
        if not re.search(rf"\$\{{[^}}]*\b{re.escape(key)}\b", unresolved):
            raise InputError(no_such_option(key, config.keys() & known, config["task"]))


def _test_options(config: Config) -> Config:
    """The built-in config lists them all, and supplies those that one of the user's leaves out."""
    (default,), given = _built_in("test/default.yaml"), config.get("test") or {}
    if not isinstance(given, dict):
        raise InputError("write the test's options as in test.n_toys=1000")
    for key in (key for key in given if key not in default):
        if key in config:
            raise InputError(f"test.{key}: no such option; did you mean {key}?")
        raise InputError(no_such_option(f"test.{key}", default, config["task"]))
    return cast(Config, default | given)


def _refuse_other_models_options(config: Config, preset: str | None) -> None:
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
