"""Data that comes in pieces."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Number
from typing import Any

from gramfit._arguments import is_frame, is_name
from gramfit._lazy import is_dask


def is_stream(X: Any, y: Any) -> bool:
    """Whether X is an iterable of batches rather than a table of rows."""
    if (y is not None and not is_name(y)) or isinstance(X, str | bytes | Mapping):
        return False
    return isinstance(X, Iterable) and not (is_frame(X) or is_dask(X) or hasattr(X, "shape"))


def batches(stream: Iterable[Any], y: Any, weights: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield (X, y, weights) for each batch."""
    if weights is not None and not isinstance(weights, str):
        raise TypeError("with batches, weights must be a column's name, or each batch's third item")
    for index, batch in enumerate(stream):
        if y is not None:
            yield batch, y, weights
        elif isinstance(batch, tuple | list) and len(batch) in (2, 3):
            if isinstance(batch[0], Number):  # a row of a table, not a batch
                raise TypeError("y is required, unless X is an iterable of (X, y) batches")
            if len(batch) == 3 and weights is not None:
                raise TypeError(f"batch {index} has weights of its own, beside weights={weights!r}")
            yield batch[0], batch[1], batch[2] if len(batch) == 3 else weights
        else:
            raise TypeError(
                f"without y, X must be an iterable of (X, y) or (X, y, weights) batches, but item "
                f"{index} is a {type(batch).__name__}; for frames, name the target with y="
            )


@contextmanager
def in_batch(index: int, noun: str = "batch") -> Iterator[None]:
    """Say which batch a complaint about the data belongs to."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):
            raise
        raise type(error)(f"{noun} {index}: {error}") from None
