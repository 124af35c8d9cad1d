"""The short way in, for arrays and frames that are each one block of numbers.

The general reader spends a microsecond on each column and ten on a call, which is longer than a
small or a short, wide fit takes. Whatever is in doubt here is left to it, errors included.
"""

import sys
from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

from gramfit._arrays import Array
from gramfit._input.columns import POLARS_NUMBERS, pandas_blocks, pandas_names
from gramfit._input.containers import library_of
from gramfit._input.schema import Schema

#: Up to this many rows, polars copies a column in less time than it takes to hand over a view.
_MOST_COPIED_ROWS = 2048

_Block: TypeAlias = tuple[Array, tuple[Hashable, ...] | None]  # and the names of its columns
Plain: TypeAlias = tuple[int, tuple[Array, ...], tuple[Array, ...], Array | None, None, Schema]


def read_plain(X: Any, y: Any, weights: Any, like: Schema | None) -> Plain | None:
    """The first members of a `Data`, or None. Without `y`, the targets are those of `like`."""
    block = _block(X)
    if block is None or not block[0].size:
        return None
    (values, names), rows = block, len(block[0])
    if names and values.ndim == 1:
        return None
    features: tuple[Array, ...] = (values,)
    if type(y) is str and names and y in names:
        j = names.index(y)
        features = tuple(part for part in (values[:, :j], values[:, j + 1 :]) if part.size)
        target: _Block | None = values[:, j], (y,)
        names = names[:j] + names[j + 1 :]
    else:
        target = None if y is None else _beside(X, y, rows)

    if target:
        targets: tuple[Array, ...] = (target[0],)
        y_shape, y_names = target[0].shape[1:], target[1]
        y_kinds: tuple[str, ...] = ("number",) * len(y_names or "y")
    elif y is None and like:
        targets, y_shape, y_names, y_kinds = (), like.y_shape, like.y_names, like.y_kinds
    else:
        return None
    if weights is not None:
        column = _beside(X, weights, rows)
        if column is None or column[0].ndim > 1:
            return None
        weights = column[0]

    if names is None:
        schema = Schema(values.size // rows, y_shape, None, (), y_names, None, y_kinds=y_kinds)
    else:
        width, library = len(names), library_of(X)
        kinds = ("number",) * width
        schema = Schema(width, y_shape, names, (None,) * width, y_names, library, kinds, y_kinds)
    if not features or (like and schema != like):
        return None
    return rows, features, targets, weights, None, like or schema


def _beside(X: Any, value: Any, rows: int) -> _Block | None:
    """The block of an argument whose rows are certain to be those of X."""
    block = _block(value)
    if block is None or len(block[0]) != rows or not block[0].size:
        return None
    if block[0] is not value and library_of(value) == "pandas":
        return block if library_of(X) == "pandas" and value.index.equals(X.index) else None
    return block


def _block(value: Any) -> _Block | None:
    names: Any = None
    if type(value) is np.ndarray:
        values: Any = value
    elif (library := library_of(value)) == "pandas":
        blocks = pandas_blocks(value)
        if len(blocks) != 1 or type(values := blocks[0].values) is not np.ndarray:
            return None
        if values.ndim == 1:
            names = None if value.name in (None, "") else (value.name,)
        elif value.columns.is_unique and blocks[0].mgr_locs.indexer == slice(0, len(values), 1):
            values, names = values.T, tuple(pandas_names(value))
        else:
            return None
    elif library == "polars" and (values := _polars_block(value)) is not None:
        names = tuple(value.columns) if values.ndim == 2 else (value.name,) if value.name else None
    else:
        return None
    return (values, names) if values.dtype.kind in "fiu" and 1 <= values.ndim <= 2 else None


def _polars_block(value: Any) -> Array | None:
    try:
        values: Array = value.to_numpy(allow_copy=False)
    except (RuntimeError, sys.modules["polars"].exceptions.PolarsError):
        types = set(map(type, getattr(value, "dtypes", ())))
        name = types.pop().__name__ if len(types) == 1 else ""
        if len(value) > _MOST_COPIED_ROWS or name not in POLARS_NUMBERS:
            return None
        values = value.to_numpy()
        if values.dtype.name != name.lower():  # integers beside nulls have become floats
            return None
    return values if values.shape == value.shape else None
