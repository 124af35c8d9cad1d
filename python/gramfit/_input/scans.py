"""Lazy frames, Arrow data sets and Arrow streams, as iterables of frames."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

#: Batches are joined, without a copy, up to this size. Each has a cost in proportion to the levels.
_BYTES = 2**26


def can_rescan(X: object) -> bool:
    """Whether X is a query that runs afresh each time that it is read."""
    polars, datasets = sys.modules.get("polars"), sys.modules.get("pyarrow.dataset")
    return bool(
        (polars and isinstance(X, polars.LazyFrame))
        or (datasets and isinstance(X, datasets.Dataset))
    )


def is_scan(X: object) -> bool:
    """Tables in memory offer an Arrow stream too, and must have been ruled out."""
    return can_rescan(X) or hasattr(type(X), "__arrow_c_stream__")


def scanned(X: Any) -> Iterator[Any]:
    if hasattr(type(X), "collect_batches"):
        join = sys.modules["polars"].concat
        return _joined(X.collect_batches(), lambda frame: frame.estimated_size(), join)
    import pyarrow as pa

    parts = X.to_batches() if can_rescan(X) else pa.RecordBatchReader.from_stream(X)
    return _joined(parts, lambda batch: batch.nbytes, pa.Table.from_batches)


def _joined(
    parts: Iterable[Any], size: Callable[[Any], int], join: Callable[[list[Any]], Any]
) -> Iterator[Any]:
    held, total = [], 0
    for part in parts:
        held.append(part)
        if (total := total + size(part)) >= _BYTES:
            yield join(held)
            held, total = [], 0
    if held:
        yield join(held)
