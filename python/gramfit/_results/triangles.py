"""The sums [AᵀA  AᵀY] in a state, without the half of AᵀA that mirrors the other."""

from typing import Any

import numpy as np

from gramfit._arrays import Floats


def packed(state: Any) -> Any:
    """With `products` replaced by `upper` at any depth: each plane's rows from the diagonal on."""
    if not isinstance(state, dict):
        return state
    if "products" not in state:
        return {key: packed(value) for key, value in state.items()}
    rest = dict(state)
    planes = rest.pop("products")
    terms, columns = planes[0].shape
    upper = ~np.tri(terms, columns, -1, bool)
    return rest | {"upper": [plane[upper] for plane in planes]}


def unpacked(state: Any) -> Any:
    """The inverse, which leaves the whole squares of formats 1 and 2 as they are."""
    if not isinstance(state, dict):
        return state
    if "upper" not in state:
        return {key: unpacked(value) for key, value in state.items()}
    columns = len(state["noise"])
    terms = columns - len(state["squares"][0])
    return state | {"products": [_mirrored(plane, terms, columns) for plane in state["upper"]]}


def _mirrored(values: Any, terms: int, columns: int) -> Floats:
    if np.shape(values) != (terms * columns - terms * (terms - 1) // 2,):
        raise ValueError("the shape of the sums cannot be right")
    plane, lower = np.empty((terms, columns)), np.tri(terms, columns, -1, bool)
    plane[~lower] = values
    np.copyto(plane[:, :terms], plane[:, :terms].T, where=lower[:, :terms])
    return plane
