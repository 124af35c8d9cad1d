"""Data, with a fit drawn over it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gramfit._input.schema import TIMES, kind_at
from gramfit._model import Model
from gramfit._results.fit import Fit, estimate_of
from gramfit.plot._canvas import axes, label_axes, legend, panels, points, tidy_dates
from gramfit.plot._rows import Rows, Target, for_target


def against_features(
    X: Any, y: Any, fit: Fit | None = None, *, target: Target = 0, fig: Figure | None = None
) -> Figure:
    """Plot y against each feature, and with a `fit` its predictions too.

    Parameters
    ----------
    X, y : as in `least_squares`
    fit : Fit, optional
    target : int or str
        Which column of y.
    fig : Figure, optional
        An empty figure to add the panels to.

    Examples
    --------
    >>> from gramfit import plot
    >>> X, y = gf.datasets.toboggan().sample(1000)
    >>> fig = plot.against_features(X, y, gf.least_squares(X, y, degree=4))
    >>> [ax.get_xlabel() for ax in fig.axes]
    ['x0', 'x1']
    """
    rows = Rows.read(fit, X, y, None, target)
    schema = rows.data.schema
    names, kinds = schema.feature_names(), [kind_at(schema.kinds, j) for j, *_ in schema.features()]
    fig, grid = panels(fig, len(names), "features")
    series = [("data", rows.observed(), "C0")]
    if fit is not None:
        series.append(("prediction", rows.predicted(fit), "C1"))
    for ax, name, kind, column in zip(grid, names, kinds, rows.features().T, strict=True):
        x = _as_shown(column, kind)
        entries = [(label, points(ax, x, values, color)) for label, values, color in series]
        tidy_dates(ax, x)
        label_axes(ax, name, rows.target_name)
        if fit is not None and ax is grid[0]:
            legend(ax, entries)
    return fig


def curve(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    level: float | None = 0.95,
    weight: float | None = None,
    target: Target = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot a fit in one feature over the range of X, with its confidence and prediction bands.

    A penalised, constrained or iterative fit has no bands.

    Parameters
    ----------
    fit : Fit
    X, y : as in `least_squares`
        The data are drawn if `y` is given.
    level : float or None
        The bands' coverage; None leaves them out.
    weight : float, optional
        The weight of a new observation. A weighted fit has a prediction band only with this.
    target : int or str
        Which column of y.
    ax : Axes, optional

    Examples
    --------
    >>> from gramfit import plot
    >>> x, y = [1, 2, 3, 4], [1, 3, 2, 5]
    >>> ax = plot.curve(gf.least_squares(x, y), x, y)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['data', 'fit', '95% confidence', '95% prediction']
    """
    estimate = estimate_of(fit)
    schema = estimate.model.schema
    if schema.width != 1 or any(schema.levels):
        raise ValueError(
            f"curve needs a fit in one numeric feature, not {schema.feature_names()[:20]}; "
            "against_features takes several"
        )
    rows = Rows.read(fit, X, y, None, target)
    x = rows.features()[:, 0]
    grid = np.linspace(x.min(), x.max(), 400)
    x, at = (_as_shown(values, schema.kinds[0]) for values in (x, grid))
    # The grid is in seconds where the feature is a time.
    timeless = schema._replace(kinds=("number",)) if schema.kinds[0] in TIMES else schema
    fit = Fit(estimate._replace(model=Model(timeless, estimate.model.options)))
    bands = _bands(fit, grid, level, weight) if level is not None and hasattr(fit, "stderr") else []

    ax = axes(ax)
    entries: list[tuple[str, Any]] = []
    if y is not None:
        entries.append(("data", points(ax, x, rows.observed())))
    entries.append(("fit", ax.plot(at, for_target(fit, fit.predict(grid), target), "C1")[0]))
    for label, alpha, edges in bands:
        low, high = (for_target(fit, edge, target) for edge in edges)
        entries.append((label, ax.fill_between(at, low, high, color="C1", alpha=alpha, lw=0)))
    tidy_dates(ax, at)
    label_axes(ax, schema.feature_names()[0], rows.target_name)
    legend(ax, entries)
    return ax


def _as_shown(values: Any, kind: str) -> Any:
    return np.round(values * 1e6).astype("M8[us]") if kind == "date" else values


def _bands(fit: Fit, grid: Any, level: float, weight: float | None) -> list[tuple[str, float, Any]]:
    """The label, opacity and edges of each."""
    mean = fit.predict_interval(grid, level, "mean")
    bands = [(f"{100 * level:g}% confidence", 0.4, mean)]
    if weight is not None or not estimate_of(fit).weighted:
        weights = None if weight is None else np.full(len(grid), weight)
        edges = fit.predict_interval(grid, level, weights=weights)
        bands.append((f"{100 * level:g}% prediction", 0.15, edges))
    return bands
