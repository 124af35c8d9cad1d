"""A Gram is a value that grows, adds and solves to the fit of all its rows."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramfit as gf

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 2))
y = 1 + X @ [2, -3] + X[:, 0] ** 2 + rng.normal(size=120)
WEIGHTS = rng.uniform(0.1, 5, 120)
COLUMNS = {"a": X[:, 0], "b": X[:, 1], "y": y}
LEVELS = {"kind": ["p", "q", "r"]}


def assert_same_fit(fit, whole):
    """Both keep the promise: 11 digits against size or standard error, and 10 in the latter."""
    scale = np.maximum(np.abs(whole.params), whole.stderr)
    assert_allclose(fit.params / scale, whole.params / scale, rtol=0, atol=2e-11)
    assert_allclose(fit.stderr, whole.stderr, rtol=2e-10)
    assert (fit.n_rows, fit.n_dropped, fit.names) == (whole.n_rows, whole.n_dropped, whole.names)


def state(gram):
    return pickle.dumps(gram)


@pytest.mark.parametrize("size", [1, 2, 7, 120])
@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 0}, {"degree": 2, "interactions": True}, {"intercept": False}],
    ids=str,
)
def test_chunk_size_does_not_matter(options, offset, size):
    features = X + np.array([offset, 0])
    gram = gf.Gram(**options)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        assert gram.update(features[rows], y[rows], WEIGHTS[rows]) is gram
    assert_same_fit(gram.solve(), gf.least_squares(features, y, weights=WEIGHTS, **options))


def test_merge_order_does_not_matter_on_drifting_data():
    time = 1.7e9 + np.geomspace(1, 1e6, 120)
    parts = [gf.Gram(degree=3).update(time[i : i + 5], y[i : i + 5]) for i in range(0, 120, 5)]
    shuffled = [parts[i] for i in np.random.default_rng(1).permutation(len(parts))]
    whole = gf.least_squares(time, y, degree=3)
    for total in (
        sum(parts),
        reduce(lambda a, b: b + a, parts),
        sum(shuffled[:9]) + sum(shuffled[9:]),
    ):
        assert_same_fit(total.solve(), whole)


def test_several_targets_and_full_inference():
    Y = np.column_stack([y, X[:, 0] * X[:, 1]])
    fit = gf.Gram().update(X[:50], Y[:50]).update(X[50:], Y[50:]).solve()
    whole = gf.least_squares(X, Y)
    assert_same_fit(fit, whole)
    for member in ("rss", "r2", "rank", "singular_values", "cov"):
        assert_allclose(getattr(fit, member), getattr(whole, member), rtol=1e-9)
    assert_allclose(fit.predict_interval(X), whole.predict_interval(X), rtol=1e-9)


@pytest.mark.parametrize(
    "objective", [{"l2": 30}, {"l1": 200, "l2": 1}, {"positive": True}], ids=str
)
def test_penalties(objective):
    gram = gf.Gram().update(X[:50], y[:50]).update(X[50:], y[50:])
    assert_allclose(
        gram.solve(**objective).params, gf.least_squares(X, y, **objective).params, rtol=1e-10
    )


def test_sums_copies_and_fits_are_independent_of_later_updates():
    a, b = gf.Gram().update(X[:40], y[:40]), gf.Gram().update(X[40:], y[40:])
    before = state(a), state(b)
    for derived in (a + b, a + gf.Gram(), gf.Gram() + a, sum([a]), copy.copy(a), copy.deepcopy(a)):
        derived.update(X, y)
    assert (state(a), state(b)) == before
    fit = a.solve()
    a.update(X, -y)
    assert_same_fit(fit, gf.least_squares(X[:40], y[:40]))


def test_keeps_no_view_of_its_input():
    features, target = X.copy(), y.copy()
    gram = gf.Gram().update(features, target)
    features[:], target[:] = 0, 0
    assert_same_fit(gram.solve(), gf.least_squares(X, y))


def test_adding_a_gram_to_itself_doubles_the_rows():
    gram = gf.Gram().update(X, y)
    assert_same_fit((gram + gram).solve(), gf.least_squares(np.vstack([X, X]), np.r_[y, y]))


def test_a_pickle_goes_on_growing_and_its_size_is_that_of_the_terms():
    early = gf.Gram(degree=2).update(X[:20], y[:20])
    gram = pickle.loads(state(early)).update(X[20:], y[20:])
    assert_same_fit(gram.solve(), gf.least_squares(X, y, degree=2))
    assert len(state(gram)) <= len(state(early)) + 16  # the counts take a few more bytes
    assert pickle.loads(state(gf.Gram(degree=2))).update(X, y).solve().names == gram.solve().names


def test_updates_from_several_threads_all_count():
    gram = gf.Gram()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: gram.update(X[i : i + 1], y[i : i + 1]), range(120)))
    assert_same_fit(gram.solve(), gf.least_squares(X, y))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [3, np.nan]], [1, 2]), "X, column 1, is missing .* row 1"),
        (([[1, 2]], [np.inf]), "y is infinite at row 0"),
        (([[1, 2]], [1], [-1]), "weights is negative"),
        (([[1, 2, 3]], [1]), "has 2 columns"),
        (([[1, 2]], [1, 2]), "X has 1 rows, but y has 2"),
        (([[1, 2]], [[1, 2]]), "rows of y of shape"),
        (([[1, 2]], None), "y is required"),
    ],
)
def test_a_failed_update_changes_nothing(arguments, message):
    gram = gf.Gram().update(X, y)
    before = state(gram)
    with pytest.raises((TypeError, ValueError), match=message):
        gram.update(*arguments)
    assert state(gram) == before


def test_a_failed_first_update_does_not_settle_the_columns():
    gram = gf.Gram()
    with pytest.raises(ValueError, match="missing"):
        gram.update([np.nan], [1])
    assert gram.update(X, y).n_rows == 120


@pytest.mark.parametrize(
    ("options", "features", "target", "why"),
    [
        ({"degree": 2}, pd.DataFrame(COLUMNS), "y", "degree=1 against 2"),
        ({"intercept": False}, pd.DataFrame(COLUMNS), "y", "intercept=True against False"),
        ({"interactions": True}, pd.DataFrame(COLUMNS), "y", "interactions=False against True"),
        ({}, pd.DataFrame(COLUMNS), y, "2 columns against 3"),
        ({}, pd.DataFrame(COLUMNS), "a", r"\('a', 'b'\) against \('b', 'y'\)"),
        ({}, X, y, "against unnamed"),
        ({}, pd.DataFrame(COLUMNS), ["y"], "rows of y of shape"),
    ],
)
@pytest.mark.filterwarnings("ignore:interactions=True adds nothing")
def test_different_grams_refuse_to_add(options, features, target, why):
    other = gf.Gram(**options).update(features, target)
    with pytest.raises(ValueError, match=why):
        gf.Gram().update(pd.DataFrame(COLUMNS), "y") + other


def test_different_levels_refuse_to_add():
    table = pd.DataFrame({"kind": ["p", "q"], "y": [1, 2]})
    a, b = (gf.Gram(categorical={"kind": list(v)}).update(table, "y") for v in ("pq", "qp"))
    with pytest.raises(ValueError, match="column 'kind' has levels"):
        a + b


@pytest.mark.parametrize("other", [1, 0.5, None, "gram"])
def test_only_grams_add(other):
    with pytest.raises(TypeError):
        gf.Gram() + other
    with pytest.raises(TypeError):
        other + gf.Gram()


def test_empty_weightless_and_missing_chunks_add_no_rows():
    gram = gf.Gram(missing="drop").update(X[:0], y[:0]).update(X[:3] * 1e300, y[:3], np.zeros(3))
    gram.update(X[:4], np.full(4, np.nan))
    with pytest.raises(ValueError, match="no rows to fit"):
        gram.solve()
    fit = (gram + gf.Gram().update(X, y)).solve()
    assert (fit.n_rows, fit.n_dropped) == (120, 4)
    assert_array_equal(fit.params, gf.Gram().update(X, y).solve().params)


def test_dependent_columns_warn_until_more_rows_settle_them():
    gram = gf.Gram().update([[1, 1], [2, 2], [3, 3]], [3, 5, 7])
    with pytest.warns(gf.RankWarning, match="x0, x1"):
        assert_allclose(gram.solve().params, [1, 1, 1], rtol=1e-11)
    assert_allclose(gram.update([[1, 0]], [3]).solve().params, [1, 2, 0], atol=1e-11)


def test_frames_of_any_kind_are_matched_by_name():
    table = pd.DataFrame(COLUMNS | {"w": WEIGHTS})
    gram = gf.Gram().update(table[:40], "y", "w")
    gram.update(pl.from_pandas(table[40:80][["w", "y", "b", "a"]]), "y", "w")
    gram.update(pa.table(table[80:][["b", "a"]].to_dict("list")), y[80:], WEIGHTS[80:])
    assert_same_fit(gram.solve(), gf.least_squares(table, "y", weights="w"))
    with pytest.raises(ValueError, match="needs column 'b'"):
        gram.update(table[["a", "y"]], "y")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_chunks_need_not_hold_every_level(frame):
    table = frame(COLUMNS | {"kind": np.repeat(LEVELS["kind"], 40)})
    gram = gf.Gram(categorical=LEVELS)
    for start in range(0, 120, 30):
        gram.update(table[start : start + 30], "y")
    assert_same_fit(gram.solve(), gf.least_squares(table, "y", categorical=["kind"]))
    with pytest.raises(ValueError, match=r"'s'.* not among its known levels"):
        gram.update(frame({"a": [0], "b": [0], "y": [0], "kind": ["s"]}), "y")


def test_a_dtype_may_list_the_levels():
    table = pd.DataFrame(COLUMNS | {"kind": pd.Categorical(np.repeat(LEVELS["kind"], 40))})
    total = gf.Gram().update(table[:30], "y") + gf.Gram().update(table[30:], "y")
    assert_same_fit(total.solve(), gf.least_squares(table, "y"))
