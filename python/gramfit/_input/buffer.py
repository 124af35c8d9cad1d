"""Copies of small batches, held until there are enough rows to be worth a pass of the core."""

from typing import Any

import numpy as np

from gramfit._input.data import Data
from gramfit._input.fields import Chunked, Compressed
from gramfit._input.schema import Schema

#: This much stays in the second cache, and takes several times a call's fixed cost to sum.
_BYTES = 2**20

#: With many terms or levels a buffer grows to this, since their Gram is slow to merge.
_MOST_BYTES = 2**26

#: Merging a Gram and checking its conditioning cost as much as summing a few rows for each of its
#: terms. So the buffer takes the larger number of them, or the smaller if that would be too large.
_ROWS_PER_TERM, _LEAST_ROWS_PER_TERM = 16, 4

#: Beyond these the core may refuse to sum: powers can overflow, and a Gram has a limit. That error
#: belongs to the batch at fault, which therefore cannot wait.
_MOST_DEGREE, _MOST_PRODUCTS = 8, 10**8


def capacity_for(data: Data, terms: int, degree: int) -> int:
    """How many rows like these a buffer should hold, which may be none."""
    columns = max(terms, data.schema.width) + data.schema.n_targets
    stored = data.schema.width + data.schema.n_targets
    sparse = data.features and isinstance(data.features[0], Compressed)
    if sparse or degree > _MOST_DEGREE or terms * columns > _MOST_PRODUCTS:
        return 0
    wanted = min(_ROWS_PER_TERM * terms, _MOST_BYTES // (8 * columns))
    if any(data.schema.levels):  # dummies are quick to sum, and their Gram no quicker to merge
        return min(max(_BYTES // (8 * stored), terms**2), _MOST_BYTES // (8 * stored))
    return max(_BYTES // (8 * columns), wanted, _LEAST_ROWS_PER_TERM * terms)


def layout_of(data: Data) -> tuple[Schema, list[Any]]:
    """Equal for batches that can share a buffer. Each dtype has a rounding of its own."""
    return data.schema, [
        (f.chunks[0].dtype, f.chunks[0].shape[1:], *f[1:])
        if type(f) is Chunked
        else (f.dtype, f.shape[1:])
        for f in _fields(data)
    ]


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
        self._fields: list[Any] = []
        for field in _fields(like):
            first = field.chunks[0] if type(field) is Chunked else field
            array = np.empty_like(first, shape=(capacity, *first.shape[1:]))
            self._fields.append(array if first is field else Chunked([array], *field[1:]))

    def widened(self, like: Data, capacity: int, rows: int) -> "Buffer | None":
        """A copy of so many rows, coded by the further levels of `like`, if only those differ."""
        held, schema = self.first(rows), like.schema
        grown = schema != self.schema == schema._replace(levels=self.schema.levels)
        if not grown or rows > capacity:
            return None
        features = list(held.features)
        for j, (old, new) in enumerate(zip(self.schema.levels, schema.levels, strict=True)):
            ours, theirs = features[j], like.features[j]
            if old != new and isinstance(ours, Chunked) and isinstance(theirs, Chunked):
                full, places = schema.is_full(j), {level: i for i, level in enumerate(new or ())}
                recoded = np.array([0] * full + [places[level] + full for level in old or ()] + [0])
                features[j] = theirs._replace(chunks=[recoded.take(ours.chunks[0], mode="clip")])
        held = held._replace(features=tuple(features), schema=schema)
        buffer = Buffer(like, capacity, None)
        if layout_of(held) != buffer.layout:
            return None
        buffer.write(held, 0)
        return buffer

    def write(self, data: Data, start: int) -> None:
        rows = slice(start, start + data.rows)
        self._keep[rows] = True if data.keep is None else data.keep
        for own, field in zip(self._fields, _fields(data), strict=True):
            if type(field) is Chunked:
                np.concatenate(field.chunks, out=own.chunks[0][rows])
            else:
                own[rows] = field

    def first(self, rows: int) -> Data:
        """A view of so many rows."""
        fields = tuple(
            Chunked([f.chunks[0][:rows]], *f[1:]) if type(f) is Chunked else f[:rows]
            for f in self._fields
        )
        (p, end), keep = self._counts, None if self._keep[:rows].all() else self._keep[:rows]
        weights = fields[end] if len(fields) > end else None
        return Data(rows, fields[:p], fields[p:end], weights, keep, self.schema)


def _fields(data: Data) -> tuple[Any, ...]:
    return data.features + data.targets + (() if data.weights is None else (data.weights,))
