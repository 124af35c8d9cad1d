"""Fitting an iterable of batches gives the fit of all their rows."""

import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

import gramfit as gf

RTOL = 1e-10  # each side has 11 digits, and no parameter here is far below its standard error

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 2))
y = 5 + X @ [2, -3] + X**2 @ [1, 1] + rng.normal(size=600)
WEIGHTS = rng.uniform(0.1, 5, 600)
TABLE = pd.DataFrame(
    {"a": X[:, 0], "b": X[:, 1], "kind": np.repeat(["p", "q", "r"], 200), "w": WEIGHTS, "y": y}
)


def pieces(*arrays):
    return zip(*(np.split(array, [0, 1, 1, 250]) for array in arrays), strict=True)


@pytest.mark.parametrize(
    "options", [{}, {"degree": 2}, {"l2": 50}, {"l1": 99, "positive": True}], ids=str
)
def test_batches_of_any_size(options):
    fit = gf.least_squares(pieces(X, y), **options)
    assert fit.n_rows == 600
    assert_allclose(fit.params, gf.least_squares(X, y, **options).params, rtol=RTOL)


def test_a_third_item_is_the_weights():
    fit, whole = (
        gf.least_squares(list(pieces(X, y, WEIGHTS))),
        gf.least_squares(X, y, weights=WEIGHTS),
    )
    assert_allclose([fit.params, fit.stderr], [whole.params, whole.stderr], rtol=RTOL)


def test_gradient_descent_takes_the_same_steps():
    options = {"learning_rate": 1e-4, "max_iter": 10, "tol": 0, "record": True}
    streamed, whole = (
        gf.gradient_descent(pieces(X, y), **options),
        gf.gradient_descent(X, y, **options),
    )
    assert_allclose(streamed.history.params, whole.history.params, rtol=RTOL)


READERS = {
    "pyarrow dataset": lambda d: pyarrow.dataset.dataset(d / "t.parquet").to_batches(batch_size=70),
    "pyarrow parquet": lambda d: pyarrow.parquet.ParquetFile(d / "t.parquet").iter_batches(70),
    "pyarrow csv": lambda d: pyarrow.csv.open_csv(
        d / "t.csv", pyarrow.csv.ReadOptions(block_size=4096)
    ),
    "polars parquet": lambda d: pl.scan_parquet(d / "t.parquet").collect_batches(chunk_size=70),
    "polars csv": lambda d: pl.scan_csv(d / "t.csv").collect_batches(chunk_size=70),
    "pandas csv": lambda d: pd.read_csv(d / "t.csv", chunksize=70),
}


@pytest.mark.parametrize("reader", READERS)
def test_files_with_gaps_levels_and_weights(reader, tmp_path):
    table = TABLE.assign(a=TABLE.a.mask(TABLE.index % 100 == 3), y=y + np.repeat([0, 4, 8], 200))
    table.to_parquet(tmp_path / "t.parquet", index=False)
    table.to_csv(tmp_path / "t.csv", index=False)
    options = {"weights": "w", "missing": "drop", "categorical": {"kind": ["p", "q", "r"]}}
    fit = gf.least_squares(READERS[reader](tmp_path), "y", **options)
    assert (fit.n_rows, fit.n_dropped) == (594, 6)
    assert fit.names == ["a", "b", "kind[q]", "kind[r]"]
    assert_allclose(fit.params, gf.least_squares(table, "y", **options).params, rtol=RTOL)


def test_several_targets_by_name():
    table = TABLE[["a", "b", "y"]]
    fit = gf.least_squares([table[:100], table[100:]], ["y", "b"])
    assert_allclose(fit.params, gf.least_squares(table, ["y", "b"]).params, rtol=RTOL)


def test_batches_are_let_go_as_the_stream_moves_on():
    seen, held = [], []

    def stream():
        for _ in range(6):
            held.append(sum(batch() is not None for batch in seen))
            features = X.copy()
            seen.append(weakref.ref(features))
            yield features, y

    gf.least_squares(stream())
    assert max(held) == 1


def test_progress_counts_the_rows(capsys):
    gf.least_squares(pieces(X, y))
    assert capsys.readouterr().err == ""
    gf.least_squares(pieces(X, y), progress=True)
    assert "600 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("stream", "options", "message"),
    [
        ([(X, y), (X[:2], [0, np.nan])], {}, "batch 1: y is missing .* row 1"),
        ([(X, y), (X[:, :1], y)], {}, "batch 1: .* has 2 columns"),
        ([], {}, "no rows to fit"),
        ([TABLE], {}, "name the target with y="),
        ([TABLE], {"y": "z"}, "batch 0: y= needs column 'z'"),
        ([[1, 2], [3, 4]], {}, "y is required"),
        ([(X, y)], {"weights": WEIGHTS}, "weights must be a column's name"),
        ([(TABLE, "y", WEIGHTS)], {"weights": "w"}, "weights of its own"),
        ([(X, y)], {"cov_type": "HC1"}, "second pass"),
    ],
)
def test_bad_streams_are_explained(stream, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gf.least_squares(iter(stream), **options)


@pytest.mark.parametrize("options", [{"l2": -1}, {"degree": 1.5}, {"progress": "yes"}], ids=str)
def test_a_bad_option_does_not_spend_the_stream(options):
    stream = pieces(X, y)
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        gf.least_squares(stream, **options)
    assert gf.least_squares(stream).n_rows == 600


def test_an_error_of_the_reader_passes_through():
    def stream():
        yield X, y
        raise ValueError("bad file")

    with pytest.raises(ValueError, match=r"^bad file$"):
        gf.least_squares(stream())


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pyarrow.table])
def test_a_column_that_the_first_frame_lacked_is_refused_by_name(kind):
    first = kind({"a": X[:300, 0], "y": y[:300]})
    later = kind({"b": X[300:, 1], "a": X[300:, 0], "y": y[300:]})
    for solver in (gf.least_squares, gf.gradient_descent, gf.sgd):
        with pytest.raises(ValueError, match=r"batch 1: .*earlier rows lack: \['b'\]"):
            solver(iter([first, later]), "y")

    gram = gf.Gram().update(first, "y")
    with pytest.raises(ValueError, match=r"earlier rows lack: \['b'\]"):
        gram.update(later, "y")
    assert gram.n_rows == 300

    fit = gram.solve()
    assert_allclose(fit.predict(later), fit.predict(X[300:, 0]), rtol=RTOL)
    assert_allclose(fit.score(later, "y"), fit.score(X[300:, 0], y[300:]), rtol=RTOL)


def test_a_later_frame_may_bring_its_own_column_of_weights():
    gram = gf.Gram().update(TABLE[["a", "y"]], "y")
    assert gram.update(TABLE[["w", "y", "a"]], "y", weights="w").n_rows == 1200
