"""Copies of small batches, held until there are enough rows to be worth a pass of the core."""

from typing import Any

import numpy as np

from gramfit._arrays import Array
from gramfit._input.data import Data
from gramfit._input.fields import Chunked, Compressed, Field

#: This much stays in the second cache, and takes several times a call's fixed cost to sum.
_BYTES = 2**20

#: Checking a Gram's conditioning costs as much as summing a few rows for each of its terms.
_ROWS_PER_TERM = 4


def capacity_for(data: Data, terms: int) -> int:
    """How many rows like these a buffer should hold; none if they are sparse."""
    if data.features and isinstance(data.features[0], Compressed):
        return 0
    columns = max(terms, data.schema.width) + data.schema.n_targets
    return max(_BYTES // (8 * columns), _ROWS_PER_TERM * terms)


def layout_of(data: Data) -> list[Any]:
    """Equal for batches that can share a buffer. Each dtype has a rounding of its own."""
    fields = map(_chunked, _fields(data))
    return [data.schema, *((f.chunks[0].dtype, f.chunks[0].shape[1:], *f[1:]) for f in fields)]


def form_of(X: Any, y: Any, weights: Any) -> Any:
    """All that the reader goes by, for arrays of one length; otherwise None."""
    if type(X) is type(y) is np.ndarray and X.ndim and y.ndim and len(X) == len(y):
        form = X.dtype, y.dtype, X.shape[1:], y.shape[1:]
        if weights is None:
            return form
        if type(weights) is np.ndarray and weights.shape == (len(y),):
            return *form, weights.dtype
    return None


class Buffer:
    """Room for rows of one layout. Its owner counts how many are filled."""

    def __init__(self, like: Data, capacity: int, form: Any) -> None:
        """Arrays of the `form` that `like` was read from skip the reader, if they hold numbers."""
        self.capacity, self.schema, self.layout = capacity, like.schema, layout_of(like)
        dtypes = [d for d in form or () if isinstance(d, np.dtype)]
        self.form = form if all(dtype.kind in "fiub" for dtype in dtypes) else None
        self._counts = len(like.features), len(like.features) + len(like.targets)
        self._keep = np.empty(capacity, bool)
        self._arrays: list[Array] = []
        self._fields: list[Chunked] = []
        for field in map(_chunked, _fields(like)):
            shape = (capacity, *field.chunks[0].shape[1:])
            self._arrays.append(np.empty_like(field.chunks[0], shape=shape))
            self._fields.append(Chunked([self._arrays[-1]], *field[1:]))

    def write(self, data: Data, start: int) -> None:
        rows = slice(start, start + data.rows)
        self._keep[rows] = True if data.keep is None else data.keep
        for array, field in zip(self._arrays, _fields(data), strict=True):
            if type(field) is Chunked:
                np.concatenate(field.chunks, out=array[rows])
            else:
                array[rows] = field

    def first(self, rows: int) -> Data:
        """A view of so many rows."""
        fields = tuple(Chunked([f.chunks[0][:rows]], *f[1:]) for f in self._fields)
        (p, end), keep = self._counts, None if self._keep[:rows].all() else self._keep[:rows]
        weights = fields[end] if len(fields) > end else None
        return Data(rows, fields[:p], fields[p:end], weights, keep, self.schema)


def _fields(data: Data) -> tuple[Field, ...]:
    return data.features + data.targets + (() if data.weights is None else (data.weights,))


def _chunked(field: Any) -> Chunked:
    return field if isinstance(field, Chunked) else Chunked([field])
