"""pandas, polars and Arrow, read column by column without copying the table.

A column that is one buffer of plain numbers is viewed directly. Any other goes through narwhals,
which knows every type but takes tens of microseconds a column.
"""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from gramfit._arrays import Array
from gramfit._input.containers import library_of
from gramfit._input.fields import Field, from_chunks, from_objects, with_gaps
from gramfit._input.labels import Labels, object_labels, read_labels
from gramfit._input.schema import place_of
from gramfit._options import choice

Series: TypeAlias = "nw.Series[Any]"
Column: TypeAlias = Any  # a library's own series, or an array if pandas holds it as plain numbers

_WIDE = (nw.Decimal, nw.Int128, nw.UInt128)  # numbers that numpy has no type for
_PLAIN = {f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)} | {
    "Float32",
    "Float64",
}  # polars' names


def is_table(frame: Any) -> bool:
    """As opposed to a column."""
    return hasattr(type(frame), "columns")


def columns_of(value: Any, name: str) -> tuple[dict[Hashable, Column], bool]:
    """Return the columns by name, and whether `value` is a frame as opposed to a series."""
    library, table = library_of(value), is_table(value)
    if library == "pyarrow":
        names, columns = (value.column_names, value.columns) if table else ([""], [value])
    elif not table:
        if library == "pandas" and not hasattr(value, "iloc"):  # an index or an extension array
            value = nw.dependencies.get_pandas().Series(value, copy=False)
        names, columns = [value.name], [value]
    elif library == "polars":
        names, columns = value.columns, value.get_columns()
    else:
        names, columns = np.asarray(value.columns, object).tolist(), _pandas_columns(value)
    by_name = dict(zip(names, columns, strict=True))
    if len(by_name) < len(names):
        repeated = [each for each, count in Counter(names).items() if count > 1]
        raise ValueError(f"{name} has several columns of one name: {repeated[:20]}")
    return by_name, table


def _pandas_columns(frame: Any) -> list[Column]:
    """Only pandas' internals show its blocks without a copy; where they differ, it makes series."""
    plain: dict[int, Array] = {}
    with suppress(AttributeError):
        for block in frame._mgr.blocks:  # noqa: SLF001
            if type(values := block.values) is np.ndarray and values.dtype.kind in "fiub":
                plain.update(zip(block.mgr_locs.as_array.tolist(), values, strict=True))
    return [plain[j] if j in plain else frame.iloc[:, j] for j in range(len(frame.columns))]


def plain_view(column: Column) -> Array | None:
    """The column as an array, if it is one buffer of numbers with no mask of nulls."""
    library, view = library_of(column), None
    if library is None:
        view = column
    elif library == "pandas":
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
            view = column.to_numpy()
    elif library == "polars":
        plain = type(column.dtype).__name__ in _PLAIN
        if plain and column.n_chunks() == 1 and not column.null_count():
            view = column.to_numpy()
    else:
        types, chunks = nw.dependencies.get_pyarrow().types, getattr(column, "chunks", [column])
        plain = types.is_floating(column.type) or types.is_integer(column.type)
        if plain and len(chunks) == 1 and not column.null_count:
            view = chunks[0].to_numpy()
    return view


def _wrapped(column: Column) -> Series:
    arrow = nw.dependencies.get_pyarrow()
    if isinstance(column, np.ndarray):
        column = nw.dependencies.get_pandas().Series(column, copy=False)
    elif arrow and isinstance(column, arrow.Array):
        column = arrow.chunked_array([column])
    series: Series = nw.from_native(column, series_only=True)
    return series


def check_aligned(arguments: dict[str, Any]) -> None:
    """Rows are paired by position, which is wrong if pandas objects list them differently."""
    pandas = nw.dependencies.get_pandas()
    kinds = (pandas.DataFrame, pandas.Series) if pandas else ()
    indexed = [(name, value.index) for name, value in arguments.items() if isinstance(value, kinds)]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"the index of {name} differs from that of {indexed[0][0]}, so their rows may not "
                f"match; align them with {name}.loc[{indexed[0][0]}.index], or pass "
                f"{name}.to_numpy() to pair them by position"
            )


def _is_categorical(series: Series) -> bool:
    return series.dtype in (nw.Categorical, nw.Enum)


def _lists_levels(series: Series) -> bool:
    """Whether the column carries its levels and their order. Polars' Categorical does not."""
    return series.dtype == nw.Enum if series.implementation.is_polars() else _is_categorical(series)


def read_feature(
    column: Column, name: Hashable, declared: dict[Hashable, Any], settled: bool, partial: bool
) -> Field | Labels:
    """Labels if `declared` has the name, or if the type says so and nothing is `settled` yet."""
    if name not in declared and (view := plain_view(column)) is not None:
        return view
    series, place = _wrapped(column), place_of("X", name)
    if name not in declared and (settled or not _is_categorical(series)):
        return _series_field(series, place)
    if partial and declared.get(name) is None and not _lists_levels(series):
        raise ValueError(
            f"one chunk cannot tell all the levels of column {name!r}; "
            f"list them with categorical={{{name!r}: [...]}}"
        )
    return _series_labels(series, place)


def holds_numbers(column: Column) -> bool:
    """Whether its type is one of numbers or booleans."""
    if plain_view(column) is not None:
        return True
    dtype = _wrapped(column).dtype
    return dtype.is_numeric() or dtype == nw.Boolean


def column_field(column: Column, name: str) -> Field:
    view = plain_view(column)
    return _series_field(_wrapped(column), name) if view is None else view


def column_labels(column: Column, name: str) -> Labels:
    if (view := plain_view(column)) is not None and view.dtype.kind in "iu":
        return read_labels(view, name)
    return _series_labels(_wrapped(column), name)


def _series_labels(series: Series, name: str) -> Labels:
    """Code a series by its distinct values: in the order of its type's levels, or else sorted."""
    if series.dtype.is_nested():
        raise TypeError(f"{name} is of type {series.dtype}, but must have one label per row")
    if series.dtype.is_numeric() and series.dtype not in _WIDE and not series.null_count():
        return read_labels(series.to_numpy(), name)
    codes, values = _factorize(series)
    distinct = object_labels(values, name, sort=not _lists_levels(series))
    if np.array_equal(distinct.codes, np.arange(len(values))):
        return Labels(codes.astype(np.intp, copy=False), distinct.keys)
    return Labels(np.append(distinct.codes, -1)[codes], distinct.keys)


def _factorize(series: Series) -> tuple[Array, list[Any]]:
    """Each row's index into a list of values, or -1 for a null. The list may hold gaps too."""
    native = series.to_native()
    if series.implementation.is_polars():
        listed = native.dtype.categories if series.dtype == nw.Enum else None
        values = native.unique().drop_nulls() if listed is None else listed
        codes = native.to_physical()
        if listed is None and len(values):
            codes = codes.replace_strict(values.to_physical(), np.arange(len(values)), default=-1)
        return codes.cast(int).fill_null(-1).to_numpy(), values.to_list()
    if (arrow := _arrow_column(native)) is not None:
        coded = arrow.dictionary_encode().combine_chunks()
        return coded.indices.cast("int64").fill_null(-1).to_numpy(), coded.dictionary.to_pylist()
    if _is_categorical(series):
        return native.array.codes, native.array.categories.tolist()
    codes, values = native.factorize()
    return codes, values.tolist()


def _series_field(series: Series, name: str) -> Field:
    """View a column of numbers, booleans or times."""
    dtype, native = series.dtype, series.to_native()
    if dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration):
        return from_chunks(_chunks(series))
    if dtype in _WIDE:
        return from_chunks(_chunks(series.cast(nw.Float64)))
    if dtype.is_integer() or dtype == nw.Boolean:
        if not series.null_count():
            return from_chunks(_chunks(series))
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return with_gaps(np.concatenate(_chunks(filled)), series.is_null().to_numpy())

    gaps = series.is_null().to_numpy()
    if gaps.all():  # a reader of files gives an empty column any type
        return np.full(len(series), np.nan)
    if dtype == nw.String or _is_categorical(series):
        raise TypeError(_complaint_of_text(series, np.flatnonzero(~gaps), name))
    if dtype == nw.Object:
        return from_objects(native.to_numpy(), gaps, name)
    if dtype == nw.Unknown:  # such as sparse and extended floats, and Arrow's date64
        arrow = _arrow_column(native)
        if arrow is not None and str(arrow.type).startswith("decimal"):
            arrow = arrow.cast("float64")
        elif arrow is None and hasattr(native.dtype, "tz"):  # a zone that has no name
            native = native.dt.tz_convert(None)
        values = (native if arrow is None else arrow).to_numpy()
        if values.dtype.kind in "fiubM":
            return from_chunks([values])
    kind = native.type if series.implementation.is_pyarrow() else native.dtype
    raise TypeError(f"{name} is of type {kind}, but only real numbers can be fitted")


def _complaint_of_text(series: Series, rows: Array, name: str) -> str:
    """Point at the entry that most likely made a column of numbers or dates be read as text."""
    entries = series.drop_nulls().to_list()
    odd = next((k for k, entry in enumerate(entries) if not _parses(str(entry))), 0)
    remedy = ", or name it in categorical= when fitting" if name.startswith("X") else ""
    return (
        f"{name} holds {'categories' if _is_categorical(series) else 'text'} such as "
        f"{entries[odd]!r} at row {rows[odd]}; convert it to numbers or dates{remedy}"
    )


def _parses(text: str) -> bool:
    for parse in (float, datetime.fromisoformat):
        with suppress(ValueError):
            parse(text)
            return text.isascii() and text == text.strip()
    return False


def _arrow_column(native: Any) -> Any:
    """The Arrow column that this is, or that this pandas series wraps; otherwise None."""
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        return native.array.__arrow_array__()
    arrow = nw.dependencies.get_pyarrow()
    return native if arrow and isinstance(native, arrow.ChunkedArray) else None


def _chunks(series: Series) -> list[Array]:
    """One array per buffer: asking for the whole column at once would copy it."""
    native = series.to_native()
    if series.implementation.is_polars():
        return [chunk.to_numpy() for chunk in native.get_chunks()]
    if (arrow := _arrow_column(native)) is not None:
        return [chunk.to_numpy(zero_copy_only=False) for chunk in arrow.chunks] or [np.empty(0)]
    if isinstance(native.dtype, np.dtype):
        return [native.to_numpy()]
    if series.dtype == nw.Datetime:  # with a time zone; what is stored is UTC
        return [native.to_numpy(native.dtype.base)]
    gap = {"na_value": np.nan} if series.dtype.is_float() else {}
    return [native.to_numpy(native.dtype.numpy_dtype, **gap)]


def to_frame(columns: dict[str, Any], backend: str) -> Any:
    name: Any = choice("backend", backend, ("pandas", "polars", "pyarrow"))
    return nw.from_dict(columns, backend=name).to_native()
