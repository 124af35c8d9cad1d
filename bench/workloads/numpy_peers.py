"""What a careful user writes in numpy. It checks nothing, and copies X only where it must.

Given no `dtype`, each works in that of y, which is float32 if X is.
"""

import numpy as np

from ..peers import normal_equations as plain_normal_equations


def _arrays(data, dtype):
    return [None if part is None else np.asarray(part, dtype) for part in data]


def _on_arrays(solve):
    """Makes a peer of solve(problem, X, y, weights). Conversions are part of its time."""

    def peer(problem, dtype=None):
        data, dtype = problem.for_peer(), dtype or problem.y.dtype
        return lambda: solve(problem, *_arrays(data, dtype))

    return peer


def _sums(X, y, weights):
    """Σw, Σw·x, Σw·y, Σw·xxᵀ and Σw·xyᵀ, all by BLAS."""
    if weights is None:
        root, total = np.ones(len(y), X.dtype), len(y)
    else:
        root, total = np.sqrt(weights), weights.sum()
        X, y = X * root[:, None], (y.T * root).T
    return total, root @ X, root @ y, X.T @ X, X.T @ y


def _centre_sums(total, sum_x, sum_y, xx, xy):
    mean_x, mean_y = sum_x / total, sum_y / total
    return mean_x, mean_y, xx - mean_x[:, None] * sum_x, xy - np.multiply.outer(mean_x, sum_y)


def _centre_rows(X, y, weights):
    """The means, and the rows about them times the roots of their weights."""
    mean_x, mean_y = np.average(X, 0, weights), np.average(y, 0, weights)
    X, y = X - mean_x, y - mean_y
    if weights is not None:
        root = np.sqrt(weights)
        X *= root[:, None]
        y = (y.T * root).T
    return mean_x, mean_y, X, y


def _solve(gram, right, l2):
    if l2:
        gram.flat[:: len(gram) + 1] += l2
    return np.linalg.solve(gram, right)


def _solve_sums(sums, l2):
    mean_x, mean_y, xx, xy = _centre_sums(*sums)
    coef = _solve(xx, xy, l2)
    return mean_y - mean_x @ coef, coef


def _ridge(X, y, weights, l2):
    """On the smaller side."""
    if len(X) > X.shape[1]:
        return _solve_sums(_sums(X, y, weights), l2)
    mean_x, mean_y, X, y = _centre_rows(X, y, weights)
    coef = X.T @ _solve(X @ X.T, y, l2)
    return mean_y - mean_x @ coef, coef


def normal_equations(problem, dtype=None):
    work = problem.workload
    plain = work.penalty == "none" and work.targets == 1 and work.dtype == "float64"
    if not plain or work.weighted or work.in_frame:
        return _on_arrays(lambda problem, *data: _ridge(*data, problem.l2))(problem, dtype)
    solve = plain_normal_equations(problem.X, problem.y)

    def run():
        params = solve()
        return params[0], params[1:]

    return run


@_on_arrays
def lstsq(problem, X, y, weights):
    mean_x, mean_y, X, y = _centre_rows(X, y, weights)
    coef = np.linalg.lstsq(X, y)[0]
    return mean_y - mean_x @ coef, coef


def stream(problem, dtype=None):
    batches, dtype = problem.batches, dtype or problem.y.dtype

    def run():
        sums = list(_sums(*_arrays(batches[0], dtype)))
        for batch in batches[1:]:
            for k, part in enumerate(_sums(*_arrays(batch, dtype))):
                sums[k] += part
        return _solve_sums(sums, problem.l2)

    return run


def _rows(data, rows):
    return [None if part is None else part[rows] for part in data]


@_on_arrays
def k_fold(problem, X, y, weights):
    """One eigendecomposition per fold serves every penalty. If tall, the rows are summed once."""
    data, l2s = (X, y.reshape(len(y), -1), weights), problem.l2_grid.astype(X.dtype)
    tall = len(X) > X.shape[1]
    if tall:
        parts = [_sums(*_rows(data, rows)) for rows in problem.fold_rows]
        whole = [sum(terms) for terms in zip(*parts, strict=True)]
    mse = np.zeros(len(l2s))
    for fold, rows in enumerate(problem.fold_rows):
        test_x, test_y, test_weights = _rows(data, rows)
        if tall:
            mean_x, mean_y, xx, right = _centre_sums(*map(np.subtract, whole, parts[fold]))
            values, vectors = np.linalg.eigh(xx)
            test = (test_x - mean_x) @ vectors
        else:
            mean_x, mean_y, train, right = _centre_rows(*_rows(data, problem.fold_labels != fold))
            values, vectors = np.linalg.eigh(train @ train.T)
            test = (test_x - mean_x) @ train.T @ vectors
        right, test_y = vectors.T @ right, test_y - mean_y
        for k, l2 in enumerate(l2s):
            errors = test_y - test @ (right / (values + l2)[:, None])
            weighted = errors if weights is None else errors * test_weights[:, None]
            mse[k] += np.vdot(weighted, errors) / y.size
    best = l2s[mse.argmin()]
    _solve_sums(whole, best) if tall else _ridge(*data, best)
    return mse


@_on_arrays
def groups(problem, X, y, weights):
    """A loop over the groups, for when they are few."""
    order = np.argsort(problem.keys)
    members = np.split(order, np.bincount(problem.keys).cumsum()[:-1])
    return [_ridge(*_rows((X, y, weights), rows), problem.l2)[1] for rows in members]


@_on_arrays
def windows(problem, X, y, weights):
    """Differences of running sums, solved as one stack."""
    window, size = problem.workload.span, X.shape[1] + 1
    rows = np.column_stack([np.ones_like(y), X, y])
    left = rows[:, :size] if weights is None else rows[:, :size] * weights[:, None]
    sums = np.cumsum(left[:, :, None] * rows[:, None, :], axis=0)
    sums[window:] -= sums[:-window].copy()
    sums[:, range(1, size), range(1, size)] += problem.l2
    sums[: window - 1] = np.eye(size, size + 1)
    return np.linalg.solve(sums[:, :, :size], sums[:, :, size:])[:, 1:, 0]


def predict(problem, dtype=None):
    X, dtype = problem.for_peer()[0], dtype or problem.y.dtype
    intercept, coef = _arrays((problem.model.intercept, problem.model.coef), dtype)

    def run():
        result = np.asarray(X, dtype) @ coef
        result += intercept
        return result

    return run
