"""Dummies and sparse matrices read by their non-zeros, against the same columns held dense."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.sparse.linalg
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf


def sparse_problem(rows, columns, per_row, seed=0):
    rng = np.random.default_rng(seed)
    where = np.repeat(np.arange(rows), per_row), rng.integers(0, columns, rows * per_row)
    X = scipy.sparse.csr_array((rng.normal(size=rows * per_row), where), (rows, columns))
    X = (X * 10.0 ** rng.integers(-1, 2, columns)).tocsr()
    return X, 5 + X[:, :20] @ rng.normal(size=20) + rng.normal(size=rows), rng.uniform(0, 2, rows)


def assert_same(fit, want):
    errors = (
        np.nan_to_num(want.stderr) if hasattr(want, "stderr") else np.abs(want.coef).max() / 100
    )
    assert (np.abs(fit.params - want.params) <= 1e-11 * (np.abs(want.params) + errors)).all()
    assert_allclose(fit.rss, want.rss, rtol=1e-11)
    if hasattr(want, "stderr"):
        assert_allclose(fit.stderr, want.stderr, rtol=1e-10)


OPTIONS = [{}, {"intercept": False}, {"degree": 2}, {"l2": 3}, {"l1": 20}, {"cov_type": "HC3"}]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_sparse_matrix_is_its_dense_self(options):
    X, y, w = sparse_problem(3000, 70, 3)
    w[::7] = 0
    fit, want = (gf.least_squares(each, y, weights=w, **options) for each in (X, X.toarray()))
    assert_same(fit, want)
    assert_allclose(want.predict(X), fit.predict(X.toarray()), atol=1e-11)
    assert_array_equal(fit.params, gf.least_squares(X, y, weights=w, threads=3, **options).params)


@pytest.mark.parametrize("kind", ["nonrobust", "HC3"])
def test_a_sparse_matrix_agrees_with_statsmodels(kind):
    X, y, w = sparse_problem(3000, 70, 3)
    fit = gf.least_squares(X, y, weights=w, cov_type=kind.replace("nonrobust", "classical"))
    want = sm.WLS(y, sm.add_constant(X.toarray()), w).fit(cov_type=kind)
    assert_allclose(fit.params / want.bse, want.tvalues, rtol=1e-10, atol=1e-10)
    assert_allclose(fit.stderr, want.bse, rtol=1e-10)


@pytest.fixture(scope="module")
def shops():
    rng, n = np.random.default_rng(1), 4000
    frame = pd.DataFrame({"t": 1.7e9 + 60 * rng.permutation(n), "x": rng.normal(size=n)})
    frame["shop"] = pd.Categorical(rng.integers(0, 40, n))
    frame["till"] = pd.Categorical(rng.integers(0, 3, n))
    return frame.assign(y=frame.x * (frame.shop.cat.codes % 3) + rng.normal(size=n))


@pytest.mark.parametrize("noise", [1, 1e-7, 0])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.filterwarnings("ignore::gramfit.RankWarning")
def test_dummies_through_each_precision(shops, noise, nested):
    frame = shops.assign(y=(4 * shops.x).round() + noise * shops.y, x=(4 * shops.x).round())
    frame = frame.assign(till=pd.Categorical(frame.shop.cat.codes % 3)) if nested else frame
    want = gf.least_squares(pd.get_dummies(frame, drop_first=True, dtype=float), "y")
    parts = (frame.iloc[start : start + 2500] for start in (0, 2500))
    for fit in (gf.least_squares(frame, "y"), gf.least_squares(parts, "y")):
        assert fit.rank == want.rank
        assert_same(fit, want)


@pytest.mark.parametrize("kind", ["classical", "HC1", "HC2", "cluster"])
def test_interactions_of_dummies(shops, kind):
    options = {"weights": 1 + shops.index.to_numpy() % 3, "cov_type": kind}
    options |= {"clusters": shops.index.to_numpy() % 997} if kind == "cluster" else {}
    fit = gf.least_squares(shops, "y", degree=2, interactions=True, **options)
    dummies = pd.get_dummies(shops[["shop", "till"]], drop_first=True, dtype=float)
    columns = {"t": shops.t - 1.7e9, "x": shops.x, "t^2": (shops.t - 1.7e9) ** 2, "x^2": shops.x**2}
    columns |= {name.replace("_", "[") + "]": values for name, values in dummies.items()}
    X = np.column_stack([np.prod([columns[f] for f in n.split("*")], axis=0) for n in fit.names])
    want = gf.least_squares(X, shops.y.to_numpy(), **options)
    assert_allclose(fit.predict(shops), want.predict(X), atol=1e-10)
    last = [j for j, name in enumerate(fit.param_names) if "*" in name]  # which no shift moves
    assert_allclose(fit.params[last] / want.stderr[last], want.tvalues[last], atol=1e-9)
    assert_allclose(fit.stderr[last], want.stderr[last], rtol=1e-9)


def test_bad_values_in_a_sparse_matrix():
    X, y, _ = sparse_problem(500, 70, 2)
    X.data[X.indptr[123]] = np.nan
    with pytest.raises(ValueError, match=rf"column {X.indices[X.indptr[123]]},.* at row 123"):
        gf.least_squares(X, y)
    fit, kept = gf.least_squares(X, y, missing="drop"), np.arange(500) != 123
    assert_same(fit, gf.least_squares(X[kept], y[kept]))


@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_on_the_rows_is_that_of_the_gram(intercept):
    X, y, w = sparse_problem(20_000, 1100, 4)
    y = np.c_[y, X @ np.ones(1100) + np.cos(y)]
    fit = gf.least_squares(X, y, weights=w, l2=2, intercept=intercept)
    assert not hasattr(fit, "rank"), "it was solved on a Gram"
    want = gf.Gram(intercept=intercept).update(X, y, w).solve(l2=2)
    assert_same(fit, want)
    assert_allclose(fit.r2, want.r2, rtol=1e-11)


def test_least_squares_past_the_limit_of_a_gram():
    rng, n = np.random.default_rng(2), 60_000
    frame = pd.DataFrame({"t": 1.7e9 + np.arange(n), "shop": rng.permutation(n) % 12_000})
    frame["y"] = 1e-4 * np.arange(n) + frame.shop % 5 + rng.normal(size=n)
    fit, want = (
        gf.least_squares(frame, "y", categorical="shop"),
        gf.least_squares(frame, "y", absorb="shop"),
    )
    effects = want.effects["shop"].values
    assert_allclose(fit.params[:2], [effects[0], *want.params], rtol=1e-11)
    assert_allclose(fit.params[2:], effects[1:] - effects[0], atol=1e-9)
    assert_allclose(fit.predict(frame), want.predict(frame), atol=1e-9)
    assert (fit.rank, fit.digits >= 11) == (12_000, True)
    with pytest.raises(gf.UnavailableError, match="absorb="):
        _ = fit.stderr


def test_dependent_columns_on_the_rows_get_the_least_norm():
    X, y, _ = sparse_problem(40_000, 10_100, 8)
    plain = gf.least_squares(X, y)
    wider = scipy.sparse.hstack([X, 2 * X[:, [3]], 0 * X[:, [0]]], format="csr")
    with pytest.warns(gf.RankWarning, match=": x3, x10100, x10101"):
        fit = gf.least_squares(wider, y)
    want = np.append(plain.coef, [0.4 * plain.coef[3], 0])
    want[3] /= 5
    assert_allclose(fit.coef, want, rtol=1e-10, atol=1e-11)
    residuals = y - plain.predict(X)
    assert np.abs(residuals @ X / scipy.sparse.linalg.norm(X, axis=0)).max() < 1e-11


def test_a_wide_sparse_lasso_is_optimal():
    X, y, w = sparse_problem(5000, 30_000, 100)
    fit = gf.least_squares(X, y, weights=w, l1=120)
    pulls, used = (w * (y - fit.predict(X))) @ X, fit.coef != 0
    assert 60 < used.sum() < 2000
    assert_allclose(pulls[used], 120 * np.sign(fit.coef[used]), rtol=1e-11)
    assert np.abs(pulls[~used]).max() <= 120


@pytest.mark.parametrize("l2", [1e-4, 1e-1, 1e2])
def test_a_wide_ridge_on_the_rows(l2):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(300, 4000)) * (rng.random((300, 4000)) < 0.01)
    dense[:, :3] *= 100
    targets, centred = rng.normal(size=300), dense - dense.mean(axis=0)
    u, s, vt = np.linalg.svd(centred, full_matrices=False)
    expected = (vt.T * (s / (s**2 + l2)))[:, :-1] @ (u.T @ targets)[:-1]
    fit = gf.least_squares(scipy.sparse.csr_array(dense), targets, l2=l2)
    assert_allclose(fit.coef, expected, rtol=0, atol=1e-11 * abs(expected).max())
