"""Whether the residuals look as the model assumes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from gramfit import Fit
from gramfit._arrays import Floats
from gramfit._options import integer
from gramfit.plot._canvas import GUIDE, LITERAL, axes, label_axes, legend, points
from gramfit.plot._rows import Rows, Target, for_target


def residuals(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    target: Target = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the residuals against the fitted values.

    Parameters
    ----------
    fit : Fit
    X, y, weights : as in `least_squares`
        Each residual is multiplied by the root of its weight.
    target : int or str
        Which column of y.
    ax : Axes, optional

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.toboggan().sample(1000)
    >>> plot.residuals(gf.least_squares(X, y), X, y).get_xlabel()
    'fitted y'
    """
    rows = Rows.read(fit, X, y, weights, target)
    fitted, errors, label = _residuals(fit, rows)
    ax = axes(ax)
    points(ax, fitted, errors)
    ax.axhline(0, **GUIDE)
    label_axes(ax, f"fitted {rows.target_name}", label)
    return ax


def normal_quantiles(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    target: Target = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the sorted residuals against a normal's quantiles, with a line through the quartiles.

    The parameters are those of `residuals`.

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.toboggan().sample(1000)
    >>> plot.normal_quantiles(gf.least_squares(X, y), X, y).get_xlabel()
    'standard normal quantile'
    """
    _, errors, label = _residuals(fit, Rows.read(fit, X, y, weights, target))
    expected = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    low, high = np.quantile(errors, [0.25, 0.75])
    ends = expected[[0, -1]]
    ax = axes(ax)
    sample = points(ax, expected, np.sort(errors))
    sample.set(alpha=1, markersize=3)  # the lone points in the tails are the ones that matter
    (line,) = ax.plot(ends, (low + high) / 2 + ends * (high - low) / (2 * ndtri(0.75)), **GUIDE)
    label_axes(ax, "standard normal quantile", label)
    legend(ax, [("residuals", sample), ("normal with the same quartiles", line)])
    return ax


def influence(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    labelled: int = 3,
    target: Target = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the studentized residuals against the leverages, on the rows that were fitted.

    The `labelled` rows of greatest Cook's distance get their numbers. The other parameters are
    those of `residuals`.

    Examples
    --------
    >>> from gramfit import plot
    >>> x, y = [1, 2, 3, 4, 10], [2, 4, 3, 6, 0]
    >>> [text.get_text() for text in plot.influence(gf.least_squares(x, y), x, y, labelled=1).texts]
    ['4']
    """
    count, measures = integer("labelled", labelled, 0), fit.influence(X, y, weights)
    errors, cooks = (for_target(fit, v, target) for v in (measures.studentized, measures.cooks))
    rows = np.flatnonzero(np.isfinite(errors))
    ax = axes(ax)
    points(ax, measures.leverage[rows], errors[rows])
    ax.axhline(0, **GUIDE)
    worst = rows[np.argsort(-cooks[rows])[:count]]
    ax.plot(measures.leverage[worst], errors[worst], "o", color="C1", markersize=5)
    for row in worst:
        place = measures.leverage[row], errors[row]
        ax.annotate(str(row), place, (4, 4), textcoords="offset points", **LITERAL)
    ax.margins(0.08)
    label_axes(ax, "leverage", "studentized residual")
    return ax


def _residuals(fit: Fit, rows: Rows) -> tuple[Floats, Floats, str]:
    """The fitted values, the weighted residuals, and what to call those."""
    if not rows.data.targets:
        raise TypeError("y is required")
    fitted = rows.predicted(fit)
    label = "residual" if rows.data.weights is None else "√weight × residual"
    return fitted, rows.weighted(rows.observed() - fitted), label
