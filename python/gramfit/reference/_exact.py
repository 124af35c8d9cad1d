"""The closed form."""

from typing import Any

from gramfit._errors import RankWarning, warn
from gramfit.reference._algebra import solve
from gramfit.reference._model import Model, refuse
from gramfit.reference._result import Result
from gramfit.reference._rows import with_weight


def least_squares(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    l2: float = 0,
    l1: float = 0,
    positive: bool = False,
    missing: str = "raise",
    categorical: Any = None,
    absorb: Any = None,
    cov_type: str = "classical",
    clusters: Any = None,
    lags: int | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """Mirror `gramfit.least_squares` on arrays, by `numpy.linalg.lstsq` on standardised terms.

    Examples
    --------
    >>> from gramfit import reference
    >>> reference.least_squares([-1, 0, 1], [99, 100, 101], l2=2).params
    array([100. ,   0.5])
    """
    refuse(l1=l1 or None, positive=positive, cov_type=cov_type != "classical")
    refuse(clusters=clusters, lags=lags, categorical=categorical)
    refuse(data=data, absorb=absorb, threads=threads, progress=progress)
    model = Model(degree, interactions, intercept, l2, False, missing).of(X)
    rows = with_weight(model.read(X, y, weights))
    w, determined = solve(rows, model.penalty(rows), intercept)
    if not determined:
        warn("dependent or constant columns; the coefficients are of least norm", RankWarning)
    return Result(model, w, rows)
