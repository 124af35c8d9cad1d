"""The part of a `Fit` that holds for plain least squares: standard errors, tests and intervals."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gramfit import _core
from gramfit._data import Data
from gramfit._errors import UnavailableError
from gramfit._estimate import Estimate, frozen
from gramfit._fields import Floats
from gramfit._options import choice, integer, number, threads_for

_LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2, "cluster": 0, "HAC": 0}


class Covariance(NamedTuple):
    """Per target, the covariance is scale² times that of its spread."""

    kind: str
    spreads: list[_core.Spread]
    scales: list[float]
    freedom: int  # of the t distribution
    correction: float = 1.0  # the small-sample factor, whose root is part of each scale


def check_cov_options(cov_type: str, clusters: Any, lags: int | None) -> None:
    choice("cov_type", cov_type, ("classical", *_LEVERAGE_POWERS))
    for name, value, owner in (("clusters", clusters, "cluster"), ("lags", lags, "HAC")):
        if (value is None) == (cov_type == owner):
            raise ValueError(
                f"{name}= and cov_type={owner!r} go together; got cov_type={cov_type!r}"
            )


class Inference(Estimate):
    _robust: Covariance | None = None

    @property
    def cov_type(self) -> str:
        """The kind of covariance that the inference rests on."""
        self._require_plain()
        return self._robust.kind if self._robust else "classical"

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        self._require_plain()
        return self.n_rows - self.rank - self._model.intercept

    @property
    def sigma(self) -> Any:
        """The residual standard deviation, at weight 1."""
        return self._per_target(self._sigmas)

    @cached_property
    def stderr(self) -> Floats:
        """The standard errors of `params`; NaN for those that the data do not determine."""
        if self._too_wide():
            return frozen(np.full_like(self.params, np.nan))
        norms = [np.hypot.reduce(root, axis=1, initial=0) for root in self._roots]
        return self._shaped(np.column_stack(norms) * self._covariance.scales)

    @cached_property
    def cov(self) -> Floats:
        """The covariance of `params`: shape (p, p), or (k, p, p) for k targets."""
        scaled = (
            root * scale for root, scale in zip(self._roots, self._covariance.scales, strict=True)
        )
        matrices = np.array([root @ root.T for root in scaled])
        return frozen(matrices if self._model.schema.y_shape else matrices[0])

    @property
    def tvalues(self) -> Floats:
        """`params` over `stderr`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return frozen(self.params / self.stderr)

    @property
    def pvalues(self) -> Floats:
        """Two-sided, from Student's t."""
        from scipy.special import stdtr

        return frozen(2 * stdtr(self._freedom, -np.abs(self.tvalues)))

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return confidence intervals for `params`, with low and high along a new last axis.

        Examples
        --------
        >>> gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5]).conf_int(0.9).round(2)
        array([[-4.16,  4.16],
               [-0.42,  2.62]])
        """
        half = self._quantile(level) * self.stderr
        return np.stack([self.params - half, self.params + half], axis=-1)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", weights: Any = None
    ) -> tuple[Floats, Floats]:
        """Return (low, high) for new observations at X, or with ``kind="mean"`` for their mean.

        The prediction interval of a weighted fit needs the new observations' `weights`.

        Examples
        --------
        >>> low, high = gf.least_squares([1, 2, 3, 4], [1, 3, 2, 5]).predict_interval([5])
        >>> low.round(1), high.round(1)
        (array([-2.4]), array([13.4]))
        """
        observed = choice("kind", kind, ("prediction", "mean")) == "prediction"
        quantile, covariance = self._quantile(level), self._covariance
        if observed and self._weighted and weights is None:
            raise ValueError("a weighted fit's prediction interval needs the new rows' weights=")
        data = self._read(X, weights=weights if observed else None)
        centre = self._predict(data)
        errors = np.empty_like(centre)
        threads = threads_for(data.rows * self._model.size, self._threads)
        for k, spread in enumerate(covariance.spreads):
            spread.prediction_errors(data._replace(weights=None), errors[:, k], threads)
        errors *= covariance.scales
        if observed and data.weights is not None:
            data.check_values(threads)
            with np.errstate(divide="ignore"):
                errors = np.hypot(errors, self._sigmas / np.sqrt(data.dense(data.weights)))
        elif observed:
            errors = np.hypot(errors, self._sigmas)
        return self._shaped_rows(centre - quantile * errors), self._shaped_rows(
            centre + quantile * errors
        )

    @property
    def r2_adjusted(self) -> Any:
        """R², adjusted for the number of parameters."""
        return 1 - (1 - self.r2) * (self.n_rows - self._model.intercept) / (self.df_resid or np.nan)

    @cached_property
    def fvalue(self) -> Any:
        """The F statistic of all coefficients but the intercept; a robust fit's is Wald's."""
        if self.df_resid == 0 or self.rank == 0:
            return self._per_target(np.full(self._model.schema.n_targets, np.nan))
        if self._robust:
            wald = np.array(list(self._wald_statistics())) / self._robust.correction
            return self._per_target(wald / self.rank)
        total = self._solution.total_norms(self._model.intercept)
        with np.errstate(divide="ignore", invalid="ignore"):
            explained = np.maximum((total / self._sigmas) ** 2 - self.df_resid, 0)
        return self._per_target(explained / self.rank)

    @property
    def f_pvalue(self) -> Any:
        """The p value of `fvalue`."""
        from scipy.special import fdtrc

        return self._per_target(fdtrc(self.rank, self._freedom, np.atleast_1d(self.fvalue)))

    @property
    def log_likelihood(self) -> Any:
        """Under normal errors with variances inverse to the weights."""
        self._require_plain()
        n, gram = self.n_rows, self._solution.gram or self._unknown("log_likelihood")
        with np.errstate(divide="ignore"):
            log_variance = 2 * np.log(self._solution.residual_norms) - np.log(n)
        return self._per_target((gram.log_weights - n * (np.log(2 * np.pi) + log_variance + 1)) / 2)

    @property
    def aic(self) -> Any:
        """Akaike's criterion; the variance does not count as a parameter."""
        return 2 * (self.n_rows - self.df_resid) - 2 * self.log_likelihood

    @property
    def bic(self) -> Any:
        """The Bayesian information criterion."""
        return float(np.log(self.n_rows)) * (self.n_rows - self.df_resid) - 2 * self.log_likelihood

    def _why_not_plain(self) -> str | None:
        if self._method != "least_squares":
            return f"made by {self._method}"
        if self._model.l2 or self._model.l1:
            return "penalised"
        return "constrained" if self._model.positive else None

    def _require_plain(self) -> None:
        if why := self._why_not_plain():
            raise UnavailableError(
                "standard errors, tests and intervals hold only for unpenalised, unconstrained "
                f"least_squares, but this fit is {why}"
            )

    def _too_wide(self) -> bool:
        self._require_plain()
        return self._solution.gram is None

    @property
    def _freedom(self) -> float:
        return (self._robust.freedom if self._robust else self.df_resid) or np.nan

    @property
    def _sigmas(self) -> Floats:
        return frozen(self._solution.residual_norms / np.sqrt(self.df_resid or np.nan))

    def _quantile(self, level: float) -> float:
        from scipy.special import stdtrit

        if number("level", level, positive=True) >= 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}")
        return float(-stdtrit(self._freedom, (1 - level) / 2))

    @cached_property
    def _classical(self) -> _core.Spread:
        if self._too_wide() or self._solution.gram is None:
            raise UnavailableError("a fit with more terms than rows has no covariance")
        threads = threads_for(self._model.size**2, self._threads)
        return self._solution.gram.spread(self._model.objective, threads)

    @property
    def _covariance(self) -> Covariance:
        scales = self._sigmas.tolist()
        return self._robust or Covariance(
            "classical", [self._classical] * len(scales), scales, self.df_resid
        )

    @cached_property
    def _roots(self) -> list[Floats]:
        roots = {spread: spread.params_root() for spread in set(self._covariance.spreads)}
        for root in roots.values():
            root[self._solution.undetermined] = np.nan
        return [roots[spread][self._model.first :] for spread in self._covariance.spreads]

    def _wald_statistics(self) -> Iterable[float]:
        """bᵀ·cov⁻¹·b, taken in whitened coordinates, where it is well conditioned."""
        for k, spread in enumerate(self._covariance.spreads):
            fit, root = self._solution.whitened(k, self._model.intercept, self._classical, spread)
            fit, root = fit[self._model.intercept :], root[self._model.intercept :]
            standardised, _, rank, _ = np.linalg.lstsq(root, fit, rcond=1e-7)
            yield float(standardised @ standardised) if rank == self.rank else np.nan

    def _robust_covariance(
        self, data: Data, kind: str, lags: int | None, threads: int
    ) -> Covariance:
        """One more pass over the rows, per target."""
        n, freedom = self.n_rows, self.df_resid
        factor = n / freedom if kind == "HC1" and freedom else 1.0
        clusters = None
        if data.labels:
            codes, keys = data.labels.only_seen(data.live())
            if len(keys) < 2:
                raise ValueError("cov_type='cluster' needs at least two clusters")
            clusters = np.maximum(codes, 0)
            factor = len(keys) / (len(keys) - 1) * (n - 1) / (freedom or 1)
        lags = 0 if lags is None else integer("lags", lags, 0, n - 1)
        if freedom == 0:
            return self._covariance._replace(kind=kind)
        power = _LEVERAGE_POWERS[kind]
        results = [
            self._classical.robust(self._solution, data, k, power, clusters, lags, threads)
            for k in range(self._model.schema.n_targets)
        ]
        scales = [scale * factor**0.5 for _, scale in results]
        return Covariance(
            kind,
            [spread for spread, _ in results],
            scales,
            len(keys) - 1 if data.labels else freedom,
            factor,
        )
