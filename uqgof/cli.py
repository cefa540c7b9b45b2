"""The `uqgof` command: Hydra composes a config from `conf/`, and a task runs it."""

import io
import json
import os
import re
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, InstantiationException, MissingConfigException, OverrideParseException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from uqgof import preflight
from uqgof.config import PLACEMENT_KEYS, settings_of
from uqgof.errors import InputError
from uqgof.preflight import CONF

TASKS = {
    "validate": "fit a model to a training sample, and test it against data",
    "fit": "fit a model and save it",
    "sample": "draw events from a saved model",
    "marginals": "plot a saved model with its uncertainty bands",
    "closure": "measure how far a model can be trusted",
    "power": "measure what signal the test would find",
    "embed": "train an encoder from many features to a few dimensions, or apply one",
    "tension": "fit or average data sets that may disagree",
    "toys": "make a null distribution to use again, whole or in shards",
    "gather": "gather a sweep's results into one table and plot",
}
LIST_KEYS = ("data", "classes", "covariance", "null_file", "model.members")  # those that may name several files
PATH_KEYS = (*LIST_KEYS, "train", "signal", "model_file", "embedding_file", "model.events", "output", "sweep")
MISTAKES = (InputError, MemoryError, OSError, HydraException, OmegaConfBaseException, YAMLError)
HYDRA_FLAGS = (
    *("--help", "--hydra-help", "--version", "--cfg", "--resolve", "--package", "--run", "--multirun", "--info"),
    *("--shell-completion", "--config-path", "--config-name", "--config-dir", "--experimental-rerun"),
    *("-h", "-c", "-p", "-r", "-m", "-i", "-sc", "-cp", "-cn"),
)
NO_ARGUMENT = r"\1 has no option \2, which is set by its config, a preset or +model.\2"

USAGE = """\
uqgof: does a fitted density agree with data, within the fit's own uncertainty?

Usage: uqgof TASK [key=value ...]

Tasks:
{tasks}

Examples:
  uqgof validate
  uqgof validate train=sim.parquet data=obs.root 'columns=[pt,eta]' output=out
  uqgof validate train=a.csv data=b.csv -m model.n_components=8,16,32

With no files, a task runs on a built-in toy. `uqgof TASK --help` lists its options."""


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE.format(tasks="\n".join(f"  {name:<11}{purpose}" for name, purpose in TASKS.items())))
        return
    if arguments == ["--version"]:
        print("uqgof", version("uqgof"))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow encoding must not cost the summary
    sweep = bool({"-m", "--multirun"} & set(arguments))
    task, *rest = _flags_last(arguments)
    if task not in TASKS:
        _fail(f"{task!r} is not a task; choose from {', '.join(TASKS)}")
    for flag in (argument.partition("=")[0] for argument in rest if argument.startswith("-")):
        if not any(known.startswith(flag) for known in HYDRA_FLAGS):
            _fail(f"{flag}: no such option; write key=value, without dashes, and see `uqgof {task} --help`")
    sys.argv[1:] = [_quote_path(argument, sweep) for argument in rest]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, instead of printing a traceback of its own
    try:
        hydra.main(str(CONF), task, version_base="1.3")(_run_job)()
    except MISTAKES as error:
        _fail(_explain(error, task))
    except UnicodeDecodeError as error:
        if not any(argument.startswith("--config-dir") for argument in rest):
            raise
        _fail(f"a file is not UTF-8 ({error}); save your configs as UTF-8")
    except KeyboardInterrupt:
        sys.exit(130)


def _flags_last(arguments: list[str]) -> list[str]:
    """Hydra takes the overrides only in one unbroken run."""
    joined, remaining = [], iter(arguments)
    for argument in remaining:
        joined.append(f"--config-dir={next(remaining, '')}" if argument in ("-cd", "--config-dir") else argument)
    return sorted(joined, key=lambda argument: argument.partition("=")[0] in ("-m", "--multirun", "--config-dir"))


def _run_job(composed: DictConfig) -> None:
    job = HydraConfig.get()
    in_sweep = job.mode == RunMode.MULTIRUN
    config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
    folder = Path(job.sweep.dir, str(job.sweep.subdir)) if in_sweep else Path(job.run.dir)
    if in_sweep and _has_finished(folder, config):
        print(f"Already finished: {folder}\n")
        return
    try:
        preflight.check(config, str(composed), job)
        from uqgof import tasks  # late: torch takes a second to import

        summary = tasks.run(config, folder, in_sweep and job.launcher._target_.endswith(".LocalLauncher"))
    except KeyboardInterrupt:
        print(f"uqgof: interrupted; to resume, repeat the command with output={config['output']}", file=sys.stderr)
        raise
    except MISTAKES as error:
        with suppress(OSError):
            folder.rmdir()  # Hydra made it before the job could fail; it goes only if empty
        if in_sweep:
            raise  # Hydra finishes the other jobs, then names this one
        _fail(_explain(error, config["task"]))
    print(summary + ("\n" if in_sweep else ""), flush=True)


def _has_finished(folder: Path, config: dict[str, Any]) -> bool:
    """Did an earlier attempt at the same sweep finish this job, on files that have not changed since?"""
    path = folder / "result.json"
    if not path.exists() or settings_of(json.loads(path.read_bytes()).get("config", {})) != settings_of(config):
        return False
    named = preflight.paths_in(settings_of(config), set(PATH_KEYS) - {"output"})
    files = (file for each in named for file in (each, *each.glob("*")))
    if changed := [file for file in files if file.stat().st_ctime_ns > path.stat().st_mtime_ns]:
        raise InputError(f"{changed[0]} has changed since {folder} was made from it; choose another output folder")
    return True


class Sweep(Callback):
    """Guards a sweep's folder against another sweep, and gathers its results at the end."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        record = Path(config.hydra.sweep.dir, "multirun.yaml")  # Hydra rewrites it before any job could object
        if record.exists() and _choices(OmegaConf.load(record)) != _choices(config):
            _fail(f"{record.parent} already holds a sweep with other settings; choose another output folder")

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        if not any(Path(config.hydra.sweep.dir).glob("*/result.json")):
            return  # Hydra goes on to name the first job's failure
        from uqgof import tasks

        try:
            print(tasks.run({"task": "gather", "sweep": config.hydra.sweep.dir, "scheduler": None}, Path()))
        except MISTAKES as error:
            _fail(_explain(error, "gather"))


def _choices(config: Any) -> list[str]:
    return [config.task, *(each for each in config.hydra.overrides.task if each.split("=")[0] not in PLACEMENT_KEYS)]


def _quote_path(argument: str, sweep: bool) -> str:
    """Quote a path, since Hydra's grammar takes no accents, brackets or "=" without. A sweep keeps its commas."""
    key, _, value = argument.partition("=")
    is_varied_sample = key.lstrip("+").startswith("systematics.") and key.endswith((".up", ".down"))
    is_class = key.lstrip("+").startswith("classes.")
    if not (key in PATH_KEYS or is_varied_sample or is_class) or value == "null" or value.startswith(("'", '"')):
        return argument
    if key in LIST_KEYS and value[:1] + value[-1:] == "[]" and not Path(value).exists():
        return argument  # a list of files
    paths = value.split(",") if sweep and key != "output" and not Path(value).exists() else [value]
    return f"{key}=" + ",".join(QuotedString(os.path.expanduser(path), Quote.single).with_quotes() for path in paths)  # noqa: PTH111


def _explain(error: Exception, task: str) -> str:
    if isinstance(error, InstantiationException) and error.__cause__:
        return re.sub(
            r"(\w+)\.__init__\(\) got an unexpected keyword argument '(.+?)'.*", NO_ARGUMENT, str(error.__cause__)
        )
    if isinstance(error, MemoryError):
        return "out of memory; use fewer events, a smaller model or fewer workers"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, YAMLError):
        return "a config is not valid YAML: " + " ".join(str(error).split())
    first_line = str(error).partition("\n")[0]
    if isinstance(error, OverrideParseException):
        return f"cannot read {error.override!r}; write key=value, and quote odd text twice: \"columns=['a b','x=1']\""
    if isinstance(error, MissingConfigException) and error.options:
        return f"{first_line}; choose from {', '.join(error.options)}, or a .yaml file of yours in --config-dir"
    if first_line.startswith("Ambiguous value"):
        return f"{first_line}; write a list as key=[a,b], or add -m to sweep over the values"
    if unknown := re.match(r"Could not override '(.+?)'", first_line):
        section = getattr(error.__cause__, "parent_node", None)
        others = cast(dict[str, Any], OmegaConf.to_container(section)) if isinstance(section, DictConfig) else {}
        return preflight.no_such_option(unknown[1], [*others, *settings_of(others)], task)
    return first_line


def _fail(message: str) -> NoReturn:
    print("uqgof:", *message.splitlines(), file=sys.stderr)
    sys.exit(2)
