"""The polars plugins polars_ds and polars-ols. Both put the intercept last."""

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import polars_ols  # noqa: F401  (it registers the namespace `least_squares`)

from ..peers import column_names, columns


def _frame(problem, **others):
    """A function that gives the polars frame. Only converting one from pandas takes time."""
    weights = {} if problem.weights is None else {"w": problem.weights}
    data = columns(problem.X, y=problem.y, **weights, **others)
    if problem.workload.layout == "pandas":
        source = pd.DataFrame(data)
        return lambda: pl.from_pandas(source)
    frame = pl.DataFrame(data)
    return lambda: frame


def _matrix(series):
    """Lists or structs of coefficients as rows, and NaN where there are none."""
    if series.dtype == pl.Struct and "coeffs" in series.struct.fields:
        series = series.struct.field("coeffs")
    if series.dtype == pl.Struct:
        return series.struct.unnest().to_numpy()
    lengths = series.list.len().fill_null(0).to_numpy()
    if not lengths.any():
        raise ValueError("no coefficients")
    matrix = np.full((len(series), lengths.max()), np.nan)
    matrix[lengths > 0] = series.filter(lengths > 0).explode().to_numpy().reshape(-1, lengths.max())
    return matrix


def _weights(problem):
    return None if problem.weights is None else pl.col("w")


def ds_fit(problem):
    scale = problem.workload.rows if problem.l1 else 1  # as in scikit-learn
    return polars_ds.lin_reg(
        *column_names(problem.X),
        target="y",
        add_bias=True,
        weights=_weights(problem),
        l1_reg=problem.l1 / scale,
        l2_reg=problem.l2 / scale,
        null_policy="ignore",
    )


def ols_fit(problem):
    """It would penalise the intercept, and so serves only plain fits."""
    options = {"add_intercept": True, "mode": "coefficients", "sample_weights": _weights(problem)}
    return pl.col("y").least_squares.ols(*column_names(problem.X), **options)


def ds_rolling(problem):
    options = {"window_size": problem.workload.span, "add_bias": True, "l2_reg": problem.l2}
    return polars_ds.rolling_lin_reg(*column_names(problem.X), target="y", **options)


def ols_rolling(problem):
    options = {"add_intercept": True, "mode": "coefficients", "sample_weights": _weights(problem)}
    return pl.col("y").least_squares.rolling_ols(
        *column_names(problem.X), window_size=problem.workload.span, **options
    )


def _selecting(problem, query, read):
    frame, expression = _frame(problem), query(problem)

    def run():
        result = frame().select(expression)
        return lambda: read(_matrix(result.to_series()))

    return run


def function(problem, query):
    return _selecting(problem, query, lambda params: (params[0, -1], params[0, :-1]))


def windows(problem, query):
    return _selecting(problem, query, lambda params: params[:, :-1])


def groups(problem, query):
    frame, expression = _frame(problem, key=problem.keys), query(problem)

    def run():
        result = frame().group_by("key").agg(params=expression)
        return lambda: _matrix(result.sort("key")["params"])[:, :-1]

    return run
