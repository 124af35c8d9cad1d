"""The numpy mirror, checked against known answers and the recursion written out."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error, r2_score
from sklearn.preprocessing import PolynomialFeatures

import gramfit as gf
from gramfit import reference

SOLVERS = ["least_squares", "gradient_descent", "sgd"]
CLOSE = {"rtol": 1e-10, "atol": 1e-11}  # epsilon times a Gram's condition number of about 1e4

rng = np.random.default_rng(0)
X = rng.uniform(-1, 2, (120, 3))
Y = 1 + X @ rng.normal(size=(3, 2)) + rng.normal(size=(120, 2))
W = rng.uniform(0, 2, 120) * (rng.random(120) > 0.1)
y = Y[:, 0]


@pytest.mark.parametrize("name", SOLVERS)
def test_signatures_are_those_of_the_package(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert described(reference) == described(gf)


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_agrees_with_scikit_learn(intercept):
    terms = PolynomialFeatures(2, include_bias=False).fit_transform(X)
    peer = Ridge(alpha=3, fit_intercept=intercept).fit(terms, Y, sample_weight=W)
    fit = reference.least_squares(
        X, Y, degree=2, interactions=True, intercept=intercept, weights=W, l2=3
    )
    fitted = peer.predict(terms)
    assert_allclose(fit.coef, peer.coef_.T, **CLOSE)
    assert_allclose(fit.intercept, peer.intercept_, **CLOSE)
    assert_allclose(fit.predict(X), fitted, **CLOSE)
    assert_allclose(fit.score(X, Y, W), r2_score(Y, fitted, sample_weight=W), **CLOSE)
    assert_allclose(fit.mse(X, Y, W), mean_squared_error(Y, fitted, sample_weight=W), **CLOSE)


@pytest.mark.parametrize("targets", [y, Y], ids=["one", "two"])
@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 0}, {"degree": 3}, {"intercept": False}, {"weights": W}, {"l2": 5}],
    ids=lambda options: "-".join(options),
)
def test_members_mean_what_those_of_a_fit_do(targets, options):
    ours = gf.least_squares(X, targets, **options)
    mirror = reference.least_squares(X, targets, **options)
    for name in ["params", "coef", "intercept", "rss", "r2", "rank", "singular_values"]:
        assert np.shape(getattr(mirror, name)) == np.shape(getattr(ours, name)), name
        assert_allclose(getattr(mirror, name), getattr(ours, name), err_msg=name, **CLOSE)
    assert (mirror.converged, mirror.n_iter, mirror.history) == (True, 0, None)


@pytest.mark.parametrize(
    ("features", "targets", "params"),
    [
        ([[1, 2], [2, 4], [3, 6]], [6, 11, 16], [1, 1, 2]),
        ([0.1, 0.1, 0.1], [1, 2, 4], [7 / 3, 0]),
    ],
)
@pytest.mark.parametrize("solver", [reference.least_squares, reference.gradient_descent])
def test_dependent_columns_warn_and_get_the_least_norm(solver, features, targets, params):
    with pytest.warns(gf.RankWarning):
        fit = solver(features, targets)
    assert_allclose(fit.params, params, **CLOSE)
    assert fit.rank == len(params) - 2


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("least_squares", {"degree": 2, "interactions": True}),
        ("least_squares", {"degree": 4}),
        ("gradient_descent", {"learning_rate": 1e-3, "max_iter": 3, "tol": 0, "intercept": False}),
        ("sgd", {"learning_rate": 1e-3, "epochs": 2}),
    ],
)
def test_a_result_prints_as_a_fit_does(name, options):
    mirror, fit = (getattr(module, name)(X[:, :2], y, **options) for module in (reference, gf))
    assert repr(mirror).removeprefix("Result") == repr(fit).removeprefix("Fit")


def test_descent_follows_the_recursion_written_out():
    A, w = np.column_stack([np.ones(len(X)), X]), np.full(4, 0.5)
    path, norms, scores, losses = [], [], [], []
    for _ in range(6):
        g = A.T @ (W * (A @ w - y)) + 2 * np.array([0, 1, 1, 1]) * w
        path.append(w), norms.append(g @ g), scores.append(r2_score(y, A @ w, sample_weight=W))
        losses.append(W @ (A @ w - y) ** 2 / 2 + w[1:] @ w[1:])
        w = w - 1e-3 * g
    options = {"weights": W, "l2": 2, "init": 0.5, "learning_rate": 1e-3, "tol": 0, "record": True}
    # SGD's one batch is all the rows.
    for solver in (reference.gradient_descent, reference.sgd, gf.gradient_descent, gf.sgd):
        history = solver(X, y, max_iter=5, **options).history
        for found, expected in zip(history, [path, norms, scores, range(6), losses], strict=True):
            assert_allclose(found, expected, **CLOSE)


def test_untuned_solvers_reach_least_squares_on_raw_units():
    raw = X * [1e6, 1, 1e-4] + [0, 2000, 0]
    exact = reference.least_squares(raw, y)
    assert_allclose(reference.gradient_descent(raw, y).params, exact.params, rtol=1e-8)
    assert reference.sgd(raw, y, batch_size=16).rss <= exact.rss * (1 + 1e-6)
    batches = zip(np.split(raw, 4), np.split(y, 4), strict=True)
    assert_allclose(reference.sgd(batches).params, exact.params, rtol=1e-10)


@pytest.mark.parametrize("name", SOLVERS)
def test_missing_rows_are_dropped_on_request(name):
    holed, solver = X.copy(), getattr(reference, name)
    holed[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 1"):
        solver(holed, y)
    exact = reference.least_squares(np.delete(X, 7, 0), np.delete(y, 7))
    assert_allclose(solver(holed, y, missing="drop").params, exact.params, **CLOSE)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        *[("least_squares", *pair) for pair in [("l1", 1), ("positive", True), ("lags", 0)]],
        *[("least_squares", *pair) for pair in [("cov_type", "HC1"), ("clusters", W)]],
        *[(name, "categorical", ["a"]) for name in SOLVERS],
        *[(name, "threads", 2) for name in SOLVERS],
        *[(name, "progress", True) for name in SOLVERS],
    ],
)
def test_an_option_that_is_not_mirrored_raises(name, option, value):
    with pytest.raises(NotImplementedError, match=option):
        getattr(reference, name)(X, y, **{option: value})


@pytest.mark.parametrize("solver", [reference.gradient_descent, reference.sgd])
def test_divergence_raises_and_a_missed_test_warns(solver):
    with pytest.raises(gf.DivergenceError) as caught:
        solver(X, y, learning_rate=1)
    with pytest.warns(gf.ConvergenceWarning):
        assert not solver(X, y, learning_rate=caught.value.stable_rate, max_iter=3).converged


def test_a_source_leaves_no_training_rows_to_measure():
    with pytest.raises(gf.UnavailableError, match="rss"):
        _ = reference.sgd(gf.datasets.linear(1), max_iter=2, tol=0).rss


@pytest.mark.parametrize("solver", ["least_squares", "gradient_descent", "sgd"])
def test_a_formula_is_refused_by_name(solver):
    with pytest.raises(NotImplementedError, match="no formula"):
        getattr(reference, solver)("y ~ x", {"x": [1, 2], "y": [3, 5]})
