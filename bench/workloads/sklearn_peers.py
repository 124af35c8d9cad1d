"""scikit-learn, at its default tolerances."""

import numpy as np
from sklearn import linear_model

from .problem import FOLDS


def fit_estimator(module, problem, data, dtype=None, **options):
    """The estimator of `module` for the problem's penalty, after converting X if `dtype` is set."""
    (X, y, weights), l1, l2 = data, problem.l1, problem.l2
    name, penalties = {
        "none": ("LinearRegression", {}),
        "ridge": ("Ridge", {"alpha": l2}),
        "lasso": ("Lasso", {"alpha": l1 / len(y)}),
        "elastic net": ("ElasticNet", {"alpha": (l1 + l2) / len(y), "l1_ratio": 0.5}),
    }[problem.workload.penalty]
    make = getattr(module, name)

    def run():
        model = make(**penalties, **options).fit(_convert(X, dtype), y, sample_weight=weights)
        return model.intercept_, model.coef_.T

    return run


def fit_ridge_cv(module, problem, data, dtype=None):
    (X, y, weights), alphas = data, problem.l2_grid
    return lambda: -module.RidgeCV(alphas).fit(_convert(X, dtype), y, weights).best_score_


def fit_lasso_cv(module, problem, data, dtype=None):
    (X, y, weights), alphas = data, problem.l1_grid / problem.workload.rows

    def run():
        model = module.LassoCV(alphas=alphas, cv=FOLDS)
        return model.fit(_convert(X, dtype), y, sample_weight=weights).mse_path_

    return run


def _convert(X, dtype):
    return X if dtype is None else np.asarray(X, dtype)


def estimator(problem, **options):
    order = "C" if problem.workload.penalty == "ridge" else "F"
    return fit_estimator(linear_model, problem, problem.for_peer(order), **options)


def leave_one_out(problem, dtype=None):
    return fit_ridge_cv(linear_model, problem, problem.for_peer(), dtype)


def lasso_path(problem, dtype=None):
    return fit_lasso_cv(linear_model, problem, problem.for_peer("F"), dtype)
