"""Data that comes in pieces."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gramfit._arguments import is_frame, is_name


def is_dask(value: object) -> bool:
    return hasattr(value, "__dask_graph__")


def is_stream(X: Any, y: Any) -> bool:
    """Whether X is an iterable of batches rather than a table of rows."""
    if y is not None and not is_name(y):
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
            yield batch[0], batch[1], batch[2] if len(batch) == 3 else weights
        else:
            raise TypeError(
                f"without y, X must be an iterable of (X, y) or (X, y, weights) batches, but item "
                f"{index} is a {type(batch).__name__}; for frames, name the target with y="
            )


@contextmanager
def in_batch(index: int) -> Iterator[None]:
    """Say which batch a complaint about the data belongs to."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):
            raise
        raise type(error)(f"batch {index}: {error}") from None
