"""cross_validate agrees with refitting, and with scikit-learn."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import KFold, TimeSeriesSplit

import gramfit as gf


def offset_data(n, targets=()):
    rng = np.random.default_rng(n)
    t = rng.random(n)
    X = np.c_[1990 + 30 * t, 1e6 + rng.normal(size=n)]
    y = (np.sin(4 * t) + 0.1 * rng.normal(size=(*targets, n))).T + 100
    return X, y, rng.uniform(0.2, 5, n)


def refit_errors(X, y, weights, splits, l1=0, **options):
    for train, test in splits:
        share = weights[train].sum() / weights.sum()
        fit = gf.least_squares(X[train], y[train], weights=weights[train], l1=l1 * share, **options)
        yield fit.mse(X[test], y[test], weights[test]), fit.score(X[test], y[test], weights[test])


@pytest.mark.parametrize("targets", [(), (2,)])
@pytest.mark.parametrize("splitter", [KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(3)])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"positive": True}], ids=str)
def test_folds_match_refits_on_offset_data(splitter, targets, options):
    X, y, weights = offset_data(900, targets)
    splits = list(splitter.split(X))
    grid = {
        "degree": [2, 1] if "intercept" in options else [2, 0, 1],
        "l2": [0, 5],
        "l1": [0.5, 0, 20],
    }
    result = gf.cross_validate(X, y, folds=splits, weights=weights, **grid, **options)
    for index in np.ndindex(result.mse.shape):
        point = {name: values[i] for (name, values), i in zip(grid.items(), index, strict=True)}
        mse, r2 = np.transpose(list(refit_errors(X, y, weights, splits, **point, **options)))
        assert_allclose(result.fold_mse[index], mse, rtol=1e-9)
        assert_allclose(result.fold_r2[index], r2, rtol=1e-9, atol=1e-9)
        pooled = np.average(mse, weights=[weights[test].sum() for _, test in splits])
        assert_allclose(result.mse[index], pooled, rtol=1e-9)
    best = gf.least_squares(X, y, weights=weights, **result.chosen, **options)
    assert_allclose(result.best.predict(X), best.predict(X), rtol=1e-11)


@pytest.mark.parametrize("targets", [(), (2,)])
@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_matches_refits(targets, intercept):
    X, y, weights = offset_data(30, targets)
    degrees, l2s = [1, 3, 0][: 2 + intercept], [1e6, 0, 1e-9, 0.3, 0.3]
    result = gf.cross_validate(
        X, y, degree=degrees, l2=l2s, folds="loo", weights=weights, intercept=intercept
    )
    splits = list(KFold(30).split(X))
    for (d, degree), (i, l2) in itertools.product(enumerate(degrees), enumerate(l2s)):
        mse = [
            e
            for e, _ in refit_errors(
                X, y, weights, splits, degree=degree, l2=l2, intercept=intercept
            )
        ]
        assert_allclose(result.fold_mse[d, i, 0], mse, rtol=1e-8, atol=1e-12)
        assert_allclose(result.mse[d, i, 0], np.average(mse, weights=weights), rtol=1e-9)


def test_ridge_agrees_with_scikit_learn():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    alphas = np.logspace(-2, 4, 13)
    theirs = RidgeCV(alphas, store_cv_results=True).fit(X, y)
    ours = gf.cross_validate(X, y, l2=alphas, folds="loo")
    assert_allclose(ours.mse.ravel(), theirs.cv_results_.mean(axis=0), rtol=1e-9)
    assert ours.chosen["l2"] == theirs.alpha_
    assert_allclose(ours.best.coef, theirs.coef_, rtol=1e-8)


def test_lasso_agrees_with_scikit_learn():
    X, y = load_diabetes(return_X_y=True)
    theirs = LassoCV(alphas=np.geomspace(2, 0.002, 20), cv=5, tol=1e-13, max_iter=10**6).fit(X, y)
    ours = gf.cross_validate(X, y, l1=theirs.alphas_ * len(y), folds=KFold(5).split(X))
    assert_allclose(ours.fold_mse[0, 0], theirs.mse_path_, rtol=1e-8)


def test_labels_and_dropped_rows():
    X, y, _ = offset_data(200)
    frame = pd.DataFrame({"t": X[:, 0], "y": y, "site": np.resize(list("abc"), 200)})
    holed = frame.copy()
    holed.loc[::9, "t"] = np.nan
    for folds, columns in (("site", ["t", "y", "site"]), (4, ["t", "y"]), ("loo", ["t", "y"])):
        dropped = gf.cross_validate(holed[columns], "y", degree=[1, 2], folds=folds, missing="drop")
        clean = gf.cross_validate(holed[columns].dropna(), "y", degree=[1, 2], folds=folds)
        assert_allclose(dropped.mse, clean.mse, rtol=1e-11)
        assert dropped.best.n_dropped == 23
    splits = [(np.flatnonzero(frame.site != s), np.flatnonzero(frame.site == s)) for s in "abc"]
    expected = [e for e, _ in refit_errors(X[:, 0], y, np.ones(200), splits)]
    assert_allclose(
        gf.cross_validate(frame, "y", folds="site").fold_mse.ravel(), expected, rtol=1e-10
    )


def test_the_seed_alone_sets_the_folds():
    X, y, _ = offset_data(50_000)
    first, again, other = (
        gf.cross_validate(X, y, l2=np.arange(9), seed=seed, threads=threads).fold_mse
        for seed, threads in ((0, 1), (0, 3), (1, 1))
    )
    assert_array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize("folds", [3, "loo"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_errors_beyond_float64_do_not_tie(folds, scale):
    x = np.arange(9.0)
    with pytest.raises(ValueError, match="rescale"):
        gf.cross_validate(x, scale * x, degree=[0, 1], folds=folds)
    assert gf.cross_validate(x, scale**0.5 * x, degree=[0, 1], folds=folds).chosen["degree"] == 1


def test_a_row_that_cannot_be_left_out_rules_out_its_model():
    result = gf.cross_validate([0, 1, 2], [1, 0, 3], degree=[2, 0], folds="loo")
    assert np.isinf(result.mse[0]).all()
    assert result.chosen["degree"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be at least 2"),
        ({"folds": 7}, "folds must be at most 6"),
        ({"folds": KFold(3)}, "splitter.split"),
        ({"folds": 2.5}, "folds must be an integer"),
        ({"folds": [0] * 6}, "two distinct"),
        ({"folds": [0, 1]}, "folds has 2"),
        ({"folds": [([0, 1], [6])]}, "outside"),
        ({"folds": [([0, 1], [])]}, "non-empty"),
        ({"folds": "loo", "l1": 1}, "only for ridge"),
        ({"l2": []}, "l2 is an empty"),
        ({"l1": [1, -1]}, "l1 must be"),
        ({"degree": [1.5]}, "degree must be"),
        ({"weights": [1, 1, 1, 1, 1, -1]}, "negative"),
        ({"weights": [1, 1, 1, 1, 1, np.nan], "folds": [([0, 1], [2])]}, "row 5"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gf.cross_validate(np.arange(6), np.arange(6) ** 2, **options)


def test_one_row_has_no_r2():
    x, observed = np.arange(1.0, 7), [11, 13, 12, 15, 14, 18]
    result = gf.cross_validate(x, observed, folds=[0, 0, 1, 1, 1, 2])
    assert np.isnan(result.fold_r2).ravel().tolist() == [False, False, True]
    assert np.isnan(result.best.score([1], [11]))
    assert np.isnan(result.best.score([1, 2], [11, 13], weights=[1, 0]))
