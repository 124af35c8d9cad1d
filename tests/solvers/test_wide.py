"""More terms than rows, on both sides of the 64 terms at which the method changes."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rational import Problem, digits

import gramfit as gf

ROWS = 7


def expect_warning(l2):
    return contextlib.nullcontext() if l2 else pytest.warns(gf.RankWarning)


def problem(kind, terms):
    rng = np.random.default_rng(terms)
    X, y = rng.normal(size=(ROWS, terms)), rng.normal(size=ROWS) + 5
    weights = 10 ** rng.uniform(-3, 3, ROWS)
    return {
        "plain": (X, y, {}),
        "no intercept": (X, y, {"intercept": False}),
        "offsets": (X + 10 ** rng.uniform(0, 9, terms), y, {}),
        "mixed units": (X * 10 ** rng.uniform(-6, 6, terms), y, {}),
        "weights": (X, y, {"weights": weights * (np.arange(ROWS) != 2)}),
        "duplicate rows": (X[[0, 1, 2, 0, 3, 1, 4]], y, {"weights": weights}),
        "constant columns": (np.where(np.arange(terms) % 5, X, 0.1), y, {}),
        "powers": (X[:, : terms // 3] + 10, y, {"degree": 3}),
        "interactions": (X[:, : int((2 * terms) ** 0.5)], y, {"degree": 2, "interactions": True}),
    }[kind]


KINDS = ["plain", "no intercept", "offsets", "mixed units", "weights", "duplicate rows"]
KINDS += ["constant columns", "powers", "interactions"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("terms", [12, 63, 64, 150])
@pytest.mark.parametrize("l2", [0, 0.3])
def test_matches_the_exact_answer(kind, terms, l2):
    X, y, options = problem(kind, terms)
    with expect_warning(l2):
        fit = gf.least_squares(X, y, l2=l2, **options)
    exact = Problem(X, y, l2=l2, **options)
    correct = digits(fit.params, exact.params)
    assert correct >= 11
    assert fit.digits <= correct + 2
    new = (X[:-1] + X[1:]) / 2
    assert digits(fit.predict(new), exact.predict(new), abs(y).max()) >= 11


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("l2", [0, 0.3])
def test_a_stream_of_single_rows(kind, l2):
    X, y, options = problem(kind, 12)
    exact = Problem(X, y, l2=l2, **options)
    weights = options.pop("weights", np.ones(ROWS))
    with expect_warning(l2):
        rows = [(X[[i]], y[[i]], weights[[i]]) for i in range(ROWS)]
        fit = gf.least_squares(rows, l2=l2, **options)
    assert digits(fit.params, exact.params) >= 11


@pytest.mark.parametrize("terms", [12, 150])
def test_members(terms):
    X, y, _ = problem("duplicate rows", terms)
    with pytest.warns(gf.RankWarning):
        fit = gf.least_squares(X, y)
    assert fit.rank == 4
    rss = ((y[0] - y[3]) ** 2 + (y[1] - y[5]) ** 2) / 2
    assert_allclose([fit.rss, fit.r2], [rss, 1 - rss / (ROWS * y.var())], rtol=1e-11)
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(fit.singular_values, expected, rtol=0, atol=1e-11 * expected[0])
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("terms", [12, 150])
def test_one_row(terms):
    with pytest.warns(gf.RankWarning):
        fit = gf.least_squares(np.arange(terms)[None], [3])
    assert list(fit.params) == [3] + [0] * terms


@pytest.mark.parametrize("l2", [0, 50])
def test_more_terms_than_a_gram_can_hold(l2):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(40, 12_000)), rng.normal(size=(40, 2))
    with expect_warning(l2):
        fit = gf.least_squares(X, Y, l2=l2, intercept=False)
    expected = X.T @ np.linalg.solve(X @ X.T + l2 * np.eye(40), Y)  # X·Xᵀ is nearly a multiple of I
    assert_allclose(fit.coef, expected, rtol=0, atol=1e-11 * abs(expected).max())


def test_a_bad_value_is_located():
    X, y, _ = problem("plain", 150)
    X[3, 140] = np.inf
    with pytest.raises(ValueError, match=r"row 3.*column 140|column 140.*row 3"):
        gf.least_squares(X, y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l2", [1e-9, 1, 1e4])
@pytest.mark.parametrize("repeated", [False, True], ids=["distinct", "a row twice"])
def test_held_out_errors_are_those_of_fits_to_the_other_folds(intercept, l2, repeated):
    rng = np.random.default_rng(0)
    X, y, folds = rng.normal(size=(20, 90)) + 3, rng.normal(size=(20, 2)), rng.permutation(20) % 3
    X[0] = X[1] if repeated else X[0]
    weights = rng.uniform(0.5, 2, 20) * (np.arange(20) != 5)
    result = gf.cross_validate(X, y, l2=[l2], folds=folds, weights=weights, intercept=intercept)
    for fold in range(3):
        train, test = folds != fold, folds == fold
        centre, mean = (intercept * np.average(v[train], 0, weights[train]) for v in (X, y))
        root = np.sqrt(weights[train])[:, None]
        u, s, vt = np.linalg.svd(root * (X[train] - centre), full_matrices=False)
        gains = np.where(s > 1e-10, s / (s**2 + l2), 0)
        coef = vt.T * gains @ u.T @ (root * (y[train] - mean))
        errors = y[test] - mean - (X[test] - centre) @ coef
        expected = np.average(errors**2, 0, weights[test]).mean()
        assert_allclose(result.fold_mse[0, 0, 0, fold], expected, rtol=1e-10)
