"""Rows that are not in memory: lazy frames, Arrow data sets and streams, and Dask collections."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gramfit._input.containers import (
    batches,
    in_batch,
    is_dask,
    is_name,
    is_stream,
    progress_bar,
)
from gramfit._input.data import Data, Reader
from gramfit._input.factors import Factors
from gramfit._input.scans import can_rescan

_T = TypeVar("_T")


def is_source(X: Any, y: Any) -> bool:
    """Whether X gives its rows in blocks."""
    return is_dask(X) or is_stream(X, y)


class Source(NamedTuple):
    """A call's arguments, where X gives its rows in blocks."""

    X: Any
    y: Any
    weights: Any
    factors: Factors | None = None
    progress: bool = False

    def rereadable(self) -> bool:
        return is_dask(self.X) or can_rescan(self.X) or isinstance(self.X, Sequence)

    def sum(self, of_block: Callable[..., _T], add: Callable[[_T, _T], _T]) -> _T:
        """Add up `of_block(X, y, weights, factors)`, with earlier blocks on the left."""
        named = self.factors.arguments() if self.factors else {}
        if is_dask(self.X):
            from gramfit._input import dask

            blank = self.factors and self.factors.holding([None] * len(named))
            others = {"y": self.y, "weights": self.weights, **named}
            of_parts = partial(_with_factors, of_block, blank)
            return dask.sum_blocks(of_parts, add, self.X, others, self.progress)
        for name, value in named.items():
            if not is_name(value):
                raise TypeError(f"with batches, {name} must be the name of a column of each")
        return _in_pairs(self._parts(of_block), add)

    def _parts(self, of_block: Callable[..., _T]) -> Iterator[_T]:
        with progress_bar(self.progress, None, " rows") as report:
            rows = 0
            for index, batch in enumerate(batches(self.X, self.y, self.weights)):
                try:
                    part = of_block(*batch, self.factors)
                except Exception as error:
                    in_batch(error, index)
                    raise
                yield part
                report(rows := rows + (np.shape(batch[0])[0] if self.progress else 0))


def _with_factors(
    of_block: Callable[..., _T], factors: Factors | None, X: Any, y: Any, weights: Any, *labels: Any
) -> _T:
    return of_block(X, y, weights, factors and factors.holding(labels))


def _in_pairs(parts: Iterable[_T], add: Callable[[_T, _T], _T]) -> _T:
    """Add along a binary tree, so that sums which grow with the rows are not copied for each."""
    pending: list[_T] = []
    for count, part in enumerate(parts, 1):
        pending.append(part)
        for _ in range((count & -count).bit_length() - 1):
            pending[-2:] = [add(*pending[-2:])]
    if not pending:
        raise ValueError("there are no rows: X has no batches")
    while len(pending) > 1:
        pending[-2:] = [add(*pending[-2:])]
    return pending[0]


class Reread(NamedTuple):
    """`Rows` that are read from their source for each pass."""

    source: Source
    reader: Reader
    changes: tuple[Callable[[Data], Data], ...] = ()
    expected: int | None = None  # the rows with weight that an earlier reading found

    def sum(self, of_data: Callable[[Data], _T], add: Callable[[_T, _T], _T]) -> _T:
        reader = self.reader
        if is_dask(self.source.X):
            reader = reader._replace(options=reader.options.alone())
        of_block = partial(_of_block, reader, self.changes, of_data)
        count, total = self.source.sum(of_block, partial(_add_counted, add))
        if self.expected not in (None, count):
            raise ValueError(
                f"X gave {self.expected} rows when it was first read, and then {count}; "
                "this fit needs the same rows each time"
            )
        if total is None:
            raise ValueError("no rows are left: each is missing or has zero weight")
        result: _T = total
        return result

    def through(self, change: Callable[[Data], Data]) -> "Reread":
        return self._replace(changes=(*self.changes, change))


def _of_block(
    reader: Reader,
    changes: tuple[Callable[[Data], Data], ...],
    of_data: Callable[[Data], _T],
    X: Any,
    y: Any,
    weights: Any,
    factors: Factors | None,
) -> tuple[int, _T | None]:
    data = reader.read(X, y, weights, factors=factors)
    live = data.live()
    if not (count := data.rows if live is None else int(np.count_nonzero(live))):
        return 0, None
    if data.weights is None:  # merged sums have a scale for their weights, even if all are 1
        data = data._replace(weights=np.broadcast_to(1.0, data.rows))
    for change in changes:
        data = change(data)
    with data.explained():
        return count, of_data(data)


def _add_counted(add: Callable[[Any, Any], Any], a: Any, b: Any) -> tuple[int, Any]:
    return (a[0] + b[0], add(a[1], b[1])) if a[0] and b[0] else a if a[0] else b
