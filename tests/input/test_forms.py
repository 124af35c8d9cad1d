"""Ordinary ways to name a column or to give a row, and the advice when a call is refused."""

import datetime
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray
from dateutil import tz
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

CLOSE = {"rtol": 1e-10, "atol": 1e-10}
A = np.arange(12.0)
TABLE = pd.DataFrame({"a": A, "b": A % 5, "y": 1 + 2 * A - A % 5})


@pytest.mark.parametrize("kind", ["decimal32", "decimal64", "decimal128", "decimal256"])
@pytest.mark.parametrize("hold", [lambda a: a, lambda a: a.to_pandas(types_mapper=pd.ArrowDtype)])
def test_every_arrow_decimal(kind, hold):
    column = pa.array([Decimal("1.25"), None, 2, 3], getattr(pa, kind)(5, 2))
    fit = gf.least_squares(hold(column), [5, 0, 8, 12], missing="drop")
    assert_allclose(fit.params, [0, 4], **CLOSE)


def test_a_zone_from_dateutil():
    days = pd.Series(pd.to_datetime(A, unit="D", utc=True)).dt.tz_convert(tz.tzoffset("x", 3600))
    assert_allclose(gf.least_squares(days, A).params * [1, 86400], [0, 1], **CLOSE)


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [("x", 0), ("x", 1), ("y", 0), ("w", 0)]], ids=str)
@pytest.mark.parametrize(
    "hold",
    [lambda t: t, lambda t: [t[:2], t[2:]], lambda t: dd.from_pandas(t, 6)],
    ids=["memory", "batches", "dask"],
)
def test_integers_and_tuples_name_columns(names, hold):
    table = TABLE.assign(w=1 + A).set_axis(pd.Index(names), axis=1)
    fit = gf.least_squares(hold(table), names[2], weights=names[3])
    assert_allclose(fit.params, [1, 2, -1], **CLOSE)
    several = gf.least_squares(table, names[2:])
    assert_allclose(several.params, [[1, 1], [2, 1], [-1, 0]], **CLOSE)


def test_a_list_as_long_as_the_frame_holds_values_and_not_names():
    assert_allclose(gf.least_squares(pd.DataFrame(np.eye(2)), [1, 0], intercept=False).coef, [1, 0])


def test_xarray_backed_by_dask():
    X, y = (xarray.DataArray(da.from_array(v.to_numpy(), 5)) for v in (TABLE[["a", "b"]], TABLE.y))
    fit = gf.least_squares(X, y)
    assert_allclose(fit.params, [1, 2, -1], **CLOSE)
    assert_allclose(fit.predict(X).compute(), TABLE.y, **CLOSE)


def test_an_array_beside_a_series_from_parquet(tmp_path):
    wide = TABLE.assign(y=2 * A, **{f"other{k}": A / (k + 3) for k in range(10)})
    dd.from_pandas(wide, 6).to_parquet(tmp_path)
    read = dd.read_parquet(tmp_path)
    assert_allclose(gf.least_squares(read[["a"]].values, read.y).params, [0, 2], **CLOSE)


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_rows_from_different_shuffles_are_not_paired(method):
    left = pd.DataFrame({"k": np.arange(400), "a": np.random.default_rng(0).normal(size=400)})
    right = pd.DataFrame({"k": left.k, "y": 2 * left.a})[::-1].reset_index(drop=True)
    with dask.config.set({"dataframe.shuffle.method": method}):
        both = dd.from_pandas(left, 4).merge(dd.from_pandas(right, 4), on="k")
        for X, y in [(both[["a"]], both.y.values), (both[["a"]].values, both.y.values)]:
            with pytest.raises(ValueError, match="name its column as y"):
                gf.least_squares(X, y)
        if method == "disk":  # the other needs a cluster
            for X, y in [(both[["a"]], both.y), (both[["a", "y"]], "y")]:
                assert_allclose(gf.least_squares(X, y).coef, [2], **CLOSE)
            with pytest.raises(ValueError, match="name its column as y"):
                gf.least_squares(both[["a"]], both.y.compute().to_numpy())


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, pa.table])
def test_one_row_to_predict(hold):
    columns = {
        "a": A,
        "g": ["u", "v"] * 6,
        "day": np.datetime64(0, "s").astype("M8[us]") + (A**2).astype("m8[D]"),
    }
    fit = gf.least_squares(hold(columns), A + A % 2 + A**2, categorical=["g"])
    row = {"g": "v", "day": datetime.datetime(1970, 1, 3), "a": 20, "other": "ignored"}
    for given in (row, pd.Series(row), {name: [value] for name, value in row.items()}):
        assert_allclose(fit.predict(given), [23], **CLOSE)
    assert fit.predict_interval(row)[0].shape == (1,)
    with pytest.raises(ValueError, match="needs column 'g'"):
        fit.predict({"a": 1})


@pytest.mark.parametrize("X", [A, pd.DataFrame({"a": A}), pd.DataFrame(A), pl.Series(A)], ids=type)
def test_a_scalar_to_predict(X):
    fit = gf.least_squares(X, 2 * A)
    for scalar in (3, 3.0, np.float32(3), np.array(3)):
        assert_allclose(fit.predict(scalar), [6], **CLOSE)
    assert_allclose(fit.predict(pd.Series(A)), 2 * A, **CLOSE)


def test_one_row_for_a_group_and_none_by_name_for_an_array():
    fits = gf.fit_groups(TABLE.assign(g=A < 6), "y", "g")
    assert_allclose(fits.predict({"a": 3, "b": 1, "g": True}, "g"), [6], **CLOSE)
    with pytest.raises(TypeError, match="has no names"):
        gf.least_squares(A, A).predict({"a": 3})


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, pa.table])
def test_groups_by_several_columns(hold):
    shop, year = ["v", "u"] * 6 + [None], [2020] * 6 + [2019] * 7
    slopes = np.array([4, 2] * 3 + [3, 1] * 3 + [9])
    table = hold({"shop": shop, "year": year, "a": np.arange(13), "y": slopes * np.arange(13)})
    fits = gf.fit_groups(table, "y", ["shop", "year"], missing="drop")
    assert fits.keys.tolist() == [("u", 2019), ("u", 2020), ("v", 2019), ("v", 2020)]
    assert_allclose(fits.coef.ravel(), [1, 2, 3, 4], **CLOSE)
    assert_allclose(fits.predict(table, ["shop", "year"]), [*slopes[:12] * A, np.nan], **CLOSE)
    assert fits.to_frame("polars").select("key0", "key1").rows() == fits.keys.tolist()
    rolled = gf.fit_rolling(table, "y", 2, groups=["shop", "year"], missing="drop")
    assert_allclose(rolled.coef[[4, 5, 10, 11], 0], [4, 2, 3, 1], **CLOSE)


def test_masks_and_negative_indices_as_folds():
    def errors(*sides):
        return gf.cross_validate(A, A**2, folds=[sides, sides[::-1]]).fold_mse

    early, late = np.arange(5), np.arange(5, 12)
    assert_array_equal(errors(A < 5, A >= 5), errors(early, late))
    assert_array_equal(errors(early, late - 12), errors(early, late))
    with pytest.raises(ValueError, match="masks over the 12 rows"):
        errors(early < 3, late)
    with pytest.raises(ValueError, match=r"outside -12\.\.11"):
        errors(early - 13, late)


@pytest.mark.parametrize("hold", [list, iter])
@pytest.mark.parametrize(("batch", "y"), [(TABLE, "y"), ((A, A), A)], ids=["frames", "pairs"])
def test_batches_are_refused_as_batches(hold, batch, y):
    for call in (gf.cross_validate, lambda *data: gf.fit_groups(*data, "b")):
        with pytest.raises(TypeError, match="of batches, but this call needs its rows in one"):
            call(hold([batch, batch]), y)
