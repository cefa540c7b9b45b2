"""What `--help` prints."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from uqgof.cli.config import CONF
from uqgof.cli.schema import TASKS, TwoSamples

OVERVIEW = """\
uqgof: does a fitted density agree with data, within the fit's own uncertainty?

Usage: uqgof TASK [key=value ...]

Tasks:
{tasks}

Examples:
  uqgof validate
  uqgof validate train=sim.parquet data=obs.root 'columns=[pt,eta]' output=out
  uqgof validate train=a.csv data=b.csv -m model.n_components=8,16,32
  uqgof compare train=a.csv data=b.csv

With no files, a task runs on a built-in toy. `uqgof TASK --help` lists its options."""
FLAGS = """\
Add -m to sweep over comma-separated values, each job in its own folder.
--cfg job prints all settings, and --hydra-help lists Hydra's own flags."""


class Key(NamedTuple):
    name: str
    default: str  # as it is typed; empty if the meaning tells it
    meaning: str


def overview() -> str:
    return OVERVIEW.format(tasks="\n".join(f"  {name:<11}{purpose_and_examples(name)[0]}" for name in TASKS))


def task_help(name: str) -> str:
    purpose, examples = purpose_and_examples(name)
    sections = [[*schema_keys(TASKS[name]())]]
    if "test" in TASKS[name].groups:
        sections.append([*group_keys("test/default")])
    if "preset" in TASKS[name].groups:  # the other tasks seldom fit a model
        sections.append(
            [_choice("preset"), _choice("model", "gaussian_mixture"), *group_keys("model/gaussian_mixture")]
        )
    tables = ("\n".join(map(_line, keys)) for keys in sections)
    return "\n\n".join([purpose, textwrap.indent("\n".join(examples), "  "), *tables, FLAGS])


def purpose_and_examples(name: str) -> tuple[str, list[str]]:
    purpose, _, *examples = (inspect.getdoc(TASKS[name]) or "").splitlines()
    return purpose, examples


def schema_keys(settings: Any, prefix: str = "") -> Iterator[Key]:
    """A class's own keys come before those that it inherits, except the files of two samples."""
    declared = {each.name: each for each in fields(settings)}
    bases = sorted(type(settings).__mro__, key=lambda base: base is not TwoSamples)
    for name in dict.fromkeys(key for base in bases for key in inspect.get_annotations(base)):
        if is_dataclass(value := getattr(settings, name)):
            yield from schema_keys(value, f"{name}.")
        elif name in declared:
            typed = "" if value in (None, {}) or "${" in str(value) else str(value).lower()
            yield Key(prefix + name, typed, declared[name].metadata["meaning"])


def group_keys(config: str) -> Iterator[Key]:
    """The keys of a config such as `model/tilted` that have a comment beside them."""
    group, section = config.partition("/")[0], ""
    for indent, name, value, meaning in re.findall(
        r"^( *)(\w+): ?(.*?)(?: ?# (.*))?$", (CONF / f"{config}.yaml").read_text("utf-8"), re.MULTILINE
    ):
        section = section if indent else f"{name}."
        if meaning:
            typed = "" if value in ("null", "{}") or "${" in value else value
            yield Key(f"{group}.{section if indent else ''}{name}", typed, meaning)


def _choice(group: str, default: str = "") -> Key:
    return Key(group, default, f"One of {', '.join(sorted(path.stem for path in CONF.glob(f'{group}/*.yaml')))}.")


def _line(key: Key) -> str:
    start = f"  {key.name}={key.default} ".ljust(28)
    return textwrap.fill(key.meaning.replace("`", ""), 120, initial_indent=start, subsequent_indent=" " * 28)
