"""Stochastic gradient descent with one step for each row, as scikit-learn defines it."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit
from sklearn.utils import check_random_state

from gramfit._arrays import Floats, Mask
from gramfit._errors import warn
from gramfit._input.data import Data, Reader
from gramfit._model import Model, make_model
from gramfit._native import core
from gramfit._options import Options, choice
from gramfit._results.fit import Fit
from gramfit._solvers.exact import solve_rows
from gramfit.sklearn._base import Adapter, estimate_from, estimator_method
from gramfit.sklearn._matrix import as_matrix, powers

# These are scikit-learn's, and part of what its parameters mean.
_SPARSE_INTERCEPT_RATE = 0.01  # the intercept moves at every row, and a sparse feature seldom
_ADAPTIVE_DIVISOR, _LEAST_ADAPTIVE_RATE = 5, 1e-6
_SEEDS = 2**31 - 1

#: Residuals this many times the largest target come of steps that overshoot, not of a poor model.
_RUNAWAY = 100

#: The options of `gf.sgd` that release 0.1.0 took here, and that its pickles hold.
_FORMER = {"l2", "penalize_intercept", "decay", "init", "gradient_tol", "epochs", "batch_size"}
_FORMER |= {"learning_rate", "tol", "max_iter", "seed", "record"}


class _Rows(NamedTuple):
    model: Model
    data: Data
    terms: Any  # a C-ordered array, or compressed rows
    y: Floats
    weights: Floats | None

    def for_core(self, held_out: Mask | None) -> tuple[Any, ...]:
        if scipy.sparse.issparse(terms := self.terms):
            arrays = terms.indptr, terms.indices, terms.data
            terms = tuple(map(np.ascontiguousarray, arrays, (np.int64, np.int32, float)))
        return terms, self.y, self.weights, held_out

    def taking(self, rows: Mask) -> "_Rows":
        weights = None if self.weights is None else self.weights[rows]
        return self._replace(terms=self.terms[rows], y=self.y[rows], weights=weights)

    def mse(self, params: Any) -> float:
        with np.errstate(all="ignore"):
            residuals = self.y - params[0] - self.terms @ params[1:]
            return float(np.average(residuals**2, weights=self.weights))

    def r2(self, params: Floats) -> float:
        mean = np.average(self.y, weights=self.weights)
        total = np.average((self.y - mean) ** 2, weights=self.weights)
        return core.mean_score(np.sqrt([self.mse(params)]), np.sqrt([total]))


class _Position(NamedTuple):
    """Where a run stands. Parameters have the intercept first."""

    params: Floats
    average: Floats
    step: float = 1.0
    largest_target: float = 0.0


class SGDRegressor(Adapter, linear_model.SGDRegressor):  # type: ignore[misc]
    """Minimise the mean of ½w·r², plus alpha times a penalty, by one step for each row.

    The steps, the shuffles and the stopping test are scikit-learn's, so the same `random_state`
    gives the same model. `gramfit.sgd` is another method, which tunes itself.

    Parameters
    ----------
    loss : "squared_error"
    learning_rate : "invscaling", "constant", "optimal" or "adaptive"
    penalty, alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, verbose, random_state
    eta0, power_t, early_stopping, validation_fraction, n_iter_no_change, warm_start, average
        As in scikit-learn.
    degree : int
        Fit powers 1..degree of each feature, ordered by power.
    epsilon
        No effect, as in scikit-learn with this loss.

    Attributes
    ----------
    coef_, intercept_, n_iter_, t_, n_features_in_, feature_names_in_
        As in scikit-learn.
    fit_ : gramfit.Fit

    Examples
    --------
    >>> from gramfit.sklearn import SGDRegressor
    >>> model = SGDRegressor(learning_rate="constant", eta0=0.1, penalty=None, shuffle=False)
    >>> model.partial_fit([[2]], [10]).coef_
    array([2.])
    """

    _position: tuple[Any, ...]  # a `_Position` as a plain tuple, since pickles hold it

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        degree: int = 1,
    ) -> None:
        self._set(locals())

    @estimator_method
    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit, and return the estimator.

        If the steps diverge, as they do on unscaled features, it warns and solves exactly.

        Examples
        --------
        >>> from gramfit.sklearn import SGDRegressor
        >>> SGDRegressor(max_iter=5, tol=None).fit([[1], [2], [3]], [3, 5, 8]).t_
        16.0
        """
        warm = self.warm_start and self.__sklearn_is_fitted__()
        rows = self._rows(X, y, sample_weight, reset=not warm)
        if warm:
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        start = _starting_at(rows, coef_init, intercept_init)
        end, epochs, stopped = self._descend(rows, start, self.max_iter)
        if end is None:
            warn(
                f"SGD diverged at eta0={self.eta0}, so its objective was minimised exactly "
                "instead; scale the features, or use Ridge or ElasticNet",
                ConvergenceWarning,
            )
            return self._keep_exact(rows, epochs)
        if self.tol is not None and not stopped:
            warn(f"SGD had not converged after max_iter={self.max_iter} epochs", ConvergenceWarning)
        return self._keep_run(rows, end, epochs, stopped)

    @estimator_method
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Go on for one epoch over these rows. If it fails, the earlier fit stands.

        Examples
        --------
        >>> from gramfit.sklearn import SGDRegressor
        >>> SGDRegressor().partial_fit([[1], [2]], [3, 5]).partial_fit([[3]], [8]).t_
        4.0
        """
        if self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit")
        earlier = self.__sklearn_is_fitted__()
        rows = self._rows(X, y, sample_weight, reset=not earlier)
        if not earlier:
            start = _starting_at(rows, None, None)
        elif self._was_assigned() or "_position" not in vars(self):
            start = _starting_at(rows, self.coef_, self.intercept_)
            start = start._replace(step=getattr(self, "t_", 1.0))
        else:
            start = _Position(*self._position)
            if len(start.params) != rows.model.size or len(start.average) != rows.model.size:
                raise ValueError("degree cannot change between calls of partial_fit")
        end, _, _ = self._descend(rows, start, 1)
        if end is None:
            raise ValueError(f"SGD diverged at eta0={self.eta0}; scale the features, or lower eta0")
        return self._keep_run(rows, end, 1, stopped=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "loss" not in state:  # it keeps its fit, and takes today's defaults for the next one
            state = vars(SGDRegressor()) | {k: v for k, v in state.items() if k not in _FORMER}
        super().__setstate__(state)

    def _fitted_intercept(self) -> Any:
        """Of shape (1,), as scikit-learn's is. Release 0.1.0 had no `t_`, and gave a float."""
        intercept = self._fits()[0].intercept
        return np.array([intercept]) if hasattr(self, "t_") else intercept

    def _rows(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> _Rows:
        choice("loss", self.loss, ("squared_error",))
        rates = ("invscaling", "constant", "optimal", "adaptive")
        if choice("learning_rate", self.learning_rate, rates) == "optimal" and self.alpha == 0:
            raise ValueError("alpha must be above 0, since learning_rate='optimal' divides by it")
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'")
        X, y, weights = self._training_data(X, y, sample_weight, reset)
        y, options = self._one_target(y), Options.of(self._model_options())
        data = Reader(options).read(X, y, weights)
        data._replace(weights=None).check_values(None)  # a row without weight is still visited
        if weights is not None:
            data._replace(features=()).check_values(None)
            weights = np.ascontiguousarray(weights, float)

        matrix = as_matrix(X)
        blocks = powers(matrix, options.degree) or [matrix[:, :0]]
        if scipy.sparse.issparse(matrix):
            terms = blocks[0] if len(blocks) == 1 else scipy.sparse.hstack(blocks, "csr")
        else:
            terms = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
            terms = np.require(
                terms, np.float32 if terms.dtype == np.float32 else float, ["C", "A"]
            )
        y = np.require(y, float, ["C", "A"])
        return _Rows(make_model(data.schema, options), data, terms, y, weights)

    def _penalties(self) -> dict[str, float]:
        share = {"l1": 1, "elasticnet": self.l1_ratio}.get(self.penalty, 0)
        alpha = 0 if self.penalty is None else self.alpha
        return {"l1": alpha * share, "l2": alpha * (1 - share)}

    def _rule(self, rows: _Rows) -> tuple[core.StepRule, float]:
        """And the rate that it scales."""
        rate, power, delay = self.eta0, self.power_t * (self.learning_rate == "invscaling"), 0.0
        if self.learning_rate == "optimal":  # 1/(alpha·t), delayed so as to start at alpha^(−¼)
            rate, power, delay = 1 / self.alpha, 1, self.alpha**-0.75 - 1
        pace = _SPARSE_INTERCEPT_RATE if scipy.sparse.issparse(rows.terms) else 1
        rule = core.StepRule(
            intercept_rate=pace * self.fit_intercept,
            power=power,
            delay=delay,
            average_from=float(self.average) or math.inf,
            **self._penalties(),
        )
        return rule, rate

    def _held_out(self, rows: _Rows) -> Mask:
        splitter = ShuffleSplit(test_size=self.validation_fraction, random_state=self.random_state)
        held_out = np.zeros(len(rows.y), bool)
        held_out[next(splitter.split(rows.y))[1]] = True
        if rows.weights is not None and not rows.weights[held_out].any():
            raise ValueError("sample_weight is zero in every row that early_stopping holds out")
        return held_out

    def _descend(
        self, rows: _Rows, start: _Position, most: int
    ) -> tuple[_Position | None, int, bool]:
        """Where it ends, or None if it diverged; the epochs; and whether the test stopped it."""
        held_out = self._held_out(rows) if self.early_stopping else None
        validation = None if held_out is None else rows.taking(held_out)
        random = check_random_state(self.random_state)
        seed = int(random.randint(0, _SEEDS))
        random.randint(1, _SEEDS)  # scikit-learn draws twice, which a shared generator would show
        (rule, rate), examples = self._rule(rows), rows.for_core(held_out)
        run = core.RowDescent(len(rows.y), rule, start.params, start.average, start.step)

        best, stale, stopped = math.inf, 0, False
        for epoch in range(1, most + 1):
            loss, penalty = run.epoch(examples, rate, seed if self.shuffle else None)
            cost = loss + penalty if validation is None else -validation.r2(run.params())
            if self.verbose:
                print(f"-- Epoch {epoch}\nAvg. loss: {loss:f}, Objective: {loss + penalty:f}")
            if not math.isfinite(loss):
                return None, epoch, False
            stale = stale + 1 if self.tol is not None and cost > best - self.tol else 0
            best = min(best, cost)
            if stale >= self.n_iter_no_change:
                if stopped := self.learning_rate != "adaptive" or rate <= _LEAST_ADAPTIVE_RATE:
                    break
                rate, stale = rate / _ADAPTIVE_DIVISOR, 0

        largest = max(start.largest_target, rows.y.max(), -rows.y.min())
        end = _Position(run.params(), run.average(), start.step + epoch * len(rows.y), largest)
        bound = _RUNAWAY * largest
        suspect = math.sqrt(loss) > bound or self.average or len(rows.y) <= len(end.params)
        shown = end.average if self.average else end.params
        if suspect and not math.sqrt(rows.mse(shown)) <= max(bound, rows.mse(start.params) ** 0.5):
            return None, epoch, False
        return end, epoch, stopped

    def _keep_run(self, rows: _Rows, end: _Position, epochs: int, stopped: bool) -> Self:
        params = end.average if self.average else end.params
        estimate = estimate_from(rows.model, params[:, None])
        self._position, self.t_, self.n_iter_ = tuple(end), end.step, epochs
        return self._keep(Fit(estimate._replace(converged=stopped, n_iter=int(end.step) - 1)))

    def _keep_exact(self, rows: _Rows, epochs: int) -> Self:
        penalties = {name: each * len(rows.y) for name, each in self._penalties().items()}
        estimate = solve_rows(rows.model.replace(**penalties), rows.data, 0)
        self.__dict__.pop("_position", None)
        self.t_, self.n_iter_ = 1.0 + epochs * len(rows.y), epochs
        return self._keep(Fit(estimate).compact())


def _starting_at(rows: _Rows, coef: Any, intercept: Any) -> _Position:
    params = np.zeros(rows.model.size)
    for name, given, part in (("coef", coef, params[1:]), ("intercept", intercept, params[:1])):
        if given is not None:
            given = np.ravel(given.toarray() if scipy.sparse.issparse(given) else given)
            if given.shape != part.shape or not np.isfinite(given).all():
                raise ValueError(f"{name}_init or {name}_ must hold {len(part)} finite numbers")
            part[:] = given
    return _Position(params, params)
