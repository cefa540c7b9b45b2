"""The `uqgof` command: Hydra composes a config from the schema and `conf/`, and a task runs it."""

import atexit
import gc
import io
import os
import re
import shlex
import shutil
import sys
import traceback
from argparse import Namespace
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn, cast

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, InstantiationException, MissingConfigException, OverrideParseException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from uqgof.cli import overrides, preflight, usage
from uqgof.cli.config import CONF, Config, register
from uqgof.cli.schema import TASKS
from uqgof.errors import InputError
from uqgof.report.settings import PLACEMENT_KEYS, settings_of

MISTAKES = (InputError, MemoryError, OSError, HydraException, OmegaConfBaseException, YAMLError)
FAILURES_FOLDER = ".failures"  # in which a sweep's jobs, wherever they run, leave a line for its end
NO_ARGUMENT = r"\1 has no option \2, which is set by its config, a preset or +model.\2"


def main() -> None:
    # The libraries make half a million objects that last. To search those for garbage, then and at the exit, takes 1 s.
    gc.set_threshold(10_000, 10, 1000)
    atexit.register(gc.freeze)
    arguments = sys.argv[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(usage.overview())
        return
    if arguments == ["--version"]:
        print("uqgof", version("uqgof"))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow encoding must not cost the summary
    flags, unknown = get_args_parser().parse_known_intermixed_args(arguments)
    words = vars(flags).pop("overrides")
    task = words.pop(0) if words and not (flags.config_name and "=" in words[0]) else None
    if task not in TASKS and (task or not flags.config_name):
        _fail(f"{task or arguments[0]!r} is not a task; choose from {', '.join(TASKS)}")
    if unknown:
        flag = unknown[0].partition("=")[0]
        _fail(f"{flag}: no such option; write key=value, without dashes, and see `uqgof {task or 'TASK'} --help`")
    if flags.help:
        print(usage.task_help(task) if task else usage.overview())
        return
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, instead of printing a traceback of its own
    sources = [
        f"--config-{each}={value}" for each in ("name", "path", "dir") if (value := vars(flags)[f"config_{each}"])
    ]
    try:
        _choose_primary_config(flags, task)
        given = (
            f"--{name.replace('_', '-')}={value}".removesuffix("=True") for name, value in vars(flags).items() if value
        )
        sys.argv[1:] = [*map(overrides.as_typed, words), *given]  # Hydra takes the overrides only in one unbroken run
        hydra.main(str(CONF), task, version_base="1.3")(lambda composed: _job(composed, task, words, sources))()
    except MISTAKES as error:
        _fail(_explain(error, task))
    except UnicodeDecodeError as error:
        if not flags.config_dir:
            raise
        _fail(f"a file is not UTF-8 ({error}); save your configs as UTF-8")
    except ValueError as error:
        if not str(error).startswith(("Only one of --run", "The --resolve flag")):  # Hydra's words on its flags
            raise
        _fail(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _choose_primary_config(flags: Namespace, task: str | None) -> None:
    """Keep the built-in configs within reach of the user's own, and put the task's beneath one that builds on none."""
    register([task] if task and not flags.config_name else TASKS)  # a config of the user's may build on any
    store = ConfigStore.instance()
    if flags.config_path and "://" not in flags.config_path:
        flags.config_path = str(Path(flags.config_path).absolute())  # Hydra would start from this package
    if flags.config_path:
        flags.config_dir = flags.config_dir or str(CONF)
        for replacement in Path(flags.config_path).glob("*.yaml"):
            store.repo.pop(replacement.name, None)  # Hydra would take the stored config for the file's schema
    elif flags.config_dir:
        preflight.refuse_ignored_configs([Path(flags.config_dir).resolve()])
    name = (flags.config_name or "").removesuffix(".yaml")
    paths = (Path(folder, f"{name}.yaml") for folder in (flags.config_path, flags.config_dir) if folder)
    own = next((OmegaConf.load(path) for path in paths if path.is_file()), None)
    if isinstance(own, DictConfig) and "defaults" not in own and (base := task or own.get("task")):
        flags.config_name = f"{name}_on_{base}"
        store.store(flags.config_name, {"defaults": [base, name, "_self_"]})


def _job(composed: DictConfig, task: str | None, typed: list[str], sources: list[str]) -> None:
    job = HydraConfig.get()
    in_sweep = job.mode == RunMode.MULTIRUN
    try:
        print(_run(composed, task, typed, sources, job) + ("\n" if in_sweep else ""), flush=True)
    except KeyboardInterrupt:
        print(f"uqgof: interrupted; to resume, repeat the command with output={composed.output}", file=sys.stderr)
        raise
    except Exception as error:
        with suppress(OSError):
            Path(job.runtime.output_dir).rmdir()  # Hydra made it before the job could fail; it goes only if empty
        if in_sweep:
            _note_failure(error, task, job)  # Hydra would name only the first
        elif isinstance(error, MISTAKES):
            _fail(_explain(error, task))
        else:
            raise


def _run(composed: DictConfig, task: str | None, typed: list[str], sources: list[str], job: Any) -> str:
    config = preflight.checked(composed, task, typed, job)
    words = job.overrides.task if job.mode == RunMode.MULTIRUN else typed
    config["command"] = _repeating([*filter(None, [task]), *words, *sources])
    from uqgof.cli import tasks  # late: torch takes a second to import

    folder = Path(job.runtime.output_dir)
    if job.mode != RunMode.MULTIRUN:
        return tasks.run_task(config, folder if job.job.chdir else Path(job.run.dir))
    folder = folder if job.job.chdir else Path(job.sweep.dir, str(job.sweep.subdir))
    return tasks.run_in_sweep(config, folder, job.job.num, job.launcher._target_.endswith(".LocalLauncher"))


def _repeating(words: list[str]) -> str:
    """The command that gives this job's result again, in a new folder."""
    kept = (word.partition("=") for word in words if not re.match(r"\+*(output=|hydra\.(run|sweep)\.)", word))
    return " ".join(["uqgof", *(_for_shell(key) + sign + _for_shell(value) for key, sign, value in kept)])


def _for_shell(text: str) -> str:
    """Double quotes read better around single ones, where the shell leaves all within them alone."""
    is_plainer = "'" in text and not re.search(r'["$`\\]|!(?!=)', text)
    return f'"{text}"' if is_plainer else text and shlex.quote(text)


def _note_failure(error: Exception, task: str | None, job: Any) -> None:
    if isinstance(error, MISTAKES):
        cause = _explain(error, task)
    else:
        traceback.print_exception(error)
        cause = f"{type(error).__name__}: {error}"
    folder = Path(job.runtime.cwd, job.sweep.dir, FAILURES_FOLDER)
    folder.mkdir(parents=True, exist_ok=True)
    line = f"job {job.job.num} ({' '.join(job.overrides.task)}) failed: {cause}"
    (folder / str(job.job.num)).write_bytes(os.fsencode(" ".join(line.splitlines())))


class Sweep(Callback):
    """Guards a sweep's folder against another sweep. At the end it names the failed jobs, or gathers the results."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        record = Path(config.hydra.sweep.dir, "multirun.yaml")  # Hydra rewrites it before any job could object
        if record.exists() and _choices(OmegaConf.load(record)) != _choices(config):
            _fail(f"{record.parent} already holds a sweep with other settings; choose another output folder")
        shutil.rmtree(record.with_name(FAILURES_FOLDER), ignore_errors=True)

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        failures = Path(config.hydra.sweep.dir, FAILURES_FOLDER).glob("[0-9]*")
        if notes := sorted(failures, key=lambda path: int(path.name)):
            _fail(*(os.fsdecode(path.read_bytes()) for path in notes))
        from uqgof.cli import tasks

        try:
            print(tasks.run_task({"task": "gather", "sweep": config.hydra.sweep.dir, "scheduler": None}, Path()))
        except MISTAKES as error:
            _fail(_explain(error, "gather"))


def _choices(config: Any) -> list[Any]:
    """What decides which jobs a sweep has, and where each lies."""
    plain = cast(Config, OmegaConf.to_container(config.hydra))
    given = [each for each in plain["overrides"]["task"] if each.split("=")[0] not in PLACEMENT_KEYS]
    return [config.task, given, plain["sweeper"].get("params"), plain["sweep"]["subdir"]]


def _explain(error: Exception, task: str | None) -> str:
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
        others = cast(Config, OmegaConf.to_container(section)) if isinstance(section, DictConfig) else {}
        return preflight.no_such_option(unknown[1], [*others, *settings_of(others)], task)
    return first_line


def _fail(*messages: str) -> NoReturn:
    for message in messages:
        print("uqgof:", *message.splitlines(), file=sys.stderr)
    sys.exit(2)
