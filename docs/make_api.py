"""Writes api.md from the signatures and docstrings of the public names. `make docs` runs it."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import uqgof
from uqgof.null_model import NullModel

PAGE = Path(__file__).with_name("api.md")
RESULTS = (  # what the public functions return
    "validation.report:Report",
    "validation.localization:Region",
    "engine.result:Result",
    "engine.result:FitResult",
    "two_sample.comparison:SampleComparison",
    "two_sample.reweighting.result:Reweighting",
    "two_sample.reweighting.reweighter:Reweighter",
    "sidebands.result:Search",
    "sidebands.regions:SignalRegion",
    "generators.ranking:GeneratorRanking",
    "studies.study:Study",
    "report.estimate:Estimate",
    "global_fit.tension:TensionReport",
    "global_fit.recommended.recommendation:Camp",
    "global_fit.least_squares:LeastSquares",
    "global_fit.likelihood.spread:Spread",
)
HOOKS = {"__call__", "_fit", "_log_prob", "_sample", "_create_layers", "_fit_weighted", "_freeze_choices"}
EVERYDAY = {"fit", "sample", "save", "at"}  # of the methods that a model overrides, the ones worth showing again
PLUMBING = {
    "of",
    "on",
    "rows",
    "result_rows",
    "settings",
    "require",
    "variation",
    "paired_with",
    "is_transformation",
    "statistic_for",
    "changes_the_rate",
    "from_file",
    "facts_of",
    "trials",
    "records",
}
PLUMBING |= {"fits", "solution", "points", "gaussian", "centers", "ahead", "behind", "length"}
HEAD = """# API reference

`make docs` generates this page from the source. Events are arrays, tensors or data frames of shape `(N, D)`
or `(N,)`, in your own units. A model lists what it adds to [`DensityModel`](#densitymodel)."""


def page() -> str:
    public = {name: getattr(uqgof, name) for name in uqgof.__all__ if not name.startswith("_")}
    modules = {name: each for name, each in public.items() if inspect.ismodule(each)}
    chapters = {
        "Functions": {name: each for name, each in public.items() if inspect.isfunction(each)},
        "Classes": {name: each for name, each in public.items() if inspect.isclass(each)},
        "Results": {path.partition(":")[2]: resolve_name(f"uqgof.{path}") for path in RESULTS},
        **{name: dict(contents(module)) for name, module in modules.items()},
    }
    links = {title: ", ".join(f"[`{name}`](#{name.lower()})" for name in names) for title, names in chapters.items()}
    parts = [HEAD, "\n".join(f"- **{title}:** {line}" for title, line in links.items())]
    for title, names in chapters.items():
        parts += [f"## {title}", prose(modules[title]) if title in modules else ""]
        for name, each in names.items():
            prefix = f"uqgof.{title}." if title in modules else "uqgof."
            parts.append(f"### {name}")
            if title != "Results" and not is_exception(each):
                parts.append(f"```\n{textwrap.fill(prefix + call(name, each), 110, subsequent_indent='    ')}\n```")
            parts += [prose(each), members(each) if inspect.isclass(each) else ""]
    return "\n\n".join(filter(None, parts)) + "\n"


def contents(module: Any) -> Iterator[tuple[str, Any]]:
    own = [name for name, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__]
    return ((name, getattr(module, name)) for name in getattr(module, "__all__", own) if not name.startswith("_"))


def is_exception(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, Exception)


def call(name: str, value: Any) -> str:
    """The signature without its annotations, which the docstrings put better."""
    signature = inspect.signature(value.__init__ if inspect.isclass(value) and not issubclass(value, tuple) else value)
    kept = [each for each in signature.parameters.values() if each.name not in ("self", "cls")]
    bare = [each.replace(annotation=each.empty, default=shown(each.default)) for each in kept]
    return name + str(inspect.Signature(bare))


class Verbatim(str):
    __repr__ = str.__str__


def shown(default: Any) -> Any:
    if default is inspect.Parameter.empty or isinstance(default, str | int | float | tuple | None):
        return default
    return Verbatim(getattr(default, "__name__", "..."))


def prose(value: Any) -> str:
    """The docstring as Markdown: its arguments as a list, and its examples as code."""
    text = inspect.cleandoc(value.__doc__ or "")
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):  # a dataclass has made it up
        return ""
    text = re.sub(r"^>>>.*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
    text = re.sub(r"\n {8}(?=\S)", " ", text)
    text = re.sub(
        r"^ {4}([\w, ]+): ", lambda match: f"- `{match[1]}`: ".replace(", ", "`, `"), text, flags=re.MULTILINE
    )
    return text.replace("Args:\n", "").replace("Raises:\n", "Raises:\n\n")


def members(cls: Any) -> str:
    """A list of the fields, properties and methods. Those without a description share its last line."""
    is_model = cls is not uqgof.DensityModel and issubclass(cls, NullModel)
    texts: dict[str, str] = {}
    labels: dict[str, str] = {}
    for owner in [cls] if is_model else [each for each in cls.__mro__ if each.__module__.startswith("uqgof.")]:
        for name, label, text in defined_in(owner):
            is_override = is_model and hasattr(uqgof.DensityModel, name) and not (text and name in EVERYDAY)
            if (name in HOOKS or not name.startswith("_")) and name not in PLUMBING and not is_override:
                labels[name], texts[name] = labels.get(name, label), texts.get(name) or text
    lines = [f"- `{labels[name]}`: " + re.sub(r"\n(?=.)", "\n  ", text) for name, text in texts.items() if text]
    if plain := [f"`{labels[name]}`" for name, text in texts.items() if not text]:
        lines.append(f"- {', '.join(plain)}")
    return "\n".join(["**Members**\n", *lines]) if lines else ""


def defined_in(cls: Any) -> Iterator[tuple[str, str, str]]:
    """Each member's name, how it is written, and its description: for a field, the comment beside it."""
    if (is_dataclass(cls) and "Args:" not in (cls.__doc__ or "")) or issubclass(cls, tuple):
        for name, comment in re.findall(r"^    (\w+): .*?(?:  # (.*))?$", inspect.getsource(cls), re.MULTILINE):
            yield name, name, comment
    for name, member in vars(cls).items():
        if isinstance(member, property | cached_property):
            yield name, name, prose(member)
        elif isinstance(member, classmethod) or inspect.isfunction(member):
            yield name, call(name, getattr(cls, name)), prose(getattr(cls, name))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
