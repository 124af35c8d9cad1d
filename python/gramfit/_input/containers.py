"""Telling tables in memory from batches and Dask collections, without importing their libraries."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from numbers import Integral, Number
from typing import Any

import numpy as np

from gramfit._input.scans import is_scan, scanned
from gramfit._options import flag

_FRAME_TYPES = {
    "pandas": ("DataFrame", "Series", "Index", "ExtensionArray"),
    "polars": ("DataFrame", "Series"),
    "pyarrow": ("Table", "RecordBatch", "ChunkedArray", "Array"),
}


def is_frame(value: object) -> bool:
    """Whether this is a table or a column of pandas, polars or Arrow. It imports none of them."""
    kind: type = type(value)
    return _library_of(kind) is not None


def library_of(value: object) -> str | None:
    kind: type = type(value)
    return _library_of(kind)


@lru_cache(maxsize=64)
def _library_of(kind: type) -> str | None:
    ancestors = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((lib for lib, name in ancestors if name in _FRAME_TYPES.get(lib, ())), None)


def is_name(value: object) -> bool:
    """Whether this can only name one column, or several. A tuple is a name of several levels."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(v, str | tuple) and is_name(v) for v in value)
    if isinstance(value, tuple):
        return any(isinstance(level, str) for level in value)
    return isinstance(value, str | Integral) and not isinstance(value, bool)


def refuse_batches(X: Any) -> None:
    if hasattr(type(X), "collect"):
        raise TypeError("X is a lazy frame, but this call needs its rows; pass X.collect()")
    first = X[0] if isinstance(X, list | tuple) and X else None
    paired = isinstance(first, tuple) and first and getattr(first[0], "shape", ())
    if isinstance(X, Iterator) or paired or hasattr(first, "columns") or is_scan(X):
        raise TypeError(
            f"X is a {type(X).__name__} of batches, but this call needs its rows in one table. "
            "least_squares, gradient_descent, sgd and score read batches that hold their own y"
        )


def is_dask(value: object) -> bool:
    dask = sys.modules.get("dask")
    return bool(dask and hasattr(value, "__dask_graph__") and dask.is_dask_collection(value))


def refuse_dask(name: str, value: object) -> None:
    """numpy would convert a collection without a word, by fetching all of its rows."""
    if is_dask(value):
        raise TypeError(
            f"{name} is a Dask collection, but this call needs its rows in memory; pass "
            f"{name}.compute() if they fit. least_squares, gradient_descent, Gram.update and "
            "a fit's predict, score and mse work by blocks when X is a Dask array or data frame"
        )


def is_stream(X: Any, y: Any) -> bool:
    """Whether X is an iterable of batches rather than a table of rows."""
    if (y is not None and not is_name(y)) or isinstance(X, str | bytes | Mapping):
        return False
    if is_frame(X) or is_dask(X):
        return False
    return is_scan(X) or (isinstance(X, Iterable) and not hasattr(X, "shape"))


def batches(stream: Iterable[Any], y: Any, weights: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield (X, y, weights) for each batch."""
    if weights is not None and not is_name(weights):
        raise TypeError("with batches, weights must be a column's name, or each batch's third item")
    for index, batch in enumerate(scanned(stream) if is_scan(stream) else stream):
        if y is not None:
            yield batch, y, weights
        elif isinstance(batch, (tuple, list)) and len(batch) in (2, 3):
            if type(batch[0]) is not np.ndarray and isinstance(batch[0], Number):  # a table's row
                raise TypeError("y is required, unless X is an iterable of (X, y) batches")
            if len(batch) == 3 and weights is not None:
                raise TypeError(f"batch {index} has weights of its own, beside weights={weights!r}")
            yield batch[0], batch[1], batch[2] if len(batch) == 3 else weights
        else:
            raise TypeError(
                f"without y, X must be an iterable of (X, y) or (X, y, weights) batches, but item "
                f"{index} is a {type(batch).__name__}; for frames, name the target with y="
            )


def in_batch(error: Exception, index: int, noun: str = "batch") -> None:
    """If the error is a complaint about the data, make it say which batch it belongs to."""
    if type(error) in (TypeError, ValueError):
        error.args = (f"{noun} {index}: {error}",)


@contextmanager
def progress_bar(shown: bool, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that takes the count so far."""
    if not flag("progress", shown):
        yield lambda count: None
        return
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm, from gramfit's extra 'progress'") from error
    with tqdm(total=total, unit=unit, unit_scale=True) as bar:
        yield lambda count: bar.update(count - bar.n)
        bar.total = total and bar.n  # a run that met its test early is complete
