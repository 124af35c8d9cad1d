"""The part of a `Fit` that holds for plain least squares: covariances and quantiles."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gramfit._arrays import Floats
from gramfit._errors import UnavailableError
from gramfit._input.data import Data
from gramfit._native import core
from gramfit._options import choice, number
from gramfit._results.estimate import Covariance, Estimate

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2, "cluster": 0, "HAC": 0}
_T = TypeVar("_T")

#: A robust error this far below the classical one is rounding: the residuals cancel in it.
_VANISHING = 1e-7


class cached(cached_property[_T]):
    """Without the lock that Python 3.11 takes, which a forked child could find held for ever."""

    def __get__(self, instance: Any, owner: Any = None) -> _T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        value: _T = vars(instance).setdefault(self.attrname, self.func(instance))
        return value


def check_level(level: float) -> None:
    """Other libraries take the significance where we take the coverage."""
    if number("level", level, positive=True) <= 0.1:
        raise ValueError(f"level is the coverage, and {level} is too small; 95% is level=0.95")


def check_cov_options(cov_type: str, clusters: Any, lags: int | None) -> None:
    choice("cov_type", cov_type, ("classical", "known", *LEVERAGE_POWERS))
    for name, value, owner in (("clusters", clusters, "cluster"), ("lags", lags, "HAC")):
        if (value is None) == (cov_type == owner):
            raise ValueError(
                f"{name}= and cov_type={owner!r} go together; got cov_type={cov_type!r}"
            )


def _norms(root: Floats) -> Floats:
    return np.asarray(np.hypot.reduce(root, axis=1, initial=0))


def _gaps(covariance: core.Covariance) -> int:
    """How many parameters have no variance."""
    return int(np.isnan(covariance.params_root()).any(axis=1).sum())


class Inference:
    """It can be made only of an estimate for which standard errors hold."""

    def __init__(self, estimate: Estimate) -> None:
        options = estimate.model.options
        if estimate.iterative or options.l2 or options.l1 or options.positive:
            why = "penalised" if options.l2 or options.l1 else "constrained"
            why = f"made by {estimate.method}" if estimate.iterative else why
            raise UnavailableError(
                "standard errors, tests and intervals hold only for unpenalised, unconstrained "
                f"least_squares, but this fit is {why}"
            )
        self.solution, self.model, self.robust = estimate.solution, estimate.model, estimate.robust
        self.rank, self.centred = estimate.rank(), estimate.centred
        constants = estimate.absorbed.parameters() if estimate.absorbed else self.model.intercept
        self.df_resid = max(self.solution.rows - self.rank - constants, 0)
        self.known = estimate.known
        freedom = self.robust.freedom if self.robust else np.inf if self.known else self.df_resid
        self.freedom = freedom or np.nan
        self.sigmas: Floats = self.solution.residual_norms / np.sqrt(self.df_resid or np.nan)
        # The standard deviation of an observation of weight 1.
        self.noise = np.ones_like(self.sigmas) if self.known else self.sigmas

    def f_tail(self, tested: int, statistics: Floats) -> Floats:
        from scipy.special import chdtrc, fdtrc

        if self.known:
            return np.asarray(chdtrc(tested, tested * statistics))
        return np.asarray(fdtrc(tested, self.freedom, statistics))

    def quantile(self, level: float) -> float:
        from scipy.special import ndtri, stdtrit

        if number("level", level, positive=True) >= 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}")
        tail = (1 - level) / 2
        return float(-ndtri(tail) if self.known else -stdtrit(self.freedom, tail))

    @cached
    def classical(self) -> core.Covariance:
        if not self.solution.has_gram:
            raise UnavailableError(
                "a fit with more terms than rows, or with over 10,000 terms, has no covariance; "
                "with absorb= for its large factors, the other terms get one"
            )
        return self.solution.covariance(self.model.intercept, self.model.threads(self.model.size))

    @property
    def covariance(self) -> Covariance:
        kind, scales = "known" if self.known else "classical", self.noise.tolist()
        return self.robust or Covariance(
            kind, [self.classical] * len(scales), scales, self.df_resid
        )

    @cached
    def roots(self) -> list[Floats]:
        """Per target, R such that the covariance of the parameters is scale²·R·Rᵀ."""
        roots = {unscaled: unscaled.params_root() for unscaled in set(self.covariance.unscaled)}
        classical = _norms(self.classical.params_root()) if self.robust else None
        for k, unscaled in enumerate(self.covariance.unscaled if self.robust else ()):
            roots[unscaled][self.vanishing(k, _norms(roots[unscaled]), classical)] = np.nan
        return [roots[unscaled][self.model.picks] for unscaled in self.covariance.unscaled]

    def standard_errors(self) -> Floats:
        """Parameters × targets."""
        norms = map(_norms, self.roots) if self.robust else [_norms(self.roots[0])]
        return np.asarray(np.column_stack(list(norms)) * self.covariance.scales)

    def mean_errors(self, data: Data) -> Floats:
        """The standard errors of the fitted values: rows × targets."""

        def errors_by(unscaled: core.Covariance) -> Floats:
            errors = np.empty(data.rows)
            unscaled.prediction_errors(data, errors, self.model.threads(data.rows))
            return errors

        classical = errors_by(self.classical)
        columns = list(map(errors_by, self.robust.unscaled)) if self.robust else [classical]
        for k, errors in enumerate(columns if self.robust else ()):
            errors[self.vanishing(k, errors, classical)] = np.nan
        return np.asarray(np.column_stack(columns) * self.covariance.scales)

    def vanishing(self, k: int, errors: Floats, classical: Any) -> Any:
        """Which robust errors are rounding, given the classical ones; both are at σ = 1."""
        return ~(errors * self.covariance.scales[k] >= _VANISHING * classical * self.sigmas[k])

    @cached
    def df_model(self) -> int:
        """The parameters that F tests: all but a constant."""
        return self.rank + self.model.intercept - self.centred()

    def f_statistics(self) -> Floats:
        if self.df_model == 0 or not (self.df_resid or self.known):
            return np.full_like(self.sigmas, np.nan)
        if self.robust or self.model.instrumented:
            wald = np.array(list(self._wald_statistics()))
            if self.robust:
                wald /= self.robust.correction
            else:  # the statistics take σ to be the unit of the scaled target
                wald *= (core.target_units(self.solution) / self.noise) ** 2
            return np.asarray(wald / self.df_model)
        total = self.solution.total_norms(self.centred())
        with np.errstate(divide="ignore", invalid="ignore"):
            left = self.solution.residual_norms**2 if self.known else self.df_resid
            explained = np.maximum((total / self.noise) ** 2 - left, 0)
        return np.asarray(explained / self.df_model)

    def _wald_statistics(self) -> Iterable[float]:
        """bᵀ·cov⁻¹·b, taken in whitened coordinates, where it is well conditioned."""
        centred, gaps = self.centred(), _gaps(self.classical)
        for k, unscaled in enumerate(self.covariance.unscaled):
            fit, root = self.solution.whitened(k, centred, self.classical, unscaled)
            standardised, _, rank, _ = np.linalg.lstsq(root, fit, _VANISHING)
            known = rank == self.df_model and _gaps(unscaled) == gaps
            yield float(standardised @ standardised) if known else np.nan
