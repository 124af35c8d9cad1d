"""Fits and Grams pickle as versioned plain data."""

import copy
import json
import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stored.make import CASES, DATED, HERE, STORED, WIDE, X, Y, reported

import gramfit as gf

pytestmark = pytest.mark.filterwarnings("ignore::gramfit.RankWarning")

GAPS = np.where(X == 1, np.nan, X)
EVERY_KIND = CASES | {
    "wide ridge": (lambda: gf.least_squares(WIDE, Y[:6], l2=1), WIDE),
    "lasso through 0": (lambda: gf.least_squares(X, Y, l1=3, intercept=False), X),
    "missing": (lambda: gf.least_squares(GAPS, Y, missing="drop"), GAPS),
    "sgd": (lambda: gf.sgd(gf.datasets.linear(2), max_iter=5, tol=0), X),
}


def assert_alike(got, want, rtol):
    assert got.keys() == want.keys()
    for name, value in want.items():
        if np.asarray(value).dtype.kind == "U":
            assert got[name] == value, name
        else:
            assert_allclose(got[name], value, rtol=rtol, err_msg=name)


@pytest.mark.parametrize("name", EVERY_KIND)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_round_trip_changes_no_bit(name, clone):
    make, rows = EVERY_KIND[name]
    value = make()
    assert_alike(reported(clone(value), rows), reported(value, rows), rtol=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(("folder", "name"), STORED)
def test_stored_pickles_report_what_they_did(folder, name):
    loaded = pickle.loads((HERE / folder / f"{name}.pickle").read_bytes())
    got = reported(loaded, CASES[name][1])
    want = json.loads((HERE / folder / f"{name}.json").read_text())
    rtol = 1e-4 if name == "ill_conditioned" else 1e-9  # ε times its condition
    if "singular_values" in want:  # LAPACK's are good to about ε of the largest, and vary by build
        values, expected = got.pop("singular_values"), want.pop("singular_values")
        noise = 1e-14 if expected[-1] < 1e-14 * expected[0] else np.finfo(float).eps
        assert_allclose(values, expected, rtol=rtol, atol=noise * expected[0])
    assert_alike({name: got[name] for name in want}, want, rtol)  # later releases tell more
    if "predictions" in want:
        assert_allclose(got["predictions"], want["predictions"], rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", [name for name in EVERY_KIND if name != "reference"])
def test_only_plain_data_is_inside(name):
    """Nothing private, which may move, nor of pandas."""
    operations = pickletools.genops(pickle.dumps(EVERY_KIND[name][0](), protocol=3))
    names = {argument for code, argument, _ in operations if code.name == "GLOBAL"}
    others = {name for name in names if not name.startswith(("numpy", "builtins "))}
    assert others
    assert {name.split()[0] for name in others} <= {
        "gramfit",
        "gramfit.sklearn",
        "gramfit.datasets",
    }


@pytest.mark.parametrize("name", ["plain", "gram"])
@pytest.mark.parametrize("version", [99, None])
def test_an_unknown_version_is_refused(name, version):
    value = CASES[name][0]()
    with pytest.raises(ValueError, match=f"pickled in format {version}"):
        object.__new__(type(value)).__setstate__(value.__getstate__() | {"format": version})


def test_the_size_does_not_grow_with_the_rows():
    few, many = (gf.least_squares(np.tile(X, (k, 1)), np.tile(Y, k)) for k in (1, 1000))
    assert len(pickle.dumps(many)) < 2 * len(pickle.dumps(few)) < X.nbytes * 10


@pytest.mark.parametrize("merged", [False, True])
def test_sums_are_stored_as_one_triangle(merged):
    rows = np.random.default_rng(0).normal(size=(400, 200))
    gram = gf.Gram().update(rows, rows[:, 0] ** 2)
    gram = gram + gf.Gram().update(rows + 3, rows[:, 1]) if merged else gram
    triangle = 16 * 201 * 202 / 2  # of double-doubles
    for value in (gram, gram.solve()):
        assert triangle < len(pickle.dumps(value)) < 1.1 * triangle
    assert_array_equal(pickle.loads(pickle.dumps(gram)).solve().stderr, gram.solve().stderr)


@pytest.mark.parametrize("name", EVERY_KIND)
def test_a_compact_fit_predicts_the_same_and_claims_no_inference(name):
    make, rows = EVERY_KIND[name]
    if not isinstance(fit := make(), gf.Fit):
        return
    compact = pickle.loads(pickle.dumps(fit.compact().compact()))
    kept, whole = reported(compact, rows), reported(fit, rows)
    lost = {"rank", "singular_values", "stderr", "cov", "pvalues", "cov_type"}
    assert_alike(kept, {key: whole[key] for key in whole.keys() - lost}, rtol=0)
    assert "std err" not in compact.summary()
    with pytest.raises(gf.UnavailableError):
        compact.predict_interval(rows)


def test_an_empty_gram_keeps_its_options():
    restored = pickle.loads(pickle.dumps(gf.Gram(degree=2, intercept=False)))
    expected = gf.Gram(degree=2, intercept=False).update(X, Y).solve()
    assert_array_equal(restored.update(X, Y).solve().params, expected.params)


def stored(name):
    return pickle.loads((HERE / "format1" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ["boolean", "no_intercept", "dates", "boolean_gram", "groups"])
def test_format_1_keeps_its_meaning_when_pickled_again(name):
    again, rows = pickle.loads(pickle.dumps(stored(name))), CASES[name][1]
    assert_alike(reported(again, rows), reported(stored(name), rows), rtol=0)


def test_format_1_takes_dates_as_seconds_too():
    seconds = DATED.assign(day=DATED.day.astype("int64"))
    assert_array_equal(stored("dates").predict(seconds), stored("dates").predict(DATED))


@pytest.mark.parametrize(
    ("name", "why"),
    [("boolean_gram", "'any' against 'boolean'"), ("no_intercept_gram", "format 1")],
)
def test_a_format_1_gram_does_not_add_to_one_of_other_terms(name, why):
    with pytest.raises(ValueError, match=why):
        stored(name) + CASES[name][0]()
    with pytest.raises(ValueError, match="do not add"):
        CASES[name][0]() + stored(name)


def damages(state, path=()):
    """Each way to spoil one entry of a state. The core's own states are the core's to check."""
    for key, value in state.items():
        if key == "format":
            continue
        spoiled = [object()] if key == "loss" else [KeyError, object()]  # older files lack that
        if isinstance(value, np.ndarray):
            spoiled += [value[..., None], np.concatenate([value, value[:1]])] if len(value) else []
            spoiled += [] if key == "keys" else [value.astype(np.float32)]
        if key in ("backend", "categorical"):  # anything may name a column
            spoiled = [KeyError]
        yield from (((*path, key), each) for each in spoiled)
        if key in ("options", "schema", "robust", "history") and value:
            yield from damages(value, (*path, key))


def assert_damaged(value, path, replacement):
    state = inner = copy.deepcopy(value.__getstate__())
    for key in path[:-1]:
        inner = inner[key]
    if replacement is KeyError:
        del inner[path[-1]]
    else:
        inner[path[-1]] = replacement
    with pytest.raises(ValueError, match=f"pickle of this {type(value).__name__} is damaged"):
        object.__new__(type(value)).__setstate__(state)


@pytest.mark.parametrize("name", ["plain", "frame", "history", "gram", "groups", "rolling"])
def test_every_spoiled_entry_is_noticed(name):
    value = CASES[name][0]()
    for path, replacement in damages(value.__getstate__()):
        assert_damaged(value, path, replacement)


@pytest.mark.parametrize(
    ("name", "path", "replacement"),
    [
        ("groups", ["status"], np.array([0, 4, 0], np.uint8)),
        ("groups", ["grouped"], False),
        ("rolling", ["grouped"], True),
        ("groups", ["options", "degree"], 2),
        ("groups", ["schema", "levels"], (None, ("a", "b"))),
        ("groups", ["schema", "full"], 1),
        ("frame", ["schema", "full"], 0),
        ("frame", ["schema", "columns"], ("dose",)),
        ("frame", ["robust", "unscaled"], []),
        ("frame", ["robust", "scales"], [1.0, 1.0]),
        ("plain", ["schema", "y_shape"], (3,)),
        ("plain", ["schema", "y_names"], ("y",)),
        ("plain", ["schema", "kinds"], ("text",)),
        ("plain", ["options", "degree"], 3),
        ("gram", ["schema", "width"], 3),
        ("gram", ["schema", "y_shape"], (2,)),
        ("gram", ["schema"], None),
        ("gram", ["n_dropped"], -1),
    ],
)
def test_entries_that_disagree_are_noticed(name, path, replacement):
    assert_damaged(CASES[name][0](), path, replacement)


@pytest.mark.parametrize("member", gf.CrossValidation._fields)
def test_a_damaged_cross_validation_is_noticed(member):
    damaged = CASES["k_fold"][0]()._replace(**{member: np.zeros(7)})
    with pytest.raises(ValueError, match="pickle of this CrossValidation is damaged"):
        pickle.loads(pickle.dumps(damaged))


@pytest.mark.parametrize("member", ["keys", "n_rows"])
@pytest.mark.parametrize("clone", [copy.copy, lambda value: pickle.loads(pickle.dumps(value))])
def test_the_keys_of_fits_cannot_be_written(member, clone):
    fits = clone(gf.fit_groups(X, Y, np.arange(48) % 2))
    with pytest.raises(AttributeError):
        setattr(fits, member, np.arange(1000))
    with pytest.raises(ValueError, match="read-only"):
        getattr(fits, member)[0] = 7
