"""The part of a `Fit` that holds for plain least squares: covariances and quantiles."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gramfit._arrays import Floats
from gramfit._errors import UnavailableError
from gramfit._input.data import Data
from gramfit._native import core
from gramfit._options import choice, integer, number
from gramfit._results.estimate import Covariance, Estimate

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2, "cluster": 0, "HAC": 0}
_T = TypeVar("_T")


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
    choice("cov_type", cov_type, ("classical", *LEVERAGE_POWERS))
    for name, value, owner in (("clusters", clusters, "cluster"), ("lags", lags, "HAC")):
        if (value is None) == (cov_type == owner):
            raise ValueError(
                f"{name}= and cov_type={owner!r} go together; got cov_type={cov_type!r}"
            )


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
        self.rank = estimate.rank()
        self.df_resid = self.solution.rows - self.rank - self.model.intercept
        self.freedom = (self.robust.freedom if self.robust else self.df_resid) or np.nan
        self.sigmas: Floats = self.solution.residual_norms / np.sqrt(self.df_resid or np.nan)

    def quantile(self, level: float) -> float:
        from scipy.special import stdtrit

        if number("level", level, positive=True) >= 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}")
        return float(-stdtrit(self.freedom, (1 - level) / 2))

    @cached
    def classical(self) -> core.Spread:
        if self.solution.gram is None:
            raise UnavailableError("a fit with more terms than rows has no covariance")
        return self.solution.gram.spread(self.model.objective, self.model.threads(self.model.size))

    @property
    def covariance(self) -> Covariance:
        scales = self.sigmas.tolist()
        return self.robust or Covariance(
            "classical", [self.classical] * len(scales), scales, self.df_resid
        )

    @cached
    def roots(self) -> list[Floats]:
        """Per target, R such that the covariance of the parameters is scale²·R·Rᵀ."""
        roots = {spread: spread.params_root() for spread in set(self.covariance.spreads)}
        for root in roots.values():
            root[self.solution.undetermined] = np.nan
        return [roots[spread][self.model.first :] for spread in self.covariance.spreads]

    def f_statistics(self) -> Floats:
        if self.df_resid == 0 or self.rank == 0:
            return np.full_like(self.sigmas, np.nan)
        if self.robust:
            wald = np.array(list(self._wald_statistics())) / self.robust.correction
            return np.asarray(wald / self.rank)
        total = self.solution.total_norms(self.model.intercept)
        with np.errstate(divide="ignore", invalid="ignore"):
            explained = np.maximum((total / self.sigmas) ** 2 - self.df_resid, 0)
        return np.asarray(explained / self.rank)

    def _wald_statistics(self) -> Iterable[float]:
        """bᵀ·cov⁻¹·b, taken in whitened coordinates, where it is well conditioned."""
        intercept = self.model.intercept
        for k, spread in enumerate(self.covariance.spreads):
            fit, root = self.solution.whitened(k, intercept, self.classical, spread)
            standardised, _, rank, _ = np.linalg.lstsq(root[intercept:], fit[intercept:], 1e-7)
            yield float(standardised @ standardised) if rank == self.rank else np.nan

    def sandwich(self, data: Data, kind: str, lags: int | None) -> Covariance:
        """A robust covariance, by one more pass over the rows per target."""
        n, freedom, clusters = self.solution.rows, self.df_resid, None
        factor = n / freedom if kind == "HC1" and freedom else 1.0
        if data.labels:
            codes, keys = data.labels.only_seen(data.live())
            if len(keys) < 2:
                raise ValueError("cov_type='cluster' needs at least two clusters")
            factor = len(keys) / (len(keys) - 1) * (n - 1) / (freedom or 1)
            clusters, freedom = np.maximum(codes, 0), len(keys) - 1
        lags = 0 if lags is None else integer("lags", lags, 0, n - 1)
        if self.df_resid == 0:
            return self.covariance._replace(kind=kind)
        power, threads = LEVERAGE_POWERS[kind], self.model.threads(data.rows)
        results = [
            self.classical.robust(self.solution, data, k, power, clusters, lags, threads)
            for k in range(self.model.schema.n_targets)
        ]
        scales = [scale * factor**0.5 for _, scale in results]
        return Covariance(kind, [spread for spread, _ in results], scales, freedom, factor)
