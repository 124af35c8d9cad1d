"""Dask collections, block by block of rows, on the active scheduler."""

import math
import re
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.utils import is_dataframe_like, is_series_like

from gramfit._input.containers import in_batch, is_dask, is_name, progress_bar

_T = TypeVar("_T")
_UNORDERED = re.compile("diskshuffle|shuffle-barrier")  # in the keys of Dask's tasks
_LARGE_GRAPH = "distributed.admin.large-graph-warning-threshold"
_FAN_IN = 8  # Grams added by one task, as in Dask's own reductions of data frames


def sum_blocks(
    of_block: Callable[..., _T],
    add: Callable[[_T, _T], _T],
    X: Any,
    others: dict[str, Any],
    progress: bool,
) -> _T:
    """Add up `of_block(X, *others.values())` in a fixed tree that keeps the blocks in order."""
    leaf, branch = dask.delayed(_in_block), dask.delayed(partial(reduce, add))
    shared = dask.delayed(_Shared(of_block), traverse=False)
    blocks = enumerate(_blocks(X, others))
    level = leaves = [leaf(shared, index, *block) for index, block in blocks]
    while len(level) > 1:
        level = [branch(level[start : start + _FAN_IN]) for start in range(0, len(level), _FAN_IN)]
    # The effects of millions of levels make a large graph, and have to reach the workers somehow.
    with dask.config.set({_LARGE_GRAPH: "1TB"} if dask.config.get(_LARGE_GRAPH, None) else {}):
        total: _T = _compute_with_bar(level[0], leaves) if progress else level[0].compute()
    return total


class _Shared:
    """Holds a function that is sent to each worker once, with all that it is bound to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


def map_rows(predict: Callable[[Any], Any], X: Any, names: list[str]) -> Any:
    """A lazy array for an array; for a frame, a lazy series or frame with the same index."""
    X = _by_rows("X", X)
    # Predicting no rows checks the columns now, not at some later compute().
    if not isinstance(X, da.Array):
        of_frame = partial(_predict_frame, predict, names)
        return X.map_partitions(of_frame, meta=of_frame(X._meta))  # noqa: SLF001 (Dask documents it)
    meta = predict(np.empty((0, *X.shape[1:]), X.dtype))
    axes = dict(zip("k", meta.shape[1:], strict=False))
    return da.blockwise(
        predict, "ik"[: meta.ndim], X, "ij"[: X.ndim], new_axes=axes, concatenate=True, meta=meta
    )


def _in_block(of_block: _Shared, index: int, *block: Any) -> Any:
    try:
        return of_block.function(*block)
    except Exception as error:
        in_batch(error, index, "block")
        raise


def _predict_frame(predict: Callable[[Any], Any], names: list[str], frame: Any) -> Any:
    import pandas as pd  # type: ignore[import-untyped, unused-ignore]

    values = predict(frame)
    if values.ndim == 1:
        return pd.Series(values, frame.index, name=names[0])
    return pd.DataFrame(values, frame.index, names)


def _by_rows(name: str, collection: Any) -> Any:
    """The collection with whole rows in each block."""
    if hasattr(type(collection), "variable"):  # an array of xarray
        collection = collection.data
    if isinstance(collection, da.Array):
        if collection.ndim not in (1, 2):
            raise ValueError(f"{name} must have one or two dimensions, not {collection.ndim}")
        if collection.ndim == 1:
            return collection
        if math.isnan(collection.shape[1]):
            collection = collection.copy().compute_chunk_sizes()
        return collection.rechunk({1: -1})
    if is_dataframe_like(collection) or is_series_like(collection):
        return collection
    raise TypeError(f"{name} must be a Dask array or data frame, not a {type(collection).__name__}")


def _blocks(X: Any, given: dict[str, Any]) -> list[tuple[Any, ...]]:
    """X and the other arguments, for each block of X's rows."""
    if given["y"] is None:
        raise TypeError("y is required with a Dask collection")
    X = _by_rows("X", X)
    per_row = {name: v for name, v in given.items() if v is not None and not is_name(v)}
    # Optimised one by one, collections would each repeat the tasks that they share, and frames
    # read from files could end up partitioned differently.
    x_blocks = _delayed(X, optimize=not per_row)
    columns = {name: [value] * len(x_blocks) for name, value in given.items()}
    for name, value in per_row.items():
        columns[name] = _split_like(X, name, value)
        indexed = all(getattr(each, "known_divisions", False) for each in (X, value))
        if not indexed and _shuffles(x_blocks) != _shuffles(columns[name]):
            raise ValueError(
                f"X and {name} do not come from one shuffle, such as a merge or a sort, so their "
                f"rows may be in different orders; pass one frame, and name its column as {name}"
            )
    return list(zip(x_blocks, *columns.values(), strict=True))


def _split_like(X: Any, name: str, value: Any) -> list[Any]:
    """Cut a per-row argument where X is cut."""
    if not is_dask(value):
        lengths = _lengths(X)
        _check_length(name, len(value), sum(lengths))
        rows = getattr(value, "iloc", value)
        bounds = pairwise(accumulate(lengths, initial=0))
        return [dask.delayed(rows[start:stop], traverse=False) for start, stop in bounds]

    value = _by_rows(name, value)
    if not isinstance(X, da.Array) and not isinstance(value, da.Array):
        if X.known_divisions and value.known_divisions:
            value = value.repartition(divisions=X.divisions, force=True)
        elif value.npartitions != X.npartitions:
            raise ValueError(
                f"X has {X.npartitions} partitions and {name} has {value.npartitions}, with "
                f"unknown divisions, so their rows cannot be paired; make {name} a column of X"
            )
    elif value.npartitions != X.npartitions or (_sized(X) and _sized(value)):
        # Otherwise counting would take a pass over the data; each block checks its own lengths.
        lengths = _lengths(X)
        value = value if isinstance(value, da.Array) else value.to_dask_array()
        value = value if _sized(value) else value.copy().compute_chunk_sizes()
        _check_length(name, len(value), sum(lengths))
        value = value.rechunk({0: lengths})
    return _delayed(value, optimize=False)


def _shuffles(blocks: list[Any]) -> set[str]:
    """The steps that give their rows in another order each time that they are run."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in blocks[0].dask}
    return set(filter(_UNORDERED.search, names))


def _delayed(collection: Any, optimize: bool) -> list[Any]:
    blocks = collection.to_delayed(optimize_graph=optimize)
    return list(blocks.flat if isinstance(collection, da.Array) else blocks)


def _sized(collection: Any) -> bool:
    return isinstance(collection, da.Array) and not math.isnan(collection.shape[0])


def _lengths(collection: Any) -> tuple[int, ...]:
    """The rows in each block, counted on the workers if they are not known."""
    if _sized(collection):
        return tuple(collection.chunks[0])
    return tuple(dask.compute(*map(dask.delayed(len), _delayed(collection, optimize=False))))


def _check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(f"X has {rows} rows, but {name} has {length}")


def _compute_with_bar(total: Any, leaves: list[Any]) -> Any:
    """Local schedulers report through callbacks, and a cluster through futures."""
    client = getattr(get_scheduler(collections=[total]), "__self__", None)
    with progress_bar(True, len(leaves), " blocks") as report:
        if client is None:
            waiting = {leaf.key for leaf in leaves}

            def finished(key: object, *_: object) -> None:
                waiting.discard(key)
                report(len(leaves) - len(waiting))

            with Callback(posttask=finished):
                return total.compute()

        from distributed import as_completed

        # Futures of the leaves themselves would keep every Gram alive until the end.
        result, *marks = client.compute([total, *map(dask.delayed(bool), leaves)])
        done = as_completed(marks, loop=client.loop)  # type: ignore[no-untyped-call]
        for count, mark in enumerate(done, 1):
            if mark.status == "error":
                break
            report(count)
        return result.result()
