"""What the solvers return."""

from functools import cached_property
from typing import Any

import numpy as np

from gramfit import History
from gramfit._arrays import Floats
from gramfit._brief import brief
from gramfit._errors import ConvergenceWarning, UnavailableError, warn
from gramfit._options import Schedule
from gramfit.reference._algebra import standardise
from gramfit.reference._model import Model, as_columns
from gramfit.reference._rows import Rows, squares


class Result:
    """A fitted model, whose members mean what those of `gramfit.Fit` do.

    It keeps its training rows, and measures them when asked.

    Examples
    --------
    >>> from gramfit import reference
    >>> fit = reference.least_squares([1, 2, 3, 4], [1, 3, 2, 5])
    >>> reference.least_squares([0, 1], [1, 3])
    Result(least_squares, 2 rows, intercept=1, x0=2)
    >>> fit.coef, round(fit.rss, 9), fit.rank
    (array([1.1]), 2.7, 1)
    """

    method = "least_squares"
    converged = True
    n_iter = 0
    history: History | None = None

    def __init__(self, model: Model, w: Floats, rows: Rows, *, whole: bool = True) -> None:
        """`whole`: the rows are all of the training data, and not just a batch."""
        self._model, self._w, self._rows, self._whole = model, w, rows, whole
        self.params = self._shaped(w)
        self.coef = self.params[int(model.intercept) :]
        self.intercept = self._shaped(w[0] if model.intercept else np.zeros(w.shape[1]))

    def predict(self, X: Any) -> Any:
        """Return the fitted values at X.

        Examples
        --------
        >>> from gramfit import reference
        >>> fit = reference.least_squares([0, 1], [1, 3])
        >>> fit.predict([2]).round(9)
        array([5.])
        """
        return self._shaped(self._model.design(as_columns(X)) @ self._w)

    def score(self, X: Any, y: Any, weights: Any = None) -> float:
        """Return R² on (X, y) as scikit-learn defines it, averaged over the targets.

        Examples
        --------
        >>> from gramfit import reference
        >>> fit = reference.least_squares([0, 1], [1, 3])
        >>> round(fit.score([2, 3], [5, 7]), 9)
        1.0
        """
        rows = self._model.read(X, y, weights)
        return float(rows.score(self._rss(rows))) if np.count_nonzero(rows.root) > 1 else np.nan

    def mse(self, X: Any, y: Any, weights: Any = None) -> float:
        """Return the mean squared error on (X, y), averaged over the targets.

        Examples
        --------
        >>> from gramfit import reference
        >>> fit = reference.least_squares([0, 1], [1, 3])
        >>> round(fit.mse([2], [7]), 9)
        4.0
        """
        rows = self._model.read(X, y, weights)
        return float(self._rss(rows).mean() / (rows.root @ rows.root))

    @property
    def rss(self) -> Any:
        """The weighted sum of squared training residuals."""
        return self._shaped(self._rss(self._training("rss")))

    @property
    def r2(self) -> Any:
        """R² on the training data; uncentred without an intercept, and NaN for a constant y."""
        rows = self._training("r2")
        total = squares(rows.centred(rows.y) if self._model.intercept else rows.y)
        return self._shaped(1 - self._rss(rows) / np.where(total > 0, total, np.nan))

    @cached_property
    def rank(self) -> int:
        """The rank of the features, centred if there is an intercept."""
        z, _ = standardise(self._training("rank").a, self._model.intercept)
        return int(np.linalg.matrix_rank(z)) - self._model.intercept

    @cached_property
    def singular_values(self) -> Floats:
        """Of the weighted features, centred if there is an intercept; the largest first."""
        rows = self._training("singular_values")
        features = rows.centred(rows.a[:, 1:]) if self._model.intercept else rows.a
        return np.asarray(np.linalg.svd(features[rows.root > 0], compute_uv=False), np.float64)

    @property
    def param_names(self) -> list[str]:
        """The names of `params`."""
        return self._model.names(len(self.params))

    def __repr__(self) -> str:
        rows = int(np.count_nonzero(self._rows.root)) if self._whole else 0
        run = self.n_iter, self.converged
        return f"Result({brief(self.method, rows, run, self.params, lambda: self.param_names)})"

    def _rss(self, rows: Rows) -> Floats:
        return squares(rows.a @ self._w - rows.y)

    def _training(self, member: str) -> Rows:
        if not self._whole:
            raise UnavailableError(f"{member} is not known after a run that kept no rows")
        return self._rows

    def _shaped(self, values: Floats) -> Any:
        """Drop the last axis, which runs over the targets, if y had none."""
        if self._rows.y_shape:
            return values
        return values[..., 0] if values.ndim > 1 else float(values[0])


def after_run(
    fit: Result, method: str, schedule: Schedule, converged: bool, steps: int, log: list[Any]
) -> Result:
    fit.method, fit.converged, fit.n_iter = method, converged, steps
    if schedule.record:
        params, norms, scores, losses = map(np.array, zip(*log, strict=True))
        at = np.arange(len(log)) * schedule.record
        fit.history = History(params.reshape(-1, *fit.params.shape), norms, scores, at, losses)
    if not converged and (schedule.tol > 0 or schedule.gradient_tol is not None):
        warn(f"stopped after {steps:,} steps, short of the test", ConvergenceWarning)
    return fit
