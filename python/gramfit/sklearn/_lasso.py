"""The lasso and the elastic net."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from gramfit import least_squares
from gramfit._results.fit import Fit, estimate_of
from gramfit.sklearn._base import Adapter, estimator_method, total_weight


class Sparsifying(Adapter):
    """An estimator that ends on a fit by the active-set method."""

    positive: bool

    def _model_options(self) -> dict[str, Any]:
        return super()._model_options() | {"positive": self.positive}

    def _keep_optimum(self, fit: Fit, total_weight: float) -> Self:
        solution, targets = estimate_of(fit).solution, estimate_of(fit).model.schema.n_targets
        steps = solution.steps or [1] * targets
        gaps = np.divide(solution.duality_gaps or [0] * targets, total_weight)
        self.n_iter_ = steps[0] if targets == 1 else steps
        self.dual_gap_ = gaps[0] if targets == 1 else gaps
        return self._keep(fit)


class ElasticNet(Sparsifying, linear_model.ElasticNet):  # type: ignore[misc]
    """Minimise Σw·r²/(2Σw) + alpha·l1_ratio·‖coef‖₁ + ½·alpha·(1 − l1_ratio)·‖coef‖².

    Parameters
    ----------
    alpha, l1_ratio : float
    fit_intercept, positive : bool
    degree : int
        Fit powers 1..degree of each feature, ordered by power.
    precompute, max_iter, copy_X, tol, warm_start, random_state, selection
        No effect: X is never changed, and the solver always runs to the optimum.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    n_iter_, dual_gap_
        The active-set method's steps and final duality gap. Without an L1 penalty or `positive`
        the system is solved directly, which counts as one step and no gap.
    fit_ : gramfit.Fit

    Examples
    --------
    >>> from gramfit.sklearn import ElasticNet
    >>> ElasticNet(alpha=1).fit([[-1], [1]], [-2, 2]).coef_
    array([1.])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        degree: int = 1,
    ) -> None:
        self._set(locals())

    @estimator_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit, and return the estimator. `check_input` has no effect.

        Examples
        --------
        >>> from gramfit.sklearn import Lasso
        >>> Lasso(alpha=1.5).fit([[-1], [1]], [-2, 2]).coef_
        array([0.5])
        """
        X, y, weights = self._training_data(X, y, sample_weight)
        total = total_weight(y, weights)
        l1, l2 = self.alpha * total * self.l1_ratio, self.alpha * total * (1 - self.l1_ratio)
        fit = least_squares(X, y, weights=weights, l1=l1, l2=l2, **self._model_options())
        return self._keep_optimum(fit, total)


class Lasso(ElasticNet, linear_model.Lasso):  # type: ignore[misc]
    """Minimise Σw·r²/(2Σw) + alpha·‖coef‖₁: `ElasticNet` with ``l1_ratio=1``.

    Examples
    --------
    >>> from gramfit.sklearn import Lasso
    >>> Lasso(alpha=0.5).fit([[-1], [1]], [-2, 2]).coef_
    array([1.5])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        degree: int = 1,
    ) -> None:
        self._set(locals() | {"l1_ratio": 1.0})
