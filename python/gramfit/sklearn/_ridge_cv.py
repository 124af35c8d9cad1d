"""Ridge regression with its penalty chosen by cross-validation."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

import gramfit as gf
from gramfit._arrays import Floats
from gramfit._errors import warn
from gramfit._options import flag, number
from gramfit._results.fit import estimate_of
from gramfit.sklearn._base import Adapter, advises_imputing, total_weight
from gramfit.sklearn._exact import Ridge

_Validate: TypeAlias = Callable[[Any, Any], gf.CrossValidation]  # of targets, by folds


class RidgeCV(Adapter):
    """`Ridge` with the best of `alphas`, by exact leave-one-out or by the folds of `cv`.

    Parameters
    ----------
    alphas : array of shape (n_alphas,)
    fit_intercept : bool
    scoring : str or callable, optional
        By default minus the mean squared error for leave-one-out, and R² for folds. With both
        `scoring` and `cv`, each fold and alpha is fitted and scored by itself, which is slower.
    cv : int, splitter or iterable of splits, optional
        Leave-one-out by default.
    store_cv_results, alpha_per_target : bool
        For leave-one-out only.
    degree : int
        Fit powers 1..degree of each feature, ordered by power.
    gcv_mode
        No effect.

    Attributes
    ----------
    alpha_, best_score_, cv_results_, coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    fit_ : gramfit.Fit, or a tuple of one per target with `alpha_per_target`

    Examples
    --------
    >>> from gramfit.sklearn import RidgeCV
    >>> RidgeCV(alphas=[0.01, 100]).fit([[0], [1], [2], [3]], [1, 3, 5, 8]).alpha_
    0.01
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        degree: int = 1,
    ) -> None:
        self._set(locals())

    @advises_imputing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit, and return the estimator. `params` is metadata for the scorer and the splitter.

        Examples
        --------
        >>> from gramfit.sklearn import RidgeCV
        >>> RidgeCV(alphas=[0.01, 100], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
        0.01
        """
        alphas = [
            number("alphas", a, positive=self.cv is None) for a in np.ravel(self.alphas).tolist()
        ]
        if not alphas:
            raise ValueError("alphas is empty")
        for option in ("store_cv_results", "alpha_per_target"):
            if flag(option, getattr(self, option)) and self.cv is not None:
                raise ValueError(f"cv!=None and {option}=True are incompatible")
        if params and not _routing():
            raise ValueError(
                f"fit takes {sorted(params)} only with "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        X, y, weights = self._training_data(X, y, sample_weight)
        if len(y) == 1:
            raise ValueError("cross-validation needs more than 1 sample")
        if weights is not None:
            params["sample_weight"] = weights

        made: list[gf.Fit] = []  # the fits of least error, which validation makes on the way

        def validate(targets: Any, folds: Any) -> gf.CrossValidation:
            options = {"weights": weights, "l2": alphas, "folds": folds} | self._model_options()
            result = gf.cross_validate(X, targets, **options)
            if targets.shape == y.shape or self._apart(y):
                made.append(result.best)
            return result

        if self.cv is None:
            scores = self._leave_one_out(X, y, weights, alphas, params, validate)
        else:
            scores = self._by_folds(X, y, alphas, params, validate)
        best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=-1)
        self.alpha_ = np.array(alphas)[best] if best.ndim else alphas[best]
        self.best_score_ = np.fmax.reduce(scores, axis=-1)
        if [estimate_of(fit).model.options.l2 for fit in made] == np.ravel(self.alpha_).tolist():
            self.fit_ = made[0] if len(made) == 1 else tuple(made)
        else:
            self.fit_ = self._ridge(self.alpha_).fit(X, y, weights).fit_
        return self

    def get_metadata_routing(self) -> Any:
        """Return the router, which passes metadata on to the scorer and the splitter.

        Examples
        --------
        >>> from gramfit.sklearn import RidgeCV
        >>> type(RidgeCV().get_metadata_routing()).__name__
        'MetadataRouter'
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)
        return router.add(
            scorer=scorer, method_mapping=MethodMapping().add(caller="fit", callee="score")
        )

    def _ridge(self, alpha: Any = 1.0) -> Ridge:
        return Ridge(alpha, fit_intercept=self.fit_intercept, degree=self.degree)

    def _apart(self, y: Any) -> bool:
        return bool(self.alpha_per_target and y.size > len(y))

    def _by_folds(
        self, X: Any, y: Any, alphas: list[float], params: dict[str, Any], validate: _Validate
    ) -> Any:
        """Each alpha's mean score over the folds."""
        if self.scoring is None:
            metadata = process_routing(self, "fit", **params).splitter.split if _routing() else {}
            splits = list(check_cv(self.cv).split(X, y, **metadata))
            result = validate(y, splits)
            if not np.isnan(result.fold_r2).any():
                return result.fold_r2[0, :, 0].mean(axis=-1)
            warn("a fold of one row has no R², so the score is minus the MSE", UserWarning)
            return -result.mse[0, :, 0]
        ridge = self._ridge().set_fit_request(sample_weight=True) if _routing() else self._ridge()
        search = GridSearchCV(
            ridge,
            {"alpha": alphas},
            cv=self.cv,
            scoring=self.scoring,
            refit=False,
            error_score="raise",
        )
        return search.fit(X, y, **params).cv_results_["mean_test_score"]

    def _leave_one_out(
        self,
        X: Any,
        y: Any,
        weights: Any,
        alphas: list[float],
        params: dict[str, Any],
        validate: _Validate,
    ) -> Any:
        """Each alpha's score; with a first axis over the targets if each is to have its own."""
        apart = self._apart(y)
        if self.scoring is None and not apart and not self.store_cv_results:
            mse = validate(y, "loo").mse[0, :, 0]
            return -mse * total_weight(y, weights) / len(y)

        targets = y.reshape(len(y), -1).T
        results = np.stack([self._held_out(X, t, weights, validate(t, "loo")) for t in targets])
        by_row = results.T.swapaxes(1, 2)  # rows × targets × alphas
        if self.store_cv_results:
            self.cv_results_ = by_row.reshape(*y.shape, len(alphas))
        if self.scoring is None:
            return -by_row.mean(axis=0 if apart else (0, 1))

        scorer = check_scoring(self, self.scoring)
        metadata = process_routing(self, "fit", **params).scorer.score if _routing() else params

        def scores(predictions: Any, truth: Any) -> list[float]:
            return [
                scorer(_Given(), each.reshape(truth.shape), truth, **metadata)
                for each in predictions
            ]

        if apart:
            return np.array([scores(*pair) for pair in zip(results, targets, strict=True)])
        return np.array(scores(np.moveaxis(by_row, -1, 0), y))

    def _held_out(self, X: Any, y: Any, weights: Any, result: gf.CrossValidation) -> Floats:
        """For one target, alphas × rows: weighted squared errors, or for a scorer, predictions."""
        squares, alphas = result.fold_mse[0, :, 0], result.l2s
        weighed = np.ones(len(y)) if weights is None else weights
        if self.scoring is None:
            return np.where(weighed > 0, weighed * squares, 0)
        # Leaving a row out keeps the sign of its residual, and changes nothing if it has no weight.
        fitted = np.array([self._ridge(alpha).fit(X, y, weights).predict(X) for alpha in alphas])
        return np.where(weighed > 0, y - np.copysign(np.sqrt(squares), y - fitted), fitted)


class _Given(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands ready predictions to a scorer, which expects an estimator and its input."""

    def predict(self, X: Any) -> Any:
        return X


def _routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])
