"""Columns of any type, through narwhals: times, nulls, decimals, objects and categories."""

from contextlib import suppress
from datetime import datetime
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from gramfit._arrays import Array
from gramfit._input.fields import Field, from_chunks, from_objects, with_gaps
from gramfit._input.labels import Labels, object_labels, read_labels
from gramfit._options import choice

Series: TypeAlias = "nw.Series[Any]"

_WIDE = (nw.Decimal, nw.Int128, nw.UInt128)  # numbers that numpy has no type for


def wrapped(column: Any) -> Series:
    arrow = nw.dependencies.get_pyarrow()
    if isinstance(column, np.ndarray):
        column = nw.dependencies.get_pandas().Series(column, copy=False)
    elif arrow and isinstance(column, arrow.Array):
        column = arrow.chunked_array([column])
    series: Series = nw.from_native(column, series_only=True)
    return series


def is_categorical(series: Series) -> bool:
    return series.dtype in (nw.Categorical, nw.Enum)


def lists_levels(series: Series) -> bool:
    """Whether the column carries its levels and their order. Polars' Categorical does not."""
    return series.dtype == nw.Enum if series.implementation.is_polars() else is_categorical(series)


def holds_numbers(series: Series) -> bool:
    return series.dtype.is_numeric() or series.dtype == nw.Boolean


def series_labels(series: Series, name: str) -> Labels:
    """Code a series by its distinct values: in the order of its type's levels, or else sorted."""
    if series.dtype.is_nested():
        raise TypeError(f"{name} is of type {series.dtype}, but must have one label per row")
    if series.dtype.is_numeric() and series.dtype not in _WIDE and not series.null_count():
        return read_labels(series.to_numpy(), name)
    codes, values = _factorize(series)
    distinct = object_labels(values, name, sort=not lists_levels(series))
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
    if is_categorical(series):
        return native.array.codes, native.array.categories.tolist()
    codes, values = native.factorize()
    return codes, values.tolist()


def series_field(series: Series, name: str) -> Field:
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
    if dtype == nw.String or is_categorical(series):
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
        f"{name} holds {'categories' if is_categorical(series) else 'text'} such as "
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
