"""Typical scikit-learn programs, run with each import: python -m bench.pipelines [NAME...]

It prints the best time of `fit` and `predict` together, the same for the estimator's own part, and
how far the predictions differ, as a share of their spread. scikit-learn's iterative solvers stop
early by default, so the last column compares with them run to convergence.
"""

import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import gramfit.sklearn


def correlated(rng, rows, columns):
    mixed = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return mixed * rng.lognormal(0, 1, columns) + rng.normal(0, 5, columns)


def one_hot(rng):
    """200,000 rows of 5 numbers and categories of 300 and 12 levels; `LinearRegression`"""
    shop, month = rng.integers(300, size=200_000), rng.integers(12, size=200_000)
    X = pd.DataFrame(rng.normal(size=(len(shop), 5))).add_prefix("x")
    y = X.sum(axis=1) + rng.normal(size=300)[shop] + np.sin(month) + rng.normal(size=len(shop))
    encoder = make_column_transformer((OneHotEncoder(), ["shop", "month"]), remainder="passthrough")
    return (
        X.assign(shop=shop, month=month),
        y,
        lambda m: make_pipeline(clone(encoder), m.LinearRegression()),
    )


def text(rng):
    """20,000 texts of 40 words from 30,000; TF-IDF and `Ridge`"""
    frequencies = 1 / np.arange(1, 30_001)
    words = rng.choice(len(frequencies), (20_000, 40), p=frequencies / frequencies.sum())
    y = rng.normal(size=len(frequencies))[words].mean(axis=1) + rng.normal(0, 0.1, len(words))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return texts, y, lambda m: make_pipeline(TfidfVectorizer(), m.Ridge())


def scaling(rng):
    """100,000 × 50; `StandardScaler` and `LassoCV`"""
    X = correlated(rng, 100_000, 50)
    y = X[:, :10] @ (1 / X[:, :10].std(axis=0)) + rng.normal(0, 3, len(X))
    return X, y, lambda m: make_pipeline(StandardScaler(), m.LassoCV())


def multi_output(rng):
    """20,000 × 100 with 50 targets; `RidgeCV` with an alpha for each"""
    X = correlated(rng, 20_000, 100)
    Y = X @ (rng.normal(size=(100, 50)) * np.geomspace(1e-3, 1, 50)) + rng.normal(size=(len(X), 50))
    alphas = np.geomspace(0.1, 1e4, 6)
    return X, Y, lambda m: make_pipeline(StandardScaler(), m.RidgeCV(alphas, alpha_per_target=True))


def search(rng):
    """20,000 × 12 at degree 2; `GridSearchCV` over 6 `ElasticNet`s"""
    X = correlated(rng, 20_000, 12)
    y = X[:, 0] * X[:, 1] / X[:, :2].std(axis=0).prod() + X[:, 2] + rng.normal(size=len(X))
    grid = {"alpha": [0.001, 0.01, 0.1], "l1_ratio": [0.5, 0.9]}
    return (
        X,
        y,
        lambda m: make_pipeline(
            StandardScaler(), PolynomialFeatures(), GridSearchCV(m.ElasticNet(), grid)
        ),
    )


def stochastic(rng):
    """200,000 × 30; `StandardScaler` and `SGDRegressor`"""
    X = correlated(rng, 200_000, 30)
    y = X @ (0.2 / X.std(axis=0)) + rng.normal(size=len(X))
    return X, y, lambda m: make_pipeline(StandardScaler(), m.SGDRegressor(random_state=0))


PROGRAMS = {f.__name__: f for f in (one_hot, text, scaling, multi_output, search, stochastic)}


def timed(make, X, y):
    """The least milliseconds of three runs, and the predictions."""
    best = np.inf
    for _ in range(3):
        time.sleep(0.1)  # BLAS threads spin for a while after a call
        start = time.perf_counter()
        predictions = make().fit(X, y).predict(X)
        best = min(best, time.perf_counter() - start)
    return 1e3 * best, predictions


def converged(pipeline: Pipeline) -> Pipeline:
    if isinstance(pipeline[-1], linear_model.SGDRegressor):
        return pipeline
    tight = {"tol": 1e-12, "max_iter": 100_000}
    settings = {key: tight.get(key.split("__")[-1]) for key in pipeline.get_params()}
    return pipeline.set_params(**{key: value for key, value in settings.items() if value})


def main(names):
    print("| program | ms: gramfit | scikit-learn | last step | likewise | apart | converged |")
    for name in names or PROGRAMS:
        X, y, make = PROGRAMS[name](np.random.default_rng(0))
        libraries = gramfit.sklearn, linear_model
        (ours, mine), (theirs, default) = (timed(partial(make, m), X, y) for m in libraries)
        features = make(linear_model)[:-1].fit_transform(X)
        last = [timed(partial(clone, make(m)[-1]), features, y)[0] for m in libraries]
        tight = converged(make(linear_model)).fit(X, y).predict(X)
        apart = [np.max(np.abs(mine - other) / other.std(axis=0)) for other in (default, tight)]
        cells = [f"{t:.0f}" for t in (ours, theirs, *last)] + [f"{a:.0e}" for a in apart]
        print("|", " | ".join([PROGRAMS[name].__doc__, *cells]), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
