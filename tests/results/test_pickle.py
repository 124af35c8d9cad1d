"""Fits and Grams pickle as versioned plain data."""

import copy
import json
import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stored.make import CASES, HERE, WIDE, X, Y, reported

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
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("folder", ["format1"])
def test_stored_pickles_report_what_they_did(folder, name):
    stored = pickle.loads((HERE / folder / f"{name}.pickle").read_bytes())
    got = reported(stored, CASES[name][1])
    want = json.loads((HERE / folder / f"{name}.json").read_text())
    # The least singular value of the ill-conditioned case is good only to ε times its condition.
    rtol = 1e-4 if name == "ill_conditioned" else 1e-9
    if "singular_values" in want:  # and one that is exactly 0 is rounding
        values, expected = got.pop("singular_values"), want.pop("singular_values")
        assert_allclose(
            values,
            expected,
            rtol=rtol,
            atol=1e-14 * expected[0] * (expected[-1] < 1e-14 * expected[0]),
        )
    assert_alike(got, want, rtol)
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


def test_an_empty_gram_keeps_its_options():
    restored = pickle.loads(pickle.dumps(gf.Gram(degree=2, intercept=False)))
    expected = gf.Gram(degree=2, intercept=False).update(X, Y).solve()
    assert_array_equal(restored.update(X, Y).solve().params, expected.params)
