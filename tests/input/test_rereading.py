"""Sources that can be read more than once, and those that find their levels as they go."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 500
    frame = pd.DataFrame({"t": 1.7e9 + np.arange(n), "x": rng.normal(size=n)})
    frame["shop"] = np.sort(rng.choice(list("abcdefgh"), n))[::-1]  # the first level comes last
    frame["day"] = np.datetime64("2024-01-01", "ms") + rng.integers(0, 25, n).astype("m8[D]")
    frame["w"] = rng.uniform(0.5, 2, n) * (np.arange(n) % 100 > 2)
    frame["y"] = frame.x * (1 + frame.shop.map(ord) % 3) + rng.normal(size=n).cumsum()
    return frame


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def cut(frame):
    return [frame.iloc[a:b] for a, b in [(0, 3), (3, 3), (3, 5), (5, 140), (140, None)]]


SOURCES = {
    "batches": cut,
    "dask": lambda frame: dd.from_pandas(frame, npartitions=11),
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "data set": lambda frame: pyarrow.dataset.dataset(pa.Table.from_pandas(frame).to_batches(64)),
}
COVARIANCES = {
    "HC3": {"cov_type": "HC3"},
    "HAC": {"cov_type": "HAC", "lags": 60},
    "two ways": {"cov_type": "cluster", "clusters": ["shop", "day"]},
    "absorbed": {"cov_type": "cluster", "clusters": ["shop", "day"], "absorb": ["day", "shop"]},
}


@pytest.mark.filterwarnings("ignore:clustering in several ways")
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", COVARIANCES)
def test_a_source_gives_the_fit_in_memory(frame, source, kind):
    options = COVARIANCES[kind] | {"weights": "w"}
    table = frame if "clusters" in options else frame.drop(columns=["shop", "day"])
    want, rows = gf.least_squares(table, "y", **options), SOURCES[source](table)
    fit = gf.least_squares(rows, "y", **options)
    assert (fit.n_rows, fit.df_resid) == (want.n_rows, want.df_resid)
    for member in ("params", "stderr", "pvalues", "r2"):
        assert_allclose(getattr(fit, member), getattr(want, member), rtol=1e-9)
    assert_allclose(fit.score(rows, "y", "w"), want.score(table, "y", "w"), rtol=1e-11)
    assert_allclose(fit.mse(rows, "y"), want.mse(table, "y"), rtol=1e-11)


def test_dask_arrays_with_labels_of_their_own(frame):
    X, y, labels = frame[["t", "x"]].to_numpy(), frame.y.to_numpy(), np.arange(500) % 17
    options = {"absorb": da.from_array(labels, 90), "cov_type": "cluster", "clusters": labels % 5}
    fit = gf.least_squares(da.from_array(X, (120, 1)), da.from_array(y, 200), **options)
    want = gf.least_squares(X, y, **options | {"absorb": labels})
    assert_allclose(fit.stderr, want.stderr, rtol=1e-10)
    assert_allclose(fit.effects[0].values, want.effects[0].values, rtol=1e-10)


def test_a_distributed_scheduler_gives_the_fit_in_memory(frame):
    distributed = pytest.importorskip("distributed")
    options = COVARIANCES["absorbed"] | {"weights": "w", "clusters": "shop"}
    want = gf.least_squares(frame, "y", **options)
    with (
        distributed.Client(processes=False, n_workers=2, dashboard_address=None) as client,
        dask.config.set(scheduler=client),
    ):
        rows = dd.from_pandas(frame, npartitions=4)
        fit = gf.least_squares(rows, "y", **options)
        assert_allclose(fit.predict(rows).compute(), want.predict(frame), atol=1e-9)
    assert_allclose(fit.stderr, want.stderr, rtol=1e-10)


class Query:
    """All that it offers is an Arrow stream, as a database's result does."""

    shape = (500, 3)

    def __init__(self, frame):
        self.__table = pa.Table.from_pandas(frame)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.__table.to_reader(100).__arrow_c_stream__(requested_schema)


def test_an_arrow_stream_is_read_once(frame):
    table = frame[["t", "x", "y"]]
    want = gf.least_squares(table, "y")
    assert_allclose(gf.least_squares(Query(table), "y").params, want.params, rtol=1e-11)
    assert_allclose(gf.Gram().update(Query(table), "y").solve().params, want.params, rtol=1e-11)
    assert_allclose(want.score(Query(table), "y"), want.r2, rtol=1e-11)
    for source in (Query(table), iter(cut(table))):
        with pytest.raises(ValueError, match="can be read only once"):
            gf.least_squares(source, "y", cov_type="HC1")


def test_a_call_that_needs_all_rows_refuses_a_lazy_frame(frame):
    with pytest.raises(TypeError, match=r"X.collect\(\)"):
        gf.cross_validate(pl.from_pandas(frame[["x", "y"]]).lazy(), "y")


def test_a_source_that_changes_is_refused(frame):
    class Shrinking(list):
        def __iter__(self):
            self.pop()
            return super().__iter__()

    with pytest.raises(ValueError, match="the same rows each time"):
        gf.least_squares(Shrinking(cut(frame[["x", "y"]])), "y", cov_type="HC0")


@pytest.mark.parametrize("source", [*SOURCES, "grams"])
@pytest.mark.parametrize("model", [{}, {"intercept": False}, {"degree": 2, "interactions": True}])
def test_levels_are_found_as_they_come(frame, source, model):
    table = frame.assign(day=frame.day.dt.day % 3)
    options = model | {"categorical": ["shop", "day"]}
    want = gf.least_squares(table, "y", weights="w", **options)
    if source == "grams":
        grams = (gf.Gram(**options).update(part, "y", "w") for part in cut(table))
        fit = sum(map(pickle.loads, map(pickle.dumps, grams))).solve()
    else:
        fit = gf.least_squares(SOURCES[source](table), "y", weights="w", **options)
    assert fit.param_names == want.param_names
    assert_allclose(fit.params / want.stderr, want.tvalues, rtol=1e-10, atol=1e-10)
    assert_allclose(fit.stderr, want.stderr, rtol=1e-9)


def test_a_formula_finds_levels_in_batches(frame):
    want = gf.least_squares("y ~ x*shop", frame)
    fit = gf.least_squares("y ~ x*shop", iter(cut(frame)))
    assert fit.param_names == want.param_names
    assert_allclose(fit.params, want.params, rtol=1e-10)


def test_batches_may_list_different_categories(frame):
    table = frame[["x", "shop", "y"]].astype({"shop": "category"})
    parts = (part.assign(shop=part.shop.cat.remove_unused_categories()) for part in cut(table))
    fit, want = gf.least_squares(parts, "y"), gf.least_squares(table, "y")
    assert_array_equal(fit.param_names, want.param_names)
    assert_allclose(fit.params, want.params, rtol=1e-10)


def test_each_reading_shows_its_progress(frame, capsys):
    gf.least_squares(cut(frame[["x", "y"]]), "y", cov_type="HC1", progress=True)
    assert capsys.readouterr().err.count("\n") == 2
