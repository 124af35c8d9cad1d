"""The peers' exact fits. Each returns the parameters, the intercept first."""

import numpy as np
import pytest


def powers(X, degree):
    """[X, X², …] in Fortran order, each power written in place from the one before."""
    if degree == 1:
        return X
    rows, width = X.shape
    terms = np.empty((rows, width * degree), order="F")
    terms[:, :width] = X
    for start in range(width, width * degree, width):
        np.multiply(
            terms[:, start - width : start], terms[:, :width], out=terms[:, start : start + width]
        )
    return terms


def column_names(X):
    return [f"x{j}" for j in range(X.shape[1])]


def columns(X, **others):
    """Contiguous columns by name, for any kind of frame."""
    return dict(zip(column_names(X), np.ascontiguousarray(X.T), strict=True)) | others


def polars_frame(X, **others):
    return pytest.importorskip("polars").DataFrame(columns(X, **others))


def normal_equations(X, y, degree=1, order="C"):
    """The intercept's row of the Gram comes from BLAS too, so X is never copied."""
    X, ones = np.asarray(X, order=order), np.ones(len(y))

    def run():
        terms = powers(X, degree)
        size = terms.shape[1] + 1
        gram, moments = np.empty((size, size)), np.empty(size)
        gram[0, 0] = len(y)
        gram[0, 1:] = gram[1:, 0] = ones @ terms
        gram[1:, 1:] = terms.T @ terms
        moments[0], moments[1:] = ones @ y, y @ terms
        return np.linalg.solve(gram, moments)

    return run


def lstsq(X, y, degree=1):
    X = np.asfortranarray(X)

    def run():
        design = np.ones((len(y), X.shape[1] * degree + 1), order="F")
        design[:, 1:] = powers(X, degree)
        return np.linalg.lstsq(design, y)[0]

    return run


def estimator_params(estimator):
    return np.append(estimator.intercept_, estimator.coef_)


def linear_regression(X, y, degree=1, module="sklearn.linear_model", order="F"):
    """The `LinearRegression` of scikit-learn, or of a module that stands in for it."""
    estimator, X = pytest.importorskip(module).LinearRegression, np.asarray(X, order=order)
    return lambda: estimator_params(estimator().fit(powers(X, degree), y))


def intelex(X, y, degree=1):
    return linear_regression(X, y, degree, "sklearnex.linear_model", "C" if degree == 1 else "F")


def polars_ds(X, y, degree=1):
    pds, pl = pytest.importorskip("polars_ds"), pytest.importorskip("polars")
    frame = polars_frame(X, y=y)
    terms = [
        (pl.col(name) ** k).alias(f"{name}^{k}") if k > 1 else name
        for k in range(1, degree + 1)
        for name in column_names(X)
    ]
    query = pds.lin_reg(*terms, target="y", add_bias=True, null_policy="ignore")
    if frame.select(query).item() is None:
        pytest.skip("polars_ds gives no answer at this size")
    return lambda: np.roll(frame.select(query).item().to_numpy(), 1)  # its bias comes last
