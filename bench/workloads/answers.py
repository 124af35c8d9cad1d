"""What is compared of an answer: few enough numbers to send between processes, on one scale."""

import numpy as np

SAMPLE = 200

#: A peer's own precision, relative to the norm of the answer. Normal equations square the
#: condition number, and a duality gap of 1e-4 bounds the error only by its root.
FLOAT64, FLOAT32, ITERATIVE = 1e-6, 2e-3, 5e-2


def sample(values):
    return np.array(values[:: max(1, len(values) // SAMPLE)], dtype=float)


def whole(problem, values):
    return np.array(values, dtype=float).ravel()


def predictions(problem, values):
    return sample(np.asarray(values))


def fitted(problem, answer):
    """What (intercept, coef) predicts, about the mean of y.

    Shuffling each column tells apart solutions that agree on the data. It is left out for the
    lasso, where a peer's tolerance says nothing about other rows.
    """
    intercept, coef = answer
    X = sample(problem.X)
    if not problem.workload.has_l1:
        X = np.random.default_rng(0).permuted(X, axis=0)
    return (intercept + X @ coef - sample(problem.y).mean(axis=0)).ravel()


def per_group(problem, coef):
    return sample(coef) * problem.spread


def per_window(problem, coef):
    return per_group(problem, coef[problem.workload.span - 1 :])


def error(ours, theirs):
    """Relative, over what gramfit determined: a singular group or window is NaN there."""
    known = np.isfinite(ours)
    if ours.shape != theirs.shape or known.mean() < 0.5:
        return np.inf
    return np.linalg.norm((theirs - ours)[known]) / np.linalg.norm(ours[known])
