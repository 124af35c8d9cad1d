"""The same fit from each kind of input."""

import numpy as np
import pytest

import gramfit as gf

from .. import peers
from ..job import Job, Target, plane
from .exact import least_squares

CHUNK_ROWS = 10_000


def fortran(X, y):
    return least_squares(np.asfortranarray(X), y)


def float32(X, y):
    return least_squares(X.astype(np.float32), y.astype(np.float32))


def weighted(X, y):
    weights = np.full(len(y), 1.5)  # costs what any weights do, and leaves the answer alone
    return lambda: gf.least_squares(X, y, weights=weights).params


def from_frame(module, constructor):
    def contender(X, y):
        apart = {name: column.copy() for name, column in peers.columns(X, y=y).items()}
        frame = getattr(pytest.importorskip(module), constructor)(apart)
        return least_squares(frame, "y")

    return contender


def chunks(rows, features):
    X, y = plane(rows, features)
    starts = range(0, rows, CHUNK_ROWS)
    return ([(X[i : i + CHUNK_ROWS], y[i : i + CHUNK_ROWS]) for i in starts],)


def stream(batches):
    return lambda: gf.least_squares(iter(batches)).params


def intelex_stream(batches):
    module = pytest.importorskip("sklearnex.linear_model")

    def run():
        estimator = module.IncrementalLinearRegression()
        for X, y in batches:
            estimator.partial_fit(X, y)
        return peers.estimator_params(estimator)

    return run


def numpy_stream(batches):
    size, ones = batches[0][0].shape[1] + 1, np.ones(CHUNK_ROWS)

    def run():
        gram, moments = np.zeros((size, size)), np.zeros(size)
        for X, y in batches:
            gram[0, 0] += len(y)
            gram[0, 1:] += ones[: len(y)] @ X
            gram[1:, 1:] += X.T @ X
            moments[0] += y.sum()
            moments[1:] += y @ X
        gram[1:, 0] = gram[0, 1:]
        return np.linalg.solve(gram, moments)

    return run


KINDS = {
    "fortran": fortran,
    "float32": float32,
    "weights": weighted,
    "pandas": from_frame("pandas", "DataFrame"),
    "polars": from_frame("polars", "DataFrame"),
    "arrow": from_frame("pyarrow", "table"),
}

JOBS = [
    *(
        Job(
            f"input-{kind}-1Mx32",
            1_000_000,
            32,
            contender,
            {"plain_array": least_squares},
            (Target(1 / 1.3),),
            plane,
            tolerance=1e-6 if kind == "float32" else 1e-10,
        )
        for kind, contender in KINDS.items()
    ),
    Job(
        "stream-1Mx32",
        1_000_000,
        32,
        stream,
        {"intelex": intelex_stream, "numpy": numpy_stream},
        (Target(4, ("intelex",)), Target(None, ("numpy",))),
        chunks,
    ),
]
