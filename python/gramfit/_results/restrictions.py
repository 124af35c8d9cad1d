"""Linear restrictions on named parameters, read from text such as ``"a = 0, 2*b = c"``.

Names may hold any character, so each is first replaced by a placeholder. Python's parser reads the
rest, and nothing is evaluated.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gramfit._arrays import Floats
from gramfit._results.parameter import lacking, matches

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read_restrictions(
    given: Any, names: Sequence[str], factors: Mapping[str, Sequence[int]]
) -> Floats:
    """A row [R, q] for each restriction R·params = q. `factors` lists each one's parameters."""
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise TypeError(
            f'restrictions are text such as "a = 0, 2*b = c", or a list of names, not {given!r}'
        )
    reader = _Reader(names, factors)
    rows = list({row.tobytes(): row for text in texts for row in reader.rows(text)}.values())
    if not rows:
        raise ValueError("there are no restrictions to test")
    matrix = np.array(rows)
    sizes = np.abs(matrix[:, :-1]).max(axis=0)
    used = matrix[:, :-1][:, sizes > 0] / sizes[sizes > 0]
    if np.linalg.matrix_rank(used / np.abs(used).max(axis=1, keepdims=True)) < len(rows):
        raise ValueError(f"the restrictions {given!r} repeat or contradict one another")
    return matrix


class _Reader:
    def __init__(self, names: Sequence[str], factors: Mapping[str, Sequence[int]]) -> None:
        self._names, self._factors = names, factors
        self._known = [*names, *(name for name in factors if name not in names)]
        self._found: list[str] = []

    def rows(self, text: str) -> list[Floats]:
        if matches(self._known, text):
            return self._zeros(text)
        try:
            parts = self._with_placeholders(text).split(",")
            return [row for part in parts for row in self._equation(part)]
        except (SyntaxError, ValueError) as error:
            why = "it is no equation of sums" if isinstance(error, SyntaxError) else error
            raise ValueError(f"the restriction {text!r} cannot be read: {why}") from None

    def _with_placeholders(self, text: str) -> str:
        """The longest name wins. One that looks like a number must stand in backticks."""
        bare = "".join(text.split())
        spelled = (
            r"\s*".join(map(re.escape, unspaced))
            for name in sorted(self._known, key=len, reverse=True)
            if (unspaced := "".join(name.split())) in bare
            and not re.fullmatch(f"({_NUMBER})?", unspaced)
        )
        known = "|".join(spelled) or "(?!)"
        pattern = rf"`([^`]*)`|((?:{known})(?![\w.\[]))|({_NUMBER}(?!\w))|(\w[\w.]*(?:\[.*?\])?)"

        def placeholder(match: re.Match[str]) -> str:
            if match[3]:
                return match[3]
            name = match[match.lastindex or 0]
            if not matches(self._known, name):
                raise ValueError(lacking(self._known, name))
            self._found.append(name)
            return f" _{len(self._found) - 1} "

        return re.sub(pattern, placeholder, text)

    def _equation(self, text: str) -> list[Floats]:
        sides = [ast.parse(side.strip(), mode="eval").body for side in re.split("==?", text)]
        if len(sides) == 1 and isinstance(sides[0], ast.Name):
            return self._zeros(self._found[int(sides[0].id[1:])])
        with np.errstate(all="ignore"):
            forms = list(map(self._form, sides))
            rows = [forms[0] - form for form in forms[1:]] or forms
        for row in rows:
            row[-1] *= -1
            if not np.isfinite(row).all():
                raise ValueError("a number in it is not finite")
            if not row[:-1].any():
                raise ValueError("it restricts no parameter")
        return [row + 0.0 for row in rows]

    def _places(self, name: str) -> Sequence[int]:
        places = matches(self._known, name)
        if len(places) > 1:
            raise ValueError(f"the fit has {len(places)} parameters named {name!r}")
        return places if places[0] < len(self._names) else self._factors[self._known[places[0]]]

    def _zeros(self, name: str) -> list[Floats]:
        return [np.eye(1, len(self._names) + 1, j)[0] for j in self._places(name)]

    def _form(self, node: ast.expr) -> Floats:
        """The factors of the parameters, and then the constant."""
        match node:
            case ast.Constant(value=int() | float() as value):
                return np.append(np.zeros(len(self._names)), float(value))
            case ast.Name(id=placeholder):
                name = self._found[int(placeholder[1:])]
                if len(rows := self._zeros(name)) != 1:
                    raise ValueError(f"{name!r} has {len(rows)} parameters; name it alone")
                return rows[0]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return self._form(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op):
                left, right = self._form(node.left), self._form(node.right)
                if isinstance(op, ast.Add | ast.Sub):
                    return left + right if isinstance(op, ast.Add) else left - right
                if not right[:-1].any():
                    return np.asarray(
                        (np.multiply if isinstance(op, ast.Mult) else np.divide)(left, right[-1])
                    )
                if isinstance(op, ast.Mult) and not left[:-1].any():
                    return np.asarray(right * left[-1])
        raise ValueError("it is not linear in the parameters")
