"""The arguments that all fitting functions share: the data, the targets and the model."""

from collections.abc import Mapping
from typing import Any

from gramfit._input.containers import is_dask, is_frame, is_name
from gramfit._options import Options

#: The options that a formula settles, and how it says what they would.
_SETTLED = {
    "degree": (1, "I(x**2)"),
    "interactions": (False, "a*b"),
    "intercept": (True, '"y ~ 0 + x"'),
}
_NAMING = ("weights", "clusters", "groups", "times", "folds", "absorb")  # which may name columns


def rows_and_options(given: Mapping[str, Any]) -> tuple[Any, Any, Options]:
    """X, y and the options, from a public function's `locals()`.

    After a formula, X is the data and y is the formula, which stands in for the targets' name.
    """
    X, y, data = given["X"], given["y"], given["data"]
    if not isinstance(X, str):
        if data is not None:
            raise TypeError('data= goes with a formula in place of X, such as "y ~ x"')
        return X, y, Options.of(given)
    if (y is None) == (data is None):
        raise TypeError(f"X is the formula {X!r}, so the frame follows it, or else is data=")
    options = formula_options(X, given)
    return as_frame(y if data is None else data, X, given), X, options


def formula_options(formula: str, given: Mapping[str, Any]) -> Options:
    from gramfit._input.formula.terms import parse

    if parse(formula).endogenous or parse(formula).absorbed:
        raise NotImplementedError("instruments and absorbed effects are not available in a formula")
    for name, (default, spelling) in _SETTLED.items():
        if given.get(name, default) != default:
            raise ValueError(
                f"a formula lists its own terms; in place of {name}=, write {spelling}"
            )
    return Options.of({**given, "formula": formula, "intercept": parse(formula).intercept})


def as_frame(data: Any, formula: str, given: Mapping[str, Any]) -> Any:
    """A dict becomes a frame, and a Dask frame keeps only the columns that are named."""
    if is_frame(data):
        return data
    if isinstance(data, Mapping):
        from gramfit._input.frames import to_frame

        return to_frame(dict(data), "pandas")
    if not (is_dask(data) and hasattr(data, "columns")):
        return data
    from gramfit._input.formula.terms import parse

    columns = list(data.columns)
    named: set[Any] = parse(formula, tuple(filter(lambda n: isinstance(n, str), columns))).names()
    for value in filter(is_name, map(given.get, _NAMING)):
        named.update(value if isinstance(value, list) else [value])
    # A misspelt name is left to the reader, which suggests the nearest column.
    return data[[name for name in columns if name in named]] if named <= set(columns) else data


def refuse_instruments(options: Options, caller: str) -> None:
    if options.formula is not None:
        from gramfit._input.formula.terms import parse

        if parse(options.formula).endogenous:
            raise ValueError(f"{caller} takes no instruments; least_squares does")
