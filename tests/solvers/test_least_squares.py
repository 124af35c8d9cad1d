"""The exact solver's options and members, on inputs whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rational import Problem, digits
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

import gramfit as gf

PROMISE = 1e-11
A = np.arange(1.0, 7)
B = np.array([0.0, 1, 1, 0, 1, 0])


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)) + 1
    return X, X @ [1, -2, 3] + rng.normal(size=400), rng.uniform(0.5, 2, 400)


def test_offset():
    k = np.arange(6)
    assert_allclose(gf.least_squares(1.7e9 + k, 1 + 2 * k).params, [1 - 3.4e9, 2], rtol=PROMISE)


def test_units():
    fit = gf.least_squares(np.c_[1e7 * A, B], 1 + A + 2 * B)
    assert_allclose(fit.params, [1, 1e-7, 2], rtol=PROMISE)


def test_powers_made_by_the_user():
    t = np.arange(2000.0, 2021)
    fit = gf.least_squares(np.c_[t, t**2], (t - 2010) ** 2)
    assert_allclose(fit.params, [4040100, -4020, 1], rtol=PROMISE)


def test_integer_powers_do_not_overflow():
    x = 100_000 + np.arange(50)
    y = np.sin(x / 10)
    fit = gf.least_squares(x, y, degree=4)
    assert digits(fit.params, Problem(x, y, degree=4).params) >= 11
    assert_allclose(fit.params, gf.least_squares(x * 1.0, y, degree=4).params, rtol=PROMISE)


def test_float32_is_summed_in_float64():
    X = (np.random.default_rng(0).normal(size=(100_000, 2)) * [1, 1e-3]).astype(np.float32)
    y = 1 + 2 * X[:, 0] + 3 * X[:, 1]
    fit = gf.least_squares(X, y)
    assert fit.params.dtype == np.float64
    assert_allclose(fit.params, [1, 2, 3], rtol=np.finfo(np.float32).eps / 1e-3)
    assert digits(fit.params, Problem(X, y).params) >= 11


def test_no_degrees_of_freedom():
    fit = gf.least_squares([0, 1], [1, 3])
    assert_allclose(fit.params, [1, 2], rtol=PROMISE)
    assert np.isnan(fit.stderr).all()


def test_zero_weights_leave_the_degrees_of_freedom():
    fit = gf.least_squares(A, [1, 3, 2, 5, 0, 0], weights=[1, 1, 1, 1, 0, 0])
    assert fit.n_rows == 4
    assert_allclose(fit.stderr[1], np.sqrt(0.27), rtol=PROMISE)


def test_ridge_spares_the_intercept():
    fit = gf.least_squares([-1, 0, 1], [99, 100, 101], l2=2)
    assert_allclose(fit.params, [100, 0.5], rtol=PROMISE)


@pytest.mark.parametrize("intercept", [True, False])
def test_l2_is_scikit_learns_alpha(data, intercept):
    X, y, w = data
    fit = gf.least_squares(X, y, weights=w, l2=30, intercept=intercept)
    peer = Ridge(30, fit_intercept=intercept).fit(X, y, w)
    assert_allclose([fit.intercept, *fit.coef], [peer.intercept_, *peer.coef_], rtol=PROMISE)


def test_powers_are_ordered_by_power(data):
    X, y, _ = data
    fit = gf.least_squares(X[:, :2], y, degree=2)
    assert fit.param_names == ["intercept", "x0", "x1", "x0^2", "x1^2"]
    assert digits(fit.params, Problem(np.c_[X[:, :2], X[:, :2] ** 2], y).params) >= 11


def test_interactions_follow_polynomial_features(data):
    X, y = np.round(16 * data[0]), data[1]  # whole numbers, so that the products are exact
    expander = PolynomialFeatures(3, include_bias=False)
    expected = Problem(expander.fit_transform(X), y)
    fit = gf.least_squares(X, y, degree=3, interactions=True)
    assert fit.names == [name.replace(" ", "*") for name in expander.get_feature_names_out()]
    assert digits(fit.params, expected.params, expected.stderr) >= 11


@pytest.mark.parametrize(("width", "degree"), [(0, 1), (0, 3), (3, 0)])
def test_intercept_alone_is_the_weighted_mean(data, width, degree):
    X, y, w = data
    fit = gf.least_squares(X[:, :width], y, weights=w, degree=degree)
    assert fit.coef.shape == (0,)
    assert fit.rank == 0
    assert_allclose(fit.predict(X[:2, :width]), [np.average(y, weights=w)] * 2, rtol=PROMISE)


@pytest.mark.parametrize("shape", [(), (1,), (4,)])
def test_shapes_follow_y(data, shape):
    X = data[0]
    fit = gf.least_squares(X, np.random.default_rng(1).normal(size=(len(X), *shape)))
    assert fit.coef.shape == (3, *shape)
    assert fit.params.shape == fit.stderr.shape == (4, *shape)
    assert fit.cov.shape == (*shape, 4, 4)
    assert np.shape(fit.intercept) == np.shape(fit.rss) == np.shape(fit.r2) == shape
    assert fit.predict(X[:5]).shape == (5, *shape)


@pytest.mark.parametrize("intercept", [True, False])
def test_members_match_their_definitions(data, intercept):
    X, y, w = data
    fit = gf.least_squares(X, y, weights=w, intercept=intercept)
    exact = Problem(X, y, weights=w, intercept=intercept)
    assert digits(fit.rss, exact.rss) >= 11
    assert digits(fit.r2, 1 - exact.rss / exact.gram[-1, -1]) >= 11
    assert digits(fit.cov, exact.cov, np.outer(exact.stderr, exact.stderr)) >= 10
    centred = np.sqrt(w)[:, None] * (X - intercept * np.average(X, axis=0, weights=w))
    assert_allclose(fit.singular_values, np.linalg.svd(centred, compute_uv=False), rtol=PROMISE)
    assert (fit.rank, fit.n_rows, fit.converged, fit.n_iter) == (3, 400, True, 0)


def test_score_and_mse_on_new_rows(data):
    X, y, _ = data
    fit = gf.least_squares(X[:300], y[:300], intercept=False)
    mse = np.mean((y[300:] - X[300:] @ fit.coef) ** 2)
    assert_allclose(fit.mse(X[300:], y[300:]), mse, rtol=PROMISE)
    assert_allclose(fit.score(X[300:], y[300:]), 1 - mse / y[300:].var(), rtol=PROMISE)


def test_unscaled_diabetes():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    fit, exact = gf.least_squares(X, y), Problem(X, y)
    assert digits(fit.params, exact.params) >= 11
    assert digits(fit.stderr, exact.stderr) >= 10


def test_inputs_are_left_alone(data):
    copies = [array.copy() for array in data]
    gf.least_squares(data[0], data[1], weights=data[2], degree=3)
    for array, copy in zip(data, copies, strict=True):
        assert_array_equal(array, copy)


def test_a_fit_cannot_be_changed():
    fit = gf.least_squares(A, B)
    with pytest.raises(AttributeError):
        fit.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.params[0] = 0
