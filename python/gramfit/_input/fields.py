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
    kind: str = "number"  # as in `Schema.kinds`


class Compressed(NamedTuple):
    """Compressed sparse rows."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: Floats
    width: int
    kind: str


Field: TypeAlias = Array | Chunked | Compressed

_REAL = (numbers.Real, decimal.Decimal, np.bool_)
_TIMES: dict[Any, Any] = {
    np.datetime64: (datetime.date, np.datetime64),
    np.timedelta64: (datetime.timedelta, np.timedelta64),
}
_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1}
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9, "ps": 1e12, "fs": 1e15, "as": 1e18}


def read_array(value: Any, name: str) -> tuple[Field, tuple[int, ...]]:
    """Return the field and the shape of anything that numpy or scipy.sparse holds."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub" and value.ndim in (1, 2):
        return value, value.shape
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
    if array.dtype == object:
        return from_objects(np.ma.getdata(array), np.ma.getmask(array), name), array.shape
    values = _numeric(np.asarray(array), name)
    field = (
        with_gaps(values, np.ma.getmask(array)) if np.ma.is_masked(array) else from_chunks([values])
    )
    return field, array.shape


def kind_of(field: object) -> str:
    if isinstance(field, np.ndarray):
        return "boolean" if field.dtype.kind == "b" else "number"
    return getattr(field, "kind", "any")  # labels have none


def is_gap(value: Any) -> bool:
    """None, or a value that is not equal to itself: NaN, NaT and pandas' NA."""
    same = value == value
    return value is None or same is False or same is np.False_ or type(same).__name__ == "NAType"


def from_chunks(chunks: list[Array]) -> Field:
    """Join numeric or time arrays of one dtype. Times count in seconds."""
    dtype = chunks[0].dtype
    if dtype.kind not in "mM":
        return chunks[0] if len(chunks) == 1 else Chunked(chunks, kind=kind_of(chunks[0]))
    unit, count = np.datetime_data(dtype)
    if unit not in _SECONDS and unit not in _PER_SECOND:  # months and years vary in length
        return from_chunks([chunk.astype(f"{dtype.kind}8[s]") for chunk in chunks])
    ticks = np.dtype(np.int64).newbyteorder(dtype.byteorder)
    tick = (count * _SECONDS.get(unit, 1), _PER_SECOND.get(unit, 1))
    kind = "duration" if dtype.kind == "m" else "date"
    return Chunked([chunk.view(ticks) for chunk in chunks], tick=tick, kind=kind)


def with_gaps(values: Array, gaps: Any) -> Field:
    """A copy that reads as NaN at the gaps, and loses no digit elsewhere."""
    if values.dtype.kind in "mM":
        return from_chunks([np.where(gaps, np.array("NaT", values.dtype), values)])
    if values.dtype.kind in "iu" and values.itemsize == 8:
        present = values[~gaps]
        if int(present.min(initial=0)) > -(2**63) and int(present.max(initial=0)) < 2**63:
            # The core reads the least int64 as a gap, in ticks.
            return Chunked([np.where(gaps, -(2**63), values.astype(np.int64))], tick=(1, 1))
        values = values.astype(np.longdouble)
    return Chunked([np.where(gaps, np.nan, values)], kind=kind_of(values))


def from_objects(array: Array, gaps: Any, name: str) -> Field:
    """Convert objects that are all real numbers, all dates or all durations, or else missing."""
    gaps = gaps | np.fromiter(map(is_gap, array.flat), bool, array.size).reshape(array.shape)
    items = array[~gaps].tolist()
    types = set(map(type, items))
    for unit, sort in _TIMES.items():
        if types and all(issubclass(each, sort) for each in types):
            items, types = [unit(_in_utc(item)) for item in items], set()
    if odd := {t for t in types if t is np.timedelta64 or not issubclass(t, _REAL)}:
        where = next(at for at, v in np.ndenumerate(array) if type(v) in odd and not gaps[at])
        place = ", column ".join(map(str, where))
        raise TypeError(f"{name} holds {array[where]!r} at row {place}, which is not a real number")
    present = np.array(items)
    values = np.zeros(array.shape, np.float64 if present.dtype == object else present.dtype)
    try:
        values[~gaps] = present
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64") from None
    return with_gaps(values, gaps) if gaps.any() else from_chunks([values])


def _in_utc(time: Any) -> Any:
    if hasattr(time, "to_numpy"):  # pandas' times have nanoseconds
        return time.to_numpy()
    zoned = getattr(time, "tzinfo", None)
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if zoned else time


def _numeric(array: Array, name: str) -> Array:
    kind = array.dtype.kind
    if kind in "fiubmM":
        return array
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
        kind_of(rows.data),
    )
