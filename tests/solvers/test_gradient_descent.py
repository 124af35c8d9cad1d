"""Gradient descent: at a fixed rate, untuned, and what both solvers share."""

import pickle
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes

import gramfit as gf
from gramfit import reference

CLOSE = {"rtol": 1e-10, "atol": 1e-12}  # some hundreds of contracting steps, each rounded
both_solvers = pytest.mark.parametrize("solver", [gf.gradient_descent, gf.sgd])

rng = np.random.default_rng(1)
X = rng.uniform(-1, 1.5, (301, 3))
Y = 1 + X @ rng.normal(size=(3, 2)) + rng.normal(size=(301, 2))
W = rng.uniform(0, 2, 301) * (rng.random(301) > 0.1)
y = Y[:, 0]

MODELS = [
    {},
    {"degree": 0},
    {"degree": 3},
    {"degree": 2, "interactions": True},
    {"intercept": False},
    {"intercept": False, "l2": 30, "penalize_intercept": True},
    {"weights": W},
    {"l2": 30},
    {"l2": 30, "penalize_intercept": True, "weights": W},
    {"init": 1.5},
    {"init": [1, -2, 3, 0]},
]


def named(options):
    return "-".join(options)


@pytest.mark.parametrize("targets", [y, Y], ids=["one", "two"])
@pytest.mark.parametrize("options", MODELS, ids=named)
def test_fixed_rate_steps_are_those_of_the_reference(options, targets):
    options = options | {"learning_rate": 3e-4, "max_iter": 20, "tol": 0, "record": True}
    fit = gf.gradient_descent(X, targets, **options)
    mirror = reference.gradient_descent(X, targets, **options)
    for found, expected in zip(fit.history, mirror.history, strict=True):
        assert_allclose(found, expected, strict=True, **CLOSE)
    assert_array_equal(fit.history.params[-1], fit.params)
    assert_allclose([fit.rss, fit.r2], [mirror.rss, mirror.r2], **CLOSE)
    assert (fit.n_iter, fit.converged) == (20, False)


@pytest.mark.parametrize("test", [{"tol": 1e-7}, {"gradient_tol": 1e-6}], ids=named)
def test_fixed_rate_run_stops_where_the_reference_does(test):
    fit = gf.gradient_descent(X, Y, learning_rate=1e-3, l2=3, **test)
    assert fit.converged
    assert fit.n_iter == reference.gradient_descent(X, Y, learning_rate=1e-3, l2=3, **test).n_iter


@pytest.mark.parametrize("rate", [None, 1e-3])
def test_gradient_tol_stops_at_the_first_small_gradient(rate):
    fit = gf.gradient_descent(X, y, learning_rate=rate, gradient_tol=1e-4, record=True)
    norms = fit.history.gradient_norm2
    assert norms[-1] <= 1e-4 < norms[:-1].min()
    A = np.column_stack([np.ones(len(X)), X])
    assert_allclose(norms[-1], np.sum((A.T @ (A @ fit.params - y)) ** 2), rtol=1e-7)


@pytest.mark.parametrize("targets", [y, Y], ids=["one", "two"])
@pytest.mark.parametrize("options", MODELS, ids=named)
def test_untuned_descent_reaches_the_answer_of_the_reference(options, targets):
    fit = gf.gradient_descent(X, targets, **options)
    # Each is within tol times the scaled Gram's condition number, at most 1e3, of the optimum.
    assert_allclose(fit.params, reference.gradient_descent(X, targets, **options).params, atol=1e-8)
    assert fit.converged


def raw_data():
    noise, k = np.random.default_rng(2).normal(size=(3, 3000)), np.arange(3000)
    x = noise[0]
    cases = {
        "timestamps": (np.column_stack([1.7e9 + k, x]), 1),
        "units": (np.column_stack([1e9 * x, 1e-9 * noise[1]]), 1),
        "rare dummy": (np.column_stack([x, k == 2900, k % 700 == 1]), 1),
        "outlier": (np.column_stack([np.where(k == 5, 1e6, x), noise[1]]), 1),
        "correlated": (np.column_stack([x, x + 0.01 * noise[1]]), 1),
        "years cubed": (2000 + k[:, None] / 150, 3),
    }
    for name, (features, degree) in cases.items():
        standard = (features - features.mean(0)) / features.std(0)
        yield pytest.param(features, 3 + standard.sum(1) + noise[2], degree, id=name)


@pytest.mark.parametrize("l2", [0, 10])
@pytest.mark.parametrize(("features", "targets", "degree"), list(raw_data()))
def test_untuned_solvers_reach_least_squares_on_raw_data(features, targets, degree, l2):
    def loss(fit):
        return fit.rss + l2 * fit.coef @ fit.coef

    options = {"degree": degree, "l2": l2}
    exact = gf.least_squares(features, targets, **options)
    descent = gf.gradient_descent(features, targets, **options)
    assert loss(descent) <= loss(exact) * (1 + 1e-12)
    assert_allclose(descent.predict(features), exact.predict(features), atol=1e-6)
    for batch_size in (100, 1000):
        fit = gf.sgd(features, targets, batch_size=batch_size, **options)
        assert loss(fit) <= loss(exact) * (1 + 1e-6)


@both_solvers
@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_untuned_solvers_fit_a_line_in_any_units(solver, scale):
    x = np.arange(100, 501, 100)
    assert_allclose(solver(x * scale, 2 * x + 1).params, [1, 2 / scale], rtol=1e-9)
    assert_allclose(solver(x, (2 * x + 1) * scale).params, [scale, 2 * scale], rtol=1e-9)


@both_solvers
@pytest.mark.parametrize("level", [0, 0.1])
def test_untuned_solvers_converge_on_a_constant_target(solver, level):
    fit = solver(X, np.full(len(X), level), init=1)
    assert_allclose(fit.params, [level, 0, 0, 0], atol=1e-9)


RAMP = np.arange(1.0, 7)
DEPENDENT = np.column_stack([RAMP, 2 * RAMP, np.full(6, 0.1)])


@both_solvers
@pytest.mark.parametrize("init", [0, 3])
def test_dependent_columns_warn_and_get_the_least_norm(solver, init):
    with pytest.warns(gf.RankWarning, match="x0, x1, x2.*least norm"):
        fit = solver(DEPENDENT, 1 + 5 * RAMP, init=init)
    assert_allclose(fit.params, [1, 1, 2, 0], **CLOSE)
    assert (fit.rank, fit.converged) == (1, True)


@both_solvers
@pytest.mark.parametrize("intercept", [True, False])
def test_the_least_norm_keeps_the_fitted_values_of_an_unfinished_run(solver, intercept):
    features = np.column_stack([X, X[:, 0] - 2 * X[:, 1]])
    options = {"init": 3, "max_iter": 2, "tol": 0, "record": True, "intercept": intercept}
    with pytest.warns(gf.RankWarning, match="x0, x1, x3"):
        fit = solver(features, Y, **options, **({"batch_size": 9} if solver is gf.sgd else {}))
    design = sm.add_constant(features) if intercept else features
    last = fit.history.params[-1]
    assert_allclose(design @ fit.params, design @ last, **CLOSE)
    assert_allclose(np.array([1, -2, 0, -1]) @ fit.coef, 0, **CLOSE)
    assert_allclose(fit.rss, np.sum((design @ last - Y) ** 2, axis=0), **CLOSE)


@pytest.mark.parametrize("solver", [gf.gradient_descent, reference.gradient_descent])
def test_a_fixed_rate_on_dependent_columns_warns_and_returns_its_iterate(solver):
    with pytest.warns(gf.RankWarning) as caught:
        fit = solver(DEPENDENT, 1 + 5 * RAMP, learning_rate=2e-3, init=3, record=True)
    assert "least norm" not in str(caught[0].message)
    assert fit.converged
    assert_array_equal(fit.params, fit.history.params[-1])


def test_descent_converges_on_dependent_timestamps_without_an_intercept():
    t = np.round(1.7e9 + 4e5 * X[:, 0])
    with pytest.warns(gf.RankWarning):
        fit = gf.gradient_descent(np.column_stack([t, t + 3600, 2 * t]), y, intercept=False)
    assert fit.converged
    assert fit.rss == pytest.approx(gf.least_squares(t, y).rss, rel=1e-12)


def close_timestamps():
    draw = np.random.default_rng(4)
    start = 1.7e9 + draw.uniform(0, 1e8, 1000)
    gap = draw.uniform(0, 1e-5, 1000)
    return np.column_stack([start, start + gap]), gap


def test_a_small_gradient_far_from_the_optimum_is_not_convergence():
    features, gap = close_timestamps()
    assert gf.least_squares(features, gap).r2 > 0.998
    with pytest.warns(gf.ConvergenceWarning, match="nearly dependent"):
        assert not gf.gradient_descent(features, gap).converged


@pytest.mark.parametrize("solver", [gf.gradient_descent, reference.gradient_descent])
@pytest.mark.parametrize("rate", [None, 1e-3])
def test_a_converged_run_has_an_r2_within_tol_of_the_best(solver, rate):
    # The gradient along the difference of the columns is below tol from the start.
    features, targets = np.column_stack([X[:, 0], X[:, 0] + 0.02 * X[:, 1]]), X[:, 1] - 0.25
    fit = solver(features, targets, learning_rate=rate, tol=0.05)
    assert fit.converged
    assert fit.r2 >= 0.95


def real_data(name):
    if name == "diabetes":
        return load_diabetes(return_X_y=True, scaled=False)
    data = sm.datasets.randhie.load_pandas()
    return data.exog.to_numpy(float), data.endog.to_numpy(float)


@pytest.mark.parametrize("name", ["diabetes", "randhie"])
def test_the_three_solvers_agree_on_real_data(name):
    features, targets = real_data(name)
    peer = sm.OLS(targets, sm.add_constant(features)).fit()
    assert_allclose(gf.least_squares(features, targets).params, peer.params, rtol=1e-8)
    assert_allclose(gf.gradient_descent(features, targets).params, peer.params, rtol=1e-5)
    for batch_size in (32, 1000):
        fit = gf.sgd(features, targets, batch_size=batch_size)
        assert fit.score(features, targets) == pytest.approx(peer.rsquared, abs=1e-3)


def test_batches_give_the_descent_of_their_rows():
    options = {"learning_rate": 1e-3, "max_iter": 30, "tol": 0}
    batches = zip(np.split(X, 7), np.split(y, 7), np.split(W, 7), strict=True)
    whole = gf.gradient_descent(X, y, weights=W, **options)
    assert_allclose(gf.gradient_descent(batches, **options).params, whole.params, **CLOSE)


@both_solvers
@pytest.mark.parametrize("rate", [None, 1e-3])
@pytest.mark.parametrize("steps", [12, 14])
def test_history_keeps_every_kth_step(solver, rate, steps):
    options = {"learning_rate": rate, "init": 2, "max_iter": steps, "tol": 0}
    full, thin = solver(X, Y, record=True, **options), solver(X, Y, record=4, **options)
    assert full.history.params.shape == (steps + 1, 4, 2)
    assert_allclose(full.history.params[0], 2, **CLOSE)
    assert_array_equal(thin.history.steps, [0, 4, 8, 12])
    for kept, every in zip(thin.history, full.history, strict=True):
        assert_array_equal(kept, every[::4])
    plain = solver(X, Y, **options)
    assert plain.history is None
    assert_array_equal(plain.params, full.params)


@both_solvers
def test_history_is_read_only_and_pickles(solver):
    fit = solver(X, y, record=True)
    twin = pickle.loads(pickle.dumps(fit))
    assert (twin.n_iter, twin.converged) == (fit.n_iter, True)
    for ours, theirs in zip(fit.history, twin.history, strict=True):
        assert_array_equal(ours, theirs)
        assert not ours.flags.writeable


@both_solvers
def test_a_history_too_large_is_refused_before_the_run(solver):
    with pytest.raises(ValueError, match=r"GiB.*record=k"):
        solver(X, y, max_iter=10**9, record=True)
    assert solver(X, y, max_iter=10**9, record=1000).converged


@both_solvers
@pytest.mark.parametrize("rate", [0.01, 1, 1e300])
@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"l2": 1e4}, {"weights": W}], ids=named)
def test_divergence_names_a_stable_rate(solver, rate, options):
    with pytest.raises(gf.DivergenceError, match="learning_rate=") as caught:
        solver(X, y, learning_rate=rate, **options)
    fit = solver(X, y, learning_rate=caught.value.stable_rate, max_iter=3000, tol=0, **options)
    assert fit.rss == pytest.approx(gf.least_squares(X, y, **options).rss, rel=1e-3)


@both_solvers
def test_the_limit_of_stability_is_two_over_the_largest_eigenvalue(solver):
    limit = 2 / np.linalg.norm(np.column_stack([np.ones(len(X)), X]), 2) ** 2
    assert solver(X, y, learning_rate=0.99 * limit).converged
    with pytest.raises(gf.DivergenceError):
        solver(X, y, learning_rate=1.01 * limit, tol=0)


@both_solvers
@pytest.mark.parametrize("test", [{"tol": 1e-9}, {"gradient_tol": 1e-9}], ids=named)
def test_a_missed_test_warns_at_the_callers_line(solver, test):
    with pytest.warns(gf.ConvergenceWarning, match=f"5 steps, short of {named(test)}=") as caught:
        fit = solver(X, y, learning_rate=1e-4, max_iter=5, **test)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert "not converged" in repr(fit)


@both_solvers
@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("learning_rate", value) for value in (0, -1, np.nan, np.inf, "0.1", True)],
        *[("init", value) for value in (np.nan, [1, 2], "1", np.ones((4, 2)), 1j)],
        *[("tol", value) for value in (-1, np.nan)],
        *[("max_iter", value) for value in (0, 1.5, 2**70)],
        *[("record", value) for value in (-1, 0.5, "all")],
        ("gradient_tol", -1),
        ("l2", -1),
        ("degree", -1),
        ("penalize_intercept", "no"),
        ("progress", "no"),
        ("threads", 0),
        ("missing", "ignore"),
    ],
)
def test_a_senseless_option_is_named(solver, option, value):
    with pytest.raises((TypeError, ValueError), match=option):
        solver(X, y, **{option: value})


@both_solvers
@pytest.mark.parametrize(
    "options", [{}, {"learning_rate": 1e-3, "tol": 0, "max_iter": 9}], ids=named
)
def test_bad_rows_are_named_or_dropped(solver, options):
    holed = X.copy()
    holed[200, 2] = np.nan
    with pytest.raises(ValueError, match=r"column 2.*row 200"):
        solver(holed, y, **options)
    with pytest.raises(ValueError, match=r"weights.*negative"):
        solver(X, y, weights=W - 1, **options)
    with pytest.raises(ValueError, match="no rows"):
        solver(X, y, weights=0 * W, **options)
    fit = solver(holed, y, missing="drop", **options)
    without = solver(np.delete(X, 200, 0), np.delete(y, 200), **options)
    assert (fit.n_rows, fit.n_dropped) == (300, 1)
    assert_allclose(fit.params, without.params, **CLOSE)


@both_solvers
def test_members_are_measured_at_the_parameters_reached(solver):
    fit, exact = solver(X, y, learning_rate=1e-4, max_iter=3, tol=1e300), gf.least_squares(X, y)
    assert fit.rss == pytest.approx(np.sum((fit.predict(X) - y) ** 2), rel=1e-12)
    assert fit.rank == 3
    assert_allclose(fit.singular_values, exact.singular_values, **CLOSE)
    with pytest.raises(gf.UnavailableError, match="digits"):
        _ = fit.digits


@both_solvers
def test_progress_shows_a_bar_that_ends_full(solver, capsys):
    solver(X, y)
    assert not capsys.readouterr().err
    solver(X, y, progress=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "100%" in last
    assert "steps" in last


def test_progress_without_tqdm_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="'progress'"):
        gf.gradient_descent(X, y, progress=True)
