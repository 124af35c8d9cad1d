"""Dask collections: one Gram per block of rows, added in a tree on the active scheduler."""

import copy
import math
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.utils import is_dataframe_like, is_series_like

from gramfit._arguments import is_name
from gramfit._batches import in_batch
from gramfit._lazy import is_dask
from gramfit._progress import progress_bar

if TYPE_CHECKING:
    from gramfit._estimate import Estimate
    from gramfit._gram import Gram

_FAN_IN = 8  # Grams added by one task, as in Dask's own reductions of data frames


def gram_of(template: "Gram", X: Any, y: Any, weights: Any, progress: bool) -> "Gram":
    """The Gram of the collection's rows alone, with the options and columns of `template`."""
    if y is None:
        raise TypeError("y is required with a Dask collection")
    empty = template._emptied()
    empty._threads = empty._threads or 1  # the scheduler already runs a task on each core
    block_gram = dask.delayed(_block_gram)
    leaves = [
        block_gram(empty, index, *block) for index, block in enumerate(_blocks(X, y, weights))
    ]
    level = leaves
    while len(level) > 1:
        groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
        level = [dask.delayed(sum)(group) for group in groups]
    total: Gram = _compute_with_bar(level[0], leaves) if progress else level[0].compute()
    return total


def predict(fit: "Estimate", X: Any) -> Any:
    """A lazy array for an array; for a frame, a lazy series or frame with the same index."""
    fit = copy.copy(fit)
    fit.__dict__["_threads"] = fit._threads or 1
    X = _by_rows("X", X)
    # Predicting no rows checks the columns now, not at some later compute().
    if not isinstance(X, da.Array):
        return X.map_partitions(partial(_predict_frame, fit), meta=_predict_frame(fit, X._meta))
    meta = fit.predict(np.empty((0, *X.shape[1:]), X.dtype))
    return da.blockwise(
        fit.predict,
        "ik"[: meta.ndim],
        X,
        "ij"[: X.ndim],
        new_axes=dict(zip("k", meta.shape[1:], strict=False)),
        concatenate=True,
        meta=meta,
    )


def _block_gram(empty: "Gram", index: int, X: Any, y: Any, weights: Any) -> "Gram":
    with in_batch(index, "block"):
        return empty._of(empty._read(X, y, weights))


def _predict_frame(fit: "Estimate", frame: Any) -> Any:
    import pandas as pd  # type: ignore[import-untyped, unused-ignore]

    values = fit.predict(frame)
    if values.ndim == 1:
        return pd.Series(values, frame.index, name=fit.target_names[0])
    return pd.DataFrame(values, frame.index, fit.target_names)


def _by_rows(name: str, collection: Any) -> Any:
    """The collection with whole rows in each block."""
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


def _blocks(X: Any, y: Any, weights: Any) -> list[tuple[Any, Any, Any]]:
    """(X, y, weights) for each block of X's rows."""
    X = _by_rows("X", X)
    given = {"y": y, "weights": weights}
    per_row = {name: v for name, v in given.items() if v is not None and not is_name(v)}
    # Optimised one by one, collections would each repeat the tasks that they share, and frames
    # read from files could end up partitioned differently.
    x_blocks = _delayed(X, optimize=not per_row)
    columns = {name: [value] * len(x_blocks) for name, value in given.items()}
    columns |= {name: _split_like(X, name, value) for name, value in per_row.items()}
    return list(zip(x_blocks, columns["y"], columns["weights"], strict=True))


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
        value = value if isinstance(value, da.Array) else value.to_dask_array(lengths=True)
        value = value if _sized(value) else value.copy().compute_chunk_sizes()
        _check_length(name, len(value), sum(lengths))
        value = value.rechunk({0: lengths})
    return _delayed(value, optimize=False)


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
