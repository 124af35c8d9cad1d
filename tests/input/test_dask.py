"""Dask collections are fitted block by block, where their rows are."""

import os

import dask
import dask.array as da
import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf
from gramfit._solvers.gram import Sums

RTOL = 1e-10  # each side has 11 digits, and no parameter here is far below its standard error

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3)) + np.array([1e8, 0, 0])
y = 5 + X @ [2, -3, 1] + rng.normal(size=600)
Y = np.column_stack([y, -y + X[:, 1]])
WEIGHTS = rng.uniform(0.1, 5, 600)
FEATURES = ["a", "b", "c"]
TABLE = pd.DataFrame(X, columns=FEATURES).assign(w=WEIGHTS, y=y)
WHOLE = gf.least_squares(X, y, weights=WEIGHTS)


def assert_same_fit(fit, whole=WHOLE):
    assert fit.n_rows == whole.n_rows
    assert_allclose([fit.params, fit.stderr], [whole.params, whole.stderr], rtol=RTOL)


def unsized(array, chunks):
    lazy = da.from_array(array, chunks)
    return lazy[da.ones(len(array), dtype=bool, chunks=lazy.chunks[:1])]


def never(*args, **kwargs):
    raise AssertionError("a collection was computed")


@pytest.mark.parametrize("chunks", [-1, (7, 3), (250, 1), ((0, 1, 599, 0), (2, 1))], ids=str)
def test_any_chunks(chunks):
    fit = gf.least_squares(da.from_array(X, chunks), da.from_array(y, 130), weights=WEIGHTS)
    assert_same_fit(fit)


def test_one_feature_and_several_targets():
    fit = gf.least_squares(da.from_array(X[:, 0], 100), da.from_array(Y, (150, 1)))
    assert_same_fit(fit, gf.least_squares(X[:, 0], Y))


@pytest.mark.parametrize(
    "target",
    [unsized(y, 100), unsized(y, 70), da.from_array(y, 70), y],
    ids=["alike", "unlike", "sized", "numpy"],
)
def test_unknown_chunk_sizes(target):
    features = unsized(X, (100, 2))
    assert_same_fit(gf.least_squares(features, target, weights=WEIGHTS))
    assert np.isnan(features.shape[0])


def test_blocks_that_x_and_y_share_are_made_once():
    made = []

    def load(block):
        made.append(len(block))
        return block

    both = da.from_array(np.column_stack([X, y]), (100, 4)).map_blocks(load, meta=np.empty((0, 0)))
    gf.least_squares(both[:, :3], both[:, 3])
    assert made == [100] * 6


def test_frames_with_names_series_or_arrays():
    frame = dd.from_pandas(TABLE, npartitions=5)
    other = dd.from_pandas(TABLE, npartitions=3)
    assert gf.least_squares(frame, "y", weights="w").names == FEATURES
    assert_same_fit(gf.least_squares(frame, "y", weights="w"))
    for target in (frame.y, other.y, TABLE.y, da.from_array(y, 70)):
        assert_same_fit(gf.least_squares(frame[FEATURES], target, weights=frame.w))
    assert_same_fit(gf.least_squares(da.from_array(X, 100), other.y, weights=other.w))


def test_parquet_with_levels_gaps_and_empty_partitions(tmp_path):
    table = TABLE.assign(kind=np.repeat(list("pqr"), 200), b=TABLE.b.mask(TABLE.index % 100 == 3))
    table["y"] += np.repeat([0, 4, 8], 200)
    dd.from_pandas(table.assign(row=range(600)), npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    frame = frame[frame.row >= 120]
    options = {"missing": "drop", "categorical": {"kind": list("pqr")}}
    whole = gf.least_squares(table[120:][[*FEATURES, "kind", "y"]], "y", **options)
    for arguments in (
        (frame[[*FEATURES, "kind", "y"]], "y"),
        (frame[[*FEATURES, "kind"]], frame.y),
    ):
        fit = gf.least_squares(*arguments, **options)
        assert_same_fit(fit, whole)
        assert fit.n_dropped == 4


def test_gradient_descent_and_update():
    features, target = da.from_array(X, 100), da.from_array(y, 100)
    assert_allclose(
        gf.gradient_descent(features, target).coef, gf.least_squares(X, y).coef, rtol=1e-9
    )
    gram = gf.Gram().update(X[:50], y[:50], WEIGHTS[:50])
    assert_same_fit(gram.update(features[50:], target[50:], WEIGHTS[50:]).solve())


@pytest.mark.parametrize(
    ("features", "target", "message"),
    [
        (
            da.from_array(X, 100),
            np.where(np.arange(600) == 205, np.nan, y),
            "block 2: y is missing .* row 5",
        ),
        (da.from_array(X, 100), da.from_array(y[1:]), "X has 600 rows, but y has 599"),
        (da.from_array(X, 100), y[1:], "X has 600 rows, but y has 599"),
        (unsized(X, (100, 3)), unsized(y, 101), r"block \d: X has 100 rows, but y has"),
        (da.from_array(X, 100), None, "y is required"),
        (da.ones((4, 2, 2)), y[:4], "one or two dimensions"),
        (dask.bag.from_sequence([1, 2]), y[:2], "not a Bag"),
        (dd.from_pandas(TABLE[FEATURES], npartitions=2), TABLE.y[::-1], "index of y differs"),
        (
            dd.from_pandas(TABLE[FEATURES], npartitions=2).clear_divisions(),
            dd.from_pandas(TABLE.y, npartitions=3),
            "cannot be paired",
        ),
    ],
    ids=range(9),
)
def test_bad_input_is_explained_and_changes_nothing(features, target, message):
    gram = gf.Gram()
    with pytest.raises((TypeError, ValueError), match=message):
        gram.update(features, target)
    assert gram.n_rows == 0


def test_a_series_with_rows_that_x_lacks_is_refused():
    frame = dd.from_pandas(TABLE[FEATURES][:500], npartitions=2)
    with pytest.raises(ValueError, match="division"):
        gf.least_squares(frame, dd.from_pandas(TABLE.y, npartitions=3))


@pytest.mark.parametrize("target", [y, Y], ids=["one", "two"])
@pytest.mark.parametrize(
    ("features", "lazy"),
    [
        (X, da.from_array(X, (70, 2))),
        (X, unsized(X, (70, 2))),
        (X[:, 0], da.from_array(X[:, 0], 70)),
    ],
    ids=["sized", "unsized", "vector"],
)
def test_predicting_an_array_is_lazy(features, lazy, target):
    fit = gf.least_squares(features, target)
    with dask.config.set(scheduler=never):
        predicted = fit.predict(lazy)
    assert (predicted.shape[1:], predicted.dtype) == (target.shape[1:], np.float64)
    assert_allclose(predicted.compute(), fit.predict(features), rtol=1e-15, strict=True)


def test_predictions_of_different_fits_stay_apart():
    lazy = da.from_array(X, 100)
    up, down = dask.compute(*(gf.least_squares(X, sign * y).predict(lazy) for sign in (1, -1)))
    assert_allclose(up, -down, rtol=RTOL)


@pytest.mark.parametrize("target", ["y", ["y", "w"]], ids=str)
def test_predicting_a_frame_is_lazy_and_keeps_the_index(target):
    table = TABLE.assign(kind=pd.Categorical(list("pq") * 300)).set_axis(range(5, 605))
    fit = gf.least_squares(table, target)
    frame = dd.from_pandas(table[table.columns[::-1]], npartitions=4)
    with dask.config.set(scheduler=never):
        predicted = fit.predict(frame)
    assert_allclose(predicted.compute().to_numpy(), fit.predict(table), rtol=1e-15, strict=True)
    assert_array_equal(predicted.compute().index, table.index)


def test_predict_checks_the_columns_at_once():
    with pytest.raises(ValueError, match="has 3 columns"):
        WHOLE.predict(da.ones((5, 2)))
    with pytest.raises(ValueError, match="needs column 'w'"):
        gf.least_squares(TABLE, "y").predict(dd.from_pandas(TABLE[FEATURES]))


CALLS = {
    "mse": lambda lazy: WHOLE.mse(X, lazy.y if hasattr(lazy, "y") else lazy[:, 0]),
    "predict_interval": lambda lazy: WHOLE.predict_interval(lazy, kind="mean"),
    "y": lambda lazy: gf.least_squares(X, lazy),
    "sgd": lambda lazy: gf.sgd(lazy, y),
    "cross_validate": lambda lazy: gf.cross_validate(lazy, y),
    "fit_groups": lambda lazy: gf.fit_groups(lazy, y, np.arange(600) % 2),
    "fit_rolling": lambda lazy: gf.fit_rolling(lazy, y, 10),
}


@pytest.mark.parametrize("call", CALLS)
def test_nothing_else_computes_a_collection(call):
    for lazy in (da.from_array(X), dd.from_pandas(TABLE)):
        with dask.config.set(scheduler=never), pytest.raises(TypeError, match="Dask collection"):
            CALLS[call](lazy)


def test_progress_counts_the_blocks(capsys):
    gf.least_squares(da.from_array(X, 50), y, progress=True)
    assert "12.0/12.0" in capsys.readouterr().err


@pytest.fixture(scope="module")
def connection():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # where it still serves HTTP
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(connection):
    """Not by naming it in Dask's configuration, which a restarted worker must get as a pickle."""
    with connection.as_current():
        yield connection


def test_only_one_gram_reaches_the_client(client):
    received = []

    def get(*args, **kwargs):
        received.append(client.get(*args, **kwargs))
        return received[-1]

    with dask.config.set(scheduler=get):
        fit = gf.least_squares(da.from_array(X, (30, 2)), da.from_array(y, 70), weights=WEIGHTS)
    assert_same_fit(fit)
    assert [type(each) for each in dask.core.flatten(received)] == [Sums]


def test_frames_predictions_and_progress(client, capsys):
    frame = dd.from_pandas(TABLE, npartitions=12)
    fit = gf.least_squares(frame, "y", weights="w", progress=True)
    assert "12.0/12.0" in capsys.readouterr().err
    assert_same_fit(fit)
    assert_allclose(fit.predict(frame).compute(), fit.predict(TABLE), rtol=1e-15)


@pytest.mark.parametrize("progress", [False, True])
def test_a_bad_value_is_reported_to_the_client(client, progress):
    with pytest.raises(ValueError, match="block 5: y is infinite at row 99"):
        gf.least_squares(da.from_array(X, 100), np.r_[y[1:], np.inf], progress=progress)


def test_a_worker_killed_in_mid_fit_changes_no_bit(client, tmp_path):
    here, victim = os.getpid(), tmp_path / "victim"

    def load(block):
        """Kill the first worker to reach its third block, and with it the Grams it holds."""
        log = tmp_path / str(os.getpid())
        with log.open("a") as file:
            file.write(".")
        if log.stat().st_size == 3 and os.getpid() != here and not victim.exists():
            victim.write_text(str(os.getpid()))
            psutil.Process().kill()
        return block

    features = da.from_array(X, 20)
    fit = gf.least_squares(features.map_blocks(load, meta=X[:0]), y, weights=WEIGHTS)
    assert int(victim.read_text()) not in client.run(os.getpid).values()
    assert_same_fit(fit)
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(fit.params, gf.least_squares(features, y, weights=WEIGHTS).params)
