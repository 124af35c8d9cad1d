"""The columns of pandas, polars and Arrow tables, read without copying the table.

One that is a single buffer of plain numbers is viewed directly. Any other is left to narwhals,
which knows every type, but takes milliseconds to import and tens of microseconds a column.
"""

import sys
from collections import Counter
from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

from gramfit._arrays import Array
from gramfit._input.containers import library_of
from gramfit._input.fields import Field
from gramfit._input.labels import Labels, Listed, read_labels
from gramfit._input.schema import place_of

Column: TypeAlias = Any  # a library's own series, or an array if pandas holds it as plain numbers

POLARS_NUMBERS = {f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)} | {
    "Float32",
    "Float64",
}


def is_table(frame: Any) -> bool:
    """As opposed to a column."""
    return hasattr(type(frame), "columns")


def columns_of(value: Any, name: str) -> tuple[dict[Hashable, Column], bool]:
    """Return the columns by name, and whether `value` is a frame as opposed to a series."""
    library, table = library_of(value), is_table(value)
    if library == "pyarrow":
        names, columns = (value.column_names, value.columns) if table else ([""], [value])
    elif not table:
        if library == "pandas" and not hasattr(type(value), "iloc"):  # an index or extension array
            value = value.to_flat_index() if hasattr(value, "levels") else value
            value = sys.modules["pandas"].Series(value, copy=False)
        names, columns = [value.name], [value]
    elif library == "polars":
        names, columns = value.columns, value.get_columns()
    else:
        names, columns = pandas_names(value), _pandas_columns(value)
    by_name = dict(zip(names, columns, strict=True))
    if len(by_name) < len(names):
        repeated = [each for each, count in Counter(names).items() if count > 1]
        raise ValueError(f"{name} has several columns of one name: {repeated[:20]}")
    return by_name, table


def pandas_names(frame: Any) -> list[Hashable]:
    names: list[Hashable] = np.asarray(frame.columns, object).tolist()
    return names


def pandas_blocks(value: Any) -> tuple[Any, ...]:
    """Only pandas' internals show its blocks without a copy. Where they differ, there are none."""
    return getattr(getattr(value, "_mgr", None), "blocks", ())


def _pandas_columns(frame: Any) -> list[Column]:
    plain: dict[int, Array] = {}
    for block in pandas_blocks(frame):
        if type(values := block.values) is np.ndarray and values.dtype.kind in "fiub":
            plain.update(zip(block.mgr_locs.as_array.tolist(), values, strict=True))
    return [plain[j] if j in plain else frame.iloc[:, j] for j in range(len(frame.columns))]


def plain_view(column: Column) -> Array | None:
    """The column as an array, if it is one buffer of numbers with no mask of nulls."""
    if type(column) is np.ndarray:
        return column
    library, view = library_of(column), None
    if library == "pandas":
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
            view = column.to_numpy()
    elif library == "polars":
        plain = type(column.dtype).__name__ in POLARS_NUMBERS
        if plain and column.n_chunks() == 1 and not column.null_count():
            view = column.to_numpy()
    else:
        types, chunks = sys.modules["pyarrow"].types, getattr(column, "chunks", [column])
        plain = types.is_floating(column.type) or types.is_integer(column.type)
        if plain and len(chunks) == 1 and not column.null_count:
            view = chunks[0].to_numpy()
    return view


def check_aligned(arguments: dict[str, Any]) -> None:
    """Rows are paired by position, which is wrong if pandas objects list them differently."""
    indexed = [
        (name, value.index)
        for name, value in arguments.items()
        if library_of(value) == "pandas" and hasattr(type(value), "iloc")
    ]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"the index of {name} differs from that of {indexed[0][0]}, so their rows may not "
                f"match; align them with {name}.loc[{indexed[0][0]}.index], or pass "
                f"{name}.to_numpy() to pair them by position"
            )


def read_feature(
    column: Column, name: Hashable, declared: dict[Hashable, Any], settled: bool
) -> Field | Labels:
    """Labels if `declared` has the name, or if the type says so and nothing is `settled` yet."""
    from gramfit._input import frames

    series, place = frames.wrapped(column), place_of("X", name)
    if name not in declared and (settled or not frames.is_categorical(series)):
        return frames.series_field(series, place)
    labels = frames.series_labels(series, place)
    return Listed(*labels) if frames.lists_levels(series) else labels


def column_field(column: Column, name: str) -> Field:
    if (view := plain_view(column)) is not None:
        return view
    from gramfit._input import frames

    return frames.series_field(frames.wrapped(column), name)


def column_labels(column: Column, name: str) -> Labels:
    if (view := plain_view(column)) is not None and view.dtype.kind in "iu":
        return read_labels(view, name)
    from gramfit._input import frames

    return frames.series_labels(frames.wrapped(column), name)
