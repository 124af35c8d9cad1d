"""Choosing a penalty by cross-validation, on the same folds as scikit-learn."""

from functools import partial

import numpy as np
import pytest

import gramfit as gf

from ..job import Job, Target, plane

FOLDS = 5
RIDGE_ALPHAS = np.geomspace(1e-2, 1e4, 50)
LASSO_ALPHAS = np.geomspace(0.3, 3e-4, 100)


def consecutive_folds(rows):
    return np.arange(rows) * FOLDS // rows


def ridge(X, y, cv):
    folds = consecutive_folds(len(y)) if cv else "loo"

    def run():
        result = gf.cross_validate(X, y, l2=RIDGE_ALPHAS, folds=folds)
        return result.mse.min(), result.best.intercept

    return run


def sklearn_ridge(X, y, cv):
    estimator = pytest.importorskip("sklearn.linear_model").RidgeCV
    scoring = "neg_mean_squared_error" if cv else None

    def run():
        result = estimator(RIDGE_ALPHAS, cv=cv, scoring=scoring).fit(X, y)
        return -result.best_score_, result.intercept_

    return run


def lasso(X, y):
    folds = consecutive_folds(len(y))

    def run():
        result = gf.cross_validate(X, y, l1=LASSO_ALPHAS * len(y), folds=folds)
        return np.append(result.mse, result.best.coef)

    return run


def sklearn_lasso(X, y):
    estimator, X = pytest.importorskip("sklearn.linear_model").LassoCV, np.asfortranarray(X)

    def run():
        result = estimator(alphas=LASSO_ALPHAS, cv=FOLDS).fit(X, y)
        return np.append(result.mse_path_.mean(axis=1), result.coef_)

    return run


JOBS = [
    *(
        Job(
            f"ridge-{name}-200kx32",
            200_000,
            32,
            partial(ridge, cv=cv),
            {"sklearn": partial(sklearn_ridge, cv=cv)},
            (Target(ratio),),
            plane,
            slow=("sklearn",),
        )
        for name, cv, ratio in (("5fold", FOLDS, 300), ("loo", None, 20))
    ),
    Job(
        "lasso-5fold-200kx32",
        200_000,
        32,
        lasso,
        {"sklearn": sklearn_lasso},
        (Target(15),),
        plane,
        tolerance=0.01,  # the peer stops at a gap of 1e-4, and the error goes with its root
    ),
]
