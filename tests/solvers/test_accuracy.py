"""The accuracy promise, against exact rational answers, in memory and in streams."""

import warnings

import numpy as np
import pytest
from rational import Problem, digits

import gramfit as gf


def in_memory(X, y, rng, **options):
    return gf.least_squares(X, y, **options)


def in_chunks(X, y, rng, weights=None, l2=0, cuts=None, **options):
    """Cut the rows at random, and add the Grams as a random tree."""
    if cuts is None:
        cuts = np.unique(rng.integers(1, len(y), rng.choice([1, 5, 30])))
    grams = [
        gf.Gram(**options).update(X[rows], y[rows], None if weights is None else weights[rows])
        for rows in np.split(np.arange(len(y)), cuts)
    ]
    while len(grams) > 1:
        grams.append(grams.pop(rng.integers(len(grams))) + grams.pop(rng.integers(len(grams))))
    return grams[0].solve(l2=l2)


both_ways = pytest.mark.parametrize("solve", [in_memory, in_chunks])


def assert_promise(fit, X, y, **options):
    for k, target in enumerate(y.reshape(len(y), -1).T):
        exact, column = Problem(X, target, **options), (..., k) if y.ndim == 2 else ...
        correct = digits(fit.params[column], exact.params, exact.stderr)
        assert correct >= 11
        assert fit.digits <= correct + 2
        if not options.get("l2"):
            assert digits(fit.stderr[column], exact.stderr) >= 10
        last = slice(-5, None)
        assert digits(fit.predict(X[last])[column], exact.predict(X[last]), abs(target).max()) >= 11


def random_problem(rng, rows):
    """Offsets, units, near dependence, sorting, null slopes, little noise and uneven weights."""
    degree = int(rng.choice([1, 1, 1, 2, 3, 5]))
    width = rng.integers(1, 5 if degree == 1 else 3)

    def sometimes(values, otherwise):
        return np.where(rng.random(np.shape(values)) < 0.5, values, otherwise)

    Z = rng.normal(size=(rows, width))
    if width > 1 and rng.random() < 0.4:
        Z[:, -1] = Z[:, 0] + 10 ** -rng.uniform(1, 7 if degree == 1 else 2) * Z[:, -1]
    if rng.random() < 0.3:
        Z = Z[np.argsort(Z[:, 0])]
    X = Z + sometimes(10 ** rng.uniform(0, 6, width), 0)
    X *= sometimes(10 ** rng.uniform(-9, 9, width), 1)
    y = Z @ sometimes(rng.normal(size=width), 0) + (degree > 1) * Z[:, 0] ** 2
    y += 10 ** rng.uniform(-9, 1) * rng.normal(size=rows) + sometimes(10 ** rng.uniform(0, 5), 0)
    options = {
        "degree": degree,
        "interactions": degree < 5 and rng.random() < 0.4 and degree > 1,
        "intercept": rng.random() < 0.75,
    }
    if rng.random() < 0.4:
        span = rng.choice([1, 6, 12])
        options["weights"] = 10 ** rng.uniform(-span, span, rows) * (rng.random(rows) < 0.9)
    return X, y * 10 ** rng.uniform(-5, 5), options


@both_ways
@pytest.mark.parametrize("rows", [40, 700, 5000])
@pytest.mark.parametrize("seed", range(20))
def test_random_problems(solve, rows, seed):
    rng = np.random.default_rng([seed, rows])
    X, y, options = random_problem(rng, rows)
    assert_promise(solve(X, y, rng, **options), X, y, **options)


@both_ways
@pytest.mark.parametrize("seed", range(30))
def test_random_ridge_problems(solve, seed):
    rng = np.random.default_rng(seed)
    X, y, options = random_problem(rng, rng.choice([40, 2000]))
    options["l2"] = 10 ** rng.uniform(-8, 6)
    assert_promise(solve(X, y, rng, **options), X, y, **options)


@pytest.mark.parametrize("seed", range(10))
def test_one_row_at_a_time(seed):
    rng = np.random.default_rng(seed)
    X, y, options = random_problem(rng, 60)
    assert_promise(in_chunks(X, y, rng, cuts=range(1, 60), **options), X, y, **options)


@pytest.mark.parametrize(("width", "chunk"), [(50, 1), (100, 5), (200, 16)])
def test_chunks_of_fewer_rows_than_terms(width, chunk):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3 * width, width)), rng.normal(size=3 * width)
    fit = gf.least_squares([(X[i : i + chunk], y[i : i + chunk]) for i in range(0, len(y), chunk)])
    expected = np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[0]  # the condition number is about 4
    assert (abs(fit.params - expected) <= 1e-11 * fit.stderr).all()


def test_a_stream_that_stays_singular_until_its_last_chunks():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(4000, 3)), np.repeat(np.eye(100)[:, :-1], 40, axis=0)]
    y = rng.normal(size=4000)
    fit = gf.least_squares(zip(np.split(X, 200), np.split(y, 200), strict=True))
    expected = np.linalg.lstsq(np.c_[np.ones(4000), X], y)[0]  # the condition number is about 100
    assert (abs(fit.params - expected) <= 1e-11 * fit.stderr).all()


@both_ways
@pytest.mark.parametrize("seed", range(6))
def test_each_target_keeps_the_promise(solve, seed):
    rng = np.random.default_rng(seed)
    X, y, options = random_problem(rng, 1500)
    Y = np.c_[1e-30 * rng.normal(size=len(y)), y, 1e12 + rng.normal(size=len(y))]
    assert_promise(solve(X, Y, rng, **options), X, Y, **options)


def hard_inputs(rows=3000):
    rng = np.random.default_rng(0)
    Z, noise, t = rng.normal(size=(rows, 3)), rng.normal(size=rows), np.linspace(0, 1, rows)
    y, wave = 3 + Z @ [1, -2, 0] + noise, np.sin(5 * t) + noise / 10
    late = t > 0.4
    decimals = rng.choice([0.1, 0.2, 0.7], (rows, 2))
    return {
        "nanoseconds": (np.datetime64("2024", "ns").astype(np.int64) + np.arange(rows), wave, {}),
        "cubic in seconds": (1.7e9 + 86400 * t, wave, {"degree": 3}),
        "ridge, degree 7 in seconds": (1.7e9 + 86400 * t, wave, {"degree": 7, "l2": 1}),
        "quintic through zero": (1990 + 30 * t, wave, {"degree": 5, "intercept": False}),
        "degree 14": (7 * t, wave, {"degree": 14}),
        "huge": (Z * 1e200, y * 1e200, {}),
        "minute": (Z * 1e-200, y * 1e-200, {}),
        "huge weights": (Z, y, {"weights": 1e250 * (1 + t)}),
        "float32 far from zero": ((Z + 1e4).astype("f4"), (y + 1e4).astype("f4"), {}),
        "condition 1e12": (np.c_[Z[:, 0], Z[:, 0] + 1e-12 * Z[:, 1]], y, {}),
        "nearly perfect": (Z, Z @ [1, 2, 3] + 1e-11 * noise, {}),
        "junk without weight": (np.where(late[:, None], Z, 1e300), y, {"weights": 1.0 * late}),
        "outlier first": (np.r_[[[1e13, 1e13, 0]], Z[1:]], y, {}),
        "level shift": (Z + np.outer(late, [1e9, 1e9, 0]), y, {}),
        "rare dummy": (np.c_[Z, np.arange(rows) == 1234], y, {}),
        "few decimals": (decimals, np.round(2 * decimals[:, 0] + noise / 10, 1), {}),
    }


HARD = hard_inputs()


@both_ways
@pytest.mark.parametrize("name", HARD)
def test_hard_inputs(solve, name):
    X, y, options = HARD[name]
    assert_promise(solve(X, y, np.random.default_rng(0), **options), X, y, **options)


@pytest.mark.parametrize("name", ["cubic in seconds", "outlier first", "level shift"])
@pytest.mark.parametrize("order", ["reversed", "shuffled"])
def test_row_order_does_not_matter(name, order):
    X, y, options = HARD[name]
    rows = np.random.default_rng(0).permutation(len(y)) if order == "shuffled" else np.s_[::-1]
    assert_promise(gf.least_squares(X[rows], y[rows], **options), X, y, **options)


def test_rounding_errors_that_repeat_do_not_average_out():
    rng = np.random.default_rng(0)
    X = np.tile(rng.choice([0.1, 0.3, 0.7], (64, 2)), (4096, 1))
    y = 2 * X[:, 0] + np.tile(rng.choice([-0.1, 0.1], 64), 4096)
    fit, exact = gf.least_squares(X, y), Problem(X[:64], y[:64])
    correct = digits(fit.params, exact.params)
    assert correct >= 11
    assert fit.digits <= correct + 2


@both_ways
@pytest.mark.parametrize("seed", range(5))
def test_heavy_rows_that_are_fitted_exactly_do_not_hide_the_light_ones(solve, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=12)
    y = x**2 + 1e-5 * rng.normal(size=12)
    options = {"degree": 5, "weights": np.logspace(-12, 12, 12) ** 1.5}
    assert_promise(solve(x, y, rng, **options), x, y, **options)


def penalised_to_nothing():
    rng = np.random.default_rng(0)
    Z, noise = rng.normal(size=(200, 2)), rng.normal(size=200)
    two_valued = np.c_[1e6 * (Z[:, 0] > 0), Z[:, 1]]
    return {
        "powers of a large dummy": (two_valued, Z[:, 0] + noise, {"degree": 3, "l2": 1}),
        "minute feature": (Z * [1, 1e-9], Z[:, 0] + 1e-8 * noise, {"degree": 2, "l2": 1}),
    }


@both_ways
@pytest.mark.parametrize("name", penalised_to_nothing())
def test_a_shortfall_is_admitted(solve, name):
    X, y, options = penalised_to_nothing()[name]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gf.AccuracyWarning)
        fit = solve(X, y, np.random.default_rng(0), **options)
    exact = Problem(X, y, **options)
    correct = digits(fit.params, exact.params, exact.stderr)
    assert fit.digits <= correct + 2
    assert correct >= 11 or caught
    assert digits(fit.predict(X), exact.predict(X), abs(y).max()) >= 11
