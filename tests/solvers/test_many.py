"""fit_groups and fit_rolling agree with one least_squares per group or window."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

OPTIONS = [
    {},
    {"degree": 3},
    {"degree": 2, "interactions": True},
    {"intercept": False},
    {"l2": 0.5},
    {"degree": 2, "l2": 3.0},
    {"degree": 0},
]


def awkward(seed, n, targets=()):
    """Timestamps beside small units, with outliers, gaps, and zero and uneven weights."""
    rng = np.random.default_rng(seed)
    X = np.c_[1.7e9 + np.cumsum(rng.exponential(60, n)), rng.normal(size=n) * 1e-3]
    y = (rng.normal(size=(*targets, n)) + 1e3 * X[:, 1] + 500).T
    X[rng.integers(n, size=2), 1] = 1e3
    y[rng.integers(n, size=2)] = 1e9
    X[rng.random(n) < 0.03, 0] = np.nan
    weights = rng.choice([0, 0.1, 1, 30], n, p=[0.05, 0.3, 0.35, 0.3]) if seed % 2 else np.ones(n)
    return X, y, weights


def assert_matches(fits, i, X, y, weights, options):
    """Both sides promise 11 digits of the larger of a parameter and its standard error."""
    live = np.count_nonzero(weights * np.isfinite(X[:, 0]))
    assert fits.n_rows[i] == live
    if live < (1 if "l2" in options else len(fits.param_names)):
        assert fits.status[i] == "too few rows"
        assert np.isnan(fits.params[i]).all()
        return None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        one = gf.least_squares(X, y, weights=weights, missing="drop", **options)
    if caught:
        return None
    assert fits.status[i] == "ok"
    floor = 0 if "l2" in options else np.nan_to_num(one.stderr)
    assert (abs(fits.params[i] - one.params) <= 2e-11 * np.maximum(abs(one.params), floor)).all()
    assert_allclose(fits.r2[i], one.r2, atol=1e-10)
    if "l2" not in options:
        assert_allclose(fits.stderr[i], one.stderr, rtol=2e-10)
    return one


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_groups_of_any_size(seed, options):
    sizes = [1, 2, 3, 9, 30, 255, 257, 700, 9000]
    X, y, weights = awkward(seed, sum(sizes), targets=(2,) * (seed == 3))
    groups = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(sizes)) * 7, sizes))
    fits = gf.fit_groups(X, y, groups, weights=weights, missing="drop", **options)
    predicted = fits.predict(X, groups)
    assert_array_equal(fits.keys, np.unique(groups))
    for i, key in enumerate(fits.keys):
        rows = groups == key
        if one := assert_matches(fits, i, X[rows], y[rows], weights[rows], options):
            expected = one.predict(X[rows])
            assert_allclose(predicted[rows], expected, atol=1e-11 * abs(y[rows]).max(), rtol=0)
    assert (fits.status[-4:] == "ok").all()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(("seed", "window"), list(enumerate([4, 20, 257, 600, None, 31])))
def test_rolling_windows(seed, window, options):
    X, y, weights = awkward(seed, 1300, targets=(2,) * (seed == 5))
    fits = gf.fit_rolling(X, y, window, min_rows=1, weights=weights, missing="drop", **options)
    for i in [*range(12), *range(12, 1300, 23), 256, 257, 512, 513, 599, 600, 1299]:
        rows = slice(max(0, i + 1 - window) if window else 0, i + 1)
        assert_matches(fits, i, X[rows], y[rows], weights[rows], options)


@pytest.mark.parametrize("window", [15, None, 2000.0])
def test_rolling_within_interleaved_groups(window):
    X, y, weights = awkward(1, 400)
    rng = np.random.default_rng(0)
    groups = rng.choice(["a", "b", "c"], 400)
    times = np.cumsum(rng.integers(0, 90, 400)) if isinstance(window, float) else None
    fits = gf.fit_rolling(
        X, y, window, times=times, min_rows=1, groups=groups, weights=weights, missing="drop"
    )
    for i in range(400):
        rows = np.flatnonzero(groups[: i + 1] == groups[i])
        rows = rows[-(window or 400) :] if times is None else rows[times[rows] > times[i] - window]
        assert_matches(fits, i, X[rows], y[rows], weights[rows], {})


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
@pytest.mark.parametrize(
    "span", [np.timedelta64(3, "D"), datetime.timedelta(hours=72), pd.Timedelta("3D"), 3 * 86400]
)
def test_a_span_of_dates_in_any_unit(unit, span):
    times = (np.datetime64("2024-01-01") + np.array([0, 1, 2, 3, 7, 8])).astype(f"M8[{unit}]")
    fits = gf.fit_rolling(np.arange(6), np.arange(6) ** 2, span, times=times)
    assert fits.n_rows.tolist() == [1, 2, 3, 3, 1, 2]
    assert_allclose(fits.coef[:, 0], [np.nan, 1, 2, 4, np.nan, 9])
    assert_array_equal(fits.keys, times)


def test_one_bad_group():
    fits = gf.fit_groups([1, 2, 5, 3, 3, 1, 3], [3, 5, 0, 1, 2, 1, 7], list("aabccdd"))
    assert fits.status.tolist() == ["ok", "too few rows", "rank deficient", "ok"]
    assert_allclose(fits.params, [[1, 2], [np.nan] * 2, [np.nan] * 2, [-2, 3]])
    assert_allclose(fits.predict([0, 0], ["d", "b"]), [-2, np.nan])


@pytest.mark.parametrize("huge", [1e9, 1e300])
def test_a_value_that_left_the_window(huge):
    x = np.r_[huge, 1:8]
    fits = gf.fit_rolling(x, np.r_[0, 2 * x[1:] + 1], 3)
    assert_allclose(fits.coef[3:], 2, rtol=1e-15)
    assert fits.status.tolist() == ["too few rows"] * 2 + ["ok"] * 6


def test_flat_window():
    x = np.array([1, 2, 3, 3, 3, 4, 5, 6])
    fits = gf.fit_rolling(x, 2 * x + 1, 3)
    assert_allclose(fits.coef[3:6, 0], [2, np.nan, 2])
    assert fits.status[4] == "rank deficient"


def test_a_gap_in_a_window():
    y = np.arange(10.0) ** 2
    y[3] = np.nan
    assert_allclose(gf.fit_rolling(np.arange(10), y, 3, missing="drop").coef[6:9, 0], [10, 12, 14])
    strict = gf.fit_rolling(np.arange(10), y, 3, missing="drop", min_rows=3)
    assert (strict.status[3:6] == "too few rows").all()
    with pytest.raises(ValueError, match=r"y .*row 3"):
        gf.fit_rolling(np.arange(10), y, 3)


@pytest.mark.parametrize("degree", [1, 2])
def test_columns_dependent_to_their_rounding(degree):
    celsius = np.random.default_rng(0).normal(15, 8, 60)
    fits = gf.fit_rolling(np.c_[celsius, celsius + 273.15], celsius**3, 20, degree=degree)
    assert (fits.status[19:] == "rank deficient").all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_units(scale):
    x = np.array([1.0, 2, 4, 1, 2, 4]) * np.repeat([scale, 1], 3)
    assert_allclose(gf.fit_groups(x, 2 * x, [0, 0, 0, 1, 1, 1]).coef, 2)


def test_the_same_bits_on_any_number_of_threads():
    X, y, weights = awkward(1, 40_000)
    groups = np.arange(40_000) % 300
    for fit, third in ((gf.fit_rolling, 300), (gf.fit_groups, groups)):
        one, three = (fit(X, y, third, weights=weights, missing="drop", threads=t) for t in (1, 3))
        assert_array_equal(one.params, three.params)
        assert_array_equal(one.stderr, three.stderr)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_in_and_out(frame):
    table = frame(
        {"r2": [1.0, 2, 1, 2, 3], "shop": ["b", "b", "a", "a", None], "y": [3, 5, 2, 1, 0]}
    )
    fits = pickle.loads(pickle.dumps(gf.fit_groups(table, "y", "shop", missing="drop")))
    out = fits.to_frame()
    assert type(out) is type(table)
    assert np.asarray(out["key"]).tolist() == ["a", "b"]
    assert_allclose(np.asarray(out["coef_r2"]), [-1, 2])
    assert_allclose(fits.predict(table, "shop"), [3, 5, 2, 1, np.nan])
    rolling = gf.fit_rolling(table, "y", 2, groups="shop", missing="drop")
    assert_allclose(np.asarray(rolling.to_frame()["coef_r2"]), [np.nan, 2, np.nan, -1, np.nan])


X4 = [1.0, 2, 3, 5]


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
def test_dates_come_back_as_dates(frame):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3, 9)]
    table = frame({"x": X4, "y": X4, "day": days})
    out = pl.DataFrame(gf.fit_rolling(table, "y", datetime.timedelta(2), times="day").to_frame())
    assert out["key"].to_list() == days
    assert out["n_rows"].to_list() == [1, 2, 2, 1]


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("dtype", ["M8[M]", "M8[D]", "M8[h]", "M8[s]", "M8[ns]", "m8[D]", "m8[s]"])
def test_keys_in_any_unit_of_time_reach_any_frame(backend, dtype):
    keys = np.array([1, 1, 2, 2]).astype(dtype)
    out = gf.fit_groups(X4, X4, keys).to_frame(backend)
    assert_array_equal(out["key"].to_numpy(), keys[::2])


@pytest.mark.parametrize("column", [np.asarray, pd.Series, pl.Series, pa.array])
def test_durations_come_back_as_durations(column):
    times = np.array([1, 2, 3, 9], "m8[ms]")
    fits = gf.fit_rolling(X4, X4, np.timedelta64(2, "ms"), times=column(times))
    assert_array_equal(fits.keys, times, strict=True)
    assert fits.n_rows.tolist() == [1, 2, 2, 1]


def test_predict_matches_dates_between_arrays_and_frames():
    days = np.array(["2024-01-01", "2024-01-01", "2024-01-02", "2024-01-02"], "M8[ns]")
    for fitted, asked in [(days, pd.Series(days)), (pl.Series(days), days)]:
        assert_allclose(gf.fit_groups(X4, [1, 2, 6, 10], fitted).predict(X4, asked), [1, 2, 6, 10])


def test_unsigned_nanoseconds_keep_every_digit():
    times = np.arange(4, dtype=np.uint64) + np.uint64(1_700_000_000 * 10**9)
    fits = gf.fit_rolling(X4, X4, 2, times=times)
    assert fits.n_rows.tolist() == [1, 2, 2, 2]
    assert fits.keys.tolist() == times.tolist()


def test_every_label_missing():
    fits = gf.fit_groups(X4, X4, [np.nan] * 4, missing="drop")
    assert len(fits) == 0
    assert_array_equal(fits.predict(X4, [np.nan] * 4), [np.nan] * 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gf.fit_groups(X4, X4, [0, 0, 1]), "groups has 3"),
        (lambda: gf.fit_groups(X4, X4, [0, 0, 1, np.nan]), "groups is missing at row 3"),
        (lambda: gf.fit_groups(X4, X4, [0, 0, 1, 1]).predict([1], [2]), "holds 2"),
        (lambda: gf.fit_groups(X4, X4, [0, 0, 1, 1], l2=1).stderr, "penalised"),
        (lambda: gf.fit_groups(np.eye(1001), np.ones(1001), np.zeros(1001)), "limit"),
        (lambda: gf.fit_groups(X4, X4, np.c_[X4, X4]), "one label per row"),
        (lambda: gf.fit_rolling(X4, X4, 0), "window"),
        (lambda: gf.fit_rolling(X4, X4, 2.5), "window"),
        (lambda: gf.fit_rolling(X4, X4, 2, min_rows=3), "min_rows is 3"),
        (lambda: gf.fit_rolling(X4, X4, "30D"), "needs times="),
        (lambda: gf.fit_rolling(X4, X4, np.timedelta64(2, "ns")), "needs times="),
        (lambda: gf.fit_rolling(X4, X4, "30D", times=X4), "Timedelta"),
        (lambda: gf.fit_rolling(X4, X4, 2, times=[1, 3, 2, 4]), "row 2"),
        (lambda: gf.fit_rolling(X4, X4, 2, times=[1, np.nan, 2, 4]), "row 1"),
        (lambda: gf.fit_rolling(X4, X4, np.timedelta64(1, "D"), times=X4), "plain numbers"),
        (lambda: gf.fit_rolling(X4, X4, 2, weights=[1, -1, 1, 1]), "negative"),
        (lambda: gf.fit_rolling(X4, X4, 2).predict(X4, X4), "fit_groups"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_long_windows_of_noise_free_data():
    x = np.random.default_rng(0).random((30_000, 2))
    fits = gf.fit_rolling(x, np.round(1 + x @ [2, 3], 11), None, min_rows=50)
    assert_allclose(fits.params[49:], np.tile([1, 2, 3], (29_951, 1)), rtol=1e-11)
