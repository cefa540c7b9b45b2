"""The text of a cut or a derived column as a syntax tree, in which no word of the user's is left."""

import ast
import re

from uqgof.data.names import tidied
from uqgof.errors import InputError

LONGEST = 10_000  # characters
TOO_DEEP = "it is nested too deeply; give parts of it names with `define`"

_TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")|(?P<quoted>`[^`]*`)
    |(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(?![\w.]))
    |(?P<word>[^\W\d]\w*((\.|::)\w+|\[\d+\])*)
    |(?P<sign>&&|\|\||\*\*|//|[<>=!]=|(?!<>|=[<>]|<<|>>)[-+*/%<>&|~!(),\[\]])
    |(?P<other><>|=[<>]|[\w.]+|\S)""",
    re.VERBOSE,
)
_SPELLINGS = {"&&": "and", "||": "or", "!": "~"} | {word: word for word in ("and", "or", "not", "in")}
_TRUTH = {"true": 1.0, "false": 0.0}
_ADVICE = {
    "^": "write a power as x**2",
    "=": "write == to compare",
    "<>": "write !=",
    "=>": "write >=",
    "=<": "write <=",
    "≥": "write >=",
    "≤": "write <=",
    "≠": "write !=",
    "−": "write a plain -",
    "?": "write where(condition, a, b)",
    "if": "write where(condition, a, b)",
    "between": "write a range as 20 <= pt <= 50",
    "is": "write isnan(x) or isfinite(x) to look for missing values",
    "|": "write an absolute value as abs(x), and join conditions with `or`",
    "[": "write an element as p[0], and a list as x in [1, 2]",
    **dict.fromkeys("'\"`", "close the quote"),
}
_USUAL = "write it as in n_jets >= 2 and abs(`jet eta`) < 2.4, with backticks around a name that is not one word"


class Syntax:
    """Each name, number and text becomes a placeholder, so that Python's parser sees nothing but signs between them."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            raise InputError(f"it has over {LONGEST:,} characters")
        self.text = text
        self.names: dict[str, str] = {}  # by placeholder, those of columns and functions
        self.literals: dict[str, float | str] = {}
        self._spans: dict[int, tuple[int, int]] = {}  # from either end of a parsed token to its place in the text
        source, tokens = "", [*_TOKEN.finditer(text)]
        for token in tokens:
            word = self._translated(token)
            self._spans[len(source)] = self._spans[len(source) + len(word)] = token.span()
            source += f"{word} "
        try:
            self.tree = ast.parse(source, mode="eval").body
        except (SyntaxError, RecursionError, MemoryError) as error:
            if not isinstance(error, SyntaxError) or "nested" in error.msg:
                raise InputError(TOO_DEEP) from None
            advice = next((_ADVICE[word] for each in tokens if (word := each[0].lower()) in _ADVICE), _USUAL)
            raise InputError(f"it cannot be read; {advice}") from None

    def _translated(self, token: re.Match[str]) -> str:
        word, placeholder = token[0], f"v{token.start()}"
        if token["other"]:
            raise InputError(f"{word!r} cannot be read; {_ADVICE.get(word, _USUAL)}")
        if token["sign"] or word.lower() in _SPELLINGS:
            return _SPELLINGS.get(word.lower(), word)
        if token["text"]:
            self.literals[placeholder] = tidied(word[1:-1])
        elif token["number"] or word.lower() in _TRUTH:
            self.literals[placeholder] = float(word) if token["number"] else _TRUTH[word.lower()]
        else:
            self.names[placeholder] = word.strip("`")
        return placeholder

    def as_written(self, node: ast.expr) -> str:
        return self.text[self._spans[node.col_offset][0] : self._spans[node.end_col_offset or 0][1]]

    def conditions(self) -> list[str]:
        """The parts between the top-level `and`s."""
        parts = [self.tree]
        if isinstance(self.tree, ast.BoolOp) and isinstance(self.tree.op, ast.And):
            parts = self.tree.values
        else:
            while isinstance(first := parts[0], ast.BinOp) and isinstance(first.op, ast.BitAnd):
                parts[:1] = first.left, first.right
        return [*map(self.as_written, parts)]
