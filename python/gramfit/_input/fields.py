"""Array-likes as fields: the typed views that the core reads in place."""

import datetime
import decimal
import numbers
import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gramfit._arrays import Array, Floats


class Chunked(NamedTuple):
    """Rows held in several arrays of one dtype."""

    chunks: list[Array]
    dummies: int | None = None  # the values are level codes, which stand for this many columns
    tick: tuple[float, float] | None = None  # int64 times, of tick[0] / tick[1] seconds each
    durations: bool = False  # those times are not dates


class Compressed(NamedTuple):
    """Compressed sparse rows."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: Floats
    width: int


Field: TypeAlias = Array | Chunked | Compressed

_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1}
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9, "ps": 1e12, "fs": 1e15, "as": 1e18}


def read_array(value: Any, name: str) -> tuple[Field, tuple[int, ...]]:
    """Return the field and the shape of anything that numpy or scipy.sparse holds."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(value):
        if value.ndim == 2 and name == "X":
            return _compressed(value), value.shape
        value = value.toarray()
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.ndim not in (1, 2):
        got = f"{array.ndim}-dimensional" if array.ndim else f"a {type(value).__name__}"
        raise (ValueError if array.ndim else TypeError)(
            f"{name} must be an array of one or two dimensions, but it is {got}"
        )
    if array.dtype.kind in "USc" and isinstance(value, list | tuple):
        array = np.array(value, object)  # as given, so that the error can point at the entry
    if np.ma.is_masked(array):
        return with_gaps(_numeric(np.ma.getdata(array), name), np.ma.getmask(array)), array.shape
    return from_chunks([_numeric(np.asarray(array), name)]), array.shape


def from_chunks(chunks: list[Array]) -> Field:
    """Join numeric or time arrays of one dtype. Times count in seconds."""
    dtype = chunks[0].dtype
    if dtype.kind not in "mM":
        return chunks[0] if len(chunks) == 1 else Chunked(chunks)
    unit, count = np.datetime_data(dtype)
    if unit not in _SECONDS and unit not in _PER_SECOND:  # months and years vary in length
        return from_chunks([chunk.astype(f"{dtype.kind}8[s]") for chunk in chunks])
    ticks = np.dtype(np.int64).newbyteorder(dtype.byteorder)
    tick = (count * _SECONDS.get(unit, 1), _PER_SECOND.get(unit, 1))
    return Chunked([chunk.view(ticks) for chunk in chunks], tick=tick, durations=dtype.kind == "m")


def with_gaps(values: Array, gaps: Any) -> Field:
    """A copy that reads as NaN at the gaps, and loses no digit elsewhere."""
    if values.dtype.kind in "mM":
        return from_chunks([np.where(gaps, values.dtype.type("NaT"), values)])
    if values.dtype == np.int64:
        return from_chunks([np.where(gaps, np.timedelta64("NaT"), values.view("m8[s]"))])
    return np.where(gaps, np.nan, values)


def from_objects(array: Array, name: str) -> Array:
    """Convert objects that are all real numbers, all dates or all durations. None is missing."""
    kinds = set(map(type, array.flat)) - {type(None)}
    if kinds == {datetime.timedelta}:
        return array.astype("m8[us]")
    if kinds == {datetime.date} or (
        kinds == {datetime.datetime} and not any(item and item.tzinfo for item in array.flat)
    ):
        return array.astype("M8[us]")
    real = (numbers.Real, decimal.Decimal, np.bool_, type(None))
    if not all(issubclass(kind, real) for kind in kinds):
        where, item = next(
            entry for entry in np.ndenumerate(array) if not isinstance(entry[1], real)
        )
        place = ", column ".join(map(str, where))
        raise TypeError(f"{name} holds {item!r} at row {place}, which is not a real number")
    inferred = np.array(array.tolist()).reshape(array.shape)
    try:
        return inferred if inferred.dtype != object else array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None


def _numeric(array: Array, name: str) -> Array:
    kind = array.dtype.kind
    if kind in "fiubmM":
        return array
    if kind == "O":
        return from_objects(array, name)
    what = {"c": "complex numbers", "V": "records"}.get(kind, "text")
    raise TypeError(
        f"{name} holds {what} (dtype {array.dtype}), but only real numbers can be fitted"
    )


def _compressed(matrix: Any) -> Compressed:
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    if rows.nnz and not 0 <= rows.indices.min() <= rows.indices.max() < rows.shape[1]:
        raise ValueError("X is a sparse matrix with column indices outside its shape")
    return Compressed(
        np.ascontiguousarray(rows.indptr, np.int64),
        np.ascontiguousarray(rows.indices, np.int32),
        np.ascontiguousarray(_numeric(rows.data, "X"), np.float64),
        rows.shape[1],
    )
