"""Tests of linear restrictions, and the form in which every test is reported."""

from typing import Any, NamedTuple

import numpy as np

from gramfit._arrays import Floats
from gramfit._native import core
from gramfit._results.estimate import Estimate
from gramfit._results.inference import Inference, check_level
from gramfit._results.restrictions import read_restrictions


class HypothesisTest(NamedTuple):
    """The outcome of a test. With several targets, all but `df` and `df_resid` are arrays.

    Examples
    --------
    >>> gf.least_squares([1, 2, 3, 4], [2, 4, 3, 6]).test("x0 = 1")
    HypothesisTest(F(1, 2)=0.037037, pvalue=0.865, estimate=1.1, stderr=0.519615)
    """

    statistic: Any  #: F, or χ² if `df_resid` is None
    pvalue: Any
    df: int  #: the number of restrictions
    df_resid: float | None = None  #: the degrees of freedom of F's denominator
    estimate: Any = None  #: of a single restriction, the value of its terms in the parameters
    stderr: Any = None  #: of that
    low: Any = None  #: the ends of its confidence interval
    high: Any = None

    def __repr__(self) -> str:
        def shown(values: Any, digits: int = 6) -> str:
            text = ", ".join(f"{value:.{digits}g}" for value in np.atleast_1d(values))
            return f"[{text}]" if np.ndim(values) else text

        law = f"chi2({self.df})" if self.df_resid is None else f"F({self.df}, {self.df_resid})"
        parts = [f"{law}={shown(self.statistic)}", f"pvalue={shown(self.pvalue, 3)}"]
        if self.estimate is not None:
            parts += [f"estimate={shown(self.estimate)}", f"stderr={shown(self.stderr)}"]
        return f"HypothesisTest({', '.join(parts)})"


def chi_squared_test(estimate: Estimate, statistics: Floats, df: int) -> HypothesisTest:
    from scipy.special import chdtrc

    statistics = statistics if df else np.full_like(statistics, np.nan)
    statistic, pvalue = map(estimate.per_target, (statistics, chdtrc(df, statistics)))
    return HypothesisTest(statistic, pvalue, df)


def wald_test(estimate: Estimate, inference: Inference, given: Any, level: float) -> HypothesisTest:
    check_level(level)
    model = estimate.model
    rows = read_restrictions(given, model.param_names(), model.factors())
    restrictions = np.zeros((len(rows), model.size))
    restrictions[:, model.picks] = rows[:, :-1]
    return restrictions_test(estimate, inference, restrictions, rows[:, -1], level)


def restrictions_test(
    estimate: Estimate, inference: Inference, restrictions: Floats, values: Floats, level: float
) -> HypothesisTest:
    """Of restrictions·coefficients = values, where the coefficients are those of all terms."""
    count, solution, covariance = len(values), estimate.solution, inference.covariance
    statistics, sizes, errors = np.empty((3, len(covariance.scales)))
    for k, unscaled in enumerate(covariance.unscaled):
        # A single restriction's own value is wanted too, which adding `values` back would round.
        sizes[k] = core.contrasts(solution, unscaled, k, restrictions[:1], np.zeros(1))[0][0]
        gaps, units = core.contrasts(solution, unscaled, k, restrictions, values)
        if inference.robust:
            _, classical = core.contrasts(solution, inference.classical, k, restrictions, values)
            units = np.where(inference.vanishing(k, units, classical), np.nan, units)
        errors[k] = units[0] * covariance.scales[k]
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics[k] = np.mean((gaps / (units * covariance.scales[k])) ** 2)
    results = statistics, inference.f_tail(count, statistics)
    half = inference.quantile(level) * errors
    single = (sizes, errors, sizes - half, sizes + half) if count == 1 else ()
    statistic, pvalue, *rest = map(estimate.per_target, (*results, *single))
    return HypothesisTest(statistic, pvalue, count, inference.freedom, *rest)
