"""What the estimators share: scikit-learn's conventions for input and for results."""

from collections.abc import Callable
from functools import wraps
from numbers import Real
from typing import Any, ParamSpec, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gramfit._arrays import Floats, frozen
from gramfit._input import frames
from gramfit._input.columns import columns_of, is_table, plain_view
from gramfit._input.containers import is_frame, refuse_dask
from gramfit._input.data import DROP_HINT
from gramfit._options import flag
from gramfit._results.fit import Fit, estimate_of

_P = ParamSpec("_P")
_T = TypeVar("_T")


def advises_imputing(method: Callable[_P, _T]) -> Callable[_P, _T]:
    """Estimators have no `missing` option, so an error about a gap gives another remedy."""

    @wraps(method)
    def reworded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return method(*args, **kwargs)
        except ValueError as error:
            if (message := str(error)).endswith(DROP_HINT):
                remedy = "; remove such rows, or fill them in as sklearn.impute does"
                error.args = (message.removesuffix(DROP_HINT) + remedy,)
            raise

    return reworded


class Adapter(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator whose whole state is `fit_`: a `Fit`, or one per target if penalties differ."""

    fit_: Fit | tuple[Fit, ...]
    fit_intercept: bool
    degree: int

    # With y of shape (n, 1), only LinearRegression keeps the axis in coef_ and predictions.
    _keeps_single_target = False

    @property
    def coef_(self) -> Floats:
        """The coefficients, of shape (terms,) or (targets, terms). Read-only."""
        return frozen(self._joined([fit.coef for fit in self._fits()]).T)

    @property
    def intercept_(self) -> Any:
        """A float, or one per target; 0.0 without an intercept. Read-only."""
        fits = self._fits()
        if not estimate_of(fits[0]).model.intercept:
            return 0.0
        if len(fits) > 1:
            return frozen([fit.intercept for fit in fits])
        return np.asarray(fits[0].intercept)[()]

    @advises_imputing
    def predict(self, X: Any) -> Floats:
        """Return the fitted values at X, of shape (n,) or (n, targets).

        Examples
        --------
        >>> from gramfit.sklearn import LinearRegression
        >>> LinearRegression().fit([[0], [1]], [1, 3]).predict([[2]])
        array([5.])
        """
        fits = self._fits()
        refuse_dask("X", X)
        X = self._features(X, reset=False)
        return self._joined([fit.predict(X) for fit in fits])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _set(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments unchecked under their own names, as cloning requires."""
        for name in [name for name in arguments if name != "self"]:
            setattr(self, name, arguments[name])

    def _fits(self) -> tuple[Fit, ...]:
        if not hasattr(self, "fit_"):
            check_is_fitted(self)
        return self.fit_ if isinstance(self.fit_, tuple) else (self.fit_,)

    def _joined(self, parts: list[Floats]) -> Floats:
        """Put the fits' results side by side, with the targets on the last axis."""
        values = parts[0] if len(parts) == 1 else np.column_stack(parts)
        if values.shape[1:] == (1,) and not self._keeps_single_target:
            return values[:, 0]
        return values

    def _model_options(self) -> dict[str, Any]:
        return {"degree": self.degree, "intercept": flag("fit_intercept", self.fit_intercept)}

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = True
    ) -> tuple[Any, Any, Any]:
        """Check shapes and names. The core checks the values, in its one pass over them."""
        for name, value in (("X", X), ("y", y), ("sample_weight", sample_weight)):
            refuse_dask(name, value)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X, y = self._features(X, reset), self._numbers(y, "y")
        if sample_weight is None:
            return X, y, None
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), float(sample_weight))
        weights = self._numbers(sample_weight, "sample_weight")
        if weights.shape != y.shape[:1]:
            raise ValueError(f"sample_weight has shape {weights.shape}, but y has {len(y)} rows")
        if reset and not weights.any():
            raise ValueError("sample_weight is zero in every row")
        return X, y, weights

    def _features(self, X: Any, reset: bool) -> Any:
        names, table = _numeric_columns(X), X
        if names is None and not (_is_numeric_array(X) and X.ndim == 2):
            table = check_array(
                X, accept_sparse=True, ensure_all_finite=False, estimator=self, input_name="X"
            )
        elif reset:  # validate_data takes longer than a small fit; it is left the complaints
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if names:
                self.feature_names_in_ = np.array(names, object)
            return X
        elif (X.shape[1], names or []) == (
            getattr(self, "n_features_in_", None),
            list(getattr(self, "feature_names_in_", ())),
        ):
            return X
        validate_data(self, X if is_frame(X) else table, reset=reset, skip_check_array=True)
        return table

    def _numbers(self, values: Any, name: str) -> Any:
        if _is_numeric_array(values):
            return values
        if is_frame(values) and not is_table(values):
            view = plain_view(*columns_of(values, name)[0].values())
            if _is_numeric_array(view):
                return view
        return check_array(
            values, ensure_2d=False, ensure_all_finite=False, estimator=self, input_name=name
        )


def total_weight(y: Any, weights: Any) -> float:
    """Σw. Weights that are not valid count as 0 here, so that the core gets to name their row."""
    if weights is None:
        return len(y)
    return float(np.sum(weights, dtype=np.float64, where=np.isfinite(weights) & (weights > 0)))


def _is_numeric_array(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.dtype.kind in "fiub"
        and value.ndim > 0
        and value.size > 0
    )


def _numeric_columns(value: Any) -> list[Any] | None:
    """The names, if this is a frame that means to the core what it does to scikit-learn."""
    if not (is_frame(value) and is_table(value)) or 0 in value.shape:
        return None
    columns, _ = columns_of(value, "X")
    others = (column for column in columns.values() if plain_view(column) is None)
    numeric = set(map(type, columns)) == {str} and all(
        map(frames.holds_numbers, map(frames.wrapped, others))
    )
    return list(columns) if numeric else None
