"""Dependent columns: the rank, the answer of least norm, and the names in the warning."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rational import Problem, digits

import gramfit as gf

PROMISE = 1e-11


def fit_and_names(*arguments, **options):
    with pytest.warns(gf.RankWarning) as caught:
        fit = gf.least_squares(*arguments, **options)
    (warning,) = caught
    assert warning.filename == __file__
    return fit, re.search(r"columns: (.*?)\. ", str(warning.message))[1].split(", ")


def test_duplicate_column():
    a = np.arange(1.0, 7)
    fit, names = fit_and_names(np.c_[a, a], 1 + 2 * a)
    assert_allclose(fit.params, [1, 1, 1], rtol=PROMISE)
    assert names == ["x0", "x1"]
    assert_array_equal(np.isnan(fit.stderr), [False, True, True])
    assert fit.rank == 1


@pytest.mark.filterwarnings("ignore::gramfit.RankWarning", "ignore::gramfit.AccuracyWarning")
@pytest.mark.parametrize("l2", [0, 1e-3, 1e3])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_powers_of_one_variable_in_two_units(seed, intercept, l2):
    rng = np.random.default_rng(seed)
    z = rng.integers(-1000, 1000, 60)
    X = np.outer(z + 4.0 ** rng.integers(12), 2.0 ** rng.integers(-5, 15, 2))
    y = z + 100 * rng.normal(size=60)
    options = {"degree": 3, "intercept": intercept, "l2": l2}
    exact = Problem(X, y, **options)
    assert digits(gf.least_squares(X, y, **options).params, exact.params, exact.stderr) >= 11


@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
@pytest.mark.parametrize("seed", range(5))
def test_small_entries_of_an_exact_dependence_count(seed):
    rng = np.random.default_rng(seed)
    z, other = rng.integers(-1000, 1000, (2, 60))
    X, y = np.c_[1024.0 * z, 2**14 + other / 512, 3072.0 * z + 2**17], z + rng.normal(size=60)
    exact = Problem(X, y, degree=3, intercept=False)
    fit = gf.least_squares(X, y, degree=3, intercept=False)
    assert digits(fit.params, exact.params, exact.stderr) >= 11


@pytest.mark.parametrize("seed", range(5))
def test_ridge_feels_a_dependence_that_rounding_breaks(seed):
    rng = np.random.default_rng(seed)
    x = 1e4 * rng.normal(size=200)
    X, y = np.c_[x, 1.8 * x + 32e4], x / 1e4 + rng.normal(size=200)
    exact = Problem(X, y, degree=2, l2=1)
    assert digits(gf.least_squares(X, y, degree=2, l2=1).params, exact.params, exact.stderr) >= 11


def test_constant_feature():
    fit, names = fit_and_names([0.1, 0.1, 0.1], [1, 2, 4])
    assert_allclose(fit.params, [7 / 3, 0], rtol=PROMISE)
    assert names == ["intercept", "x0"]
    assert fit.rank == 0


def test_a_constant_feature_can_stand_for_the_intercept():
    fit = gf.least_squares([[0.5, 0], [0.5, 1], [0.5, 2]], [1, 3, 5], intercept=False)
    assert_allclose(fit.coef, [2, 2], rtol=PROMISE)


DEPENDENT = {
    "copy": lambda Z: Z[:, 0],
    "sum": lambda Z: Z[:, 0] + 3 * Z[:, 1],
    "affine": lambda Z: 3 * Z[:, 0] + 1000,
    "constant": lambda Z: np.full(len(Z), 7),
    "zero": lambda Z: np.zeros(len(Z)),
    "two at once": lambda Z: np.c_[Z[:, 0], Z[:, 1] - Z[:, 0]],
}


@pytest.mark.parametrize("kind", DEPENDENT)
@pytest.mark.parametrize("seed", range(8))
def test_least_norm_in_the_users_units(kind, seed):
    rng = np.random.default_rng(seed)
    rows = [15, 2000][seed % 2]
    Z = rng.integers(-100, 100, (rows, 3)) + np.round(10 ** rng.uniform(0, 5, 3))
    y = Z[:, 0] + 50 * rng.normal(size=rows)
    X = rng.permutation(np.c_[Z, DEPENDENT[kind](Z)], axis=1)
    X *= 2.0 ** rng.integers(-20, 20, X.shape[1])
    w = 10 ** rng.uniform(-2, 2, rows)
    intercept = seed % 4 < 2 or kind in ("affine", "constant")
    exact = Problem(X, y, weights=w, intercept=intercept)
    known = ~exact.undetermined
    chunks = [(X[i], y[i], w[i]) for i in np.array_split(np.arange(rows), 7)]
    for fit, names in (
        fit_and_names(X, y, weights=w, intercept=intercept),
        fit_and_names(chunks, intercept=intercept),
    ):
        assert digits(fit.params, exact.params, exact.stderr) >= 11
        assert fit.rank == exact.rank
        assert names == list(np.array(fit.param_names)[~known])
        assert digits(fit.stderr[known], exact.stderr[known]) >= 10
        assert np.isnan(fit.stderr[~known]).all()


@pytest.mark.parametrize("rows", [20, 5000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_kelvin_beside_celsius(rows, dtype):
    rng = np.random.default_rng(0)
    celsius, wind, noise = rng.normal(size=(3, rows)).astype(dtype)
    frame = pd.DataFrame({"celsius": celsius, "wind": wind, "kelvin": celsius + dtype(273.15)})
    y = 2 * celsius + wind + noise
    fit, names = fit_and_names(frame, y)
    assert names == ["intercept", "celsius", "kelvin"]
    assert fit.rank == 2
    slope, other = gf.least_squares(frame[["celsius", "wind"]], y).coef
    rounding = 10 * 273 * np.finfo(dtype).eps
    assert_allclose(fit.coef, [slope / 2, other, slope / 2], rtol=rounding)


def test_the_same_variable_twice_is_dependent_in_every_power():
    celsius, y = np.random.default_rng(0).normal(size=(2, 500))
    X = np.c_[celsius, 1.8 * celsius + 32]
    fit, _ = fit_and_names(X, y, degree=3)
    assert fit.rank == 3
    expected = gf.least_squares(celsius, y, degree=3).predict(celsius)
    assert_allclose(fit.predict(X), expected, rtol=0, atol=PROMISE)


@pytest.mark.parametrize(("dtype", "gap"), [(np.float64, 1e-13), (np.float32, 1e-5)])
def test_close_columns_are_not_dependent(dtype, gap):
    a, b, y = np.random.default_rng(0).normal(size=(3, 2000))
    X = np.c_[a, a + gap * b].astype(dtype)
    fit, exact = gf.least_squares(X, y), Problem(X, y)
    assert fit.rank == 2
    assert digits(fit.params, exact.params, exact.stderr) >= 11


def test_integers_carry_no_rounding():
    k = np.arange(100)
    fit = gf.least_squares(np.c_[2**60 + k, 2**60 + k + k % 2], 3 * k + k % 2)
    assert_allclose(fit.coef, [2, 1], rtol=PROMISE)


def test_every_dummy():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(3, size=(900, 1)) == np.arange(3), rng.normal(size=900)]
    y = X @ [1, 2, 3, 4] + rng.normal(size=900)
    fit, names = fit_and_names(X, y)
    assert names == ["intercept", "x0", "x1", "x2"]
    assert digits(fit.params, Problem(X, y).params) >= 11
    assert fit.df_resid == 900 - 4


def test_more_powers_than_distinct_values():
    x = np.tile([1.0, 2, 5], 20)
    y = np.random.default_rng(0).normal(size=60)
    fit, _ = fit_and_names(x, y, degree=5)
    assert fit.rank == 2
    assert digits(fit.params, Problem(x, y, degree=5).params) >= 11


def test_a_column_that_varies_only_where_there_is_no_weight():
    X = [[1, 5], [2, 5], [3, 5], [4, 9]]
    fit, names = fit_and_names(X, [3, 5, 7, 0], weights=[1, 1, 1, 0])
    assert names == ["intercept", "x1"]
    assert_allclose(fit.params, [1, 2, 0], rtol=PROMISE)


@pytest.mark.parametrize("l2", [1e-20, 1e-6, 10])
def test_ridge_determines_duplicates_without_a_warning(l2):
    a, b, y = np.random.default_rng(0).normal(size=(3, 300))
    X = np.c_[a, b, 2 * a]
    assert digits(gf.least_squares(X, y, l2=l2).params, Problem(X, y, l2=l2).params) >= 11


def test_ridge_on_the_interactions_of_one_hot_columns():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(3, size=(200, 1)) == np.arange(2), rng.normal(size=200)]
    y, options = rng.normal(size=200), {"degree": 2, "interactions": True, "l2": 1}
    exact = Problem(X, y, **options)
    assert digits(gf.least_squares(X, y, **options).params, exact.params, exact.stderr) >= 11


@pytest.mark.filterwarnings("ignore::gramfit.RankWarning", "ignore::gramfit.AccuracyWarning")
@pytest.mark.parametrize("l2", [1e-40, 1e-200, 1e-300])
def test_a_minute_ridge_on_duplicates_gives_the_least_norm(l2):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        Z = rng.normal(size=(1200, 3))
        y = Z @ [1, 2, 0] + rng.normal(size=1200)
        a, b, c = gf.least_squares(Z, y).coef
        fit = gf.least_squares(np.c_[Z, Z[:, 0]], y, l2=l2)
        assert_allclose(fit.coef, [a / 2, b, c, a / 2], rtol=0, atol=PROMISE)
