"""One parameter of a fit, found by its name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Parameter(NamedTuple):
    """A row of the coefficient table. With several targets, each member has one entry for each.

    The interval covers 95%. All but `coef` are NaN if the fit has no standard errors.

    Examples
    --------
    >>> slope = gf.least_squares([1, 2, 3, 4], [2, 4, 3, 6])["x0"]
    >>> round(slope.coef, 4), round(slope.stderr, 4)
    (1.1, 0.5196)
    """

    coef: Any
    stderr: Any = float("nan")
    t: Any = float("nan")
    p: Any = float("nan")
    low: Any = float("nan")
    high: Any = float("nan")


def student_columns(coef: Any, stderr: Any, freedom: float) -> tuple[Any, ...]:
    """The members of a `Parameter`, by Student's t with that many degrees of freedom."""
    from scipy.special import stdtr, stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        t, half = coef / stderr, stdtrit(freedom, 0.975) * stderr
    return coef, stderr, t, 2 * stdtr(freedom, -np.abs(t)), coef - half, coef + half


def matches(names: Sequence[str], name: str) -> list[int]:
    """The places of a name. Spacing counts only if some name has the same."""
    exact = [j for j, each in enumerate(names) if each == name]
    return exact or [j for j, each in enumerate(names) if _unspaced(each) == _unspaced(name)]


def position(names: Sequence[str], name: object, what: str = "parameter") -> int:
    """The one place of a name; otherwise a KeyError that says what there is."""
    if not isinstance(name, str):
        example = f", such as {names[-1]!r}" if names else ""
        raise TypeError(f"a {what} is picked by its name{example}, not by {name!r}")
    found = matches(names, name)
    if len(found) > 1:
        raise KeyError(f"the fit has {len(found)} {what}s named {name!r}; rename a column")
    if not found:
        raise KeyError(lacking(names, name, what))
    return found[0]


def lacking(names: Sequence[str], name: str, what: str = "parameter") -> str:
    from difflib import get_close_matches

    near = get_close_matches(name, names, 1)
    hint = f"did you mean {near[0]!r}?" if near else f"it has {list(names)[:20]}"
    return f"the fit has no {what} named {name!r}; {hint}"


def _unspaced(name: str) -> str:
    return "".join(name.split())
