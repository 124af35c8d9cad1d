"""Many small fits: one per group, or per window."""

import numpy as np
import pytest

import gramfit as gf

from .. import peers
from ..job import Job, Target, plane

GROUP_ROWS, WINDOW = 100, 250


def grouped(rows, features):
    return *plane(rows, features), np.random.default_rng(1).permutation(rows) // GROUP_ROWS


def groups(X, y, keys):
    return lambda: gf.fit_groups(X, y, keys).coef


def without_bias(lists):
    return lists.explode().to_numpy().reshape(len(lists), -1)[:, :-1]


def polars_ds_groups(X, y, keys):
    pds, frame = pytest.importorskip("polars_ds"), peers.polars_frame(X, y=y, key=keys)
    query = pds.lin_reg(*peers.column_names(X), target="y", add_bias=True, null_policy="ignore")
    return lambda: without_bias(frame.group_by("key").agg(coef=query).sort("key")["coef"])


def rolling(X, y):
    return lambda: gf.fit_rolling(X, y, WINDOW).coef[WINDOW:]


def polars_ds_rolling(X, y):
    pds, frame = pytest.importorskip("polars_ds"), peers.polars_frame(X, y=y)
    names = peers.column_names(X)
    query = pds.rolling_lin_reg(*names, target="y", window_size=WINDOW, add_bias=True)
    return lambda: without_bias(frame.select(query).to_series().struct.field("coeffs")[WINDOW:])


def polars_ols_rolling(X, y):
    pytest.importorskip("polars_ols")
    pl, frame, names = (
        pytest.importorskip("polars"),
        peers.polars_frame(X, y=y),
        peers.column_names(X),
    )
    query = pl.col("y").least_squares.rolling_ols(
        *names, window_size=WINDOW, add_intercept=True, mode="coefficients"
    )
    return lambda: frame.select(query).to_series().struct.unnest()[WINDOW:, names].to_numpy()


JOBS = [
    Job(
        "groups-2Mx4",
        2_000_000,
        4,
        groups,
        {"polars_ds": polars_ds_groups},
        (Target(6),),
        grouped,
    ),
    Job(
        "rolling-1Mx4",
        1_000_000,
        4,
        rolling,
        {"polars_ols": polars_ols_rolling, "polars_ds": polars_ds_rolling},
        (Target(8),),
        plane,
        slow=("polars_ols", "polars_ds"),
        tolerance=1e-6,  # the peers subtract rows, and drift
    ),
]
