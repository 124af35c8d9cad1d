"""Stochastic gradient descent."""

from typing import Any, Self

from gramfit import sgd
from gramfit.sklearn._base import Adapter, advises_imputing


class SGDRegressor(Adapter):
    """`gramfit.sgd` as an estimator. It takes that function's options, not scikit-learn's.

    Parameters
    ----------
    fit_intercept : bool
        `sgd`'s ``intercept``.
    degree, l2, penalize_intercept, learning_rate, decay, init, tol, gradient_tol, max_iter
        As in `sgd`.
    epochs, batch_size, seed, record
        As in `sgd`.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in `Ridge`.
    n_iter_ : int
        The steps taken.
    fit_ : gramfit.Fit

    Examples
    --------
    >>> from gramfit.sklearn import SGDRegressor
    >>> SGDRegressor().fit([[100], [200], [300]], [201, 401, 601]).coef_.round(3)
    array([2.])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        degree: int = 1,
        l2: float = 0,
        penalize_intercept: bool = False,
        learning_rate: float | None = None,
        decay: float = 1.0,
        init: Any = None,
        tol: float | None = None,
        gradient_tol: float | None = None,
        max_iter: int = 100_000,
        epochs: int | None = None,
        batch_size: int = 1000,
        seed: int = 0,
        record: bool | int = False,
    ) -> None:
        self._set(locals())

    @advises_imputing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit, and return the estimator.

        Examples
        --------
        >>> from gramfit.sklearn import SGDRegressor
        >>> SGDRegressor(epochs=5).fit([[1], [2], [3]], [3, 5, 8]).n_iter_
        5
        """
        X, y, weights = self._training_data(X, y, sample_weight)
        options = self.get_params() | self._model_options()
        del options["fit_intercept"]
        self.fit_ = sgd(X, y, weights=weights, **options)
        self.n_iter_ = self.fit_.n_iter
        return self
