"""Fits and Grams pickle as versioned plain data."""

import copy
import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stored.make import CASES, HERE, X, Y

import gramfit as gf

MEMBERS = ["params", "rss", "r2", "rank", "singular_values", "n_rows", "n_dropped", "n_iter"]
MEMBERS += ["converged", "stderr", "cov", "pvalues"]
WIDE = np.random.default_rng(0).normal(size=(5, 90))
GAPS = np.where(X == 1, np.nan, X)


def duplicated():
    with pytest.warns(gf.RankWarning):
        return gf.least_squares(X[:, [0, 1, 0]], Y)


EVERY_KIND = CASES | {
    "wide": (lambda: gf.least_squares(WIDE, Y[:5], l2=1), WIDE),
    "lasso": (lambda: gf.least_squares(X, Y, l1=3, intercept=False), X),
    "dependent": (duplicated, X[:, [0, 1, 0]]),
    "missing": (lambda: gf.least_squares(GAPS, Y, missing="drop"), GAPS),
    "sgd": (lambda: gf.sgd(gf.datasets.linear(2), max_iter=5, tol=0), X),
}


def observe(value, rows):
    """All that a fit tells, or a Gram's fit once it has grown further."""
    fit = value.update(rows[20:], Y[20:]).solve() if isinstance(value, gf.Gram) else value
    numbers = {name: getattr(fit, name) for name in MEMBERS if hasattr(fit, name)}
    numbers["predictions"] = fit.predict(rows)
    if fit.history:
        numbers |= {f"history.{name}": v for name, v in fit.history._asdict().items()}
    return numbers, (fit.param_names, fit.target_names, getattr(fit, "cov_type", None))


def assert_alike(restored, fresh, rows, rtol):
    (got, labels), (want, expected_labels) = observe(restored, rows), observe(fresh, rows)
    assert labels == expected_labels
    assert got.keys() == want.keys()
    for name, value in want.items():
        assert_allclose(got[name], value, rtol=rtol, err_msg=name)


@pytest.mark.parametrize("name", EVERY_KIND)
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_round_trip_changes_no_bit(name, clone):
    make, rows = EVERY_KIND[name]
    value = make()
    assert_alike(clone(value), value, rows, rtol=0)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("folder", ["format1"])
def test_stored_pickles_still_load(folder, name):
    make, rows = CASES[name]
    stored = pickle.loads((HERE / folder / f"{name}.pickle").read_bytes())
    # The least singular value of the ill-conditioned case is good only to ε times its condition.
    assert_alike(stored, make(), rows, rtol=1e-4 if name == "ill_conditioned" else 1e-9)
    if name == "ill_conditioned":
        assert_allclose(stored.predict(rows), make().predict(rows), rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", EVERY_KIND)
def test_only_plain_data_is_inside(name):
    """Nothing of the extension, whose name depends on the instruction set, nor of pandas."""
    operations = pickletools.genops(pickle.dumps(EVERY_KIND[name][0](), protocol=3))
    names = {argument for code, argument, _ in operations if code.name == "GLOBAL"}
    others = {name for name in names if not name.startswith(("numpy", "builtins "))}
    assert others in ({"gramfit._fit Fit"}, {"gramfit._gram Gram"})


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
