"""The command's key=value words, rewritten so that Hydra's grammar keeps names and paths as they were typed."""

import re
from os.path import expanduser

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString, Transformer

from uqgof.cli.config import PATH, kind_of, on_disk
from uqgof.cli.schema import Kind

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# Quoted text, a call that takes numbers and the start of any other call are passed over.
_ELEMENT = re.compile(
    rf"{_QUOTED}|(?:range|int|float|glob)\([^()]*\)|\w+\(|(?P<bare>(?!\s)(?:\$\{{[^}}]*\}}|\\.|[^][(),\\])+)"
)
_SWEEP_CALL = re.compile(r"(choice|range|sort|shuffle|tag)\(.*\)")
_NUMERIC_KEY = re.compile(r"(?i)([{,]\s*(?:[-+]?(?:[\d.][\d._e+-]*|inf|nan)|true|false|null))\s*:")
_PLAIN = re.compile(r"(?ai)(?!(true|false|null|inf|nan)$)[a-z_/][\w./-]*")


def as_typed(word: str) -> str:
    """Hydra would read the name 1.10 as the number 1.1, and takes no accents or "=" without quotes."""
    target, _, value = word.partition("=")
    kind = kind_of(key := target.lstrip("+"))
    if key == "experiment":
        target = key  # every task has the group, so Hydra would refuse the + that its own examples show
    if value.startswith("{") and Kind.BY_NAME in kind:
        # A key cannot be quoted. An escaped space makes it text, and `preflight` strips that.
        return f"{target}=" + _NUMERIC_KEY.sub(r"\1\\ :", value)
    if not value or Kind.TEXT not in kind:
        return word
    if Kind.EXPRESSION in kind and value != "null" and not _SWEEP_CALL.fullmatch(value):
        return f"{target}=" + ",".join(each if re.fullmatch(_QUOTED, each) else _quoted(each) for each in _swept(value))
    if kind & PATH and (paths := _bare_paths(kind, value)):
        nothing = None if key == "output" else "null"  # a run always has a folder, so that is its name
        return f"{target}=" + ",".join(path if path == nothing else _quoted(expanduser(path)) for path in paths)  # noqa: PTH111
    word = f"{target}={_ELEMENT.sub(_quoted_element, value)}"
    return f"{target}={_choices(word)}" if _SWEEP_CALL.fullmatch(value) else word


def _swept(value: str) -> list[str]:
    """The expressions between the commas that lie outside all brackets and quotes."""
    parts, depth = [""], 0
    for token in re.findall(rf"{_QUOTED}|`[^`]*`|.", value, re.DOTALL):
        depth += (token in "([") - (token in ")]")
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _bare_paths(kind: Kind, value: str) -> list[str]:
    """The paths in a value that uses none of Hydra's syntax, except for the commas of a sweep."""
    if value.startswith(("'", '"')):
        return []
    # A comma may be part of a file's name, but one after `file:key` starts the next path.
    if Kind.OUTPUT in kind or ((file := on_disk(value)).exists() and str(file).count(",") >= value.count(",")):
        return [value]
    is_list = Kind.SEVERAL in kind and value[0] + value[-1] == "[]"
    return [] if is_list or _SWEEP_CALL.fullmatch(value) else value.split(",")


def _quoted_element(element: re.Match[str]) -> str:
    text = (element["bare"] or "").rstrip()
    return element[0] if text in ("", "null") or re.search(r"[\\=]", text) else _quoted(text)


def _choices(word: str) -> str:
    """The values of a call such as choice(a,b), between commas, since Hydra's functions drop the quotes."""
    values = OverridesParser.create().parse_overrides([word])[0].sweep_iterator()
    return ",".join(_quoted(str(each)) if isinstance(each, str | int) else Transformer.str(each) for each in values)


def _quoted(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else QuotedString(text, Quote.single).with_quotes()
