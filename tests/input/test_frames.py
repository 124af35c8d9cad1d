"""pandas, polars and Arrow tables are read in place, by name, and give the answer of arrays."""

import datetime
import io
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gramfit as gf
from gramfit._input.data import Reader
from gramfit._options import Options

# Two answers, each promised to 11 digits, of problems whose coefficients are all near 1.
CLOSE = {"rtol": 2e-11, "atol": 2e-11}


def in_chunks(table):
    """Each column is cut at other rows, and has an empty chunk."""
    cuts = range(1, table.num_columns + 1)
    parts = [[c[:k], c[:0], c[k:]] for k, c in zip(cuts, table.columns, strict=True)]
    columns = [pa.chunked_array([p.combine_chunks() for p in part]) for part in parts]
    return pa.table(columns, names=table.column_names)


def nullable(table):
    types = {pa.float64(): "Float64", pa.int64(): "Int64", pa.bool_(): "boolean"}
    types |= {pa.float32(): "Float32", pa.uint8(): "UInt8"}
    return table.to_pandas(types_mapper={k: pd.array([], v).dtype for k, v in types.items()}.get)


KINDS = {
    "pandas": lambda table: table.to_pandas(date_as_object=False),
    "pandas nullable": nullable,
    "pandas over Arrow": lambda table: in_chunks(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars in chunks": lambda table: pl.concat(
        [pl.DataFrame(table[:2]), pl.DataFrame(table[2:])], rechunk=False
    ),
    "Arrow": lambda table: table,
    "Arrow in chunks": in_chunks,
    "Arrow slice": lambda table: pa.concat_tables([table[:3], table]).combine_chunks()[3:],
    "Arrow batch": lambda table: table.to_batches()[0],
}


@pytest.fixture(params=KINDS)
def frame(request):
    return lambda columns: KINDS[request.param](pa.table(columns))


def sample(rows=1003):
    rng = np.random.default_rng(0)
    features = {
        "real": rng.normal(size=rows),
        "single": rng.normal(size=rows).astype("f4"),
        "count": rng.integers(-5, 5, rows),
        "byte": rng.integers(0, 9, rows, "u1"),
        "flag": rng.random(rows) < 0.5,
    }
    X = np.column_stack(list(features.values()))
    return features, X, X.sum(axis=1) + rng.normal(size=rows)


def test_mixed_columns_give_the_answer_of_an_array(frame):
    features, X, y = sample()
    w, firm = 1 + np.arange(len(y)) % 3, np.arange(len(y)) % 17
    clean = gf.least_squares(X, y, weights=w, cov_type="cluster", clusters=firm)
    table = frame({"w": w, **features, "y": y, "firm": firm.astype(str)})
    by_name = gf.least_squares(table, "y", weights="w", cov_type="cluster", clusters="firm")
    by_series = gf.least_squares(
        frame(features), table["y"], weights=table["w"], cov_type="cluster", clusters=table["firm"]
    )
    for fit in (by_name, by_series):
        assert (fit.names, fit.cov_type) == (list(features), "cluster")
        assert_allclose(fit.params, clean.params, **CLOSE)
        assert_allclose(fit.stderr, clean.stderr, **CLOSE)
        assert_allclose(fit.predict(table), clean.predict(X), **CLOSE)
        assert_allclose(fit.score(table, "y", "w"), clean.score(X, y, w), **CLOSE)


@pytest.mark.parametrize("column", ["real", "single", "count", "byte", "flag"])
def test_a_null_of_any_type_is_missing(frame, column):
    features, X, y = sample()
    gap = np.arange(len(y)) == 700
    table = frame(features | {column: pa.array(features[column], mask=gap)})
    with pytest.raises(ValueError, match=f"X, column '{column}', is missing.* at row 700"):
        gf.least_squares(table, y)
    fit = gf.least_squares(table, y, missing="drop")
    assert_allclose(fit.params, gf.least_squares(X[~gap], y[~gap]).params, **CLOSE)


def test_columns_are_matched_by_name(frame):
    a, b = np.arange(1.0, 7), np.array([0, 1, 1, 0, 1, 0])
    y = 1 + a + 2 * b
    fit = pickle.loads(pickle.dumps(gf.least_squares(frame({"a": a, "b": b}), y)))
    assert_allclose(fit.predict(frame({"b": b, "note": ["text"] * 6, "a": a})), y, **CLOSE)
    assert_allclose(fit.predict(pd.DataFrame({"b": b, "a": a})), y, **CLOSE)
    assert_allclose(fit.predict(np.column_stack([a, b])), y, **CLOSE)
    assert fit.predict(frame({"a": a, "b": b})[:0]).shape == (0,)
    with pytest.raises(ValueError, match=r"needs column 'b', which X lacks.*\['a', 'c'\]"):
        fit.predict(frame({"a": a, "c": b}))


def test_targets_are_matched_by_name(frame):
    x = np.arange(6.0)
    table = frame({"x": x, "up": 2 * x, "down": 1 - x})
    fit = gf.least_squares(table, ["up", "down"])
    assert fit.target_names == ["up", "down"]
    assert_allclose(fit.coef, [[2, -1]], **CLOSE)
    assert_allclose(fit.score(table, ["down", "up"]), 1, **CLOSE)


def test_a_series_is_one_feature(frame):
    x = np.arange(6.0)
    table = frame({"x": x, "y": 1 + x**2})
    fit = gf.least_squares(table["x"], table["y"], degree=2)
    assert_allclose(fit.params, [1, 0, 1], **CLOSE)
    assert_allclose(fit.predict(table["x"]), 1 + x**2, **CLOSE)


def test_a_frame_with_no_features_fits_the_mean(frame):
    assert_allclose(gf.least_squares(frame({"y": [1, 2, 3, 6]}), "y").params, [3], **CLOSE)


@pytest.mark.parametrize(
    "names", [[0, 1, 2], [7, "b", 2.5], ["", "x0", "y"], [("a", 1), ("a", 2), ("b", 1)]]
)
def test_pandas_names_need_not_be_strings(names):
    _, X, y = sample()
    table = pd.DataFrame(X[:, :3], columns=pd.Index(names))
    fit, clean = gf.least_squares(table, y), gf.least_squares(X[:, :3], y)
    assert fit.names == [str(name) for name in names]
    assert_allclose(fit.predict(table.iloc[:, ::-1]), clean.predict(X[:, :3]), **CLOSE)


def test_an_integer_names_a_numbered_column():
    table = pd.DataFrame([[1, 0], [3, 1], [5, 2]])
    assert_allclose(gf.least_squares(table, 0).params, [1, 2], **CLOSE)


STEPS = np.array([0, 1, 2, 5, 7, 8])
# Clocks in Berlin go forward during the first of these days.
MOMENTS = np.datetime64("2024-03-31", "s") + STEPS * np.timedelta64(1, "D")
TIMES = [pa.timestamp(unit) for unit in ("s", "ms", "us", "ns")]
TIMES += [pa.timestamp("us", "Europe/Berlin"), pa.date32(), pa.date64()]
TIMES += [pa.duration("s"), pa.duration("ns")]


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("kind", TIMES, ids=str)
def test_times_count_in_seconds_since_1970_utc(frame, kind, gap):
    values = MOMENTS - np.datetime64(0, "s") if pa.types.is_duration(kind) else MOMENTS
    table = frame({"t": pa.array(values, mask=gap & (STEPS == 5)).cast(kind)})
    fit = gf.least_squares(table, STEPS, missing="drop")
    assert fit.n_dropped == gap
    assert_allclose(fit.params, np.array([-MOMENTS[0].astype(int), 1]) / 86400, rtol=1e-11)
    assert_allclose(fit.predict(values.astype(f"{values.dtype.kind}8[ms]")), STEPS, **CLOSE)


def test_nanoseconds_survive_a_date_in_this_century(frame):
    table = frame({"t": np.datetime64("2024-01-01", "ns") + STEPS})
    assert_allclose(gf.least_squares(table, STEPS).coef, [1e9], rtol=1e-11)


def test_a_pandas_index_is_a_feature():
    index = pd.DatetimeIndex(MOMENTS, tz="UTC", name="day").tz_convert("Europe/Berlin")
    fit = gf.least_squares(index, pd.Series(STEPS, index))
    assert fit.names == ["day"]
    assert_allclose(fit.coef, [1 / 86400], rtol=1e-11)


def test_large_integers_keep_their_digits_beside_a_null():
    column = pa.array(2**60 + STEPS, mask=STEPS == 5)
    for series in (column, pl.Series(column), nullable(pa.table({"x": column}))["x"]):
        assert_allclose(gf.least_squares(series, STEPS, missing="drop").coef, [1], **CLOSE)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([Decimal("0.5"), None, Decimal("1.5"), Decimal(4)]),
        pa.array([0.5, None, 1.5, 4], pa.float16()),
    ],
    ids=["decimal", "half"],
)
def test_rarer_numbers(frame, values):
    fit = gf.least_squares(frame({"x": values}), [2, 0, 4, 9], missing="drop")
    assert_allclose(fit.params, [1, 2], **CLOSE)


@pytest.mark.parametrize(
    "series",
    [
        pd.Series([1, pd.NA, 3.0, 8], dtype=object),
        pd.Series([1, np.nan, 3, 8], dtype="Sparse[float64]"),
        pd.Series([1, np.nan, 3, 8], dtype=np.longdouble),
        pl.Series([1, None, 3, 8], dtype=pl.Int128),
        pl.Series([1, None, 3, 8], dtype=pl.Object),
    ],
    ids=lambda series: str(series.dtype),
)
def test_types_of_one_library(series):
    fit = gf.least_squares(series, [3, 0, 7, 17], missing="drop")
    assert_allclose(fit.params, [1, 2], **CLOSE)


def test_float_columns_are_not_copied(frame):
    rows = 100_000
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=rows) for name in "abcy"}
    table = frame(columns)
    gf.least_squares(table, "y")  # imports
    tracemalloc.start()
    try:
        gf.least_squares(table, "y")
        assert tracemalloc.get_traced_memory()[1] < 8 * rows
    finally:
        tracemalloc.stop()

    # tracemalloc cannot see what polars and Arrow allocate; two live copies would lie apart.
    first, second = (Reader(Options()).read(table, "y") for _ in range(2))
    for fields in zip(first.features, second.features, strict=True):
        assert np.shares_memory(*(getattr(field, "chunks", [field])[-1] for field in fields))


@pytest.mark.parametrize("argument", ["y", "weights", "clusters"])
def test_pandas_rows_in_another_order_are_refused(argument):
    X = pd.DataFrame({"a": [1.0, 2, 3, 5]}, index=list("pqrs"))
    arguments = dict.fromkeys(["y", "weights", "clusters"], pd.Series([1, 1, 2, 2], X.index))
    arguments[argument] = arguments[argument][::-1]
    with pytest.raises(ValueError, match=f"the index of {argument} differs from that of X"):
        gf.least_squares(X, cov_type="cluster", **arguments)


@pytest.mark.parametrize("text", ["1,5", " 2.0", "n/a"])
def test_numbers_read_as_text_are_refused_by_name(frame, text):
    table = frame({"a": [1, 2, 3, 4], "b": ["1", None, text, "3"]})
    with pytest.raises(TypeError, match=f"X, column 'b', holds text such as '{text}' at row 2"):
        gf.least_squares(table, "a")
    with pytest.raises(TypeError, match="y, column 'b', holds text"):
        gf.least_squares(table, "b")


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_stray_entry_in_a_file_is_pointed_out(read_csv):
    table = read_csv(io.StringIO("day,y\n2024-01-01,2\n2024-01-02,3\nTotal,5\n"))
    with pytest.raises(TypeError, match="'day', holds text such as 'Total' at row 2"):
        gf.least_squares(table, "y")
    table = read_csv(io.StringIO('x,y\n1,2\n2,3\n"1,5",4\n4,4\n'))
    with pytest.raises(TypeError, match="'x', holds text such as '1,5' at row 2"):
        gf.least_squares(table, "y")


@pytest.mark.parametrize("values", [[[1]] * 4, [datetime.time(1)] * 4, [b"1"] * 4, [{"a": 1}] * 4])
def test_other_types_are_refused_by_name(frame, values):
    with pytest.raises(TypeError, match=r"X, column 'odd',.* real number"):
        gf.least_squares(frame({"odd": values, "y": [1, 2, 3, 4]}), "y")


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame({"a": [1, "2", 3], "y": 1}), TypeError, "'a', holds '2' at row 1"),
        (pd.DataFrame({"a": [1, 2j, 3], "y": 1}), TypeError, "'a', is of type complex"),
        (pd.DataFrame({"a": pd.period_range("2024", periods=3), "y": 1}), TypeError, "'a'.*period"),
        (pd.DataFrame(np.eye(3), columns=list("aay")), ValueError, r"(?s)X has several.*'a'"),
        (pa.table([[1], [2], [3]], names=list("aay")), ValueError, r"(?s)X has several.*'a'"),
        (pa.table({"a": [None, None], "y": [1, 2]}), ValueError, "'a', is missing.* at row 0"),
        (pl.DataFrame({"a": [None, None], "y": [1, 2]}), ValueError, "'a', is missing.* at row 0"),
        (pl.DataFrame({"a": [1.0], "y": [1.0]})[:0], ValueError, "no rows"),
        (pl.DataFrame({"a": [1, 2], "Y": [1, 2]}), ValueError, r"'y'.*\['a', 'Y'\]"),
    ],
)
def test_bad_frames_are_refused_with_their_cause(X, error, message):
    with pytest.raises(error, match=message):
        gf.least_squares(X, "y")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("picked", [[0, 1, 2, 3, 4], [0, 1, 3, 4], [0, 2, 4], [3, 2, 1], [1, 2, 0]])
def test_columns_that_share_one_array(order, picked):
    values = np.asarray(np.random.default_rng(0).normal(size=(700, 6)), order=order)
    table = pd.DataFrame({j: values[:, j] for j in picked}, copy=False)
    expected = gf.least_squares(values[:, picked], values[:, 5])
    assert gf.least_squares(table, values[:, 5]).params.tolist() == expected.params.tolist()


def test_columns_of_scattered_pandas_blocks_keep_their_places():
    values = np.random.default_rng(0).integers(0, 50, (40, 6))
    dtypes = ["f8", "i4", "f8", "Int64", "i4", "f8"]
    table = pd.DataFrame(values).astype(dict(enumerate(dtypes))).copy()[[5, 1, 0, 3, 2, 4]]
    fit = gf.least_squares(table, 2)
    assert fit.names == ["5", "1", "0", "3", "4"]
    whole = gf.least_squares(values[:, [5, 1, 0, 3, 4]], values[:, 2])
    np.testing.assert_allclose(fit.params, whole.params, rtol=1e-11)


def test_names_that_are_equal_but_print_differently_share_no_model():
    for name in (1, 1.0, True):
        table = pd.DataFrame([[0.0], [1], [3]], columns=pd.Index([name], dtype=object))
        assert gf.least_squares(table, [1, 2, 3]).names == [str(name)]
