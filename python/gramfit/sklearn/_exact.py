"""Ordinary and ridge regression, at once or chunk by chunk."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn import linear_model

from gramfit._arrays import Floats
from gramfit._input.data import Reader
from gramfit._model import make_model
from gramfit._native import core
from gramfit._options import Options, number
from gramfit._results.fit import Fit, estimate_of
from gramfit._results.inference import cached
from gramfit._solvers.exact import solve_rows
from gramfit._solvers.gram import Sums
from gramfit.sklearn._base import Adapter, estimator_method, rules_except


def _sums_behind(fit: Fit) -> Sums:
    estimate = estimate_of(fit)
    if not estimate.solution.has_gram:
        raise ValueError(
            "partial_fit has no sums to add to: the fit was compacted, was to sparse features, or "
            "has far more terms than rows; give partial_fit the first rows too"
        )
    model, gram = estimate.model, estimate.solution.gram(estimate.threads)
    return Sums(model.options, model, gram, estimate.n_dropped, estimate.weighted)


def _solved_apart(sums: Sums, l2s: list[float]) -> Iterator[Fit]:
    """Each target with its own penalty."""
    schema = sums.settled().schema
    model = make_model(schema._replace(y_shape=()), sums.options)
    for gram, l2 in zip(core.by_target(sums.whole()), l2s, strict=True):
        yield Fit(sums._replace(model=model, gram=gram).solve(l2=l2).warn_of_trouble())


class _Incremental(Adapter):
    positive: bool

    @estimator_method
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows alone, and return the estimator.

        Examples
        --------
        >>> from gramfit.sklearn import LinearRegression
        >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 9], sample_weight=[1, 1, 0]).coef_
        array([2.])
        """
        X, y, weights = self._training_data(X, y, sample_weight)
        problems = self._problems(y)

        def solved(targets: Any, l2: float) -> Fit:
            data = Reader(options := self._options(l2)).read(X, targets, weights)
            mergeable = not scipy.sparse.issparse(X)
            return Fit(solve_rows(make_model(data.schema, options), data, 0, mergeable))

        if len(problems) == 1:
            return self._keep(solved(*problems[0]))
        joint = solved(y, max(l2 for _, l2 in problems))
        if not estimate_of(joint).solution.has_gram:
            return self._keep(*(solved(*problem) for problem in problems))
        return self._keep(*_solved_apart(_sums_behind(joint), [l2 for _, l2 in problems]))

    @estimator_method
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those of earlier calls, `fit` included.

        The result is that of one `fit` to all of them. If it fails, the earlier fit stands.

        Examples
        --------
        >>> from gramfit.sklearn import LinearRegression
        >>> LinearRegression().partial_fit([[0], [1]], [1, 3]).partial_fit([[2]], [8]).coef_
        array([3.5])
        """
        earlier = self._fits() if hasattr(self, "fit_") else ()
        X, y, weights = self._training_data(X, y, sample_weight, reset=not earlier)
        problems = self._problems(y)
        if earlier and len(earlier) != len(problems):
            raise ValueError("alpha cannot change between one for all targets and one for each")
        fits = []
        for index, (part, l2) in enumerate(problems):
            sums = Sums(self._options(l2))
            sums = sums.plus(_sums_behind(earlier[index])) if earlier else sums
            fits.append(Fit(sums.plus_rows(X, part, weights).solve().warn_of_trouble()))
        return self._keep(*fits)

    def _options(self, l2: float) -> Options:
        return Options.of({"l2": l2, "positive": self.positive} | self._model_options())

    def _problems(self, y: Any) -> list[tuple[Any, float]]:
        """Pairs of (targets, l2): one for all, or one for each if the penalties differ."""
        return [(y, 0.0)]


class LinearRegression(_Incremental, linear_model.LinearRegression):  # type: ignore[misc]
    """Ordinary least squares, with an exact `partial_fit`.

    Parameters
    ----------
    fit_intercept, positive : bool
    degree : int
        Fit powers 1..degree of each feature, ordered by power.
    copy_X, tol, n_jobs
        No effect: X is never changed, and the solver is direct.

    Attributes
    ----------
    coef_, intercept_, rank_, singular_, n_features_in_, feature_names_in_
        As in scikit-learn.
    fit_ : gramfit.Fit
        With standard errors, intervals and a summary.

    Examples
    --------
    >>> from gramfit.sklearn import LinearRegression
    >>> LinearRegression().fit([[0], [1]], [1, 3]).partial_fit([[2]], [8]).coef_
    array([3.5])
    """

    _keeps_single_target = True
    _derived = ("coef_", "intercept_", "rank_", "singular_")

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        degree: int = 1,
    ) -> None:
        self._set(locals())

    @cached
    def rank_(self) -> int:
        """The rank of the features, centred if there is an intercept."""
        return self._fits()[0].rank

    @cached
    def singular_(self) -> Floats:
        """Their singular values, computed on first use."""
        return self._fits()[0].singular_values


class Ridge(_Incremental, linear_model.Ridge):  # type: ignore[misc]
    """Minimise Σw·r² + alpha·‖coef‖², with an exact `partial_fit`.

    Parameters
    ----------
    alpha : float or array of shape (targets,)
    fit_intercept, positive : bool
    degree : int
        Fit powers 1..degree of each feature, ordered by power.
    copy_X, max_iter, tol, solver, random_state
        No effect: X is never changed, and the solver is direct.

    Attributes
    ----------
    coef_, intercept_, n_iter_, solver_, n_features_in_, feature_names_in_
        As in scikit-learn.
    fit_ : gramfit.Fit, or a tuple of one per target if `alpha` lists several

    Examples
    --------
    >>> from gramfit.sklearn import Ridge
    >>> Ridge(alpha=2).fit([[-1], [0], [1]], [99, 100, 101]).coef_
    array([0.5])
    """

    _parameter_constraints = rules_except(linear_model.Ridge, "alpha")

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        degree: int = 1,
    ) -> None:
        self._set(locals())

    def _problems(self, y: Any) -> list[tuple[Any, float]]:
        alphas = [number("alpha", value) for value in np.ravel(self.alpha).tolist()]
        if len(alphas) == 1:
            return [(y, alphas[0])]
        if y.shape[1:] != (len(alphas),):
            raise ValueError(
                f"alpha has {len(alphas)} values, one per target, but y has shape {y.shape}"
            )
        return list(zip(y.T, alphas, strict=True))

    def _keep(self, *fits: Fit) -> Self:
        self.n_iter_, self.solver_ = 1, "cholesky"
        return super()._keep(*fits)
