"""The manual's commands compose, and its page on the command is complete."""

import re
import runpy
import shlex
from dataclasses import asdict
from pathlib import Path

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser

from uqgof.cli.config import register
from uqgof.cli.overrides import as_typed
from uqgof.cli.schema import TASKS
from uqgof.report.settings import entries

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
FENCE = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def write_files(page):
    """A block whose first line is a comment with one name is a file."""
    for content, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGES[ROOT / page], re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")


def commands():
    """Each line of a block, and each piece of inline code, that gives a task its settings."""
    for text in PAGES.values():
        blocks = "\n".join(FENCE.findall(text)).replace("\\\n", " ")
        yield from re.findall(r"^uqgof [a-z]+ .*=.*", blocks, re.MULTILINE)
        yield from re.findall(r"`(uqgof [a-z]+ [^`]*=[^`]*)`", FENCE.sub("", text))


def test_every_command_composes(tmp_path):
    """A task's commands that choose the same configs are composed at once, as each composition takes a while."""
    write_files("docs/tutorials/model.md")
    groups, parser = {}, OverridesParser.create()
    for command in commands():
        _, task, *words = shlex.split(command.replace("--config-dir conf", ""), comments=True)
        overrides = {}
        for word in (as_typed(word) for word in words if word != "-m"):
            key, override = word.partition("=")[0], parser.parse_override(word.replace("$", ""))
            is_sweep = override.is_sweep_override()
            assert "-m" in words or not is_sweep, command
            overrides[key] = f"{key}={next(override.sweep_string_iterator())}" if is_sweep else word.replace("$", "")
        chosen = tuple(word for key, word in overrides.items() if (ROOT / "conf" / key).is_dir())
        groups.setdefault((task, chosen), {}).update(overrides)
    assert {task for task, _ in groups} == set(TASKS)
    register()
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        for (task, _), overrides in groups.items():
            assert compose(task, [*overrides.values(), f"hydra.searchpath=['{tmp_path / 'conf'}']"]).task == task


def keys_in(config, prefix=""):
    return {key for key, _ in entries({key: value or None for key, value in config.items()}, prefix)}


def test_the_reference_has_exactly_the_keys_and_choices_of_the_configs():
    page = PAGES[ROOT / "docs/command.md"]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    documented = {name for name in re.findall(r"`(.*?)`", first_cells) if "=" not in name}
    keys = {key for task in TASKS.values() for key in keys_in(asdict(task()))}
    for path in ROOT.glob("conf/*/*.yaml"):
        group = path.parent.name
        if len(list(path.parent.iterdir())) > 1:
            assert f"`{group}={path.stem}`" in page
        if group not in ("preset", "experiment"):  # those only change the others' keys
            keys |= keys_in(yaml.safe_load(path.read_bytes()), f"{group}.")
    keys = {key for key in keys if not key.endswith(("._target_", ".seed", ".device", ".defaults"))}
    assert documented - {"model.trained._target_"} == keys - {
        "model.base.n_members"
    }  # `model.base` stands for the keys below it


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_command.py"))["page"]()
    assert page == PAGES[ROOT / "docs/command.md"], "run `make docs`"
