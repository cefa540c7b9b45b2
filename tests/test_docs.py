"""The manual: its examples run, its commands compose, its links hold, and its references are complete."""

import json
import re
import runpy
import shlex
from functools import partial
from pathlib import Path

import pytest
import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser

import uqgof
from uqgof.report.settings import PLACEMENT_KEYS, settings_of

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
FENCE = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(page):
    names = {"__name__": "__main__"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[ROOT / page], re.DOTALL)), names)
    return names


def write_files(page):
    """A block whose first line is a comment with one name is a file."""
    for content, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGES[ROOT / page], re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")


def assert_results_are_documented():
    documented = set(re.findall(r"`(\w+)`", PAGES[ROOT / "docs/outputs.md"]))
    for path in Path().glob("*/result.json"):
        assert set(json.loads(path.read_bytes())) - documented == set()


def assert_shows(page, printed, start):
    """The block of the page that starts so holds only lines that were printed."""
    (block,) = (each for each in FENCE.findall(PAGES[ROOT / page]) if each.startswith(f"```\n{start}"))
    assert set(block.splitlines()[1:-1]) <= set(printed.splitlines())


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("verdict", "out/report.html"),
        ("analyses", "weighted.safetensors"),
        ("python", "toy.safetensors"),
        ("tilted", "tilted.safetensors"),
        ("studies", "marginals.pdf"),
        ("scaling", "null1.jsonl"),
        ("files", "sim.parquet"),
    ],
)
def test_a_page_runs(name, written):
    run(f"docs/{name}.md")
    assert Path(written).exists()
    assert_results_are_documented()


def test_the_readme_finds_its_signal(monkeypatch, capsys):
    quick = {"model": uqgof.GaussianMixture(10, n_starts=1), "calibration": "asymptotic", "reference_size": 4096}
    monkeypatch.setattr(uqgof, "validate", partial(uqgof.validate, kernels=uqgof.Kernels(50), **quick))
    run("README.md")
    assert capsys.readouterr().out.startswith("Verdict      data_differ")


def test_the_fitters_tutorial_gives_what_it_shows(capsys):
    page = "docs/tutorials/tension.md"
    result = run(page)["result"]
    assert_shows(page, capsys.readouterr().out, "Component 1")
    assert result.statistic > 5 * result.null_distribution.max()
    assert Path("MySet/MySet.info").exists()
    assert_results_are_documented()
    write_files(page)
    assert_shows(page, str(uqgof.tension(uqgof.read_measurements("masses.csv"), n_components=2)), "Agreement")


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
        for word in (word for word in words if word != "-m"):
            key, override = word.partition("=")[0], parser.parse_override(word.replace("$", ""))
            is_sweep = override.is_sweep_override()
            assert "-m" in words or not is_sweep, command
            overrides[key] = f"{key}={next(override.sweep_string_iterator())}" if is_sweep else word.replace("$", "")
        chosen = tuple(word for key, word in overrides.items() if (ROOT / "conf" / key).is_dir())
        groups.setdefault((task, chosen), {}).update(overrides)
    assert {task for task, _ in groups} == {path.stem for path in ROOT.glob("conf/*.yaml")} - {"common", "study"}
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        for (task, _), overrides in groups.items():
            assert compose(task, [*overrides.values(), f"hydra.searchpath=['{tmp_path / 'conf'}']"]).task == task


def test_the_reference_has_exactly_the_keys_and_choices_of_the_configs():
    page = PAGES[ROOT / "docs/command.md"]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    documented = {name for name in re.findall(r"`(.*?)`", first_cells) if "=" not in name}
    keys = set()
    for path in (ROOT / "conf").rglob("*.yaml"):
        group = "" if path.parent.name == "conf" else path.parent.name
        if len(list(path.parent.iterdir())) > 1 and group:
            assert f"`{group}={path.stem}`" in page
        if group not in ("preset", "experiment"):  # those only change the others' keys
            config = yaml.safe_load(path.read_bytes())
            own = {key: value or None for key, value in config.items() if key not in ("defaults", "hydra", "task")}
            keys |= set(settings_of(own, group and f"{group}."))
    keys = {key for key in keys if not key.endswith(("._target_", ".seed", ".device"))}
    assert documented == keys | set(PLACEMENT_KEYS)


def test_the_api_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs/make_api.py"))["page"]()
    assert page == PAGES[ROOT / "docs/api.md"], "run `make docs`"


def anchors(text):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_holds_and_the_readme_lists_every_page():
    broken, listed = [], {ROOT / "README.md"}
    for path, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", FENCE.sub("", text)):
            target = (path.parent / file).resolve() if file else path
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{path.name}: {file}#{anchor}")
            if path.name == "README.md":
                listed.add(target)
    assert broken == []
    assert set(PAGES) - listed == set()
