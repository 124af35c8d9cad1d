"""One exact fit: tall, wide, polynomial and ill-conditioned."""

import warnings
from functools import partial

import numpy as np

import gramfit as gf

from .. import peers
from ..job import Job, Target, plane, shape_name

PEERS = {
    "numpy_C": peers.normal_equations,
    "numpy_F": partial(peers.normal_equations, order="F"),
    "lstsq": peers.lstsq,
    "sklearn": peers.linear_regression,
    "intelex": peers.intelex,
    "polars_ds": peers.polars_ds,
}
#: Two columns differ by this much, so the Gram's condition number is about 1e12.
GAP = 1e-6


def least_squares(X, y, degree=1):
    return lambda: gf.least_squares(X, y, degree=degree).params


def exact(rows, features, ratio, degree=1):
    return Job(
        ("exact-" if degree == 1 else f"degree{degree}-") + shape_name(rows, features),
        rows,
        features,
        partial(least_squares, degree=degree),
        {name: partial(peer, degree=degree) for name, peer in PEERS.items()},
        (Target(ratio),),
        plane,
        slow=("lstsq", "sklearn") if rows * features > 10**7 else (),
        degree=degree,
    )


def nearly_collinear(rows, features):
    X, y = plane(rows, features)
    X[:, 1] = X[:, 0] + GAP * X[:, 1]
    return X, y


def on_easy_columns(X, y):
    """Fit the same model on a well-conditioned basis, and convert the answer back."""
    easy = X.copy()
    easy[:, 1] = (X[:, 1] - X[:, 0]) / GAP

    def run():
        params = gf.least_squares(easy, y).params.copy()
        params[2] /= GAP
        params[1] -= params[2]
        return params

    return run


def hard(rows, features):
    return Job(
        f"hard-{shape_name(rows, features)}",
        rows,
        features,
        least_squares,
        {"easy_input": on_easy_columns, "lstsq": peers.lstsq},
        (Target(1 / 4 if features <= 128 else None, ("easy_input",)), Target(1, ("lstsq",))),
        nearly_collinear,
        slow=("lstsq",),
        tolerance=1e-6,
    )


def least_norm(X, y):
    def run():
        with warnings.catch_warnings(action="ignore", category=gf.RankWarning):
            return gf.least_squares(X, y).params

    return run


def polyfit(X, y):
    return lambda: np.polyfit(X[:, 0], y, 5)[::-1]


def estimator(rows, features, ratio):
    return Job(
        f"estimator-{shape_name(rows, features)}",
        rows,
        features,
        partial(peers.linear_regression, module="gramfit.sklearn", order="C"),
        {"sklearn": peers.linear_regression},
        (Target(ratio),),
        plane,
    )


JOBS = [
    exact(100, 1, 2),
    exact(1000, 10, 2),
    exact(100_000, 2, 2),
    exact(10_000_000, 2, 5),
    exact(4_000_000, 8, 4),
    exact(1_000_000, 32, 3),
    exact(200_000, 128, 1.8),
    exact(50_000, 512, 1),
    exact(10_000, 2000, 0.8),
    exact(100_000, 2, 5, degree=4),
    exact(10_000_000, 2, 12, degree=4),
    hard(4_000_000, 8),
    hard(1_000_000, 32),
    hard(200_000, 128),
    hard(50_000, 512),
    hard(10_000, 2000),
    Job(
        "wide-200x20000",
        200,
        20_000,
        least_norm,
        {"sklearn": peers.linear_regression},
        (Target(1),),
        plane,
    ),
    Job(
        "degree5-1Mx1",
        1_000_000,
        1,
        partial(least_squares, degree=5),
        {"polyfit": polyfit},
        (Target(40),),
        plane,
        degree=5,
    ),
    estimator(100, 1, 1),
    estimator(1_000_000, 32, 30),
]
