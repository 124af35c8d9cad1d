"""Ridge regression with its penalty chosen by cross-validation."""

from typing import Any, Self, TypeAlias

import numpy as np
import scipy.sparse
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import process_routing

from gramfit._errors import warn
from gramfit._native import core
from gramfit._options import Options, number
from gramfit._solvers.trial import Trial
from gramfit.sklearn._base import Adapter, estimator_method, refuse_unrouted, routing, splits_of
from gramfit.sklearn._exact import Ridge

#: Beyond so many sparse features, an iterative fit for each fold and alpha is quicker than a Gram.
_MOST_SPARSE_FOR_SUMS = 1024

#: Of the alphas, and the Gram of all rows if scoring has left one.
_Scores: TypeAlias = tuple[Any, core.Gram | None]


class RidgeCV(Adapter, linear_model.RidgeCV):  # type: ignore[misc]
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

    @estimator_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit, and return the estimator. `params` is metadata for the scorer and the splitter.

        Examples
        --------
        >>> from gramfit.sklearn import RidgeCV
        >>> RidgeCV(alphas=[0.01, 100], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
        0.01
        """
        refuse_unrouted(params)
        X, y, weights = self._training_data(X, y, sample_weight)
        alphas = [
            number("alphas", a, positive=self.cv is None) for a in np.ravel(self.alphas).tolist()
        ]
        if not alphas:
            raise ValueError("alphas is empty")
        for option in ("store_cv_results", "alpha_per_target"):
            if getattr(self, option) and self.cv is not None:
                raise ValueError(f"cv!=None and {option}=True are incompatible")
        if len(y) == 1:
            raise ValueError("cross-validation needs more than 1 sample")
        if weights is not None:
            params["sample_weight"] = weights

        trial = Trial.of(X, y, weights, Options.of(self._model_options()))
        if self.cv is None:
            scores, whole = self._leave_one_out(trial, X, y, alphas, params)
        elif self.scoring is None:
            scores, whole = self._by_folds(trial, X, y, alphas, params)
        else:
            scores, whole = self._by_search(X, y, alphas, self.cv, params), None
        best = np.nan_to_num(scores, nan=-np.inf).argmax(axis=-1)
        self.alpha_ = np.array(alphas)[best] if best.ndim else alphas[best]
        self.best_score_ = np.fmax.reduce(scores, axis=-1)
        if best.ndim:
            return self._keep(*self._ridge(self.alpha_).fit(X, y, weights)._fits())  # noqa: SLF001
        return self._keep(trial.fit(whole, l2=self.alpha_))

    def _ridge(self, alpha: Any = 1.0) -> Ridge:
        return Ridge(alpha, fit_intercept=self.fit_intercept, degree=self.degree)

    def _by_folds(
        self, trial: Trial, X: Any, y: Any, alphas: list[float], params: dict[str, Any]
    ) -> _Scores:
        """Each alpha's mean R² over the folds."""
        splits = splits_of(self, X, y, params)
        many = scipy.sparse.issparse(X) and X.shape[1] > _MOST_SPARSE_FOR_SUMS
        if many and all(len(y[test]) > 1 for _, test in splits):
            rest = {name: params[name] for name in params.keys() & {"sample_weight"}}
            return self._by_search(X, y, alphas, splits, rest), None
        mse, r2, weights, whole = trial.held_out(trial.grid(alphas, [0]), splits)
        if not np.isnan(r2).any():
            return r2.mean(axis=-1), whole
        warn("a fold of one row has no R², so the score is minus the MSE", UserWarning)
        return -np.average(mse, axis=-1, weights=weights), whole

    def _by_search(
        self, X: Any, y: Any, alphas: list[float], cv: Any, params: dict[str, Any]
    ) -> Any:
        """By fitting each fold and alpha apart."""
        ridge = self._ridge()
        if routing():
            ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(
            ridge,
            {"alpha": alphas},
            cv=cv,
            scoring=self.scoring,
            refit=False,
            error_score="raise",
        )
        return search.fit(X, y, **params).cv_results_["mean_test_score"]

    def _leave_one_out(
        self, trial: Trial, X: Any, y: Any, alphas: list[float], params: dict[str, Any]
    ) -> _Scores:
        """Each alpha's score; with a first axis over the targets if each is to have its own."""
        apart = self.alpha_per_target and y.size > len(y)
        each = bool(apart or self.store_cv_results or self.scoring is not None)
        (errors,), (residuals,), whole = trial.leave_one_out(alphas, each=each)
        if not each:
            return -errors.mean(axis=-1), whole

        weights = params.get("sample_weight")
        if self.scoring is None:
            results = np.square(residuals, out=residuals)  # alphas × targets × rows
        elif weights is None:
            results = y.T - residuals
        else:
            results = y.T - residuals / np.sqrt(np.where(weights > 0, weights, 1), dtype=float)
            if len(idle := np.flatnonzero(weights == 0)):  # to leave these out changes nothing
                for result, alpha in zip(results, alphas, strict=True):
                    result[:, idle] = trial.fit(whole, l2=alpha).predict(X)[idle].T
        if self.store_cv_results:
            self.cv_results_ = results.T.reshape(*y.shape, len(alphas))
        if self.scoring is None:
            return -(results.mean(axis=-1).T if apart else errors.mean(axis=-1)), whole

        scorer = check_scoring(self, self.scoring)
        metadata = process_routing(self, "fit", **params).scorer.score if routing() else params

        def scores(predictions: Any, truth: Any) -> list[float]:
            return [
                scorer(_Given(), each.T.reshape(truth.shape), truth, **metadata)
                for each in predictions
            ]

        if apart:
            return np.array(list(map(scores, results.swapaxes(0, 1), y.T))), whole
        return np.array(scores(results, y)), whole


class _Given(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands ready predictions to a scorer, which expects an estimator and its input."""

    def predict(self, X: Any) -> Any:
        return X
