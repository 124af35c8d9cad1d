"""Counts, dummies, ties, sentinels and far-off values, against exact rational answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from rational import Problem, digits

import gramfit as gf
from gramfit.sklearn import LinearRegression, Ridge

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.RankWarning")


def in_memory(X, y, **options):
    return gf.least_squares(X, y, **options)


def in_batches(X, y, weights=None, size=7, **options):
    columns = (X, y) if weights is None else (X, y, weights)
    batches = [tuple(c[i : i + size] for c in columns) for i in range(0, len(y), size)]
    return gf.least_squares(batches, **options)


def as_added_grams(X, y, weights=None, l2=0, **options):
    parts = np.array_split(np.arange(len(y)), 9)
    weights = np.ones(len(y)) if weights is None else weights
    return sum(gf.Gram(**options).update(X[i], y[i], weights[i]) for i in parts).solve(l2=l2)


every_way = pytest.mark.parametrize("solve", [in_memory, in_batches, as_added_grams])


def assert_exact(solve, X, y, **options):
    fit, exact = solve(X, y, **options), Problem(X, y, **options)
    correct = digits(fit.params, exact.params, exact.stderr)
    assert correct >= 11
    assert 11 <= fit.digits <= correct + 2
    assert digits(fit.predict(X), exact.predict(X), abs(y).max()) >= 11
    if not options.get("l2"):
        assert fit.rank == exact.rank
        known = ~exact.undetermined
        assert digits(fit.stderr[known], exact.stderr[known]) >= 10
    return fit


def test_folds_whose_parts_are_singular():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=200), "b": rng.normal(size=200)})
    frame["g"] = pd.Categorical(rng.integers(0, 10, 200))
    frame["y"] = frame.a + frame.b + frame.g.cat.codes + rng.normal(size=200)
    result = gf.cross_validate(frame, "y", degree=[1, 2, 3], interactions=True)
    assert_allclose(result.mse[0], 0.99375, rtol=1e-5)
    best = gf.cross_validate(frame, "y", degree=3, interactions=True).best
    assert_allclose(best.score(frame, "y"), 0.93294, rtol=1e-5)


@every_way
def test_prices_beside_counts(solve):
    rng = np.random.default_rng(214)
    X = np.c_[rng.lognormal(8, 1, 60).round(2), rng.integers(0, 5, 60)]
    y = X[:, 0] / 5000 + X[:, 1] + 0.1 * rng.normal(size=60)
    assert_exact(solve, X, y, degree=3, interactions=True)


def test_more_dummies_than_rows():
    rng = np.random.default_rng(23)
    frame = pd.DataFrame({"a": rng.normal(size=60), "b": rng.normal(size=60)})
    for name in "gh":
        frame[name] = pd.Categorical(rng.integers(0, 50, 60))
    fit = gf.least_squares(frame, frame.a + rng.normal(size=60))
    assert fit.rank == 57
    assert_allclose(abs(fit.coef).max(), 4.6578, rtol=1e-4)


def test_more_counts_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 10, (106, 459)) * 1.0, rng.normal(size=106)
    fit, centred = gf.least_squares(X, y), X - X.mean(axis=0)
    assert fit.rank == 105
    expected = np.linalg.lstsq(centred, y - y.mean(), 1e-8)[0]  # the condition number is about 3
    assert_allclose(fit.coef, expected, rtol=0, atol=1e-13 * abs(expected).max())


def test_wide_rows_of_low_rank_to_within_their_rounding():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 200)), rng.normal(size=30)
    fit = gf.least_squares(X, y, intercept=False)
    assert fit.rank == 4
    expected = np.linalg.lstsq(X, y, 1e-8)[0]
    assert_allclose(fit.coef, expected, rtol=0, atol=1e-12 * abs(expected).max())


def test_a_wide_fit_that_overflows_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="overflow"):
        gf.least_squares(1e-300 * rng.normal(size=(5, 100)), 1e300 * rng.normal(size=5))


@pytest.mark.parametrize("last_weight", [0, 1])
@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_partial_fit_under_a_smaller_penalty(alpha, last_weight):
    rng = np.random.default_rng(0)
    a, b, y = rng.normal(size=(3, 9010))
    X, weights = np.c_[a, a + 1e-7 * b], np.r_[np.ones(9000), np.full(10, last_weight)]
    estimator = Ridge(1e3).fit(X[:9000], y[:9000]).set_params(alpha=alpha)
    fit = estimator.partial_fit(X[9000:], y[9000:], weights[9000:]).fit_
    exact = Problem(X, y, weights=weights, l2=alpha)
    assert digits(fit.params, exact.params, exact.stderr) >= 11


def test_partial_fit_after_a_fit_through_every_level():
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(3)[rng.integers(3, size=3000)], rng.normal(size=3000)]
    y = rng.normal(size=3000)
    estimator = LinearRegression(fit_intercept=False).fit(X[:2000], y[:2000])
    fit, exact = estimator.partial_fit(X[2000:], y[2000:]).fit_, Problem(X, y, intercept=False)
    assert digits(fit.params, exact.params, exact.stderr) >= 11


def test_leave_one_out_with_leverages_near_one():
    X, y = [[1, 0, 2, 1], [2, 1, 0, 3], [4, 3, 1, 0], [7, 5, 2, 2]], [1, 3, 6, 11]
    result = gf.cross_validate(X, y, l2=[1e-12, 1e-14], folds="loo")
    assert_allclose(result.mse.ravel(), 0.914806, rtol=1e-6)


@every_way
@pytest.mark.parametrize(
    ("dtype", "sentinel"), [("f8", 99999), ("f4", 99999), ("i8", 99999), ("f8", 1e6), ("f8", 1e9)]
)
def test_one_sentinel_among_small_values(solve, dtype, sentinel):
    rng = np.random.default_rng(0)
    small = rng.integers(0, 5, 200) if dtype == "i8" else rng.uniform(0, 2, 200)
    x = np.insert(small, 77, sentinel).astype(dtype)
    assert assert_exact(solve, x, rng.normal(size=201), degree=4).rank == 4


@every_way
def test_one_row_that_outweighs_the_rest(solve):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    assert_exact(solve, X, y, weights=np.r_[np.ones(20), 2.0**132, np.ones(29)])
    X[20] = 1e20
    assert_exact(solve, X, y)


@every_way
def test_float32_times_and_their_difference(solve):
    rng = np.random.default_rng(0)
    start = 1.7e9 + rng.uniform(0, 1e6, 500)
    X = np.c_[start, start + rng.uniform(0, 600, 500)].astype(np.float32)
    fit = assert_exact(solve, X, (X[:, 1] - X[:, 0]).astype(float) + rng.normal(size=500))
    assert fit.r2 > 0.9999


@every_way
def test_ridge_on_high_powers_of_milliseconds(solve):
    k = np.arange(60)
    y = np.sin(k / 9) + np.random.default_rng(0).normal(size=60) / 10
    assert_exact(solve, 1.7e12 + 6e4 * k, y, degree=9, l2=100)


@every_way
@pytest.mark.parametrize("interactions", [False, True])
def test_powers_of_two_clocks_without_an_intercept(solve, interactions):
    rng = np.random.default_rng(0)
    t = 1_700_000_000 + rng.integers(0, 86400, 80)
    options = {"degree": 2, "intercept": False, "interactions": interactions}
    assert_exact(solve, np.c_[t, t + 3600], rng.normal(size=80), **options)


@pytest.mark.parametrize("solve", [in_memory, in_batches])
@pytest.mark.parametrize("l1", [1e-60, 1e-6, 1, 1e9])
@pytest.mark.parametrize(("seconds", "degree"), [(60, 3), (86400, 4)])
def test_the_lasso_on_powers_of_timestamps(solve, seconds, degree, l1):
    t = np.linspace(0, 1, 100)
    x, y = 1.7e9 + seconds * t, np.sin(5 * t) + np.random.default_rng(0).normal(size=100) / 10
    fit = solve(x, y, degree=degree, l1=l1)
    optimum = Problem(x, y, degree=degree).lasso(np.sign(fit.coef), l1)
    assert optimum is not None
    assert digits(fit.params, optimum) >= 11


@every_way
@pytest.mark.parametrize("noise", [1e-15, 1e-25])
def test_residuals_far_below_the_spread_of_y(solve, noise):
    rng = np.random.default_rng(0)
    X = np.r_[rng.integers(-9, 9, (60, 2)), np.zeros((20, 2))]
    assert_exact(solve, X, X @ [3, 0] + np.r_[np.zeros(60), noise * rng.normal(size=20)])


@pytest.mark.parametrize("l2", [1e-30, 1e-100])
def test_a_minute_ridge_beside_dependent_columns_needs_no_warning(l2):
    a, b, y = np.random.default_rng(0).normal(size=(3, 100))
    assert assert_exact(in_memory, np.c_[a, b, 2 * a], y, l2=l2).digits >= 11


@pytest.mark.parametrize(("folds", "features"), [(30, 3), (170, 3), (13, 70), (4, 200)])
def test_any_number_of_folds_at_any_width(folds, features):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(170, features)), rng.normal(size=170)
    labels = rng.permutation(170) % folds
    got = gf.cross_validate(X, y, l2=5, folds=labels).fold_mse[0, 0, 0]
    for fold, mse in enumerate(got):
        train = labels != fold
        mean = X[train].mean(axis=0)
        A = X[train] - mean
        coef = np.linalg.solve(A.T @ A + 5 * np.eye(features), A.T @ y[train])
        errors = y[~train] - y[train].mean() - (X[~train] - mean) @ coef
        assert_allclose(mse, np.mean(errors**2), rtol=1e-9)


def proportions(columns, rows=1000):
    rng = np.random.default_rng(columns)
    parts = rng.random((rows, columns)).astype(np.float32)
    return parts / parts.sum(axis=1, keepdims=True), rng.normal(size=rows)


@every_way
@pytest.mark.parametrize("columns", [3, 5, 8, 20])
def test_float32_proportions_add_up_to_the_intercept(solve, columns):
    fit = solve(*proportions(columns))
    assert fit.rank == columns - 1
    assert abs(fit.coef).max() < 10


@pytest.mark.parametrize("window", [10, None])
def test_windows_of_float32_proportions(window):
    assert set(gf.fit_rolling(*proportions(3), window).status[10:]) == {"rank deficient"}


@pytest.mark.parametrize("scale", [1e-75, 1e-150])
def test_least_norm_over_units_far_apart(scale):
    x, y = scale * np.array([0, 1, 1, 0, 1, 0]), np.array([11.0, 13, 12, 15, 14, 18])
    assert digits(gf.least_squares(x, y, degree=2).params, Problem(x, y, degree=2).params) >= 11


def test_a_constant_target_without_an_intercept():
    X, y = np.array([2.0, 3, 2]), np.ones(3)
    fit = gf.least_squares(X, y, degree=3, intercept=False)
    assert digits(fit.params, Problem(X, y, degree=3, intercept=False).params) >= 11
    assert fit.digits >= 11


def test_groups_tell_close_integers_and_minute_values_from_dependent_ones():
    rng = np.random.default_rng(0)
    t, gap = 17 * 10**17 + rng.integers(0, 10**15, 40), rng.integers(0, 5, 40)
    y = gap / 5 + rng.normal(size=40) / 100
    for X, options in (np.c_[t, t + gap], {}), (1e-170 * (1 + gap), {"intercept": False}):
        exact = Problem(X, y, **options)
        fits = gf.fit_groups(X, y, [0] * 40, **options)
        assert digits(fits.params[0], exact.params, exact.stderr) >= 11


@pytest.mark.parametrize("groups", [10, 2000])
def test_perfect_fits_in_any_number_of_groups(groups):
    X = np.random.default_rng(0).integers(0, 99, (10 * groups, 2))
    fits = gf.fit_groups(X, 1 + 3 * X[:, 0], np.arange(len(X)) // 10)
    assert (fits.params == [1, 3, 0]).all()
    assert not fits.stderr.any()


@pytest.mark.parametrize("shape", [(40, 3), (5, 300)])
@pytest.mark.parametrize(("small", "large", "l2"), [(1e-200, 1e200, 1), (1e-160, 1, 1e10)])
def test_a_penalty_that_dwarfs_the_columns(shape, small, large, l2):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    fit = gf.least_squares(X * small, y * large, l2=l2)
    want = (X - X.mean(axis=0)).T @ y * (small * large / l2)  # XᵀX is nothing beside l2
    np.testing.assert_allclose(fit.coef, want, rtol=1e-11)


def test_no_f_statistic_of_a_term_without_a_robust_variance():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=20), np.arange(20) == 3])
    fit = gf.least_squares(X, rng.normal(size=20), cov_type="HC3")
    assert np.isnan(fit.stderr).tolist() == [False, False, True]
    assert np.isnan(fit.fvalue)
