"""missing="drop" is one row mask over everything, in the fit and wherever the fit is used."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

# Two answers, each promised to 11 digits, of problems whose coefficients are all near 1.
CLOSE = {"rtol": 2e-11, "atol": 2e-11}


def with_holes(rows):
    """X, two targets and weights with NaN in each, and which rows are whole."""
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, 3))
    y = 1 + X[:, :2] + rng.normal(size=(rows, 2))
    w = rng.uniform(1, 2, rows)
    X[[0, 7], [0, 2]] = y[[7, 11], 1] = w[-1] = np.nan
    X[rows // 3 : rows // 2, 1] = np.nan  # in a long table, whole tiles
    return X, y, w, ~np.isnan(np.column_stack([X, y, w])).any(axis=1)


@pytest.mark.parametrize("rows", [60, 20_003])
@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 2}, {"intercept": False}, {"cov_type": "HC3"}, {"cov_type": "HAC", "lags": 3}],
    ids=str,
)
def test_dropping_equals_fitting_the_whole_rows(rows, options):
    X, y, w, whole = with_holes(rows)
    fit = gf.least_squares(X, y, weights=w, missing="drop", **options)
    clean = gf.least_squares(X[whole], y[whole], weights=w[whole], **options)
    assert (fit.n_rows, fit.n_dropped) == (whole.sum(), rows - whole.sum())
    for member in ("params", "stderr", "r2", "aic", "df_resid"):
        assert_allclose(getattr(fit, member), getattr(clean, member), **CLOSE, err_msg=member)


def test_predictions_are_nan_at_missing_rows_and_scores_skip_them():
    X, y, w, whole = with_holes(60)
    fit = pickle.loads(pickle.dumps(gf.least_squares(X, y, weights=w, missing="drop")))
    assert_allclose(fit.predict(X), fit.intercept + X @ fit.coef, **CLOSE)
    for bound in fit.predict_interval(X, kind="mean"):
        assert_array_equal(np.isnan(bound[:, 0]), np.isnan(X).any(axis=1))
    for measure in (fit.score, fit.mse):
        assert_allclose(measure(X, y, w), measure(X[whole], y[whole], w[whole]), **CLOSE)
    with pytest.raises(ValueError, match="no rows are left"):
        fit.score(X[:1], y[:1])


def test_a_strict_fit_stays_strict():
    X, y, _, whole = with_holes(60)
    fit = gf.least_squares(X[whole], y[whole])
    assert fit.n_dropped == 0
    for use in (fit.predict, fit.predict_interval, lambda X: fit.score(X, y)):
        with pytest.raises(ValueError, match=r'X, column 0, is missing.* row 0; missing="drop"'):
            use(X)


def test_infinity_is_not_missing_and_is_named_by_its_original_row():
    with pytest.raises(ValueError, match="y is infinite at row 3"):
        gf.least_squares([1, np.nan, 3, 4], [1, 2, 3, np.inf], missing="drop")


def test_dropping_every_row_is_an_error():
    with pytest.raises(ValueError, match="no rows"):
        gf.least_squares([1, np.nan], [np.nan, 2], missing="drop")


def test_a_zero_weight_drops_its_row_whatever_it_holds():
    fit = gf.least_squares(
        [1, 2, 3, 4, np.nan, 6], [1, 3, 2, 5, 0, np.inf], weights=[1] * 4 + [0] * 2
    )
    assert (fit.n_rows, fit.n_dropped, fit.df_resid) == (4, 0, 2)
    assert_allclose(fit.stderr[1], np.sqrt(0.27), **CLOSE)


def test_a_constant_model_drops_the_same_rows_as_any_other():
    fit = gf.least_squares([1, np.nan, 3], [1, 100, 3], degree=0, missing="drop")
    assert_allclose(fit.predict([5, np.nan]), [2, np.nan], **CLOSE)


Y = [1, 3, 2, 5, 4, 7, 6]
CLUSTERED = pytest.approx([0.311514, 0.072431], abs=5e-7)


def test_labels_stay_with_their_rows():
    x, clusters = [1, 2, np.nan, 4, 5, 6, 7], [0, 0, 0, 1, 1, 2, 2]
    fit = gf.least_squares(x, Y, cov_type="cluster", clusters=clusters, missing="drop")
    assert fit.stderr == CLUSTERED


@pytest.mark.parametrize(
    "clusters",
    [
        [0, 0, np.nan, 1, 1, 2, 2],
        ["a", "a", None, "b", "b", "c", "c"],
        ["a", "a", np.nan, "b", "b", "c", "c"],
        ["a", "a", pd.NA, "b", "b", "c", "c"],
        np.ma.masked_equal([0, 0, 9, 1, 1, 2, 2], 9),
        np.array([0, 0, "NaT", 1, 1, 2, 2], "M8[D]"),
        pd.array([0, 0, None, 1, 1, 2, 2], "Int64"),
        pd.Categorical([0, 0, None, 1, 1, 2, 2], [5, 2, 1, 0]),
        pl.Series([0, 0, None, 1, 1, 2, 2]),
    ],
)
def test_a_missing_label_drops_its_row(clusters):
    options = {"cov_type": "cluster", "clusters": clusters}
    with pytest.raises(ValueError, match="clusters is missing at row 2"):
        gf.least_squares(range(1, 8), Y, **options)
    fit = gf.least_squares(range(1, 8), Y, missing="drop", **options)
    assert (fit.n_dropped, fit.stderr) == (1, CLUSTERED)


def test_columns_that_the_fit_does_not_use_drop_nothing():
    fit = gf.least_squares(pd.DataFrame({"x": [0, 1, 2]}), [1, 3, 5], missing="drop")
    assert_allclose(fit.predict(pd.DataFrame({"other": [np.nan], "x": [3]})), [7], **CLOSE)


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("categorical", [None, ["blank"]])
def test_an_empty_column_is_named(read_csv, categorical):
    table = read_csv(io.StringIO("x,blank,y\n1,,2\n2,,3\n4,,4\n"))
    with pytest.raises(ValueError, match="X, column 'blank', is missing in each"):
        gf.least_squares(table, "y", missing="drop", categorical=categorical)
