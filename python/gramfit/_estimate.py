"""The part of a `Fit` that every method gives: coefficients, predictions and residual sums."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from gramfit import _core
from gramfit._data import Data, Reader
from gramfit._errors import BadValue, UnavailableError
from gramfit._fields import Floats
from gramfit._lazy import is_dask
from gramfit._model import Model
from gramfit._options import thread_count, threads_for


def frozen(array: Any) -> Floats:
    """A read-only float64 array, so that a fit cannot be changed through its members."""
    result = np.asarray(array, np.float64)
    result.flags.writeable = False
    return result


class Estimate:
    _solution: _core.Solution
    _model: Model
    _method = "least_squares"
    _missing = "raise"
    _weighted = False
    _threads: int | None = None

    #: The number of rows left out under ``missing="drop"``.
    n_dropped = 0

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Fit cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a Fit cannot be changed")

    @property
    def params(self) -> Floats:
        """The intercept, if there is one, and then `coef`."""
        return self._solution.user_params(self._model.first, not self._model.schema.y_shape)

    @property
    def coef(self) -> Floats:
        """The coefficients of the raw terms: shape (m,), or (m, k) for k targets."""
        return self._solution.user_params(1, not self._model.schema.y_shape)

    @property
    def intercept(self) -> Any:
        """A float, or one per target; 0 without an intercept."""
        return self._per_target(self._solution.params[0])

    @property
    def names(self) -> list[str]:
        """The names of the terms that `coef` multiplies."""
        return self._model.term_names()

    @property
    def param_names(self) -> list[str]:
        """The names that go with `params`."""
        return ["intercept", *self.names][self._model.first :]

    @property
    def target_names(self) -> list[str]:
        """The names of the columns of y."""
        return self._model.schema.target_names()

    @property
    def n_rows(self) -> int:
        """The number of training rows with weight."""
        return self._solution.rows or self._unknown("n_rows")

    @property
    def rss(self) -> Any:
        """The weighted sum of squared training residuals."""
        with np.errstate(over="ignore"):
            return self._per_target(self._residual_norms("rss") ** 2)

    @property
    def r2(self) -> Any:
        """R² on the training data; uncentred without an intercept, and NaN for a constant y."""
        residual, total = (
            self._residual_norms("r2"),
            self._solution.total_norms(self._model.intercept),
        )
        return self._per_target(1 - (residual / np.where(total > 0, total, np.nan)) ** 2)

    @cached_property
    def rank(self) -> int:
        """The rank of the features, centred if there is an intercept."""
        if self._solution.rank >= 0:
            return self._solution.rank
        gram = self._solution.gram or self._unknown("rank")
        intercept = self._model.intercept
        return gram.spread(_core.Objective(intercept), thread_count(self._threads)).rank - intercept

    @cached_property
    def singular_values(self) -> Floats:
        """Of the weighted features, centred if there is an intercept; the largest first."""
        if gram := self._solution.gram:
            root = gram.feature_root(self._model.intercept, thread_count(self._threads))
        else:
            root = (
                self._solution.feature_root
                if self._solution.rank >= 0
                else self._unknown("singular_values")
            )
        values = np.zeros(min(self.n_rows, self._model.size - 1))
        found = np.linalg.svd(root, compute_uv=False)[: len(values)]
        values[: len(found)] = found
        return frozen(values)

    def predict(self, X: Any) -> Any:
        """Return the fitted values at X: shape (n,), or (n, k) for k targets.

        A frame's columns are matched by name. Rows with missing values are an error, or NaN if the
        fit was made with ``missing="drop"``. A Dask collection gives a lazy result.

        Examples
        --------
        >>> gf.least_squares([0, 1, 2], [1, 3, 5]).predict([10, 20])
        array([21., 41.])
        """
        if is_dask(X):
            from gramfit import _dask

            return _dask.predict(self, X)
        return self._shaped_rows(self._predict(self._read(X)))

    def score(self, X: Any, y: Any, weights: Any = None) -> float:
        """Return R² on (X, y) as scikit-learn defines it, averaged over the targets.

        Examples
        --------
        >>> gf.least_squares([0, 1, 2], [1, 3, 5]).score([3, 4], [7, 9])
        1.0
        """
        residuals, constant = self._measure(X, y, weights)
        return _core.mean_score(residuals, constant.target_norms(True))

    def mse(self, X: Any, y: Any, weights: Any = None) -> float:
        """Return the mean squared error on (X, y), averaged over the targets.

        Examples
        --------
        >>> round(gf.least_squares([0, 1, 2], [1, 3, 5]).mse([3, 4], [8, 10]), 9)
        1.0
        """
        residuals, constant = self._measure(X, y, weights)
        return float(np.mean(residuals**2) / constant.total_weight())

    def _read(self, X: Any, y: Any = None, weights: Any = None) -> Data:
        reader = Reader(self._missing, like=self._model.schema, partial=y is None)
        return self._model.view(reader.read(X, y, weights))

    def _predict(self, data: Data) -> Floats:
        data = data._replace(weights=None)
        out = np.empty((data.rows, self._model.schema.n_targets), order="F")
        threads = threads_for(data.rows * self._model.size, self._threads)
        if not self._solution.predict(data, out, threads):
            data.check_values(threads)
        if data.keep is not None:
            out[~data.keep] = np.nan
        return out

    def _measure(self, X: Any, y: Any, weights: Any) -> tuple[Floats, _core.Gram]:
        """The residual norms, and the Gram of y alone."""
        if y is None:
            raise TypeError("y is required")
        data = self._read(X, y, weights)
        given, fitted = data.schema.n_targets, self._model.schema.n_targets
        if given != fitted:
            raise ValueError(f"y has {given} columns, but the fit has {fitted}")
        threads = threads_for(data.rows * self._model.size, self._threads)
        try:
            residuals = self._solution.measure(data, threads)
        except BadValue as bad:
            raise data.explain(bad) from None
        constant = _core.targets_gram(data, threads)
        if constant.rows == 0:
            raise ValueError("no rows are left to score: each is missing or has zero weight")
        return residuals, constant

    def _residual_norms(self, member: str) -> Floats:
        norms = self._solution.residual_norms
        return norms if len(norms) else self._unknown(member)

    def _unknown(self, member: str) -> NoReturn:
        raise UnavailableError(
            f"{member} is not known after this {self._method} run, which kept no sums over all "
            "of its rows; score() and mse() measure a fit on any data"
        )

    def _shaped_rows(self, columns: Floats) -> Floats:
        """Drop the last axis, which runs over the targets, if y had none."""
        return columns if self._model.schema.y_shape else columns[..., 0]

    def _shaped(self, columns: Floats) -> Floats:
        return frozen(self._shaped_rows(columns))

    def _per_target(self, values: Floats) -> Any:
        return frozen(values) if self._model.schema.y_shape else float(values[0])
