"""The result of every solver."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from gramfit._arrays import Floats, frozen
from gramfit._brief import brief
from gramfit._errors import UnavailableError
from gramfit._input.containers import is_dask, is_name
from gramfit._native import core
from gramfit._options import choice
from gramfit._results import derivative, diagnostics, hypotheses, instruments, storage, summary
from gramfit._results.effects import Effects
from gramfit._results.estimate import Estimate, History
from gramfit._results.inference import Inference, cached, check_level
from gramfit._results.measure import measure
from gramfit._results.parameter import Parameter, matches, position


class Fit:
    """A fitted model. It cannot be changed, holds no training rows, and pickles as plain data.

    Examples
    --------
    >>> fit = gf.least_squares([1, 2, 3, 4], [2, 4, 3, 6])
    >>> fit
    Fit(least_squares, 4 rows, intercept=1, x0=1.1)
    >>> fit.stderr.round(4)
    array([1.423 , 0.5196])
    """

    _estimate: Estimate

    def __init__(self, estimate: Estimate) -> None:
        self.__dict__["_estimate"] = estimate

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Fit cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a Fit cannot be changed")

    def __getitem__(self, name: str) -> Parameter:
        """One parameter, with its standard error, t, p and 95% interval."""
        j = position(self.param_names, name)
        return Parameter(*(self._estimate.per_target(v[j]) for v in self._table.values()))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(matches(self.param_names, name))

    __iter__ = None  # which Python would otherwise make of the keys 0, 1, …

    @property
    def params(self) -> Floats:
        """The intercept, if there is one, and then `coef`."""
        model = self._estimate.model
        if model.schema.design:
            return frozen(model.shaped(self._estimate.solution.params[model.picks]))
        return self._estimate.solution.user_params(model.first, not model.schema.y_shape)

    @property
    def coef(self) -> Floats:
        """The coefficients of the raw terms: shape (m,), or (m, k) for k targets."""
        if self._estimate.model.schema.design:
            return self.params[1 - self._estimate.model.first :]
        return self._estimate.solution.user_params(1, not self._estimate.model.schema.y_shape)

    @property
    def intercept(self) -> Any:
        """A float, or one per target; 0 without an intercept, or with absorbed effects."""
        intercepts = self._estimate.solution.params[0]
        return self._estimate.per_target(
            np.zeros_like(intercepts) if self._estimate.absorbed else intercepts
        )

    @property
    def effects(self) -> dict[Hashable, Effects]:
        """The levels and values of each absorbed factor, by its name or else by its position."""
        solution, model, absorbed = *self._estimate[:2], self._estimate.absorbed
        names, flat = model.schema.absorbed, not model.schema.y_shape
        return absorbed.effects(names, solution.params[0], flat) if absorbed else {}

    @property
    def names(self) -> list[str]:
        """The names of the terms that `coef` multiplies."""
        return self.param_names[1 - self._estimate.model.first :]

    @property
    def param_names(self) -> list[str]:
        """The names that go with `params`."""
        return self._estimate.model.param_names()

    @property
    def target_names(self) -> list[str]:
        """The names of the columns of y."""
        return self._estimate.model.schema.target_names()

    @property
    def n_rows(self) -> int:
        """The number of training rows with weight."""
        return self._estimate.solution.rows or self._estimate.unknown("n_rows")

    @property
    def n_dropped(self) -> int:
        """The number of rows left out under ``missing="drop"``."""
        return self._estimate.n_dropped

    @property
    def n_singletons(self) -> int:
        """The number of rows left out for being alone in a level of an absorbed factor."""
        return self._estimate.absorbed.n_singletons if self._estimate.absorbed else 0

    @property
    def converged(self) -> bool:
        """Whether the solver passed a stopping test, or solved exactly as `least_squares` does."""
        return self._estimate.converged

    @property
    def n_iter(self) -> int:
        """The steps taken; 0 for `least_squares`."""
        return self._estimate.n_iter

    @property
    def history(self) -> History | None:
        """The recorded steps, or None without ``record=``."""
        return self._estimate.history

    @property
    def rss(self) -> Any:
        """The weighted sum of squared training residuals."""
        with np.errstate(over="ignore"):
            return self._estimate.per_target(self._estimate.residual_norms("rss") ** 2)

    @property
    def r2(self) -> Any:
        """R² on the training data; NaN for a constant y, and uncentred for a model without one."""
        norms = self._estimate.residual_norms("r2")
        if absorbed := self._estimate.absorbed:
            totals = np.where(absorbed.total_norms > 0, absorbed.total_norms, np.nan)
            return self._estimate.per_target(1 - (norms / totals) ** 2)
        return self._estimate.per_target(self._estimate.solution.r2(self._centred))

    @property
    def r2_within(self) -> Any:
        """R² of what the absorbed effects leave of y, on what they leave of the terms."""
        if not self._estimate.absorbed:
            raise UnavailableError("r2_within is that of a fit with absorb=")
        return self._estimate.per_target(self._estimate.solution.r2(True))

    @cached
    def rank(self) -> int:
        """The rank of the features, centred if there is an intercept."""
        return self._estimate.rank()

    @cached
    def singular_values(self) -> Floats:
        """Of the weighted features, centred if there is an intercept; the largest first."""
        solution, model = self._estimate.solution, self._estimate.model
        if not solution.has_gram and not 0 <= solution.rank < len(self.coef):
            self._estimate.unknown("singular_values")
        root = solution.feature_root(model.intercept, self._estimate.threads)
        if solution.has_gram:
            root = root[:, np.arange(-1, model.size - 1)[model.slopes]]
        values = np.zeros(min(self.n_rows, model.n_params - 1 + model.first))
        found = np.linalg.svd(root, compute_uv=False)[: len(values)]
        values[: len(found)] = found
        return frozen(values)

    def predict(self, X: Any, *, unknown: str = "raise", absorb: Any = None) -> Any:
        """Return the fitted values at X: shape (n,), or (n, k) for k targets.

        A frame's columns are matched by name. Rows with missing values are an error, or NaN if the
        fit was made with ``missing="drop"``. An unseen level is an error, or NaN with
        ``unknown="nan"``. A Dask collection gives a lazy result. One row may also be a dict, a
        pandas Series or a scalar. Absorbed effects are added. Their labels are taken from the
        columns that were fitted, or from `absorb`.

        Examples
        --------
        >>> gf.least_squares([0, 1, 2], [1, 3, 5]).predict([10, 20])
        array([21., 41.])
        """
        model = self._estimate.model
        plain = type(X) is np.ndarray and X.shape[1:] == model.plain_row and X.dtype.kind in "fiu"
        if plain and absorb is None and unknown == "raise":
            # Reading would take longer than a few predictions do. It is left to name a bad value.
            out, finite = self._estimate.predict_view((len(X), (X,), (), None, None), True)
            if finite:
                return out
        if is_dask(X):
            from gramfit._input import dask

            if absorb is not None and not is_name(absorb):
                raise TypeError("to predict for a Dask collection, absorb must name its columns")
            alone = Fit(self._estimate._replace(model=model.alone()))
            predict = partial(alone.predict, unknown=unknown, absorb=absorb)
            return dask.map_rows(predict, X, self.target_names)
        return model.shaped(
            self._estimate.predict(self._estimate.read(X, None, None, unknown, absorb))
        )

    def derivative(self, X: Any, feature: Hashable = None, *, unknown: str = "raise") -> Floats:
        """Return the slope of the prediction along a numeric column, at each row of X.

        `feature` is the column's name or number, and is needed if there are several. The slope
        along a date is per second.

        Examples
        --------
        >>> gf.least_squares([0, 1, 2, 3], [0, 1, 4, 9], degree=2).derivative([10])
        array([20.])
        """
        return derivative.derivative(self._estimate, X, feature, unknown)

    def score(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        *,
        unknown: str = "raise",
        absorb: Any = None,
    ) -> float:
        """Return scikit-learn's R² on (X, y), averaged over the targets; NaN for one row.

        Here and in `mse`, X is anything that `least_squares` takes. With ``unknown="nan"``, rows
        with unseen levels are left out.

        Examples
        --------
        >>> gf.least_squares([0, 1, 2], [1, 3, 5]).score([3, 4], [7, 9])
        1.0
        """
        residuals, constant = measure(self._estimate, X, y, weights, unknown, absorb)
        return core.mean_score(residuals, constant.target_norms()) if constant.rows > 1 else np.nan

    def mse(
        self,
        X: Any,
        y: Any = None,
        weights: Any = None,
        *,
        unknown: str = "raise",
        absorb: Any = None,
    ) -> float:
        """Return the mean squared error on (X, y), averaged over the targets.

        Examples
        --------
        >>> round(gf.least_squares([0, 1, 2], [1, 3, 5]).mse([3, 4], [8, 10]), 9)
        1.0
        """
        residuals, constant = measure(self._estimate, X, y, weights, unknown, absorb)
        return float(np.mean(residuals**2) / constant.total_weight())

    @property
    def cov_type(self) -> str:
        """The kind of covariance that the inference rests on."""
        robust = self._inference.robust
        return robust.kind if robust else "known" if self._estimate.known else "classical"

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self._inference.df_resid

    @property
    def sigma(self) -> Any:
        """The residual standard deviation, at weight 1."""
        return self._estimate.per_target(self._inference.sigmas)

    @property
    def chi2(self) -> Any:
        """Σw·r², which under ``cov_type="known"`` follows χ² with `df_resid` degrees of freedom."""
        if not self._estimate.known:
            raise UnavailableError('chi2 needs true precisions as weights, and cov_type="known"')
        return self.rss

    @cached
    def stderr(self) -> Floats:
        """The standard errors of `params`; NaN for those that the data do not determine."""
        inference = self._inference
        if not inference.solution.has_gram and inference.rank < len(self.coef):
            return frozen(np.full_like(self.params, np.nan))
        return frozen(inference.model.shaped(inference.standard_errors()))

    @cached
    def cov(self) -> Floats:
        """The covariance of `params`: shape (p, p), or (k, p, p) for k targets."""
        scaled = map(np.multiply, self._inference.roots, self._inference.covariance.scales)
        matrices = np.array([root @ root.T for root in scaled])
        return frozen(matrices if self._estimate.model.schema.y_shape else matrices[0])

    @property
    def tvalues(self) -> Floats:
        """`params` over `stderr`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return frozen(self.params / self.stderr)

    @property
    def pvalues(self) -> Floats:
        """Two-sided, from Student's t, or from the normal under ``cov_type="known"``."""
        from scipy.special import ndtr, stdtr

        tail = ndtr if self._estimate.known else partial(stdtr, self._inference.freedom)
        return frozen(2 * tail(-np.abs(self.tvalues)))

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return confidence intervals for `params`, with low and high along a new last axis.

        Examples
        --------
        >>> gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5]).conf_int(0.9).round(2)
        array([[-4.16,  4.16],
               [-0.42,  2.62]])
        """
        check_level(level)
        half = self._inference.quantile(level) * self.stderr
        return np.stack([self.params - half, self.params + half], axis=-1)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: str = "prediction",
        weights: Any = None,
        *,
        unknown: str = "raise",
    ) -> tuple[Floats, Floats]:
        """Return (low, high) for new observations at X, or with ``kind="mean"`` for their mean.

        The prediction interval of a weighted fit needs the new observations' `weights`.

        Examples
        --------
        >>> low, high = gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5]).predict_interval([5])
        >>> low.round(1), high.round(1)
        (array([-2.4]), array([13.4]))
        """
        self._estimate.refuse_absorbed("predict_interval")
        observed = choice("kind", kind, ("prediction", "mean")) == "prediction"
        inference, model = self._inference, self._estimate.model
        quantile = inference.quantile(level)
        if observed and self._estimate.weighted and weights is None:
            raise ValueError("a weighted fit's prediction interval needs the new rows' weights=")
        data = model.view(model.read(X, None, weights if observed else None, unknown))
        centre, threads = self._estimate.predict(data), model.threads(data.rows)
        errors = inference.mean_errors(data._replace(weights=None))
        if observed and data.weights is not None:
            data.check_values(threads)
            with np.errstate(divide="ignore"):
                errors = np.hypot(errors, inference.noise / np.sqrt(data.dense(data.weights)))
        elif observed:
            errors = np.hypot(errors, inference.noise)
        return model.shaped(centre - quantile * errors), model.shaped(centre + quantile * errors)

    def test(self, restrictions: str | list[str], level: float = 0.95) -> hypotheses.HypothesisTest:
        """Return Wald's F test of linear restrictions, under the fit's covariance.

        They are equations such as ``"a = 0, 2*b = c"``, or a list of them. A name alone is tested
        against 0, and a factor's name stands for all of its dummies. A single restriction also gets
        its estimate, with an interval of coverage `level`.

        Examples
        --------
        >>> fit = gf.least_squares([1, 2, 3, 4, 5], [2, 4, 3, 6, 9], degree=2)
        >>> round(fit.test(["x0", "x0^2"]).pvalue, 3)
        0.085
        """
        return hypotheses.wald_test(self._estimate, self._inference, restrictions, level)

    def influence(self, X: Any, y: Any = None, weights: Any = None) -> diagnostics.Influence:
        """Return the residuals, leverages and Cook's distances of the rows that were fitted.

        Examples
        --------
        >>> x, y = [1, 2, 3, 4, 10], [2, 4, 3, 6, 0]
        >>> int(gf.least_squares(x, y).influence(x, y).cooks.argmax())
        4
        """
        return diagnostics.influence(self._estimate, self._inference, X, y, weights)

    def breusch_pagan(
        self, X: Any, y: Any = None, weights: Any = None
    ) -> hypotheses.HypothesisTest:
        """Test whether the variance of the residuals depends on the terms, on the fitted rows.

        Examples
        --------
        >>> x, y = [1, 2, 3, 4, 10], [2, 4, 3, 6, 0]
        >>> gf.least_squares(x, y).breusch_pagan(x, y).df
        1
        """
        return diagnostics.breusch_pagan(self._estimate, self._inference, X, y, weights)

    @cached
    def vif(self) -> Floats:
        """The variance inflation factors of `coef`: 1/(1 − R²) of each term on the others."""
        return diagnostics.variance_inflation(self._estimate)

    @property
    def first_stage(self) -> dict[str, instruments.FirstStage]:
        """After two-stage least squares, each endogenous column's fit on the instruments."""
        return instruments.first_stages(self._estimate)

    @cached
    def sargan(self) -> hypotheses.HypothesisTest:
        """After two-stage least squares, the test that the spare instruments are valid too."""
        return instruments.sargan(self._estimate)

    @property
    def r2_adjusted(self) -> Any:
        """R², adjusted for the number of parameters."""
        unexplained, total = 1 - self.r2, self.n_rows - self._centred
        return 1 - unexplained * total / (self.df_resid or np.nan)

    @cached
    def fvalue(self) -> Any:
        """The F statistic of all but the constant; a robust fit's is Wald's."""
        return self._estimate.per_target(self._inference.f_statistics())

    @property
    def f_pvalue(self) -> Any:
        """The p value of `fvalue`."""
        tail = self._inference.f_tail(self._inference.df_model, np.atleast_1d(self.fvalue))
        return self._estimate.per_target(tail)

    @property
    def log_likelihood(self) -> Any:
        """Under normal errors with variances inverse to the weights."""
        solution, n = self._inference.solution, self.n_rows
        if not solution.has_gram:
            self._estimate.unknown("log_likelihood")
        if self._estimate.model.instrumented:
            raise UnavailableError("two-stage least squares maximises no likelihood")
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(solution.residual_norms) - np.log(n)
        misfit = solution.residual_norms**2 if self._estimate.known else n * (log_variance + 1)
        twice = solution.log_weights - n * np.log(2 * np.pi) - misfit
        return self._estimate.per_target(twice / 2)

    @property
    def aic(self) -> Any:
        """Akaike's criterion; the variance does not count as a parameter."""
        return 2 * (self.n_rows - self.df_resid) - 2 * self.log_likelihood

    @property
    def bic(self) -> Any:
        """The Bayesian information criterion."""
        return float(np.log(self.n_rows)) * (self.n_rows - self.df_resid) - 2 * self.log_likelihood

    @property
    def digits(self) -> float:
        """The estimated correct digits of `params`, each against its size or standard error."""
        if (method := self._estimate.method) != "least_squares":
            raise UnavailableError(f"digits is known only of least_squares, not of {method}")
        return self._estimate.solution.digits

    def summary(self, level: float = 0.95) -> summary.Summary:
        """Return a report that prints as text, and shows as HTML in a notebook.

        Examples
        --------
        >>> "std err" in str(gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5]).summary())
        True
        """
        check_level(level)
        told = {name: getattr(self, name) for name in summary.MEMBERS if hasattr(self, name)}
        return summary.summarise(self._estimate, self._columns(level), told, level)

    def to_frame(self, level: float = 0.95, backend: str | None = None) -> Any:
        """Return the coefficient table, one row per target and parameter.

        `backend` is "pandas", "polars" or "pyarrow"; by default that of X, or else pandas.

        Examples
        --------
        >>> list(gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5]).to_frame().columns)
        ['term', 'coef', 'stderr', 't', 'p', 'low', 'high']
        """
        from gramfit._input.frames import to_frame

        targets, terms = self.target_names, self.param_names
        columns: dict[str, Any] = {"term": terms * len(targets)}
        if self._estimate.model.schema.y_shape:
            columns = {"target": [name for name in targets for _ in terms]} | columns
        columns |= {name: v.T.flatten() for name, v in self._columns(level).items()}
        return to_frame(columns, backend or self._estimate.model.schema.backend or "pandas")

    def compact(self) -> "Fit":
        """Return this fit without its sums, whose size is the square of the number of terms.

        It predicts the same bits, and keeps the coefficients, `rss` and `r2`. It has no rank,
        standard errors or intervals.

        Examples
        --------
        >>> gf.least_squares([0, 1, 2], [1, 3, 5]).compact().predict([10])
        array([21.])
        """
        solution = core.without_sums(self._estimate.solution, self._centred)
        return Fit(self._estimate._replace(solution=solution, robust=None, first_stages=None))

    def __repr__(self) -> str:
        method, rows = self._estimate.method, self._estimate.solution.rows
        run = self.n_iter, self.converged
        return f"Fit({brief(method, rows, run, self.params, lambda: self.param_names)})"

    def __getstate__(self) -> dict[str, Any]:
        return storage.fit_state(self._estimate)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__["_estimate"] = storage.restore_fit(state)

    @cached
    def _centred(self) -> bool:
        return self._estimate.centred()

    @cached
    def _inference(self) -> Inference:
        return Inference(self._estimate)

    @cached
    def _table(self) -> dict[str, Floats]:
        return self._columns(0.95)

    def _columns(self, level: float) -> dict[str, Floats]:
        """The columns of the coefficient table, each of shape (parameters, targets)."""
        columns = {"coef": self.params}
        if hasattr(self, "stderr"):
            low, high = np.moveaxis(self.conf_int(level), -1, 0)
            columns.update(stderr=self.stderr, t=self.tvalues, p=self.pvalues, low=low, high=high)
        shape = len(self.params), self._estimate.model.schema.n_targets
        return {name: values.reshape(shape) for name, values in columns.items()}


def estimate_of(fit: Fit) -> Estimate:
    """What a fit is made of, for the rest of the package."""
    return fit._estimate  # noqa: SLF001
