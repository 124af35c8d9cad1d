"""The arguments that all fitting functions share: the data, the targets and the model."""

from collections.abc import Mapping
from typing import Any

from gramfit._input.containers import is_dask, is_frame, is_name
from gramfit._input.scans import can_rescan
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
    return as_frame(y if data is None else data, options, given), X, options


def formula_options(formula: str, given: Mapping[str, Any]) -> Options:
    from gramfit._input.formula.terms import parse

    for name, (default, spelling) in _SETTLED.items():
        if given.get(name, default) != default:
            raise ValueError(
                f"a formula lists its own terms; in place of {name}=, write {spelling}"
            )
    return Options.of({**given, "formula": formula, "intercept": parse(formula).intercept})


def as_frame(data: Any, options: Options, given: Mapping[str, Any]) -> Any:
    """A dict becomes a frame, and one that is not in memory keeps only the columns in use."""
    if is_frame(data):
        return data
    if isinstance(data, Mapping):
        from gramfit._input.frames import to_frame

        return to_frame(dict(data), "pandas")
    from gramfit._input.formula.terms import columns_in_use

    named = [name for argument in _NAMING for name in _names_in(given.get(argument))]
    formula, named = options.formula or "", [*named, *(options.categorical or ())]
    if is_dask(data) and hasattr(data, "columns"):
        return data[columns_in_use(formula, list(data.columns), named)]
    if can_rescan(data) and hasattr(data, "collect_schema"):
        return data.select(columns_in_use(formula, data.collect_schema().names(), named))
    if can_rescan(data):
        import pyarrow as pa

        fields = map(data.schema.field, columns_in_use(formula, data.schema.names, named))
        return data.replace_schema(pa.schema(fields))
    return data


def _names_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | Mapping):
        items = value.values() if isinstance(value, Mapping) else value
        return [name for item in items for name in _names_in(item)]
    return [value] if is_name(value) else []


def absorbed_by(options: Options, absorb: Any) -> Any:
    """What follows a formula's "|", as `absorb` would say it."""
    if options.formula is None:
        return absorb
    from gramfit._input.formula.terms import name_of, parse

    terms = parse(options.formula).absorbed
    if terms and absorb is not None:
        raise TypeError('the formula absorbs effects after its "|", so absorb= cannot be given too')
    names = {name_of(term): [each.name for each in term] for term in terms}
    return {name: each if len(each) > 1 else each[0] for name, each in names.items()} or absorb


def refuse_beyond(options: Options, caller: str, instruments: bool = False) -> None:
    """Refuse a formula's absorbed effects, and its instruments unless the caller takes those."""
    if options.formula is None:
        return
    from gramfit._input.formula.terms import parse

    terms = parse(options.formula)
    if terms.endogenous and not instruments:
        raise ValueError(f"{caller} takes no instruments; least_squares does")
    if terms.absorbed:
        raise ValueError(
            f'{caller} absorbs no effects, as least_squares does; write C(factor) before the "|"'
        )
