"""Least squares by the normal equations."""

from typing import Any

import numpy as np

from gramfit import _core
from gramfit._arguments import Categorical
from gramfit._batches import is_stream
from gramfit._data import Reader, read
from gramfit._errors import BadValue
from gramfit._fit import Fit
from gramfit._gram import Gram
from gramfit._inference import check_cov_options
from gramfit._lazy import is_dask
from gramfit._model import make_model
from gramfit._options import number, threads_for


def least_squares(
    X: Any,
    y: Any = None,
    *,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    l1: float = 0,
    positive: bool = False,
    missing: str = "raise",
    categorical: Categorical = None,
    cov_type: str = "classical",
    clusters: Any = None,
    lags: int | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Fit:
    """Minimise ½Σw·r² + ½·l2·‖coef‖² + l1·‖coef‖₁, to 11 digits whatever the units and offsets.

    Parameters
    ----------
    X : array of shape (n, p) or (n,), data frame, sparse matrix, Dask collection, or batches
        Batches are an iterable of ``(X, y)`` or ``(X, y, weights)``, or of frames with `y` a name.
    y : array of shape (n,) or (n, k), or the name or names of columns of X
    degree : int
        Powers 1..degree of each feature, ordered by power; 0 fits the intercept alone.
    interactions : bool
        Also the cross terms, in the order of scikit-learn's ``PolynomialFeatures``.
    intercept : bool
        It is never penalised.
    weights : array of shape (n,) or a column's name, optional
        Precisions, 1/σ². A zero weight drops its row, from the degrees of freedom too.
    l2, l1 : float
        Ridge and lasso penalties on the raw coefficients. Scikit-learn's ``Ridge(alpha)`` is
        ``l2=alpha``, and its ``Lasso(alpha)`` is ``l1=alpha * Σw``.
    positive : bool
        Keep the coefficients non-negative.
    missing : "raise" or "drop"
        What to do with rows that hold NaN or null.
    categorical : list of names, or dict of name to levels, optional
        Columns to code as dummies against their first level, beside those of a categorical dtype.
    cov_type : "classical", "HC0", "HC1", "HC2", "HC3", "cluster" or "HAC"
    clusters : labels of shape (n,) or a column's name, for ``cov_type="cluster"``
    lags : int, for ``cov_type="HAC"``
    threads : int, optional
        By default ``GRAMFIT_THREADS``, else ``OMP_NUM_THREADS``, else the usable CPUs.
    progress : bool
        Show a bar while batches or Dask blocks are read.

    Warns
    -----
    RankWarning
        If columns are dependent. The coefficients are then those of least norm.
    AccuracyWarning
        If fewer than 11 digits can be assured.

    Examples
    --------
    >>> seconds = 1.7e9 + np.arange(6)
    >>> gf.least_squares(seconds, [1, 3, 5, 7, 9, 11]).coef
    array([2.])
    """
    robust = cov_type != "classical" or clusters is not None or lags is not None
    if robust:
        check_cov_options(cov_type, clusters, lags)
        if l2 or l1 or positive:
            raise ValueError(
                f"cov_type={cov_type!r} does not hold for a penalised or constrained fit"
            )

    if type(X) is not np.ndarray and (is_dask(X) or is_stream(X, y)):
        if robust:
            raise ValueError(
                f"cov_type={cov_type!r} needs a second pass, so the rows must be in memory"
            )
        l2, l1 = number("l2", l2), number("l1", l1)  # before the stream is spent
        gram = Gram(
            degree=degree,
            interactions=interactions,
            intercept=intercept,
            missing=missing,
            categorical=categorical,
            threads=threads,
        )
        return gram._consume(X, y, weights, progress).solve(l2=l2, l1=l1, positive=positive)

    if clusters is None:
        data = read(X, y, weights, missing, categorical)
    else:
        data = Reader(missing, categorical).read(X, y, weights, ("clusters", clusters))
    model = make_model(data.schema, degree, interactions, intercept, l2, l1, positive)
    table = model.view(data)
    workers = threads_for(data.rows * model.size, threads)
    try:
        solution, untroubled = _core.least_squares(table, model.terms, model.objective, workers)
    except BadValue as bad:
        raise table.explain(bad) from None

    fit = Fit(solution, model)
    if weights is not None or threads is not None or missing != "raise":
        fit._note_data(data, missing, threads)
    if robust:
        fit._note(_robust=fit._robust_covariance(table, cov_type, lags, workers))
    return fit if untroubled else fit._warn_of_trouble()
