"""A column means the same on every route: factors, booleans, dates and durations."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramfit as gf
from gramfit import reference
from gramfit.sklearn import LinearRegression

CLOSE = {"rtol": 1e-10, "atol": 1e-10}
A = np.arange(1.0, 7)
B = np.array([0, 1, 1, 0, 1, 0], bool)
Y = np.array([11.0, 13, 12, 15, 14, 18])
G = pd.Categorical(list("aabbcc"))
DAYS = np.datetime64("2001-01-01") + np.arange(6)
TIMES = {"number": A, "date": DAYS, "duration": DAYS - DAYS[0]}


def twice(frame):
    return pd.concat([frame, frame], ignore_index=True)


def added(frame, **options):
    return sum(gf.Gram(**options).update(part, "y") for part in (frame[:3], frame[3:])).solve()


ROUTES = {
    "memory": lambda frame, **o: gf.least_squares(frame, "y", **o),
    "batches": lambda frame, **o: gf.least_squares([frame[:1], frame[1:]], "y", **o),
    "grams": added,
    "dask": lambda frame, **o: gf.least_squares(dd.from_pandas(frame, 3), "y", **o),
    "descent": lambda frame, **o: gf.gradient_descent(frame, "y", tol=1e-14, **o),
    "sgd": lambda frame, **o: gf.sgd([frame[:3], frame[3:]], "y", **o),
    "folds": lambda frame, **o: gf.cross_validate(twice(frame), "y", folds=2, **o).best,
    "groups": lambda frame, **o: gf.fit_groups(frame, "y", [0] * 6, **o),
    "windows": lambda frame, **o: gf.fit_rolling(frame, "y", 6, **o),
}


def last_params(result):
    return result.params[-1] if isinstance(result, gf.Fits) else result.params


@pytest.mark.parametrize("route", ROUTES)
def test_without_an_intercept_the_first_factor_keeps_every_level(route):
    fit = ROUTES[route](pd.DataFrame({"g": G, "y": Y}), intercept=False)
    assert fit.param_names == ["g[a]", "g[b]", "g[c]"]
    assert_allclose(last_params(fit), [12, 13.5, 16], **CLOSE)


def test_later_factors_lose_their_first_level_and_predictions_are_those_with_an_intercept():
    frame = pd.DataFrame({"a": A**2, "g": G, "h": list("uvvuvu")})
    fit, usual = (gf.least_squares(frame, Y, categorical="h", intercept=i) for i in (False, True))
    assert fit.names == ["a", "g[a]", "g[b]", "g[c]", "h[v]"]
    assert_allclose(fit.predict(frame[::-1]), usual.predict(frame[::-1]), **CLOSE)
    with pytest.raises(ValueError, match="y is infinite at row 2"):
        gf.least_squares(frame, np.where(A == 3, np.inf, Y), categorical="h", intercept=False)


def test_a_missing_level_is_not_taken_for_the_first():
    frame = pd.DataFrame({"g": pd.Categorical(["a", None, "b"])})
    fit = gf.least_squares(frame, [1, 50, 3], intercept=False, missing="drop")
    assert_allclose(fit.predict(frame), [1, np.nan, 3], **CLOSE)


@pytest.mark.parametrize("route", ROUTES)
def test_a_boolean_column_has_no_powers(route):
    fit = ROUTES[route](pd.DataFrame({"a": A, "b": B, "y": Y}), degree=2)
    assert fit.names == ["a", "b", "a^2"]
    expected = np.linalg.lstsq(np.c_[A**0, A, B, A**2], Y)[0]
    assert_allclose(last_params(fit), expected, **CLOSE)


GAPPED = [*B.tolist(), None]
BOOLEANS = [
    GAPPED,
    np.ma.array([*B, True], mask=[0] * 6 + [1]),
    pd.Series(GAPPED),
    pd.Series(GAPPED, dtype="boolean"),
    pl.Series(GAPPED),
    pa.chunked_array([GAPPED[:2], GAPPED[2:]]),
    pa.chunked_array([B[:2], [*B[2:], True]]),
    sparse.csr_array(np.array([*B, True])[:, None]),
]


@pytest.mark.parametrize("column", BOOLEANS, ids=lambda column: type(column).__name__)
def test_booleans_of_every_form_are_dummies(column):
    fit = gf.least_squares(column, [*Y, np.nan], degree=3, missing="drop")
    assert_allclose(fit.params, [44 / 3, 13 - 44 / 3], **CLOSE)


def test_boolean_arrays_are_crossed_but_not_squared():
    X, options = np.c_[B, A > 3], {"degree": 2, "interactions": True}
    fit = gf.least_squares(X, Y, **options)
    assert fit.names == ["x0", "x1", "x0*x1"]
    assert_allclose(reference.least_squares(X, Y, **options).params, fit.params, **CLOSE)
    estimator = LinearRegression(degree=2).fit(X[:4], Y[:4]).partial_fit(X[4:], Y[4:])
    assert_allclose(estimator.coef_, gf.least_squares(X, Y).coef, **CLOSE)


def test_numbers_follow_booleans_only_where_the_terms_are_the_same():
    gram = gf.Gram(degree=2).update(B, Y)
    assert gram.update(B * 1.0, Y).n_rows == 12
    with pytest.raises(TypeError, match="holds numbers, but it held booleans"):
        gram.update(A, Y)
    with pytest.raises(ValueError, match="'boolean' against 'number'"):
        gram + gf.Gram(degree=2).update(A, Y)
    table = pd.DataFrame({"a": A, "b": B})
    assert gf.Gram(degree=2).update(table, Y).update(np.c_[A, B], Y).solve().names == [
        "a",
        "b",
        "a^2",
    ]
    mixed = gf.Gram().update(B, Y) + gf.Gram().update(A, Y)
    assert_allclose(mixed.solve().params, gf.least_squares([*B * 1, *A], [*Y, *Y]).params, **CLOSE)


@pytest.mark.parametrize(("old", "new"), [(a, b) for a in TIMES for b in TIMES if a != b])
def test_times_and_numbers_do_not_mix(old, new):
    first, later = (pd.DataFrame({"t": TIMES[kind], "y": Y}) for kind in (old, new))
    fit = gf.least_squares(first, "y")
    calls = [
        lambda: fit.predict(later),
        lambda: fit.predict(TIMES[new]),
        lambda: fit.predict_interval(later),
        lambda: fit.score(later, "y"),
        lambda: fit.predict(dd.from_pandas(later, 2)).compute(),
        lambda: gf.least_squares([first, later], "y"),
        lambda: gf.sgd([first, later], "y", learning_rate=1e-30),
        lambda: gf.Gram().update(first, "y").update(later, "y"),
        lambda: gf.fit_groups(first, "y", B).predict(later, B),
    ]
    for call in calls:
        with pytest.raises(TypeError, match=f"column 't', holds {new}s, but it held {old}s"):
            call()
    with pytest.raises(ValueError, match=f"column 't' is of kind '{old}' against '{new}'"):
        gf.Gram().update(first, "y") + gf.Gram().update(later, "y")
    with pytest.raises(TypeError, match=f"column 0, holds {new}s"):
        gf.least_squares(TIMES[old], Y).predict(TIMES[new])
    with pytest.raises(TypeError, match=f"y holds {new}s"):
        gf.Gram().update(A, TIMES[old]).update(A, TIMES[new])
    with pytest.raises(ValueError, match="y is of kind"):
        gf.Gram().update(A, TIMES[old]) + gf.Gram().update(A, TIMES[new])


@pytest.mark.parametrize(("column", "degree"), [(DAYS, 1), (B, 2)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_with_an_empty_column_settles_no_kind(column, degree, order):
    batches = [(np.full(6, np.nan), Y), (column, Y)][::order]
    fit = gf.least_squares(batches, degree=degree, missing="drop")
    assert_allclose(fit.params, gf.least_squares(column, Y).params, **CLOSE)
    assert fit.n_dropped == 6


@pytest.mark.parametrize("gap", [None, pd.NaT, pd.NA, np.nan], ids=repr)
@pytest.mark.parametrize(
    "days",
    [
        lambda k: np.timedelta64(k, "D"),
        lambda k: np.timedelta64(24 * k, "h") if k % 2 else datetime.timedelta(k),
        lambda k: pd.Timedelta(days=k),
        lambda k: np.datetime64(k, "D"),
        lambda k: pd.Timestamp(86400 * k, unit="s"),
        lambda k: pd.Timestamp(86400 * k, unit="s", tz="Asia/Tokyo"),
        lambda k: pd.Timestamp(86400 * k, unit="s", tz="Asia/Tokyo").to_pydatetime(),
    ],
)
@pytest.mark.parametrize("hold", [list, lambda items: pd.Series(items, dtype=object)])
def test_time_objects_count_in_seconds(days, gap, hold):
    fit = gf.least_squares(hold([days(1), gap, days(2), days(4)]), [1, 0, 2, 4], missing="drop")
    assert_allclose(fit.params * [1, 86400], [0, 1], **CLOSE)


def test_timestamps_in_a_list_keep_their_nanoseconds():
    times = [pd.Timestamp("2024-01-01") + pd.Timedelta(k) for k in range(4)]
    assert_allclose(gf.least_squares(times, range(4)).coef, [1e9], rtol=1e-11)


WIDE = np.finfo(np.longdouble).nmant >= 63


@pytest.mark.parametrize(
    ("start", "step", "dtype"),
    [(2**62, 1, "Int64"), (2**62, 1, "UInt64")] + [(2**63, 1_000_001, "UInt64")] * WIDE,
)
@pytest.mark.parametrize(
    "hold", [pd.Series, lambda v, dtype: v, lambda v, dtype: pd.Series(v, dtype=object)]
)
def test_64_bit_integers_keep_their_digits_beside_a_gap(start, step, dtype, hold):
    column = hold([start, None, start + step, start + 3 * step], dtype=dtype)
    fit = gf.least_squares(column, [0, 9, 2, 6], missing="drop")
    assert_allclose(fit.coef, [2 / step], rtol=1e-11)
    assert_array_equal(np.isnan(fit.predict([start, pd.NA])), [False, True])


@pytest.mark.parametrize("route", ROUTES)
def test_interactions_at_degree_1_warn_once(route):
    with pytest.warns(UserWarning, match="cross terms need degree=2") as caught:
        ROUTES[route](pd.DataFrame({"a": A, "b": B, "y": Y}), interactions=True)
    assert [w.filename for w in caught] == [__file__] * (2 if route == "grams" else 1)


@pytest.mark.filterwarnings("error")
def test_interactions_do_not_warn_where_some_degree_has_them():
    X, y = gf.datasets.linear(2, noise=0.2).sample(500)
    assert gf.cross_validate(X, y, degree=[1, 2], interactions=True).mse.shape == (2, 1, 1)


def test_a_column_is_a_factor_and_gives_the_labels():
    frame = twice(pd.DataFrame({"a": A, "g": list("aabbcc"), "y": Y})).assign(a=np.arange(12) ** 2)
    options = {"categorical": ["g"], "cov_type": "cluster"}
    named, given = (gf.least_squares(frame, "y", clusters=g, **options) for g in ("g", frame.g))
    assert named.names == ["a", "g[b]", "g[c]"]
    assert_array_equal(named.cov, given.cov)
    fits = gf.fit_groups(frame, "y", "g", categorical=["g"], l2=1)
    assert_array_equal(fits.predict(frame, "g"), fits.predict(frame, frame.g))
    assert gf.cross_validate(frame, "y", folds="g", categorical=["g"]).best.names == named.names
