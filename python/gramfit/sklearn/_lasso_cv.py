"""The lasso and the elastic net, with their penalties chosen by cross-validation."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from gramfit._arrays import Floats
from gramfit._options import Options, integer, number
from gramfit._solvers.trial import Trial
from gramfit.sklearn._base import estimator_method, refuse_unrouted, rules_except, splits_of
from gramfit.sklearn._lasso import Sparsifying
from gramfit.sklearn._matrix import as_matrix, powers

#: scikit-learn's grid where the features explain nothing.
_LEAST_ALPHA = np.finfo(float).resolution

#: The largest alpha lies this far above its rounded value, so that no coefficient is left at 1e-17.
_MARGIN = 1 + 1e-12


class _PathCV(Sparsifying):
    alphas: Any
    eps: float

    @estimator_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit, and return the estimator. `params` is metadata for the splitter.

        Examples
        --------
        >>> from gramfit.sklearn import LassoCV
        >>> LassoCV(alphas=[0.01, 100], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_
        0.01
        """
        refuse_unrouted(params)
        X, y, weights = self._training_data(X, y, sample_weight)
        y, ratios = self._one_target(y), self._ratios()
        trial = Trial.of(X, y, weights, Options.of(self._model_options()))
        splits = splits_of(self, X, y, params | {"sample_weight": weights})
        counted = isinstance(self.alphas, Integral)
        alphas = self._grids(trial, X, y, weights, ratios) if counted else self._given(len(ratios))

        total = trial.targets.total_weight()
        l1s, l2s = total * alphas * ratios[:, None], total * alphas * (1 - ratios[:, None])
        grid = trial.grid([0], l1s.ravel().tolist())
        grid.path_l2s = l2s.ravel().tolist()
        mse, _, _, whole = trial.held_out(grid, splits)
        best = np.unravel_index(mse.mean(axis=-1).argmin(), alphas.shape)
        self._keep_optimum(trial.fit(whole, l1=l1s[best], l2=l2s[best]), total)
        self.mse_path_ = np.squeeze(mse.reshape(*alphas.shape, -1)).copy()
        self.alphas_ = alphas if counted and len(ratios) > 1 else alphas[0]
        self.alpha_ = float(alphas[best])
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = float(ratios[best[0]])
        return self

    def _ratios(self) -> Floats:
        given = np.ravel(getattr(self, "l1_ratio", 1)).tolist()
        if not given:
            raise ValueError("l1_ratio is empty")
        return np.array([number("l1_ratio", ratio, most=1) for ratio in given])

    def _given(self, paths: int) -> Floats:
        if np.ndim(self.alphas) != 1 or not len(self.alphas):
            raise ValueError(f"alphas must be a count or a list of numbers, not {self.alphas!r}")
        alphas = sorted((number("alphas", alpha) for alpha in self.alphas), reverse=True)
        return np.tile(alphas, (paths, 1))

    def _grids(self, trial: Trial, X: Any, y: Any, weights: Any, ratios: Floats) -> Floats:
        """For each ratio, from the least alpha that leaves every coefficient 0, down by `eps`."""
        count = integer("alphas", self.alphas, 1)
        if not ratios.all():
            raise ValueError("l1_ratio=0 has no largest alpha to start a grid at; list the alphas")
        steepest = self._steepest_slope(X, y, weights)
        if not np.isfinite(steepest):
            trial.data.check_values(trial.threads)
            raise ValueError("the products of X and y overflow float64; rescale them")
        tops = _MARGIN * steepest / ratios[:, None]
        grids = tops * np.geomspace(1, self.eps, count)
        return np.asarray(np.where(tops > _LEAST_ALPHA, grids, _LEAST_ALPHA))

    def _steepest_slope(self, X: Any, y: Any, weights: Any) -> float:
        """Of the loss along one term, where all coefficients are 0."""
        if weights is not None and not weights.all():  # such rows may hold anything
            X, y, weights = as_matrix(X)[weights > 0], y[weights > 0], weights[weights > 0]
        shares = np.ones(len(y)) if weights is None else weights.astype(float)
        shares /= shares.sum()
        pulls = shares * (y - shares @ y if self.fit_intercept else y)
        if self.fit_intercept:  # what the mean's rounding leaves, a feature's offset would magnify
            pulls -= shares * pulls.sum()
        with np.errstate(all="ignore"):
            slopes = np.ravel([pulls @ power for power in powers(as_matrix(X), self.degree)])
        return float(np.max(slopes if self.positive else np.abs(slopes), initial=0))


class ElasticNetCV(_PathCV, linear_model.ElasticNetCV):  # type: ignore[misc]
    """`ElasticNet` with the `alpha` and `l1_ratio` of the least mean error over the folds.

    One pass over the rows serves every fold and penalty, and each fit ends on the optimum.

    Parameters
    ----------
    l1_ratio : float or list
    alphas : int or list
        A count spaces them evenly in the logarithm, from the least that leaves every coefficient 0
        down to `eps` times that.
    eps : float
    cv : int, splitter or iterable of splits, optional
        By default 5 folds of consecutive rows.
    fit_intercept, positive : bool
    degree : int
        Fit powers 1..degree of each feature, ordered by power.
    precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection
        No effect.

    Attributes
    ----------
    alpha_, l1_ratio_, alphas_, mse_path_
        As in scikit-learn.
    coef_, intercept_, n_iter_, dual_gap_, fit_, n_features_in_, feature_names_in_
        As in `ElasticNet`.

    Examples
    --------
    >>> from gramfit.sklearn import ElasticNetCV
    >>> ElasticNetCV(l1_ratio=[0.1, 1], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).l1_ratio_
    1.0
    """

    _parameter_constraints = rules_except(linear_model.ElasticNetCV, "alphas")

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        degree: int = 1,
    ) -> None:
        self._set(locals())


class LassoCV(_PathCV, linear_model.LassoCV):  # type: ignore[misc]
    """`Lasso` with the `alpha` of the least mean error: `ElasticNetCV` with ``l1_ratio=1``.

    Examples
    --------
    >>> from gramfit.sklearn import LassoCV
    >>> LassoCV(alphas=4, cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alphas_
    array([2.5   , 0.25  , 0.025 , 0.0025])
    """

    _parameter_constraints = rules_except(linear_model.LassoCV, "alphas")

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        degree: int = 1,
    ) -> None:
        self._set(locals())
