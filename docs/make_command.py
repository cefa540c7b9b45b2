"""Writes the tables of command.md from the tasks' schema and the comments in `conf/`. `make docs` runs it.

A line such as `<!-- table: validate -->` says which table follows it. The rest of the page is written by hand.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from uqgof.cli import schema, usage
from uqgof.cli.config import CONF

PAGE = Path(__file__).with_name("command.md")
SHARED = {"common": [schema.Task], "reading": [schema.Selection, schema.Reading, schema.SavedModel]}


def page() -> str:
    marked = re.compile(r"^(<!-- table: (.+) -->\n)(?:\|.*\n)*", re.MULTILINE)
    return marked.sub(lambda match: match[1] + table(match[2]), PAGE.read_text(encoding="utf-8"))


def table(name: str) -> str:
    if name == "tasks":
        tasks = ((task, *usage.purpose_and_examples(task)) for task in schema.TASKS)
        rows = ((f"[`{task}`](#{anchor(task)})", purpose, f"`{examples[0]}`") for task, purpose, examples in tasks)
        return markdown(("Task", "Purpose", "Example"), rows)
    if name == "choices":
        paths = [path for group in ("preset", "experiment") for path in sorted(CONF.glob(f"{group}/*.yaml"))]
        comments = (path.read_text(encoding="utf-8").splitlines()[1].removeprefix("# ") for path in paths)
        choices = (f"`{path.parent.name}={path.stem}`" for path in paths)
        return markdown(("Choice", "What it sets"), zip(choices, comments, strict=True))
    cells = ((f"`{key.name}`", key.default and f"`{key.default}`", key.meaning) for key in keys(name))
    return markdown(("Key", "Default", "Meaning"), cells)


def keys(name: str) -> list[usage.Key]:
    """A task's table leaves out the keys that the shared tables hold."""
    if name in SHARED:
        return [*dict.fromkeys(key for settings in SHARED[name] for key in usage.schema_keys(settings()))]
    if name in schema.TASKS:
        shared = [key for each in SHARED for key in keys(each)]
        return [key for key in usage.schema_keys(schema.TASKS[name]()) if key not in shared]
    return list(usage.group_keys(name))


def anchor(task: str) -> str:
    return "closure-and-power" if task in ("closure", "power") else task


def markdown(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
