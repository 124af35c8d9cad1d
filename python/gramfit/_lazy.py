"""Telling Dask collections from data in memory, without importing Dask."""

import sys


def is_dask(value: object) -> bool:
    dask = hasattr(value, "__dask_graph__") and sys.modules.get("dask")
    return bool(dask and dask.is_dask_collection(value))


def refuse_dask(name: str, value: object) -> None:
    """numpy would convert a collection without a word, by fetching all of its rows."""
    if is_dask(value):
        raise TypeError(
            f"{name} is a Dask collection, but this call needs its rows in memory; pass "
            f"{name}.compute() if they fit. least_squares, gradient_descent, Gram.update and "
            "Fit.predict work block by block when X is a Dask array or data frame"
        )
