"""Predictions from a finished fit."""

from functools import partial

import numpy as np

import gramfit as gf

from ..job import Job, Target, plane


def fitted(rows, features, degree):
    X, y = plane(rows, features)
    return X, gf.least_squares(X[:10_000], y[:10_000], degree=degree, intercept=False)


def predict(X, fit):
    return lambda: fit.predict(X)


def numpy_predict(X, fit, order):
    X, coef = np.asarray(X, order=order), fit.coef.reshape(-1, X.shape[1])
    buffer = np.empty_like(X)

    def run():
        prediction, power = X @ coef[0], X
        for weights in coef[1:]:
            power = np.multiply(power, X, out=buffer)
            prediction += power @ weights
        return prediction

    return run


JOBS = [
    Job(
        name,
        1_000_000,
        32,
        predict,
        {f"numpy_{order}": partial(numpy_predict, order=order) for order in "CF"},
        (Target(ratio),),
        partial(fitted, degree=degree),
        degree=degree,
        flops=lambda rows, terms: 2 * rows * terms,
    )
    for name, degree, ratio in (("predict-1Mx32", 1, 1), ("predict-degree4-1Mx32", 4, 8))
]
