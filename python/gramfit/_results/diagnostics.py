"""Checks of a fit's assumptions: influential rows, collinearity, and unequal variances."""

from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Floats, frozen
from gramfit._errors import UnavailableError
from gramfit._input.data import Data
from gramfit._native import core
from gramfit._results.estimate import Estimate
from gramfit._results.hypotheses import HypothesisTest, chi_squared_test
from gramfit._results.inference import Inference

#: The same rows give the same residual norm to far better than this, and other rows hardly ever.
_SAME_ROWS = 1e-6


class Influence(NamedTuple):
    """How much each row sways a fit. A row that was dropped, or has no weight, is NaN.

    With several targets, all but `leverage` have a column for each.

    Examples
    --------
    >>> x, y = [1, 2, 3, 4, 10], [2, 4, 3, 6, 9]
    >>> gf.least_squares(x, y).influence(x, y).leverage.round(2)
    array([0.38, 0.28, 0.22, 0.2 , 0.92])
    """

    residuals: Floats  #: y less the fitted value, not weighted
    leverage: Floats  #: the diagonal of the hat matrix
    studentized: Floats  #: each residual over its standard error, with σ from the other rows
    cooks: Floats  #: Cook's distance


def influence(estimate: Estimate, inference: Inference, X: Any, y: Any, weights: Any) -> Influence:
    return _influence(estimate, inference, _fitted_rows(estimate, X, y, weights))


def breusch_pagan(
    estimate: Estimate, inference: Inference, X: Any, y: Any, weights: Any
) -> HypothesisTest:
    """Koenker's form: n·R² of the squared residuals on the terms and a constant."""
    model, data = estimate.model, _fitted_rows(estimate, X, y, weights)
    residuals = _influence(estimate, inference, data).residuals.reshape(data.rows, -1)
    norms = estimate.solution.residual_norms
    squares = residuals / np.where(norms > 0, norms, np.inf)
    if data.weights is not None:
        squares *= np.sqrt(np.abs(data.dense(data.weights)))
    squares **= 2
    rows = data._replace(targets=(squares,), weights=None, keep=data.live())
    threads = model.threads(data.rows)
    auxiliary, _ = core.least_squares(rows, model.terms, core.Objective(True), False, threads)
    return chi_squared_test(estimate, auxiliary.rows * auxiliary.r2(True), auxiliary.rank)


def variance_inflation(estimate: Estimate) -> Floats:
    """A coefficient's variance at σ = 1, times its column's centred sum of squares."""
    solution, threads = estimate.solution, estimate.threads
    _refuse_two_stage(estimate, "variance inflation factors")
    if not solution.has_gram:
        estimate.unknown("vif")
    errors = np.hypot.reduce(solution.covariance(True, threads).params_root(), axis=1)
    spreads = np.append(0, np.hypot.reduce(solution.feature_root(True, threads), initial=0))
    factors = (errors * spreads)[estimate.model.slopes] ** 2
    return frozen(np.where(np.isnan(factors), np.inf, factors))


def _refuse_two_stage(estimate: Estimate, what: str) -> None:
    if estimate.model.instrumented:
        raise UnavailableError(f"{what} do not hold for two-stage least squares")


def _influence(estimate: Estimate, inference: Inference, data: Data) -> Influence:
    model, solution = estimate.model, estimate.solution
    residuals, leverage, *scaled = core.influence(
        solution, inference.classical, data, model.threads(data.rows)
    )
    return Influence(model.shaped(residuals), leverage, *map(model.shaped, scaled))


def _fitted_rows(estimate: Estimate, X: Any, y: Any, weights: Any) -> Data:
    """These measures mean nothing on other rows than those that were fitted."""
    model, solution = estimate.model, estimate.solution
    _refuse_two_stage(estimate, "influence and breusch_pagan")
    if weights is None and model.schema.design:
        weights = model.schema.design.weights
    estimate.refuse_absorbed("a measure of influence")
    if estimate.weighted and weights is None:
        raise ValueError("the fit is weighted, so this needs its weights= too")
    data = estimate.read_labelled(X, y, weights)
    with data.explained():
        norms = solution.measure(data, model.threads(data.rows))
    live = data.live()
    rows = data.rows if live is None else int(np.count_nonzero(live))
    slack = _SAME_ROWS * (solution.residual_norms + _SAME_ROWS * solution.total_norms(False))
    if rows != solution.rows or (np.abs(norms - solution.residual_norms) > slack).any():
        how = f"{rows} rows" if rows != solution.rows else "other residuals"
        raise ValueError(
            f"this needs the {solution.rows} rows that were fitted, but the data have {how}"
        )
    return data
