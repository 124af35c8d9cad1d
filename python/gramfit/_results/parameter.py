"""One parameter of a fit, found by its name."""

from collections.abc import Sequence
from typing import Any, NamedTuple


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


def matches(names: Sequence[str], name: str) -> list[int]:
    """The places of a name. Spacing counts only if some name has the same."""
    exact = [j for j, each in enumerate(names) if each == name]
    return exact or [j for j, each in enumerate(names) if _unspaced(each) == _unspaced(name)]


def position(names: Sequence[str], name: object, what: str = "parameter") -> int:
    """The one place of a name; otherwise a KeyError that says what there is."""
    if not isinstance(name, str):
        raise TypeError(f"a {what} is picked by its name, such as {names[-1]!r}, not by {name!r}")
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
