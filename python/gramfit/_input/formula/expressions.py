"""The Python inside a formula, taken apart into what the core multiplies and what is evaluated."""

import ast
import re
from functools import lru_cache
from typing import NamedTuple

_MOST_POWER = 100  # the core's limit on a degree
_QUOTED = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|`([^`]*)`""")
_MODULES = ("np", "contr")
LAGS = frozenset(["lag", "shift", "diff", "pct_change", "rolling", "cumsum", "ffill", "bfill"])


class Expression(NamedTuple):
    """A column of the frame, or Python that gives one or several."""

    name: str
    code: str | None  # None for a column. In it, `_0`, `_1` and so on stand for `names`
    names: tuple[str, ...]  # the columns; or, where the frame has none so called, Python's objects
    words: frozenset[str] = frozenset()  # the functions and attributes that it uses
    labels: str | None = None  # the column, if this is C() of one; the code then has None for it

    @property
    def is_lag(self) -> bool:
        """Whether it is meant to reach into neighbouring rows."""
        return bool(self.words & LAGS)

    @staticmethod
    def of(text: str, lookup: bool) -> "Expression":
        return _column(text) if lookup else _expression(_tree(text))._replace(name=text)


class Factor(NamedTuple):
    """One operand of a formula's ":". Either it is one expression, or it lists products of some."""

    name: str
    whole: Expression | None
    products: tuple[tuple[str, tuple[Expression, ...]], ...] = ()  # each with its label

    def expressions(self) -> list[Expression]:
        return [self.whole] if self.whole else [e for _, each in self.products for e in each]


@lru_cache(maxsize=1024)
def read_factor(text: str, lookup: bool) -> Factor:
    if lookup:
        return Factor(text, _column(text))
    match tree := _tree(text):
        case ast.Call(
            func=ast.Name("poly"),
            args=[base, *degrees],
            keywords=[*more, ast.keyword("raw", ast.Constant(True))],
        ) if len(given := [*degrees, *(k.value for k in more if k.arg == "degree")]) == 1:
            if (degree := _power(given[0])) and (bases := _multiplied(base)):
                powers = ((f"{text}[{k}]", tuple(bases) * (k + 1)) for k in range(degree))
                return Factor(text, None, tuple(powers))
    if len(bases := _multiplied(tree)) > 1:
        return Factor(text, None, ((text, tuple(bases)),))
    return Factor(text, _expression(tree))


def _column(name: str) -> Expression:
    return Expression(name, None, (name,))


def _tree(text: str) -> ast.expr:
    """A name in backticks is the same as Q() of it."""
    return ast.parse(_QUOTED.sub(lambda m: m[1] or f"Q({m[2]!r})", text), mode="eval").body


def _column_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name if isinstance(node, ast.Call) or name not in _MODULES else None
    return None


def _power(node: ast.expr) -> int:
    """The small whole number that this is, or 0."""
    value = node.value if isinstance(node, ast.Constant) else None
    return int(value) if isinstance(value, int | float) and value in range(_MOST_POWER + 1) else 0


def _multiplied(node: ast.expr) -> list[Expression]:
    """The expressions whose product this is; none, if one of them holds no column."""
    match node:
        case ast.Call(ast.Name("I"), [inner], []):
            return _multiplied(inner)
        case ast.BinOp(left, ast.Mult(), right):
            if (first := _multiplied(left)) and (second := _multiplied(right)):
                return first + second
        case ast.Call(ast.Attribute(ast.Name("np"), "square"), [base], []):
            return _multiplied(base) * 2
        case ast.BinOp(base, ast.Pow(), power) | ast.Call(
            ast.Attribute(ast.Name("np"), "power"), [base, power], []
        ) if 0 < len(bases := _multiplied(base)) * _power(power) <= _MOST_POWER:
            return bases * _power(power)
    expression = _expression(node)
    return [expression] if expression.names else []


def _expression(node: ast.expr) -> Expression:
    match node:
        case ast.Call(ast.Name("I"), [inner], []):
            return _expression(inner)
    if (name := _column_name(node)) is not None:
        return _column(name)
    text = ast.unparse(node)
    copy, labels = ast.parse(text, mode="eval").body, None
    match copy:
        case ast.Call(ast.Name("C"), [first, *_] as arguments) if labels := _column_name(first):
            arguments[0] = ast.Constant(None)
    aliases = _Aliases(copy, [labels] if labels else [])
    code = ast.unparse(aliases.visit(copy))
    return Expression(text, code, tuple(aliases.names), frozenset(aliases.words), labels)


class _Aliases(ast.NodeTransformer):
    """Renames what may be a column. So a column's name is never code, and hides no function."""

    def __init__(self, tree: ast.AST, names: list[str]) -> None:
        self.names, self.words = names, set[str]()
        nodes = list(ast.walk(tree))
        self._bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self._bound |= {n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}

    def visit(self, node: ast.AST) -> ast.AST:
        if (name := _column_name(node)) is not None and name not in self._bound:
            self.names += [name] * (name not in self.names)
            return ast.Name(f"_{self.names.index(name)}", ast.Load())
        if isinstance(node, ast.Attribute):
            self.words.add(node.attr)
        if not (isinstance(node, ast.Call) and isinstance(function := node.func, ast.Name)):
            return self.generic_visit(node)
        self.words.add(function.id)
        node.func = ast.Constant(None)
        self.generic_visit(node)
        node.func = function
        return node
