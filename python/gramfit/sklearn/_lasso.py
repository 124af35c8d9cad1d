"""The lasso and the elastic net."""

from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils.metadata_routing import UNUSED

from gramfit import least_squares
from gramfit._options import number
from gramfit._results.fit import estimate_of
from gramfit.sklearn._base import Adapter, advises_imputing, total_weight


class ElasticNet(Adapter):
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

    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012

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

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix with one row per target."""
        return scipy.sparse.csr_matrix(np.atleast_2d(self.coef_))

    @advises_imputing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit, and return the estimator. `check_input` has no effect.

        Examples
        --------
        >>> from gramfit.sklearn import Lasso
        >>> Lasso(alpha=1.5).fit([[-1], [1]], [-2, 2]).coef_
        array([0.5])
        """
        alpha, ratio = number("alpha", self.alpha), number("l1_ratio", self.l1_ratio, most=1)
        X, y, weights = self._training_data(X, y, sample_weight)
        total = total_weight(y, weights)
        penalty = alpha * total
        self.fit_ = least_squares(
            X,
            y,
            weights=weights,
            l1=penalty * ratio,
            l2=penalty * (1 - ratio),
            positive=self.positive,
            **self._model_options(),
        )
        solution, targets = estimate_of(self.fit_).solution, y.size // len(y)
        steps = solution.steps or [1] * targets
        gaps = np.divide(solution.duality_gaps or [0] * targets, total)
        self.n_iter_ = steps[0] if targets == 1 else steps
        self.dual_gap_ = gaps[0] if targets == 1 else gaps
        return self


class Lasso(ElasticNet):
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
