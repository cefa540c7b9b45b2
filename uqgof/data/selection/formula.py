"""A checked expression, which `pandas.eval` evaluates.

pandas would run any method that it is given. So it never sees the user's text, only one that is built here from
placeholders, the operators below and the functions below. Whatever else the syntax tree holds is refused.
"""

import ast
import difflib
import math
import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from uqgof.data.formats.table import Column
from uqgof.data.selection.syntax import TOO_DEEP, Syntax
from uqgof.errors import InputError
from uqgof.numerics.arrays import Array

Source: TypeAlias = "Column | Formula"

MOST_OPERATIONS = 200  # each may keep an array until the end
_PLAIN = "sqrt exp log log10 log2 log1p sin cos tan sinh cosh tanh floor ceil sign hypot"
_INVERSE = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _PLAIN.split()},
    **{prefix + name: getattr(np, f"arc{name}") for name in _INVERSE for prefix in ("a", "arc")},
    **{"ln": np.log, "pow": np.power, "abs": np.abs, "fabs": np.abs, "min": np.minimum, "max": np.maximum},
    **{"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite},
}
_TESTS = (np.isnan, np.isinf, np.isfinite)
_EXACT = (np.abs, np.minimum, np.maximum)  # they round nothing, so a single-precision value may stay one
_CONSTANTS = {"pi": math.pi, "inf": math.inf}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}
_ORDER = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_LOGIC = {ast.And: "&", ast.BitAnd: "&", ast.Or: "|", ast.BitOr: "|"}


class Formula:
    """`find` gives the column or the derived column of a name."""

    text = False  # as of a `Column`

    def __init__(self, written: str, find: Callable[[str], Source], is_cut: bool = False) -> None:
        self.name, self._find, self._syntax = " ".join(written.split()), find, Syntax(written)
        self.sources: dict[str, Source] = {}  # by placeholder
        self._known: dict[str, Any] = {"double": np.float64}
        tree = self._syntax.tree
        if sum(isinstance(node, ast.BinOp | ast.Call) for node in ast.walk(tree)) > MOST_OPERATIONS:
            raise InputError(
                f"it has over {MOST_OPERATIONS:,} arithmetic operations and functions; split it with `define`"
            )
        try:
            self._code = self._condition(tree) if is_cut or _is_logical(tree) else self._number(tree)
            self(lambda source: np.zeros(1, object if source.text else float), 1)
        except (RecursionError, SyntaxError, MemoryError):
            raise InputError(TOO_DEEP) from None
        if is_cut and not self.sources:
            raise InputError("it uses no column; write a column without a name as `0`")

    def __call__(self, values_of: Callable[[Source], Array], n_rows: int) -> Array:
        arrays = {each: _exactly(values_of(each), each.name) for each in dict.fromkeys(self.sources.values())}
        names = self._known | {placeholder: arrays[each] for placeholder, each in self.sources.items()}
        with np.errstate(all="ignore"):  # log(-1) is NaN, which fails a cut and is refused in a column
            result = pd.eval(self._code, engine="python", local_dict={}, global_dict={}, resolvers=[names])
        return np.broadcast_to(result, n_rows)

    def _condition(self, node: ast.expr) -> str:
        match node:
            case ast.BoolOp(op, values):
                return f"({f' {_LOGIC[type(op)]} '.join(map(self._condition, values))})"
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() as op, right):
                return f"({self._condition(left)} {_LOGIC[type(op)]} {self._condition(right)})"
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return f"(~{self._condition(operand)})"
            case ast.Compare(left, ops, others):
                pairs = zip(ops, pairwise([left, *others]), strict=True)
                return f"({' & '.join(self._comparison(op, *sides) for op, sides in pairs)})"
            case ast.Call() if self._function(node) in _TESTS:
                return self._call(node)
            case ast.Name(id) if id in self._syntax.names:
                return f"{self._hold(partial(_flag, self._syntax.names[id]))}({self._number(node)})"
        self._number(node)  # which names any deeper fault
        raise self._refusal(node, "is no condition; compare it with a value, and join conditions with `and` or `or`")

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> str:
        for side in (left, right):
            if _is_logical(side) and not isinstance(side, ast.Compare | ast.BoolOp):
                raise self._refusal(side, "is worked out before the comparison; write `and`, `or` and `not`")
        text, negation = self._text(left), "~" * isinstance(op, ast.NotEq | ast.NotIn)
        if isinstance(op, ast.In | ast.NotIn):
            values = [*map(self._literal, getattr(right, "elts", [right]))]
            if not all(isinstance(each, str if text else float) for each in values):
                raise self._refusal(right, f"must list {'texts in quotes' if text else 'plain numbers'}")
            return f"({negation}{self._hold(partial(_among, values))}({text or self._number(left)}))"
        if text and (other := self._text(right)) and isinstance(op, ast.Eq | ast.NotEq):
            if self._literal(left) is not None and self._literal(right) is not None:
                raise self._refusal(left, "is text; put a column's name in backticks")
            return f"({negation}{self._hold(_same)}({text}, {other}))"
        return f"({self._number(left)} {_ORDER[type(op)]} {self._number(right)})"

    def _number(self, node: ast.expr, in_double: bool = False) -> str:
        """Outside arithmetic a column keeps its precision, so that a single-precision 2.4 equals the literal 2.4."""
        if self._text(node):
            raise self._refusal(
                node, "is text; compare a column of text as in kind == 'top', and put a column's name in backticks"
            )
        if self._is_condition(node):
            return f"double({self._condition(node)})"
        if (literal := self._literal(node)) is not None or isinstance(node, ast.Name):
            code = getattr(node, "id", "") if literal is None else self._hold(literal)
            return f"double({code})" if in_double else code
        match node:
            case ast.UnaryOp(op, operand):
                return f"({'-' * isinstance(op, ast.USub)}{self._number(operand, in_double)})"
            case ast.BinOp(left, op, right):
                return f"({self._number(left, True)} {_ARITHMETIC[type(op)]} {self._number(right, True)})"
            case ast.Call():
                return self._call(node, in_double)
        raise self._refusal(node, "is not understood; write decimals with a point, and join conditions with `and`")

    def _is_condition(self, node: ast.expr) -> bool:
        return _is_logical(node) or (isinstance(node, ast.Call) and self._function(node) in _TESTS)

    def _call(self, node: ast.Call, in_double: bool = False) -> str:
        function, given = self._function(node), node.args
        n_needed = function.nin if function else 3
        if node.keywords or not (len(given) == n_needed or (function in _EXACT[1:] and len(given) > 2)):
            raise self._refusal(node.func, f"takes {n_needed} argument(s), not {len(given)}")
        if function is None:
            arguments = [self._condition(given[0]), *(self._number(each, in_double) for each in given[1:])]
        else:
            arguments = [self._number(each, in_double or function not in _EXACT) for each in given]
        return f"{self._hold(partial(_applied, function))}({', '.join(arguments)})"

    def _function(self, node: ast.Call) -> np.ufunc | None:
        """None stands for `where`."""
        name = self._syntax.names.get(getattr(node.func, "id", ""), "").lower()
        if name in FUNCTIONS or name == "where":
            return FUNCTIONS.get(name)
        known = [*FUNCTIONS, "where", *_CONSTANTS]
        nearest = difflib.get_close_matches(re.split("[.:]", name)[-1], known, n=1)
        advice = f"did you mean {nearest[0]}?" if nearest else f"these are known: {', '.join(known)}"
        raise self._refusal(node.func, f"is no function; {advice}")

    def _literal(self, node: ast.expr) -> float | str | None:
        match node:
            case ast.UnaryOp(ast.USub() | ast.UAdd() as op, inner) if isinstance(value := self._literal(inner), float):
                return -value if isinstance(op, ast.USub) else value
            case ast.Name(id) if id not in self._syntax.literals and id not in self.sources:
                name = self._syntax.names[id]
                try:
                    self.sources[id] = self._find(name)
                except InputError:
                    if name.lower() in _CONSTANTS:
                        return _CONSTANTS[name.lower()]
                    if name.lower() in ("nan", "null", "none"):
                        raise self._refusal(node, "equals nothing; write isnan(x) or isfinite(x)") from None
                    raise
        return self._syntax.literals.get(getattr(node, "id", ""))

    def _text(self, node: ast.expr) -> str | None:
        if isinstance(literal := self._literal(node), str):
            return self._hold(literal)
        return node.id if isinstance(node, ast.Name) and literal is None and self.sources[node.id].text else None

    def _hold(self, value: Any) -> str:
        self._known[placeholder := f"k{len(self._known)}"] = value
        return placeholder

    def _refusal(self, node: ast.expr, reason: str) -> InputError:
        return InputError(f"{self._syntax.as_written(node)!r} {reason}")


def _is_logical(node: ast.expr) -> bool:
    op = getattr(node, "op", None)
    return isinstance(node, ast.Compare) or type(op) in _LOGIC or isinstance(op, ast.Not | ast.Invert)


def _exactly(values: Array, name: str) -> Array:
    """Integers become doubles, which neither wrap around nor round a division."""
    if (
        values.dtype.kind in "iu"
        and values.itemsize == 8
        and max(values.max(initial=0), -int(values.min(initial=0))) > 2**53
    ):
        raise InputError(f"column {name!r} has integers beyond 2**53, too large to calculate with exactly")
    return values.astype(np.float64) if values.dtype.kind in "biu" else values


def _flag(name: str, values: Array) -> Array:
    if not (((is_set := np.equal(values, 1)) | (values == 0)) | np.isnan(values)).all():
        raise InputError(f"{name!r} is no flag of 0 and 1; compare it with a value, as in {name} > 0")
    return is_set


def _applied(function: np.ufunc | None, *arguments: Any) -> Any:
    if function is None:
        return np.where(*arguments)
    return function(*arguments) if function.nin == 1 else reduce(function, arguments)


def _among(choices: list[Any], values: Array) -> Array:
    return np.isin(values, np.array(choices, np.asarray(values).dtype))


def _same(first: Any, second: Any) -> Array:
    return np.asarray(first, object) == np.asarray(second, object)
