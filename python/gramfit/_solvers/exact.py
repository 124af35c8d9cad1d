"""Least squares by the normal equations."""

from functools import lru_cache
from typing import Any

import numpy as np

from gramfit._errors import BadValue
from gramfit._input.data import Data, Reader
from gramfit._input.factors import Factors
from gramfit._input.schema import Schema
from gramfit._input.sources import Source, is_source
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._options import Categorical, Options, flag
from gramfit._results.estimate import Estimate
from gramfit._results.fit import Fit
from gramfit._results.inference import check_cov_options
from gramfit._solvers.call import absorbed_by, rows_and_options
from gramfit._solvers.gram import read_pieces
from gramfit._solvers.several_passes import fit_in_passes

_EXACT = tuple(Estimate._field_defaults.values())[2:]


def least_squares(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    l1: float = 0,
    positive: bool = False,
    missing: str = "raise",
    categorical: Categorical = None,
    absorb: Any = None,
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
        X may also be a formula, such as ``"log(y) ~ a*b + I(c**2) + [d ~ z] | firm"``.
    y : array of shape (n,) or (n, k), or the name or names of columns of X
    data : data frame, Dask frame, or an iterable of frames
        What a formula is evaluated on. It may also stand in the place of `y`.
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
    absorb : the names of columns, or arrays of labels of shape (n,); one or a list
        Factors with an effect for each level, which are fitted without forming their dummies. They
        take the intercept's place, and are not penalised. See `Fit.effects`.
    cov_type : "classical", "known", "HC0", "HC1", "HC2", "HC3", "cluster" or "HAC"
        "known" takes the weights for the true 1/σ², and does not rescale the errors.
    clusters : as `absorb`, for ``cov_type="cluster"``
        Several cluster the errors in that many ways at once.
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
    if (
        type(X) is type(y) is np.ndarray
        and categorical is data is absorb is None
        and interactions is positive is robust is False
        and 1 == y.ndim <= X.ndim <= 2
        and len(X) == len(y) > 0
        and X.dtype.kind in "fiu"
        and y.dtype.kind in "fiub"
        and (weights is None or _is_column_like(weights, y))
        and missing == "raise"
    ):  # nothing to convert, which for small fits would be most of the time taken
        try:
            model = _plain_model(X.shape[1:], degree, intercept, l2, l1, threads)
        except TypeError:  # an option that cannot be hashed; its own check names it below
            pass
        else:
            members = (len(y), (X,), (y,), weights, None, model.schema, None, None, None, None)
            return Fit(solve_rows(model, tuple.__new__(Data, members), 0))

    X, y, options = rows_and_options(locals())
    if robust:
        check_cov_options(cov_type, clusters, lags)
        if l2 or l1 or positive:
            raise ValueError(f"{cov_type=} does not hold for a penalised or constrained fit")
    known, absorb = cov_type == "known", absorbed_by(options, absorb)
    if absorb is not None or (robust and not known):
        source = Source(
            X, y, weights, Factors.given(X, absorb, clusters), flag("progress", progress)
        )
        estimate = fit_in_passes(options, source, cov_type, lags, solve_rows)
    elif is_source(X, y):
        rows = read_pieces(options, X, y, weights, progress)
        if held := rows.unsummed():  # a short stream need not pay for sums that could be merged
            estimate = solve_rows(*held, rows.n_dropped, mergeable=bool(l1 or positive))
        else:
            estimate = rows.total().solve().warn_of_trouble()
    else:
        data = Reader(options).read(X, y, weights)
        model = make_model(data.schema, options)
        estimate = solve_rows(model, data, data.n_dropped)
    if known and not estimate.weighted:
        raise ValueError("cov_type='known' needs weights=, which are then the true 1/σ²")
    return Fit(estimate._replace(known=True) if known else estimate)


def _is_column_like(weights: Any, y: Any) -> bool:
    return type(weights) is np.ndarray and weights.shape == y.shape and weights.dtype.kind in "fiub"


@lru_cache(maxsize=64, typed=True)
def _plain_model(
    row_shape: tuple[int, ...],
    degree: int,
    intercept: bool,
    l2: float,
    l1: float,
    threads: int | None,
) -> Model:
    """Checking the options takes longer than a small fit."""
    return Model(Schema(row_shape[0] if row_shape else 1), Options.of(locals()))


def solve_rows(model: Model, data: Data, n_dropped: int, mergeable: bool = False) -> Estimate:
    """If `mergeable`, the sums are made fit for further rows and other penalties too."""
    table, threads = model.view(data), model.threads(data.rows)
    try:
        solution, untroubled = core.least_squares(
            table, model.terms, model.objective, mergeable, threads
        )
    except BadValue as bad:
        raise table.explain(bad) from None
    members = (solution, model, n_dropped, data.weights is not None)
    estimate = tuple.__new__(Estimate, members + _EXACT)  # quicker than its own constructor
    return estimate if untroubled else estimate.warn_of_trouble()
