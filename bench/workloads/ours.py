"""gramfit's calls. Each takes a problem, and returns the call to time."""

import gramfit as gf
import gramfit.sklearn

from . import sklearn_peers


def parameters(fit):
    return fit.intercept, fit.coef


def function(problem):
    (X, y, weights), l1, l2 = problem.given, problem.l1, problem.l2
    return lambda: parameters(gf.least_squares(X, y, weights=weights, l1=l1, l2=l2))


def estimator(problem):
    return sklearn_peers.fit_estimator(gramfit.sklearn, problem, problem.given)


def ridge_cv(problem):
    return sklearn_peers.fit_ridge_cv(gramfit.sklearn, problem, problem.given)


def lasso_cv(problem):
    return sklearn_peers.fit_lasso_cv(gramfit.sklearn, problem, problem.given)


def stream(problem):
    batches = [batch if problem.workload.weighted else batch[:2] for batch in problem.batches]
    return lambda: parameters(gf.least_squares(batches, l2=problem.l2))


def _cross_validation(problem, read, **options):
    X, y, weights = problem.given

    def run():
        result = gf.cross_validate(X, y, weights=weights, **options)
        parameters(result.best)  # the peers fit the chosen model too
        return read(result)

    return run


def k_fold(problem):
    options = {"l2": problem.l2_grid, "folds": problem.fold_labels}
    return _cross_validation(problem, lambda result: result.mse, **options)


def leave_one_out(problem):
    options = {"l2": problem.l2_grid, "folds": "loo"}
    return _cross_validation(problem, lambda result: result.mse.min(), **options)


def lasso_path(problem):
    options = {"l1": problem.l1_grid, "folds": problem.fold_labels}
    return _cross_validation(problem, lambda result: result.fold_mse, **options)


def groups(problem):
    (X, y, weights), keys = problem.given, problem.keys
    return lambda: gf.fit_groups(X, y, keys, weights=weights, l2=problem.l2).coef


def windows(problem):
    (X, y, weights), window = problem.given, problem.workload.span
    return lambda: gf.fit_rolling(X, y, window, weights=weights, l2=problem.l2).coef


def predict(problem):
    model, X = problem.model, problem.given[0]
    return lambda: model.predict(X)


def hc3(problem):
    X, y, _ = problem.given
    return lambda: gf.least_squares(X, y, cov_type="HC3").stderr


def clusters(problem):
    (X, y, _), keys = problem.given, problem.keys
    return lambda: gf.least_squares(X, y, cov_type="cluster", clusters=keys).stderr


def sgd(problem):
    X, y, _ = problem.given
    return lambda: parameters(gf.sgd(X, y, epochs=3))
