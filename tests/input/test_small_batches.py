"""Small batches wait in a buffer, and nothing but the time taken shows it."""

import copy
import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

rng = np.random.default_rng(0)
X = rng.normal(size=(9000, 40))  # nearly three buffers
y = X @ rng.normal(size=40) + rng.normal(size=9000)
WEIGHTS = rng.integers(0, 3, 9000)


def pieces(size, *arrays):
    return [tuple(a[i : i + size] for a in arrays) for i in range(0, len(arrays[0]), size)]


def assert_same_fit(fit, whole):
    scale = np.maximum(np.abs(whole.params), whole.stderr)
    assert_allclose(fit.params / scale, whole.params / scale, rtol=0, atol=2e-11)
    assert (fit.n_rows, fit.n_dropped) == (whole.n_rows, whole.n_dropped)


def test_the_caller_may_reuse_its_arrays():
    def reused():
        arrays = np.empty((100, 40)), np.empty(100)
        for features, target in pieces(100, X, y):
            arrays[0][:], arrays[1][:] = features, target
            yield arrays

    assert_same_fit(gf.least_squares(reused()), gf.least_squares(X, y))


def test_the_counts_are_right_after_every_update():
    gappy = np.where(rng.random(9000) < 0.01, np.nan, y)
    gram = gf.Gram(missing="drop")
    for k, batch in enumerate(pieces(50, X, gappy, WEIGHTS), 1):
        gram.update(*batch)
        gaps = np.isnan(gappy[: 50 * k])
        assert gram.n_rows == np.count_nonzero(WEIGHTS[: 50 * k][~gaps])
        assert gram.n_dropped == np.count_nonzero(gaps)
    assert_same_fit(gram.solve(), gf.least_squares(X, gappy, weights=WEIGHTS, missing="drop"))


def test_a_bad_batch_is_refused_at_once_and_leaves_no_trace():
    gram, clean = gf.Gram(), gf.Gram()
    for features, target in pieces(100, X, y):
        clean.update(features, target)
        gram.update(features, target)
        with pytest.raises(ValueError, match="y is infinite at row 7"):
            gram.update(features, np.where(np.arange(100) == 7, np.inf, target))
        with pytest.raises(ValueError, match="X has 100 rows, but y has 1"):
            gram.update(features, target[:1])
    assert pickle.dumps(gram) == pickle.dumps(clean)


def test_a_stream_names_the_batch():
    bad = X.copy()
    bad[4207, 3] = np.nan
    with pytest.raises(ValueError, match=r"^batch 42: X, column 3, is missing .* row 7"):
        gf.least_squares(pieces(100, bad, y))


def test_sizes_dtypes_and_weights_may_change_between_batches():
    features, gram = np.round(X * 8), gf.Gram()
    bounds = [0, 10, 20, 30, 3000, 3010, 3020, 3030, 3040, 9000]
    for k, (start, stop) in enumerate(pairwise(bounds)):
        dtype = ("f8", "f8", ">f4", "i2")[k % 4]
        weights = np.ones(stop - start) if k % 3 == 2 else None
        gram.update(features[start:stop].astype(dtype), y[start:stop], weights)
    assert_same_fit(gram.solve(), gf.least_squares(features, y))


def test_64_bit_integers_keep_their_digits():
    steps = np.arange(60)
    assert_allclose(gf.least_squares(pieces(5, 2**62 + steps, 3.0 * steps)).coef, [3], rtol=1e-11)


def test_float32_keeps_its_rounding():
    narrow = X[:300, :3].astype(np.float32)
    narrow[:, 2] = narrow[:, 0] + narrow[:, 1]
    with pytest.warns(gf.RankWarning):
        gf.least_squares(pieces(10, narrow, y[:300]))


def test_booleans_still_refuse_numbers_that_would_have_had_powers():
    gram = gf.Gram(degree=2).update(np.array([True, False]), y[:2])
    gram.update(np.array([0.0, 1.0]), y[:2])
    with pytest.raises(TypeError, match="held booleans"):
        gram.update(np.array([0.0, 2.0]), y[:2])


def test_frames_with_dates_levels_and_several_chunks():
    days = np.datetime64("2024-01-01") + np.arange(300)
    table = pd.DataFrame({"day": days, "kind": list("pqr") * 100, "a": X[:300, 0], "y": y[:300]})
    parts = [pa.table(table[i : i + 5].reset_index(drop=True)) for i in range(0, 300, 5)]
    frames = map(pa.concat_tables, zip(parts[::2], parts[1::2], strict=True))
    options = {"categorical": {"kind": list("pqr")}}
    assert_same_fit(
        gf.least_squares(frames, "y", **options), gf.least_squares(table, "y", **options)
    )


@pytest.mark.parametrize("derive", [copy.copy, copy.deepcopy, lambda gram: gf.Gram() + gram])
def test_derived_grams_see_the_waiting_rows_and_no_later_ones(derive):
    gram = gf.Gram().update(X[:100], y[:100]).update(X[100:200], y[100:200])
    derived = derive(gram)
    gram.update(X[:100], -y[:100])
    assert_same_fit(derived.solve(), gf.least_squares(X[:200], y[:200]))


def test_a_pickle_holds_no_rows():
    gram = gf.Gram().update(X[:1000, :2], y[:1000])
    assert len(pickle.dumps(gram)) < y[:1000].nbytes / 4


def test_the_bits_do_not_depend_on_the_threads():
    one, four = (gf.least_squares(pieces(100, X, y), threads=n) for n in (1, 4))
    assert_array_equal(one.params, four.params)


def test_memory_stays_bounded():
    tracemalloc.start()
    try:
        gf.least_squares((X[:100], y[:100]) for _ in range(500))
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def test_what_only_summing_shows_is_still_told_by_its_update():
    with pytest.raises(ValueError, match="limit for a Gram"):
        gf.Gram().update(np.ones((2, 10_001)), y[:2])
    with pytest.raises(ValueError, match="overflow"):
        gf.Gram(degree=20).update(np.r_[y[:999], 1.7e308, -1.7e308], y[:1001])


def test_solving_between_batches_loses_none():
    gram = gf.Gram()
    for k, batch in enumerate(pieces(100, X[:1000], y[:1000]), 1):
        gram.update(*batch)
        if k in (1, 2, 3, 6, 10):
            assert_same_fit(gram.solve(), gf.least_squares(X[: 100 * k], y[: 100 * k]))
