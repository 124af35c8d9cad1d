"""Every way from a table to a fit.

A route takes the table, its oracle and a random generator, and yields a verdict per fit that it
judges: none if it does not apply to the table. A warning counts against the next verdict.
"""

import pickle
import warnings
from contextlib import contextmanager

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import scipy.sparse

import gramfit as gf
from gramfit.sklearn import LinearRegression, Ridge

from . import judge
from .tables import WIDE_TERMS

ROUTES = {}


def route(function):
    ROUTES[function.__name__] = function
    return function


@contextmanager
def unjudged():
    with warnings.catch_warnings(action="ignore"):
        yield


def pieces(table, rng, most=8):
    """The rows in consecutive parts: all of one size, down to single rows, or cut at random."""
    n = len(table.y)
    if rng.random() < 0.4:
        size = rng.integers(-(-n // (3 * most)), n // 3 + 2)
        return np.split(table.rows, range(size, n, size))
    cuts = rng.integers(1, n, rng.integers(1, most))
    if rng.random() < 0.3:
        cuts = np.append(cuts, cuts[0] + 1)
    return np.split(table.rows, np.unique(cuts[cuts < n]))


def labels(table, rng, count):
    """A label per row, in runs or at random. Rows with weight hold each of 0, 1, ..."""
    live = table.live(table.rows)
    count = min(count, len(live))
    codes, runs = np.zeros(len(table.y), int), np.arange(len(live)) * count // len(live)
    codes[live] = runs if rng.random() < 0.5 else rng.permutation(runs)
    return codes


def least_squares(table, X, y=None, weights=None):
    return gf.least_squares(X, y, weights=weights, **table.model, **table.penalties)


@route
def memory(table, oracle, rng):
    yield judge.fit(oracle.problem(), least_squares(table, *table.part(table.rows)))


@route
def sparse(table, oracle, rng):
    if not table.is_frame:
        X, y, weights = table.part(table.rows)
        X = (scipy.sparse.csr_array if rng.random() < 0.7 else scipy.sparse.csc_array)(X)
        yield judge.fit(oracle.problem(), least_squares(table, X, y, weights))


@route
def batches(table, oracle, rng):
    parts = pieces(table, rng)
    width = 2 if table.weights is None else 3
    fit = least_squares(table, (table.part(rows)[:width] for rows in parts))
    yield judge.fit(oracle.problem(), fit, f"{len(parts)} batches")


@route
def grams(table, oracle, rng):
    parts = pieces(table, rng)
    sums = [gf.Gram(**table.model).update(*table.part(rows)) for rows in parts]
    while len(sums) > 1:
        total = sums.pop(rng.integers(len(sums))) + sums.pop(rng.integers(len(sums)))
        sums.append(pickle.loads(pickle.dumps(total)) if rng.random() < 0.2 else total)
    yield judge.fit(oracle.problem(), sums[0].solve(**table.penalties), f"{len(parts)} parts")


@route
def dask_blocks(table, oracle, rng):
    X, y, weights = table.part(table.rows)
    if table.is_frame:
        frame = X.assign(y=y) if y.ndim == 1 else X.assign(y=y[:, 0], z=y[:, 1])
        y = "y" if y.ndim == 1 else ["y", "z"]
        if weights is not None:
            frame, weights = frame.assign(w=weights), "w"
        X = dd.from_pandas(frame, npartitions=int(rng.integers(2, 5)))
    else:
        X = da.from_array(X, chunks=(tuple(map(len, pieces(table, rng, 4))), -1), name=False)
    with dask.config.set(scheduler="synchronous"):
        fit = least_squares(table, X, y, weights)
    yield judge.fit(oracle.problem(), fit, f"{X.npartitions} blocks")


def cross_validate(table, oracle, folds):
    """The result over all degrees up to the table's, and the verdict on its best fit."""
    X, y, weights = table.part(table.rows)
    options = table.model | table.penalties | {"degree": range(1, table.degree + 1)}
    result = gf.cross_validate(X, y, weights=weights, folds=folds, **options)
    degree = result.chosen["degree"]
    return result, judge.fit(oracle.problem(degree=degree), result.best, f"best, degree {degree}")


@route
def folds(table, oracle, rng):
    codes = labels(table, rng, rng.choice([2, 3, 5, 5, 10]))
    result, best = cross_validate(table, oracle, codes)
    yield best
    for degree in range(1, table.degree + 1):
        fold = rng.integers(codes.max() + 1)
        problem = oracle.problem(table.rows[codes != fold], degree)
        where, solution = f"fold {fold} of {codes.max() + 1}, degree {degree}", None
        if table.l1 and (solution := fold_lasso(table, problem)) is None:
            yield judge.Verdict(where, skipped=True)
            continue
        mse = result.fold_mse[degree - 1, 0, 0, fold]
        yield judge.held_out(problem, table.live(table.rows[codes == fold]), mse, where, solution)


def fold_lasso(table, problem):
    """The one optimum of a training set, if there is one and a fit in memory finds its signs.

    A fold does not show its coefficients. The oracle proves the signs, wherever they come from.
    """
    X, y, weights = table.part(problem.rows)
    share = len(y) / len(table.y) if weights is None else weights.sum() / table.weights.sum()
    options = table.model | {"degree": problem.design.degree, "categorical": table.categorical}
    with unjudged():
        fit = gf.least_squares(X, y, weights=weights, l2=table.l2, l1=table.l1 * share, **options)
    if fit.names != problem.design.names:
        return None
    found = problem.lasso(fit.params.reshape(problem.size, -1), table.l1 * share)
    return found[0] if found and found[1] else None


@route
def loo(table, oracle, rng):
    if not table.l1:
        result, best = cross_validate(table, oracle, "loo")
        yield best
        for degree in sorted({table.degree, result.chosen["degree"]}):
            errors = result.fold_mse[degree - 1, 0, 0]
            yield judge.left_out(oracle, oracle.problem(degree=degree), errors, f"degree {degree}")


@route
def partial_fit(table, oracle, rng):
    if table.is_frame or table.l1 or table.model["interactions"]:
        return
    options = {"degree": table.degree, "fit_intercept": table.intercept}
    estimator = Ridge(table.l2, **options) if table.l2 else LinearRegression(**options)
    first, *middle, last = pieces(table, rng, 4)
    wide = oracle.problem().size >= WIDE_TERMS  # such a fit keeps no Gram to go on from
    with unjudged():
        (estimator.partial_fit if wide else estimator.fit)(*table.part(first))
        for rows in middle:
            estimator.partial_fit(*table.part(rows))
    estimator.partial_fit(*table.part(last))
    yield judge.fit(oracle.problem(), estimator.fit_, f"{len(middle) + 2} calls")


@route
def groups(table, oracle, rng):
    if table.l1:
        return
    X, y, weights = table.part(table.rows)
    codes = labels(table, rng, rng.choice([1, 2, 2, 3, 4, 9]))
    fits = gf.fit_groups(X, y, codes, weights=weights, l2=table.l2, **table.model)

    def predict(rows):
        return fits.predict(table.features(rows), codes[rows])

    for key in rng.permutation(len(fits))[:2]:
        problem = oracle.problem(table.rows[codes == key])
        yield judge.one_of_many(problem, fits, key, f"group {key} of {len(fits)}", predict)


@route
def rolling(table, oracle, rng):
    if table.l1:
        return
    n, size = len(table.y), oracle.problem().size
    window = int(min(n, max(2, size + rng.choice([-1, 0, 1, 3, size, 4 * size]))))
    # A stretch of the table will do: a singular window may cost as much as a fit in memory.
    length = min(n, window + int(rng.integers(1, 24)))
    rows = rng.integers(n - length + 1) + np.arange(length)
    X, y, weights = table.part(rows)
    expanding = rng.random() < 0.2
    options = table.model | {"weights": weights, "l2": table.l2, "categorical": table.categorical}
    fits = gf.fit_rolling(X, y, None if expanding else window, **options)
    for end in rng.permutation(np.arange(window - 1, length))[:2]:
        held = rows[0 if expanding else end + 1 - window : end + 1]
        yield judge.one_of_many(oracle.problem(held), fits, end, f"rows {held[0]}..{held[-1]}")
