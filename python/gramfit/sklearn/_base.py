"""What the estimators share: scikit-learn's conventions for input and for results."""

from collections.abc import Callable
from functools import lru_cache, wraps
from numbers import Real
from typing import Any, ClassVar, ParamSpec, Self, TypeVar

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gramfit._arrays import Floats
from gramfit._errors import RankWarning, muted, warn
from gramfit._input import frames
from gramfit._input.columns import columns_of, is_table, plain_view
from gramfit._input.containers import is_frame, refuse_dask
from gramfit._input.data import DROP_HINT
from gramfit._input.schema import Schema
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._options import Options
from gramfit._results.estimate import Estimate
from gramfit._results.fit import Fit, estimate_of
from gramfit._results.inference import cached

_P = ParamSpec("_P")
_T = TypeVar("_T")

_COLUMNS = ("n_features_in_", "feature_names_in_")
_SCALARS = {bool, int, float, str, type(None), np.float64, np.int64}


def estimator_method(method: Callable[_P, _T]) -> Callable[_P, _T]:
    """Report as scikit-learn's users expect.

    Its encoders make dependent columns by default, so those give no warning. Estimators have no
    `missing` option, so an error about a gap gives another remedy. A failed fit leaves the
    earlier one with the columns that it had.
    """

    @wraps(method)
    def adapted(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        own = args[0].__dict__
        columns, before = tuple(map(own.get, _COLUMNS)), muted.set((RankWarning,))
        try:
            return method(*args, **kwargs)
        except BaseException as error:
            for name, value in zip(_COLUMNS, columns, strict=True):
                if value is None:
                    own.pop(name, None)
                else:
                    own[name] = value
            if (message := str(error)).endswith(DROP_HINT):
                remedy = "; remove such rows, or fill them in as sklearn.impute does"
                error.args = (message.removesuffix(DROP_HINT) + remedy,)
            raise
        finally:
            muted.reset(before)

    return adapted


class Adapter(BaseEstimator):  # type: ignore[misc]
    """Stands before one of scikit-learn's classes, whose rules for parameters and tags it keeps.

    The state is `fit_`: a `Fit`, or one per target if penalties differ. `coef_` and `intercept_`
    are copied from it on first use, and are then the user's to change.
    """

    fit_: Fit | tuple[Fit, ...]
    fit_intercept: bool
    degree: int

    # With y of shape (n, 1), only LinearRegression keeps the axis in coef_ and predictions.
    _keeps_single_target = False

    #: Attributes that are derived from `fit_` on first use.
    _derived: ClassVar[tuple[str, ...]] = ("coef_", "intercept_")

    @cached
    def coef_(self) -> Floats:
        """The coefficients, of shape (terms,) or (targets, terms)."""
        return np.array(self._fitted_coef(), order="C")

    @cached
    def intercept_(self) -> Any:
        """A float, or one per target; 0.0 without an intercept."""
        return self._fitted_intercept()

    @estimator_method
    def predict(self, X: Any) -> Floats:
        """Return the fitted values at X, of shape (n,) or (n, targets).

        Examples
        --------
        >>> from gramfit.sklearn import LinearRegression
        >>> LinearRegression().fit([[0], [1]], [1, 3]).predict([[2]])
        array([5.])
        """
        fits = (self._assigned_fit(),) if self._was_assigned() else self._fits()
        refuse_dask("X", X)
        X = self._features(X, reset=False)
        return self._joined([fit.predict(X) for fit in fits])

    def compact(self) -> Self:
        """Drop the sums behind the fit, and return the estimator.

        It predicts as before, and pickles in proportion to its coefficients. `partial_fit` of an
        exact estimator and the inference of `fit_` need those sums.

        Examples
        --------
        >>> from gramfit.sklearn import Ridge
        >>> Ridge(2).fit([[-1], [0], [1]], [99, 100, 101]).compact().predict([[2]])
        array([101.])
        """
        self._fits()
        self.fit_ = _compacted(self.fit_)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Sums are stored only where rows can be added to them."""
        state = dict(super().__getstate__())
        if "fit_" in state and not hasattr(self, "partial_fit"):
            state["fit_"] = _compacted(self.fit_)
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in vars(self) or "coef_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.array_api_support = True, False
        return tags

    def _set(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments unchecked under their own names, as cloning requires."""
        for name in [name for name in arguments if name != "self"]:
            setattr(self, name, arguments[name])

    def _fits(self) -> tuple[Fit, ...]:
        if not hasattr(self, "fit_"):
            check_is_fitted(self, "fit_")
        return self.fit_ if isinstance(self.fit_, tuple) else (self.fit_,)

    def _keep(self, *fits: Fit) -> Self:
        self.fit_ = fits[0] if len(fits) == 1 else fits
        for name in self._derived:
            self.__dict__.pop(name, None)
        return self

    def _fitted_coef(self) -> Floats:
        return self._joined([fit.coef for fit in self._fits()]).T

    def _fitted_intercept(self) -> Any:
        fits = self._fits()
        if not estimate_of(fits[0]).model.intercept:
            return 0.0
        return np.array(fits[0].intercept if len(fits) == 1 else [f.intercept for f in fits])[()]

    def _was_assigned(self) -> bool:
        """While they are as fitted, `fit_` predicts, since it holds more digits than they do."""
        own = vars(self)
        if "fit_" not in own:
            return "coef_" in own
        return ("coef_" in own and not np.array_equal(own["coef_"], self._fitted_coef())) or (
            "intercept_" in own and not np.array_equal(own["intercept_"], self._fitted_intercept())
        )

    def _assigned_fit(self) -> Fit:
        """The model that `coef_` and `intercept_` describe."""
        coef: Any = self.coef_
        coef = coef.toarray().squeeze() if scipy.sparse.issparse(coef) else coef
        coef, intercept = np.array(coef, float, ndmin=1), np.asarray(self.intercept_, float)
        if "fit_" in vars(self):
            model = estimate_of(self._fits()[0]).model
        else:
            options = Options.of(self._model_options())
            model = make_model(Schema(coef.shape[-1] // max(options.degree, 1)), options)
        if coef.ndim > 2 or coef.shape[-1] != model.size - 1:
            raise ValueError(
                f"coef_ has shape {coef.shape}, but the model has {model.size - 1} terms"
            )
        by_target = np.atleast_2d(coef)
        if intercept.shape not in ((), (1,), (len(by_target),)):
            raise ValueError(f"intercept_ has shape {intercept.shape}, but coef_ has {coef.shape}")
        params = np.vstack([np.broadcast_to(intercept, len(by_target)), by_target.T])
        if not np.isfinite(params).all():
            raise ValueError("coef_ and intercept_ must be finite")
        schema = model.schema._replace(y_shape=coef.shape[:-1], y_names=None, y_kinds=())
        return Fit(estimate_from(make_model(schema, model.options), params))

    def _check_parameters(self) -> None:
        """By scikit-learn's rules, which take longer than a small fit, and so are asked once."""
        kind: Any = type(self)
        values = [getattr(self, name) for name in _parameter_names(kind)]
        accepted = _verdict(kind, *values) if set(map(type, values)) <= _SCALARS else set()
        if not accepted:
            self._validate_params()
            accepted.add(True)

    def _joined(self, parts: list[Floats]) -> Floats:
        """Put the fits' results side by side, with the targets on the last axis."""
        values = parts[0] if len(parts) == 1 else np.column_stack(parts)
        if values.shape[1:] == (1,) and not self._keeps_single_target:
            return values[:, 0]
        return values

    def _model_options(self) -> dict[str, Any]:
        return {"degree": self.degree, "intercept": self.fit_intercept}

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, reset: bool = True
    ) -> tuple[Any, Any, Any]:
        """Check parameters, shapes and names. The core checks the values as it reads them."""
        self._check_parameters()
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

    def _one_target(self, y: Any) -> Any:
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
            warn(message, DataConversionWarning)
        elif y.ndim > 1:
            raise ValueError(
                f"y should be a 1d array for {type(self).__name__}, but has shape {y.shape}; "
                "sklearn.multioutput.MultiOutputRegressor fits one for each column"
            )
        return y.reshape(len(y))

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


@lru_cache(maxsize=64)
def _parameter_names(kind: Any) -> list[str]:
    return list(kind._get_param_names())  # noqa: SLF001


@lru_cache(maxsize=256, typed=True)
def _verdict(*parameters: Any) -> set[bool]:
    """Empty until a class has accepted these."""
    return set()


def rules_except(kind: Any, name: str) -> dict[str, Any]:
    """scikit-learn's rules for a class's parameters, but for one on which its releases differ."""
    return {key: rule for key, rule in kind._parameter_constraints.items() if key != name}  # noqa: SLF001


def _compacted(fits: Fit | tuple[Fit, ...]) -> Fit | tuple[Fit, ...]:
    return tuple(fit.compact() for fit in fits) if isinstance(fits, tuple) else fits.compact()


def estimate_from(model: Model, params: Floats) -> Estimate:
    """Of given parameters: terms × targets, with the intercept first."""
    return Estimate(core.solution_of(model.terms, params), model, method="sgd", converged=False)


def routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def refuse_unrouted(params: dict[str, Any]) -> None:
    if params and not routing():
        raise ValueError(
            f"fit takes {sorted(params)} only with sklearn.set_config(enable_metadata_routing=True)"
        )


def splits_of(estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> list[Any]:
    """The (train, test) pairs of its `cv`, which gets any metadata that it has asked for."""
    metadata = process_routing(estimator, "fit", **params).splitter.split if routing() else {}
    return list(check_cv(estimator.cv).split(X, y, **metadata))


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
