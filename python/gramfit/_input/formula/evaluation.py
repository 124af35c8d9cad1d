"""Evaluating a formula's expressions on a frame's columns."""

import builtins
import math
from collections.abc import Callable, Hashable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.cast import as_columns
from formulaic.utils.stateful_transforms import stateful_eval

from gramfit._arrays import Mask
from gramfit._input import frames
from gramfit._input.columns import Column, plain_view
from gramfit._input.formula.expressions import LAGS, Expression

#: An expression with one of these words is shown the rows that have gaps, and may leave gaps.
_KNOW_OF_GAPS = LAGS | {"isna", "isnan", "isnull", "notna", "notnull", "isfinite", "nan"}
_KNOW_OF_GAPS |= {"fillna", "nan_to_num", "interpolate"}
#: Words that are known to treat each row by itself, given their state.
_BY_ROW = {
    name for name, value in vars(np).items() if isinstance(value, np.ufunc) and not value.signature
}
_BY_ROW |= {"pi", "where", *TRANSFORMS}
_EXACT_INTEGERS = 2**53  # up to which float64 holds them


class Coded(NamedTuple):
    """What C() gives."""

    values: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


def _coded(
    data: Any, contrasts: Any = None, *, levels: Any = None, spans_intercept: bool = True
) -> Coded:
    return Coded(data, contrasts, levels, spans_intercept)


_FUNCTIONS = {**TRANSFORMS, "C": _coded}


def is_predefined(name: str) -> bool:
    return name in _FUNCTIONS or hasattr(builtins, name)


class Value(NamedTuple):
    columns: dict[str, Column]  # by the suffix of each one's name, which is empty if it is alone
    coded: Coded | None = None
    redundant: str | None = None  # the suffix to leave out, if the columns add up to the constant


class Evaluator:
    """Evaluates each expression once, and keeps what the stateful transforms learn."""

    def __init__(
        self,
        table: Mapping[Hashable, Column],
        state: dict[str, Any],
        weighed: Callable[[], Mask | None] = lambda: None,
    ) -> None:
        """`weighed` tells which rows have weight; the others may hold anything."""
        self.table, self.state, self._weighed = table, state, weighed
        self.rows = len(next(iter(table.values()), ()))
        self._values: dict[Expression, Value] = {}

    def inputs(self, expression: Expression) -> list[str]:
        """The columns that it reads."""
        for name in expression.names:
            known = is_predefined(name)
            if name not in self.table and not (
                known and expression.code and name != expression.labels
            ):
                names = [each for each in self.table if isinstance(each, str)]
                near = get_close_matches(name, names, 1)
                hint = (
                    f"did you mean {near[0]!r}?" if near else f"they have {list(self.table)[:20]}"
                )
                raise ValueError(f"the formula needs column {name!r}, which the data lack; {hint}")
        return [name for name in expression.names if name in self.table]

    def __call__(self, expression: Expression) -> Value:
        if expression not in self._values:
            self.inputs(expression)
            self._values[expression] = (
                self._evaluated(expression)
                if expression.code
                else Value({"": self.table[expression.name]})
            )
        return self._values[expression]

    def is_stateful(self, expression: Expression) -> bool:
        return bool(self.state.get(expression.name))

    def spans_rows(self, expression: Expression) -> bool:
        """Whether a row's value depends on other rows, other than through a transform's state."""
        if expression.is_lag:
            return True
        if expression.labels or (
            expression.words <= _BY_ROW and "[" not in (expression.code or "")
        ):
            return False
        # Such as x − x.mean(): a row then gives another value by itself. Two are tried, since one
        # may be the extreme or the median that the expression takes.
        columns = {suffix: pd.Series(each) for suffix, each in self(expression).columns.items()}
        present = np.flatnonzero(np.all([each.notna() for each in columns.values()], axis=0))
        for row in present[[len(present) // 3, -1]] if len(present) > 1 else ():
            names = self.inputs(expression)
            one: dict[Hashable, Column] = {name: _row(self.table[name], row) for name in names}
            try:
                alone = Evaluator(one, self.state)(expression).columns
            except ValueError:
                return True
            if not all(s in alone and _same(v.iloc[row], alone[s]) for s, v in columns.items()):
                return True
        return False

    def _evaluated(self, expression: Expression) -> Value:
        names = [name for name in self.inputs(expression) if name != expression.labels]
        whole = "C" in expression.words or "hashed" in expression.words
        inputs = {name: as_series(self.table[name], whole) for name in names}
        present = np.ones(self.rows, bool)
        tolerant = bool(expression.words & _KNOW_OF_GAPS)
        for series in () if tolerant else inputs.values():
            present &= series.notna().to_numpy()
        count = int(np.count_nonzero(present))
        if count < self.rows:
            inputs = {name: series[present] for name, series in inputs.items()}
        result = self._run(expression, inputs)
        coded = result if isinstance(result, Coded) else None
        if coded and expression.labels:
            return Value({"": self.table[expression.labels]}, coded)
        value = _unpacked(coded.values if coded else result)
        columns = {}
        for suffix, values in value.columns.items():
            if np.shape(values) != (count,):
                raise ValueError(f"{expression.name} does not give one value for each row")
            series = pd.Series(getattr(values, "array", values), copy=False)
            if count < self.rows:
                series = series.set_axis(np.flatnonzero(present))
                series = series.convert_dtypes() if series.dtype.kind in "iub" else series
                series = series.reindex(range(self.rows))
            if not tolerant and series.dtype.kind == "f":
                self._refuse_undefined(expression, series.isna().to_numpy() & present)
            columns[suffix] = series if (view := plain_view(series)) is None else view
        return Value(columns, coded or value.coded, value.redundant)

    def _run(self, expression: Expression, inputs: dict[str, Any]) -> Any:
        known = (
            {**vars(builtins), **_FUNCTIONS, **inputs}
            if len(inputs) < len(expression.names)
            else inputs
        )
        aliases = {f"_{j}": known.get(name) for j, name in enumerate(expression.names)}
        state = self.state.get(expression.name, {})
        try:
            with np.errstate(all="ignore"):
                result = stateful_eval(expression.code, _FUNCTIONS | aliases, None, state, None)
        except Exception as error:
            hint = "; a formula knows the frame's columns, formulaic's transforms, and np"
            raise ValueError(
                f"{expression.name} cannot be evaluated: {error}"
                + hint * isinstance(error, NameError)
            ) from error
        if state:
            self.state[expression.name] = state
        return result

    def _refuse_undefined(self, expression: Expression, undefined: Mask) -> None:
        """A NaN from numbers that are present is a mistake, and not a row to drop."""
        if undefined.any() and (weighed := self._weighed()) is not None:
            undefined = undefined & weighed
        if undefined.any():
            row = int(undefined.argmax())
            given = (
                f"{n} is {as_series(self.table[n]).iloc[row]}" for n in self.inputs(expression)
            )
            raise ValueError(
                f"{expression.name} is undefined at row {row}, where {' and '.join(given)}"
            )


def as_series(column: Column, whole: bool = False) -> Any:
    """A pandas series, whatever the frame. Numbers are float64, so that none wraps or rounds early.

    Integers stay so if they are to be `whole`, or if float64 would round them.
    """
    values, gaps = plain_view(column), None
    if values is None:
        series = frames.wrapped(column)
        if series.dtype == nw.Boolean or series.dtype.is_integer():
            gaps = series.is_null().to_numpy()
            values = series.fill_null(False if series.dtype == nw.Boolean else 0).to_numpy()
        elif series.dtype.is_numeric():
            values = series.cast(nw.Float64).to_numpy()
        else:
            return _other_series(series)
    if values.dtype.kind in "iu" and (whole or not _fits_float64(values)):
        values = values if values.itemsize == 8 else values.astype(np.int64)
    elif values.dtype.kind != "b":
        values = values.astype(np.float64, copy=False)
    result = pd.Series(values, copy=False)
    if gaps is None or not gaps.any():
        return result
    return (result if values.dtype.kind == "f" else result.convert_dtypes()).mask(gaps)


def _other_series(series: frames.Series) -> Any:
    if isinstance(series.dtype, nw.Datetime) and (zone := series.dtype.time_zone):
        instants = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        own = getattr(getattr(series.to_native(), "dtype", None), "tz", zone)
        return pd.Series(instants).dt.tz_localize("UTC").dt.tz_convert(own)
    if series.dtype == nw.Date:
        return pd.Series(series.cast(nw.Datetime).to_numpy())
    if series.dtype == nw.String:
        return pd.Series(series.to_numpy())
    result = series.to_pandas().reset_index(drop=True)
    held = pd.api.types.infer_dtype(result) if result.dtype == object else None
    if held in ("decimal", "floating", "integer", "mixed-integer-float", "boolean"):
        return pd.to_numeric(result).astype(np.float64)
    return pd.to_datetime(result) if held in ("date", "datetime") else result


def _fits_float64(values: Any) -> bool:
    return (
        values.itemsize < 8
        or max(-int(values.min(initial=0)), int(values.max(initial=0))) <= _EXACT_INTEGERS
    )


def _unpacked(result: Any) -> Value:
    """The columns of what an expression gave, which formulaic may have wrapped."""
    about = getattr(result, "__formulaic_metadata__", None)
    columns = as_columns(result)
    columns = getattr(columns, "__wrapped__", columns)
    if not isinstance(columns, dict):
        if about and about.kind.value == "categorical":
            return Value({"": columns}, Coded(None, spans_intercept=about.spans_intercept))
        return Value({"": columns})
    redundant = f"[{about.drop_field}]" if about and about.spans_intercept else None
    return Value({f"[{field}]": values for field, values in columns.items()}, None, redundant)


def _row(column: Column, row: int) -> Column:
    return (column.iloc if hasattr(column, "iloc") else column)[row : row + 1]


def _same(value: Any, column: Column) -> bool:
    """Whether the column holds just that. Vector and scalar code may round differently."""
    other = pd.Series(column).iloc[0]
    if isinstance(value, float) and isinstance(other, float):
        return math.isclose(value, other, rel_tol=1e-9) or value == other
    return not pd.isna(other) and bool(value == other)
