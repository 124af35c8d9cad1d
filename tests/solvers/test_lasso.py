"""The lasso, the elastic net and non-negative fits."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rational import Problem, digits
from scipy.optimize import nnls
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet

import gramfit as gf

PENALTIES = [(1, 0, False), (1, 0.7, False), (1, 0, True), (0, 0, True), (0, 0.7, True)]


def assert_optimal(params, exact, l1, positive=False):
    """The signs must meet the optimality conditions exactly, and the values follow from them."""
    optimum = exact.lasso(np.sign(params[exact.intercept :]), l1, positive)
    assert optimum is not None
    assert digits(params, optimum) >= 11


@pytest.mark.parametrize("alpha", [0.01, 1, 30])
@pytest.mark.parametrize("ratio", [1, 0.5])
@pytest.mark.parametrize("positive", [False, True])
def test_agrees_with_scikit_learn(alpha, ratio, positive):
    X, y = load_diabetes(return_X_y=True)
    X, w = X / X.std(axis=0) + 1, np.random.default_rng(0).uniform(0.5, 2, len(y))
    peer = ElasticNet(alpha, l1_ratio=ratio, positive=positive, tol=1e-14, max_iter=10**5)
    peer.fit(X, y, w)
    l1, l2 = alpha * w.sum() * np.array([ratio, 1 - ratio])
    fit = gf.least_squares(X, y, weights=w, l1=l1, l2=l2, positive=positive)
    assert_allclose(fit.params, [peer.intercept_, *peer.coef_], rtol=1e-7)  # the root of its gap


def test_positive_agrees_with_scipy():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 80)), rng.normal(size=300)
    fit = gf.least_squares(X, y, positive=True, intercept=False)
    expected, norm = nnls(X, y)
    assert_allclose(fit.coef, expected, rtol=1e-10)
    assert_allclose(fit.rss, norm**2, rtol=1e-11)


@pytest.mark.parametrize(("l1", "l2", "positive"), PENALTIES)
@pytest.mark.parametrize("seed", range(12))
def test_optimal_whatever_the_units(l1, l2, positive, seed):
    rng = np.random.default_rng(seed)
    rows = [30, 2000][seed % 2]
    Z = rng.normal(size=(rows, 6)) + 3 * rng.normal(size=(rows, 1))
    X = (Z + 10 ** rng.uniform(-2, 6, 6)) * 10 ** rng.uniform(-6, 6, 6)
    y = Z @ rng.normal(size=6) + rng.normal(size=rows)
    w, intercept = 10 ** rng.uniform(-2, 2, rows), seed % 3 > 0
    exact = Problem(X, y, weights=w, intercept=intercept, l2=l2)
    options = {"l1": l1 * 10 ** rng.uniform(-3, 5), "l2": l2, "positive": positive}
    chunks = [(X[i], y[i], w[i]) for i in np.array_split(np.arange(rows), 9)]
    for fit in (
        gf.least_squares(X, y, weights=w, intercept=intercept, **options),
        gf.least_squares(chunks, intercept=intercept, **options),
    ):
        assert_optimal(fit.params, exact, options["l1"], positive)


@pytest.mark.parametrize("l1", [1e-9, 1e-4, 1, 1e4, 1e8])
def test_cubic_in_years(l1):
    rng = np.random.default_rng(0)
    years = rng.uniform(1990, 2026, 500)
    y = np.sin(years / 6) + rng.normal(size=500) / 10
    fit = gf.least_squares(years, y, degree=3, l1=l1)
    assert_optimal(fit.params, Problem(years, y, degree=3), l1)


@pytest.mark.parametrize(("seconds", "degree"), [(60, 3), (86400, 3), (86400, 4)])
def test_a_shortfall_on_powers_of_timestamps_is_admitted(seconds, degree):
    t = np.linspace(0, 1, 500)
    x, y = 1.7e9 + seconds * t, np.sin(5 * t) + np.random.default_rng(0).normal(size=500) / 10
    exact = Problem(x, y, degree=degree)
    optimum = exact.lasso(np.sign(exact.coef), 1e-60)  # too slight a penalty to change a sign
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gf.AccuracyWarning)
        fit = gf.least_squares(x, y, degree=degree, l1=1e-60)
    correct = digits(fit.params, optimum)
    assert fit.digits <= correct + 2
    assert correct >= 11 or caught


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1", [1e-6, 1, 100])
def test_dependent_columns(l1, positive):
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(-50, 50, (3, 200))
    X, y = np.c_[a, b, a, 2 * b, a + c, c, np.ones(200)], a + b + c / 3 + rng.normal(size=200)
    fit = gf.least_squares(X, y, l1=l1, positive=positive)
    assert_optimal(fit.params, Problem(X, y), l1, positive)
    assert fit.coef[1] == 0  # its double does the same for half the penalty


@pytest.mark.parametrize("terms", [20, 80])
@pytest.mark.parametrize("l1", [1e-8, 0.1, 2])
def test_more_terms_than_rows(terms, l1):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, terms)), rng.normal(size=8)
    fit = gf.least_squares(X, y, l1=l1)
    assert_optimal(fit.params, Problem(X, y), l1)
    assert np.count_nonzero(fit.coef) <= 7


def test_targets_are_solved_apart():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(200, 5)), rng.normal(size=(200, 3)) * [1e-3, 1, 1e3]
    fit = gf.least_squares(X, Y, l1=8)
    for params, y in zip(fit.params.T, Y.T, strict=True):
        assert_optimal(params, Problem(X, y), 8)


def test_the_penalty_at_which_everything_vanishes():
    X, y = [[-1, 1], [0, -2], [1, 1]], [1, 2, 6]  # the centred Xᵀy is (5, 3)
    gram = gf.Gram().update(X, y)
    assert_array_equal(gram.solve(l1=5).params, [3, 0, 0])
    assert_allclose(gram.solve(l1=4).params, [3, 0.5, 0], rtol=1e-11)


@pytest.mark.parametrize("options", [{"l1": 1}, {"positive": True}])
def test_no_standard_errors_are_offered(options):
    with pytest.raises(gf.UnavailableError):
        _ = gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5], **options).stderr


@pytest.mark.parametrize("l2", [1e40, 1e80, 1e200, 1e290])
@pytest.mark.parametrize("options", [{"l1": 3.0}, {"positive": True}], ids=str)
@pytest.mark.parametrize("unit", [1, 1e-20])
def test_a_huge_ridge_leaves_each_pull_over_the_penalty(l2, options, unit):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 4)) * unit
    targets = (features / unit @ [2, -1, 0, 1] + rng.normal(size=40)) / unit
    pulls = (features - features.mean(axis=0)).T @ (targets - targets.mean())
    kept = np.sign(pulls) * (abs(pulls) - 3).clip(0) if "l1" in options else pulls.clip(0)
    fit = gf.least_squares(features, targets, l2=l2, **options)
    assert_allclose(fit.coef, kept / l2, rtol=1e-11)


def test_a_ridge_that_dwarfs_one_column_alone():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 3))
    targets = features.sum(axis=1) + rng.normal(size=40)
    features[:, 1] *= 1e-60
    ridge = gf.least_squares(features, targets, l2=1)
    assert (ridge.coef > 0).all()
    assert_allclose(
        gf.least_squares(features, targets, l2=1, positive=True).coef, ridge.coef, 1e-11
    )
