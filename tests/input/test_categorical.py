"""Categorical columns become dummies against their first level."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gramfit as gf

# Two answers, each promised to 11 digits, of problems whose coefficients are all near 1.
CLOSE = {"rtol": 2e-11, "atol": 2e-11}

_rng = np.random.default_rng(0)
CODES = np.concatenate([[2, 0, 1], _rng.integers(0, 3, 600)])
X, NOISE = _rng.normal(size=(2, len(CODES)))
Y = 1 + X + CODES + NOISE
D1, D2 = CODES == 1, CODES == 2


def dictionary(values, levels, index=None):
    indices = [None if value is None else levels.index(value) for value in values]
    return pa.DictionaryArray.from_arrays(pa.array(indices, index or pa.int8()), levels)


def over_arrow(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


# Types that list their levels, and so settle their order.
LISTING = {
    "pandas": lambda c, levels: pd.DataFrame({"c": pd.Categorical(c, levels), "x": X}),
    "pandas over Arrow": lambda c, levels: over_arrow(LISTING["Arrow"](c, levels)),
    "polars Enum": lambda c, levels: pl.DataFrame(
        {"c": pl.Series(c, dtype=pl.Enum(levels)), "x": X}
    ),
    "Arrow": lambda c, levels: pa.table({"c": dictionary(c, levels), "x": X}),
    "Arrow unsigned": lambda c, levels: pa.table({"c": dictionary(c, levels, pa.uint8()), "x": X}),
    "Arrow in chunks": lambda c, levels: pa.table(
        {
            "c": pa.chunked_array([dictionary(c[:9], levels), dictionary(c[9:], levels[::-1])]),
            "x": X,
        }
    ),
}
PLAIN = {
    "pandas": lambda c: pd.DataFrame({"c": c, "x": X}),
    "pandas objects": lambda c: pd.DataFrame({"c": pd.Series(c, dtype=object), "x": X}),
    "pandas over Arrow": lambda c: over_arrow(pa.table({"c": c, "x": X})),
    "polars": lambda c: pl.DataFrame({"c": c, "x": X}),
    "Arrow": lambda c: pa.table({"c": pa.chunked_array([c[:9], c[9:]]), "x": X}),
}
listing = pytest.mark.parametrize("make", LISTING.values(), ids=LISTING)
plain = pytest.mark.parametrize("make", PLAIN.values(), ids=PLAIN)
SIZES = ["small", "medium", "large"]


def spelled(levels):
    return [levels[code] for code in CODES]


def assert_fits(fit, *columns, rows=slice(None)):
    clean = gf.least_squares(np.column_stack(columns)[rows], Y[rows])
    assert_allclose(fit.params, clean.params, **CLOSE)
    assert_allclose(fit.stderr, clean.stderr, **CLOSE)


@listing
def test_levels_keep_their_order_and_unused_ones_go(make):
    fit = gf.least_squares(make(spelled(SIZES), ["tiny", "small", "medium", "big", "large"]), Y)
    assert fit.names == ["c[medium]", "c[large]", "x"]
    assert_fits(fit, D1, D2, X)


@plain
@pytest.mark.parametrize(
    "levels",
    [
        ["a", "b", "c"],
        [-5, 2, 10],
        [1, 10**6, 10**15],
        [0.5, 1.5, 2.0],
        [datetime.date(2024, month, 1) for month in (1, 2, 3)],
    ],
    ids=["text", "integers", "sparse integers", "floats", "dates"],
)
def test_declared_columns_have_sorted_levels(make, levels):
    fit = gf.least_squares(make(spelled(levels)), Y, categorical=["c"])
    assert fit.names == [f"c[{levels[1]}]", f"c[{levels[2]}]", "x"]
    assert_fits(fit, D1, D2, X)
    expected = fit.intercept + np.column_stack([D1, D2, X]) @ fit.coef
    for other in PLAIN.values():
        assert_allclose(fit.predict(other(spelled(levels))), expected, **CLOSE)


@plain
def test_declared_booleans(make):
    fit = gf.least_squares(make(D2.tolist()), Y, categorical="c")
    assert fit.names == ["c[True]", "x"]
    assert_fits(fit, D2, X)


def test_polars_categoricals_are_sorted_whatever_else_the_process_has_seen():
    pl.Series(["c", "other", "b"], dtype=pl.Categorical)
    table = pl.DataFrame({"c": pl.Series(spelled("abc"), dtype=pl.Categorical), "x": X})
    fit = gf.least_squares(table, Y)
    assert fit.names == ["c[b]", "c[c]", "x"]
    assert_fits(fit, D1, D2, X)


@pytest.mark.parametrize(
    "levels", [[30, 10, 20], [pd.Interval(k, k + 1) for k in range(3)], ["a", 1, 2.5]]
)
def test_pandas_categories_of_any_type(levels):
    table = LISTING["pandas"](spelled(levels), levels)
    fit = pickle.loads(pickle.dumps(gf.least_squares(table, Y)))
    assert fit.names == [f"c[{levels[1]}]", f"c[{levels[2]}]", "x"]
    assert_fits(fit, D1, D2, X)
    assert_allclose(fit.score(table, Y), fit.r2, **CLOSE)


def test_a_bare_categorical_is_not_read_as_numbers():
    assert_fits(gf.least_squares(pd.Categorical(CODES), Y), D1, D2)


def test_names_and_levels_may_come_in_arrays():
    table = pd.DataFrame({"c": CODES, "d": X > 0})
    assert gf.least_squares(table, Y, categorical=table.columns).names == [
        "c[1]",
        "c[2]",
        "d[True]",
    ]
    fit = gf.least_squares(table, Y, categorical={"c": np.array([2, 1, 0])})
    assert fit.names == ["c[1]", "c[0]", "d"]


@plain
def test_spelled_out_levels_choose_the_reference_and_are_all_kept(make):
    table = make(spelled(SIZES))
    assert_fits(gf.least_squares(table, Y, categorical={"c": SIZES}), D1, D2, X)
    with pytest.warns(gf.RankWarning, match=r"c\[huge\]"):
        gf.least_squares(table, Y, categorical={"c": [*SIZES, "huge"]})
    with pytest.raises(ValueError, match="X, column 'c', holds 'large' at row 0"):
        gf.least_squares(table, Y, categorical={"c": SIZES[:2]})


@listing
def test_predict_matches_levels_by_value_and_names_an_unseen_one(make):
    table = make(spelled(SIZES), SIZES)
    fit = gf.least_squares(table, Y)
    reordered = make(spelled(SIZES), ["huge", *SIZES[::-1]])
    assert_allclose(fit.predict(reordered), fit.predict(table), **CLOSE)
    one_row = fit.predict(pl.DataFrame({"x": X[:1], "c": ["large"]}))
    assert_allclose(one_row, fit.predict(table)[:1], **CLOSE)
    assert fit.predict(table[:0]).shape == (0,)
    with pytest.raises(ValueError, match=r"'c', holds 'huge' at row 2.*'small', 'medium'"):
        fit.predict(make(spelled(["small", "huge", "large"]), [*SIZES, "huge"]))


def test_dummies_are_not_raised_to_powers():
    table = LISTING["pandas"](spelled("abc"), list("abc"))
    fit = gf.least_squares(table, Y, degree=3)
    assert fit.names == ["c[b]", "c[c]", "x", "x^2", "x^3"]
    assert_fits(fit, D1, D2, X, X**2, X**3)


def test_interactions_cross_different_columns_only():
    e = np.arange(len(Y)) % 2
    table = LISTING["pandas"](spelled("abc"), list("abc")).assign(e=pd.Categorical(e))
    fit = gf.least_squares(table, Y, degree=2, interactions=True)
    terms = {"c[b]": D1, "c[c]": D2, "x": X, "e[1]": e}
    terms |= {"c[b]*x": D1 * X, "c[b]*e[1]": D1 * e, "c[c]*x": D2 * X, "c[c]*e[1]": D2 * e}
    terms |= {"x^2": X**2, "x*e[1]": X * e}
    assert fit.names == list(terms)
    assert_fits(fit, *terms.values())


@pytest.mark.parametrize("twin", ["Café", " café", "cafe\u0301", "ｃａｆé"])
def test_levels_that_look_alike_give_a_warning_unless_spelled_out(twin):
    levels = ["bar", "café", twin]
    table = PLAIN["pandas"](spelled(levels))
    with pytest.warns(UserWarning, match="X, column 'c', holds both .* two levels"):
        gf.least_squares(table, Y, categorical=["c"])
    with warnings.catch_warnings(action="error"):
        assert_fits(gf.least_squares(table, Y, categorical={"c": levels}), D1, D2, X)


def test_a_single_level_gives_no_term():
    fit = gf.least_squares(PLAIN["polars"](["only"] * len(Y)), Y, categorical=["c"])
    assert fit.names == ["x"]
    assert_fits(fit, X)


NULLABLE = {f"listed, {k}": lambda c, make=v: make(c, list("abc")) for k, v in LISTING.items()}


@pytest.mark.parametrize("make", (NULLABLE | PLAIN).values(), ids=NULLABLE | PLAIN)
def test_a_null_level_is_missing(make):
    values = spelled("abc")
    values[20] = None
    with pytest.raises(ValueError, match="X, column 'c', is missing at row 20"):
        gf.least_squares(make(values), Y, categorical=["c"])
    fit = gf.least_squares(make(values), Y, categorical=["c"], missing="drop")
    assert_fits(fit, D1, D2, X, rows=np.arange(len(Y)) != 20)
    assert np.flatnonzero(np.isnan(fit.predict(make(values)))).tolist() == [20]


@plain
def test_nan_is_not_a_level(make):
    values = spelled([0.5, 1.5, 2.5])
    values[20:22] = None, np.nan
    fit = gf.least_squares(make(values), Y, categorical=["c"], missing="drop")
    assert (fit.names, fit.n_dropped) == (["c[1.5]", "c[2.5]", "x"], 2)


def test_a_level_found_only_in_dropped_rows_goes_with_them():
    table = PLAIN["pandas"](spelled("abc"))
    live = CODES != 0
    weighted = gf.least_squares(table, Y, categorical=["c"], weights=live)
    table.loc[~live, "x"] = np.nan
    dropped = gf.least_squares(table, Y, categorical=["c"], missing="drop")
    for fit in (weighted, dropped):
        assert fit.names == ["c[c]", "x"]
        assert_fits(fit, D2, X, rows=live)
        assert_allclose(fit.score(table, Y, live), fit.r2, **CLOSE)
    assert (np.isnan(dropped.predict(table)) == ~live).all()


def test_errors_name_the_right_column_after_dummies():
    table = LISTING["pandas"](spelled("abc"), list("abc"))
    table.loc[5, "x"] = np.inf
    with pytest.raises(ValueError, match="X, column 'x', is infinite at row 5"):
        gf.least_squares(table, Y)


def test_misuse_is_refused_with_its_cause():
    table = LISTING["pandas"](spelled("abc"), list("abc"))
    with pytest.raises(ValueError, match="categorical= needs column 'C'"):
        gf.least_squares(table, Y, categorical=["C"])
    with pytest.raises(ValueError, match="levels of 'c' must be distinct"):
        gf.least_squares(table, Y, categorical={"c": ["a", "a"]})
    with pytest.raises(TypeError, match="y, column 'c', holds categories"):
        gf.least_squares(table, "c")
    with pytest.raises(TypeError, match="'c', holds labels that cannot be sorted"):
        gf.least_squares(PLAIN["pandas objects"](spelled(["a", 1, 2])), Y, categorical=["c"])
    with pytest.raises(TypeError, match="need X as a data frame"):
        gf.least_squares(table, Y).predict(np.ones((1, 2)))
