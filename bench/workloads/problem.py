"""A workload's data, in the form that the user holds it."""

from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl

import gramfit as gf

from ..peers import columns

FOLDS = 5
INTEGER_UNIT = 100  # continuous values become integers as prices become cents


def normal(rng, shape):
    return rng.standard_normal(shape)


def skewed(rng, shape):
    return np.exp(normal(rng, shape))


def discrete(rng, shape):
    """Flags, ratings and counts."""
    return np.floor(rng.random(shape) * rng.choice([2, 2, 5, 10, 100], shape[1]))


def correlated(rng, shape):
    """Three common factors make up about 90% of each feature's variance."""
    return normal(rng, (shape[0], 3)) @ (1.7 * normal(rng, (3, shape[1]))) + normal(rng, shape)


def walks(rng, shape):
    return normal(rng, shape).cumsum(axis=0)


def collinear(rng, shape):
    X = normal(rng, shape)
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    return X


DATA = {make.__name__: make for make in (normal, skewed, discrete, correlated, walks, collinear)}


class Problem:
    """`X`, `y` and `weights` are C-order arrays; `given` holds them in the workload's layout."""

    def __init__(self, workload):
        self.workload = workload
        rng = np.random.default_rng(workload.seed)
        X = DATA[workload.data](rng, (workload.rows, workload.features))
        if workload.dtype == "int64" and workload.data != "discrete":
            X *= INTEGER_UNIT
        self.X = X.astype(workload.dtype, copy=False)
        self.spread = np.std(X[:1000], axis=0)
        self.spread[self.spread == 0] = 1

        coef = normal(rng, (workload.features, workload.targets)) / self.spread[:, None]
        coef[rng.permutation(workload.features)[workload.true_terms or len(coef) :]] = 0
        y = X @ coef
        y /= np.sqrt(workload.true_terms or workload.features)
        y += 1 + workload.noise * normal(rng, y.shape)
        y = y[:, 0] if workload.targets == 1 else y
        self.y = y.astype(np.float32 if workload.dtype == "float32" else float, copy=False)

        self.weights = None
        if workload.weighted:  # of mean 1, on which every library's scaling of penalties agrees
            weights = rng.uniform(0.2, 2, workload.rows)
            self.weights = (weights / weights.mean()).astype(self.y.dtype)

    @cached_property
    def given(self):
        return self.arrange(slice(None))

    def arrange(self, rows):
        """(X, y, weights) of some rows, in the workload's layout."""
        parts = self.X, self.y, self.weights
        return tuple(None if part is None else self._arrange(part[rows]) for part in parts)

    def _arrange(self, array):
        if not self.workload.in_frame:
            return np.asarray(array, order=self.workload.layout[0])
        library = pd if self.workload.layout == "pandas" else pl
        return library.Series(array) if array.ndim == 1 else library.DataFrame(columns(array))

    def for_peer(self, order="C"):
        """A frame stays one. Arrays come in the order that the peer likes best."""
        if self.workload.in_frame:
            return self.given
        return np.asarray(self.X, order=order), self.y, self.weights

    @cached_property
    def l1(self):
        """A share of the least penalty that makes every coefficient zero."""
        return self.workload.strength * self.largest_l1 if self.workload.has_l1 else 0.0

    @cached_property
    def largest_l1(self):
        residuals = self.y - np.average(self.y, axis=0, weights=self.weights)
        weighted = residuals.T if self.weights is None else residuals.T * self.weights
        return float(np.abs(weighted @ self.X).max())

    @cached_property
    def l2(self):
        """For ridge, a share of a typical feature's sum of squares."""
        if self.workload.penalty == "ridge":
            return self.workload.strength * self._typical_squares
        return self.l1 if self.workload.penalty == "elastic net" else 0.0

    @cached_property
    def _typical_squares(self):
        return self.workload.rows * float(np.median(self.spread)) ** 2

    @cached_property
    def l2_grid(self):
        return self._typical_squares * np.geomspace(1e-4, 10, 10)

    @cached_property
    def l1_grid(self):
        """glmnet's, ending where scikit-learn's does unless the problem is wide."""
        wide = self.workload.features > self.workload.rows
        return self.largest_l1 * np.geomspace(1, 1e-2 if wide else 1e-3, 100)

    @cached_property
    def fold_rows(self):
        """Consecutive rows, cut as by scikit-learn's KFold."""
        size, longer = divmod(self.workload.rows, FOLDS)
        starts = [k * size + min(k, longer) for k in range(FOLDS + 1)]
        return list(map(slice, starts, starts[1:]))

    @cached_property
    def fold_labels(self):
        return np.repeat(np.arange(FOLDS), [rows.stop - rows.start for rows in self.fold_rows])

    @cached_property
    def batches(self):
        rows, span = self.workload.rows, self.workload.span
        return [self.arrange(slice(first, first + span)) for first in range(0, rows, span)]

    @cached_property
    def keys(self):
        """Groups of about `span` rows, in no order."""
        rows = self.workload.rows
        return np.random.default_rng(0).permutation(rows) % (rows // self.workload.span)

    @cached_property
    def model(self):
        """Something to predict with, fitted to a few rows."""
        X, y, _ = self.arrange(slice(50))
        return gf.least_squares(X, y, l2=1.0)
