"""pandas, polars and Arrow, read through narwhals column by column, without copying the table."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np

from gramfit._fields import Array, Field, from_chunks, from_objects, with_gaps
from gramfit._labels import Labels, read_labels

Series: TypeAlias = "nw.Series[Any]"


def columns_of(value: Any) -> tuple[dict[Hashable, Series], bool]:
    """Return the columns by name, and whether `value` is a frame as opposed to a series."""
    arrow = nw.dependencies.get_pyarrow()
    if arrow and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    wrapped = nw.from_native(value, eager_only=True, allow_series=True)
    if isinstance(wrapped, nw.Series):
        return {wrapped.name: wrapped}, False
    return dict(zip(wrapped.columns, wrapped.iter_columns(), strict=True)), True


def backend_of(columns: Iterable[Series]) -> str | None:
    return next((str(series.implementation) for series in columns), None)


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


def is_categorical(series: Series) -> bool:
    return series.dtype in (nw.Categorical, nw.Enum)


def listed_levels(series: Series) -> list[Any] | None:
    """The levels in the order that the column's type gives them, if it does."""
    if not is_categorical(series) or (series.implementation.is_polars() and series.dtype != nw.Enum):
        return None
    return series.cat.get_categories().to_list()


def series_labels(series: Series, name: str) -> Labels:
    """Code a series by its distinct values: in the order of its type's levels, or else sorted."""
    if series.dtype.is_numeric() and not series.null_count():
        return read_labels(series.to_numpy(), name)
    if series.implementation.is_pandas_like():
        codes, distinct = series.to_native().factorize()
        values = distinct.tolist()
    else:
        plain = series.cast(nw.String) if is_categorical(series) else series
        if series.implementation.is_pyarrow() and is_categorical(series):
            plain = nw.from_native(series.to_native().cast(series.to_native().type.value_type), series_only=True)
        values = [value for value in plain.drop_nulls().unique().to_list() if value == value]
        codes = plain.replace_strict(values, range(len(values)), default=-1, return_dtype=nw.Int64).fill_null(-1).to_numpy() if values else np.full(len(series), -1)
    found = Labels(codes, np.array(values, object))
    keys = listed_levels(series) or read_labels(found.keys, name).keys.tolist()
    return Labels(found.among(keys, name), np.array(keys, object))


def series_field(series: Series, name: str) -> Field:
    """View a column of numbers, booleans or times."""
    dtype = series.dtype
    if dtype == nw.Object:
        return from_objects(series.to_numpy(), name)
    if dtype == nw.Decimal:
        series = series.cast(nw.Float64)
    elif dtype == nw.String or is_categorical(series):
        raise TypeError(
            f"{name} holds text or categories such as {series.drop_nulls().head(1).to_list()}; "
            "convert it to numbers or, for a column of X, name it in categorical="
        )
    elif not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Date, nw.Datetime, nw.Duration)):
        native = series.to_numpy()
        if native.dtype.kind != "f":  # half and extended floats have no name in narwhals
            raise TypeError(f"{name} is of type {dtype}, but only real numbers can be fitted")
        return native
    if dtype == nw.Int128:
        series = series.cast(nw.Float64)
    if (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return with_gaps(np.concatenate(_chunks(filled)), series.is_null().to_numpy())
    return from_chunks(_chunks(series))


def _chunks(series: Series) -> list[Array]:
    """One array per buffer: asking for the whole column at once would copy it."""
    native = series.to_native()
    if series.implementation.is_polars():
        return [chunk.to_numpy() for chunk in native.get_chunks()]
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        native = native.array.__arrow_array__()
    if hasattr(native, "chunks"):
        return [chunk.to_numpy(zero_copy_only=False) for chunk in native.chunks] or [np.empty(0)]
    return [native.to_numpy() if isinstance(native.dtype, np.dtype) else series.to_numpy()]


def to_frame(columns: dict[str, Any], backend: str) -> Any:
    return nw.from_dict(columns, backend=nw.Implementation.from_backend(backend)).to_native()  # type: ignore[arg-type]
